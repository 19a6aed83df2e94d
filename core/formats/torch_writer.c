/* Writing torch's zip. weights_only=True accepts only protocol 2 and torch's own classes. */
#include "formats/json.h"
#include "formats/pickle_opcodes.h"
#include "formats/torch.h"
#include "formats/torch_types.h"
#include "formats/zip_writer.h"

#define FOLDER "archive/"

/* ---- The pickle ---- */

static void put_opcode(Bytes *pickle, PickleOpcode opcode) {
    bytes_put_number(pickle, opcode, 1);
}

static void put_integer(Bytes *pickle, int64_t number) {
    bool is_long = number > INT32_MAX || number < INT32_MIN;
    put_opcode(pickle, is_long ? OP_LONG1 : OP_BININT);
    if (is_long)
        bytes_put_number(pickle, 8, 1);
    bytes_put_number(pickle, number, is_long ? 8 : 4);
}

static void put_integers(Bytes *pickle, const int64_t *numbers, int64_t count) {
    put_opcode(pickle, OP_MARK);
    for (int64_t i = 0; i < count; i++)
        put_integer(pickle, numbers[i]);
    put_opcode(pickle, OP_TUPLE);
}

static void put_string(Bytes *pickle, const char *text) {
    put_opcode(pickle, OP_BINUNICODE);
    bytes_put_number(pickle, (int64_t)strlen(text), 4);
    bytes_put_text(pickle, text);
}

static void put_global(Bytes *pickle, const char *module, const char *name) {
    put_opcode(pickle, OP_GLOBAL);
    bytes_put_text(pickle, path_format("%s\n%s\n", module, name).text);
}

static void put_ordered_dict(Bytes *pickle) {
    put_global(pickle, "collections", "OrderedDict");
    put_opcode(pickle, OP_EMPTY_TUPLE);
    put_opcode(pickle, OP_REDUCE);
}

static void put_storage(Bytes *pickle, const ThArray *array, const TorchType *type, int64_t key) {
    put_opcode(pickle, OP_MARK);
    put_string(pickle, "storage");
    if (type->storage)
        put_global(pickle, "torch", type->storage);
    else
        put_global(pickle, "torch.storage", "UntypedStorage");
    put_string(pickle, path_format("%lld", (long long)key).text);
    put_string(pickle, "cpu");
    put_integer(pickle, type->storage ? th_shape_count(&array->shape) : th_array_bytes(array));
    put_opcode(pickle, OP_TUPLE);
    put_opcode(pickle, OP_BINPERSID);
}

static void put_tensor(Bytes *pickle, const ThArray *array, int64_t key) {
    const TorchType *type = torch_type_of(array->dtype);
    const ThShape *shape = &array->shape;
    int64_t strides[TH_MAX_RANK];
    for (int64_t axis = 0; axis < shape->rank; axis++)
        strides[axis] = th_max_int(th_shape_span(shape, axis + 1, shape->rank), 1);
    put_global(pickle, "torch._utils", type->storage ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
    put_opcode(pickle, OP_MARK);
    put_storage(pickle, array, type, key);
    put_integer(pickle, 0); /* offset */
    put_integers(pickle, shape->dims, shape->rank);
    put_integers(pickle, strides, shape->rank);
    put_opcode(pickle, OP_NEWFALSE); /* requires_grad */
    put_ordered_dict(pickle);        /* of hooks */
    if (!type->storage)
        put_global(pickle, "torch", type->name);
    put_opcode(pickle, OP_TUPLE);
    put_opcode(pickle, OP_REDUCE);
}

static void put_real(Bytes *pickle, double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    put_opcode(pickle, OP_BINFLOAT);
    for (int shift = 56; shift >= 0; shift -= 8)
        bytes_put_number(pickle, (int64_t)(bits >> shift & 0xff), 1);
}

static void put_json(Bytes *pickle, const json_t *value) {
    const char *key;
    json_t *member;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        put_opcode(pickle, OP_EMPTY_DICT);
        json_object_foreach((json_t *)value, key, member) {
            put_string(pickle, key);
            put_json(pickle, member);
            put_opcode(pickle, OP_SETITEM);
        }
        break;
    case JSON_ARRAY:
        put_opcode(pickle, OP_EMPTY_LIST);
        for (size_t i = 0; i < json_array_size(value); i++) {
            put_json(pickle, json_array_get(value, i));
            put_opcode(pickle, OP_APPEND);
        }
        break;
    case JSON_STRING: put_string(pickle, json_string_value(value)); break;
    case JSON_INTEGER: put_integer(pickle, json_integer_value(value)); break;
    case JSON_REAL: put_real(pickle, json_real_value(value)); break;
    case JSON_TRUE: put_opcode(pickle, OP_NEWTRUE); break;
    case JSON_FALSE: put_opcode(pickle, OP_NEWFALSE); break;
    case JSON_NULL: put_opcode(pickle, OP_NONE); break;
    }
}

/* An empty OrderedDict is the one plain holder of attributes that weights_only=True will build. */
static void put_object(Bytes *pickle, const json_t *attributes) {
    put_ordered_dict(pickle);
    put_json(pickle, attributes);
    put_opcode(pickle, OP_BUILD);
}

static void put_dictionary(Bytes *pickle, const TensorSource *source) {
    const Wrapping *wrapping = &source->wrapping;
    put_opcode(pickle, OP_EMPTY_DICT);
    if (wrapping->key) {
        put_string(pickle, wrapping->key);
        put_opcode(pickle, OP_EMPTY_DICT);
    }
    for (int64_t i = 0; i < source->count; i++) {
        put_string(pickle, source->tensors[i].name);
        put_tensor(pickle, &source->tensors[i].array, i);
        put_opcode(pickle, OP_SETITEM);
    }
    if (wrapping->key)
        put_opcode(pickle, OP_SETITEM);
    if (wrapping->key && wrapping->object_key) {
        put_string(pickle, wrapping->object_key);
        put_object(pickle, wrapping->attributes);
        put_opcode(pickle, OP_SETITEM);
    }
}

/* ---- The members ---- */

static ThStatus add_pickle(ZipWriter *zip, const TensorSource *source, ThError *error) {
    Bytes pickle = {0};
    put_opcode(&pickle, OP_PROTO);
    bytes_put_number(&pickle, 2, 1);
    if (source->wrapping.is_bare)
        put_tensor(&pickle, &source->tensors->array, 0);
    else
        put_dictionary(&pickle, source);
    put_opcode(&pickle, OP_STOP);
    ThStatus status = pickle.is_cut ? th_out_of_memory(error)
                                    : zip_writer_add(zip, FOLDER "data.pkl", pickle.list.items,
                                                     pickle.list.count, error);
    LIST_FREE(pickle.list);
    return status;
}

static ThStatus add_text(ZipWriter *zip, const char *name, const char *text, ThError *error) {
    return zip_writer_add(zip, name, text, (int64_t)strlen(text), error);
}

static ThStatus add_metadata(ZipWriter *zip, const json_t *metadata, ThError *error) {
    char *text = json_to_text(metadata);
    ThStatus status =
        text ? add_text(zip, FOLDER TORCH_METADATA_MEMBER, text, error) : th_out_of_memory(error);
    memory_free(text);
    return status;
}

static ThStatus add_storage(ZipWriter *zip, const TensorSource *source, int64_t key,
                            ThError *error) {
    const TensorToWrite *tensor = &source->tensors[key];
    void *fetched;
    ThStatus status = tensor_source_fetch(source, tensor, &fetched, error);
    if (status == TH_OK)
        status = zip_writer_add(zip, path_format(FOLDER "data/%lld", (long long)key).text,
                                fetched ? fetched : tensor->array.data,
                                th_array_bytes(&tensor->array), error);
    memory_free(fetched);
    return status;
}

static ThStatus add_members(ZipWriter *zip, const TensorSource *source, ThError *error) {
    TH_TRY(add_pickle(zip, source, error));
    TH_TRY(add_text(zip, FOLDER "byteorder", "little", error));
    if (source->metadata)
        TH_TRY(add_metadata(zip, source->metadata, error));
    for (int64_t key = 0; key < source->count; key++)
        TH_TRY(add_storage(zip, source, key, error));
    return add_text(zip, FOLDER "version", "3\n", error);
}

ThStatus torch_write(const char *path, const TensorSource *source, ThError *error) {
    ZipWriter zip;
    TH_TRY(zip_writer_open(&zip, path, error));
    return zip_writer_finish(&zip, add_members(&zip, source, error), error);
}
