#include "formats/torch_contents.h"

#include <math.h>

#include <trainhost/text.h>

#include "formats/convert.h"
#include "formats/torch_types.h"
#include "formats/utf8.h"

enum {
    MOST_DEPTH = 64,
    /* Shared values are visited once for each name, so a small pickle can unfold enormously. */
    MOST_UNFOLDED_BYTES = 512 << 20,
    BYTES_PER_VISIT = 128,
    MOST_BROADCAST_ELEMENTS = 1 << 30,
};

/* The arguments of torch's _rebuild_tensor functions. The flags come last, if at all. */
enum { STORAGE, OFFSET, SHAPE, STRIDES, REQUIRES_GRAD, HOOKS, DTYPE };

typedef struct Walk {
    TensorFile *file;
    const Storages *storages;
    char name[MOST_TENSOR_NAME_BYTES + 1]; /* of the value being visited */
    int64_t unfolded_bytes;
    ThError *error;
} Walk;

/* ---- Storages ---- */

ThStatus storages_add(Storages *storages, const char *key, Storage storage, ThError *error) {
    if (!name_map_put(&storages->by_key, key, storages->list.count) ||
        !LIST_PUSH(storages->list, storage))
        return th_out_of_memory(error);
    return TH_OK;
}

void storages_free(Storages *storages) {
    LIST_FREE(storages->list);
    name_map_free(&storages->by_key);
}

bool storage_id_parse(const Pickled *id, const char **class_name, const char **key) {
    if (!pickled_says(pickled_item(id, 0), PICKLED_TEXT, "storage") ||
        !pickled_is(pickled_item(id, 1), PICKLED_GLOBAL) ||
        !pickled_is(pickled_item(id, 2), PICKLED_TEXT))
        return false;
    *class_name = id->items[1]->text;
    *key = id->items[2]->text;
    return strnlen(*key, MOST_TENSOR_NAME_BYTES) < MOST_TENSOR_NAME_BYTES;
}

/* ---- Tensors ---- */

static ThStatus pass_over(Walk *walk, bool is_tensor, const char *what, const char *detail) {
    Path text = path_format("%s%s", what, detail);
    return tensor_file_add_unreadable(walk->file, (Unreadable){walk->name, text.text, is_tensor},
                                      walk->error);
}

static bool read_integers(const Pickled *list, int64_t count, int64_t *numbers) {
    if (!pickled_is(list, PICKLED_LIST) || list->count != count)
        return false;
    for (int64_t i = 0; i < count; i++) {
        if (list->items[i]->kind != PICKLED_INTEGER)
            return false;
        numbers[i] = list->items[i]->integer;
    }
    return true;
}

/* Whether torch has yet to negate the stored values. */
static bool is_negated(const Pickled *arguments) {
    const Pickled *flags = arguments->items[arguments->count - 1];
    const Pickled *flag = flags->count <= 8 ? pickled_lookup(flags, "neg") : NULL;
    return flag && flag->kind == PICKLED_BOOL && flag->integer;
}

static ThStatus add_view(Walk *walk, const Pickled *arguments, ThDtype dtype, const char *key) {
    int64_t strides[TH_MAX_RANK], bytes, index = name_map_find(&walk->storages->by_key, key);
    TensorEntry entry = {walk->name, dtype, {arguments->items[SHAPE]->count}, .strides = strides};
    if (!read_integers(arguments->items[SHAPE], entry.shape.rank, entry.shape.dims) ||
        !read_integers(arguments->items[STRIDES], entry.shape.rank, strides) ||
        arguments->items[OFFSET]->kind != PICKLED_INTEGER ||
        !tensor_bytes(&entry.shape, dtype, &bytes))
        return th_refuse(walk->error, "the tensor \"%s\" has no valid shape", walk->name);
    if (index < 0)
        return th_refuse(walk->error, "the data of the tensor \"%s\" is missing", walk->name);
    const Storage *storage = &walk->storages->list.items[index];
    int64_t first = bytes ? arguments->items[OFFSET]->integer : 0;
    int64_t reach = strided_reach(&entry.shape, strides);
    int64_t stored = storage->bytes / th_max_int(th_dtype_size(dtype), 1);
    if (first < 0 || reach < 0 || reach > stored - first)
        return th_refuse(walk->error, "the tensor \"%s\" reaches outside its data", walk->name);
    if (th_shape_count(&entry.shape) > th_max_int(reach, MOST_BROADCAST_ELEMENTS))
        return th_refuse(walk->error, "the tensor \"%s\" is expanded past the limit of %d elements",
                         walk->name, MOST_BROADCAST_ELEMENTS);
    entry.member = storage->member;
    entry.offset = storage->offset + first * th_dtype_size(dtype);
    entry.is_big_endian = storage->is_big_endian;
    return tensor_file_add(walk->file, entry, walk->error);
}

static ThStatus visit_tensor(Walk *walk, const Pickled *arguments) {
    const Pickled *storage = pickled_item(arguments, STORAGE);
    const char *type_name, *key;
    if (!pickled_is(storage, PICKLED_PERSISTENT) || !pickled_item(arguments, STRIDES) ||
        !storage_id_parse(storage->arguments, &type_name, &key))
        return th_refuse(walk->error, "the tensor \"%s\" has no valid storage", walk->name);
    if (pickled_is(pickled_item(arguments, DTYPE), PICKLED_GLOBAL))
        type_name = arguments->items[DTYPE]->text;
    const TorchType *type = torch_type_named(type_name);
    const Pickled *part_of_storage = pickled_item(storage->arguments, 5);
    if (!type || !type->dtype)
        return pass_over(walk, true, "a tensor of type ", type ? type->name : type_name);
    if (arguments->items[SHAPE]->count > TH_MAX_RANK)
        return pass_over(walk, true, "a tensor of too many axes (the limit is 8)", "");
    if (part_of_storage && part_of_storage->kind != PICKLED_NONE)
        return pass_over(walk, true, "a tensor on a view of a storage", "");
    if (is_negated(arguments))
        return pass_over(walk, true, "a lazily negated tensor", "");
    return add_view(walk, arguments, type->dtype, key);
}

static ThStatus visit_call(Walk *walk, const Pickled *callable, const Pickled *arguments,
                           int depth) {
    const char *name = pickled_is(callable, PICKLED_GLOBAL) ? callable->text : "no known class";
    const Pickled *first = pickled_item(arguments, 0);
    if (depth > MOST_DEPTH)
        return th_refuse(walk->error, "its pickle nests deeper than the limit of %d", MOST_DEPTH);
    if (!strcmp(name, "torch._utils._rebuild_tensor") ||
        !strcmp(name, "torch._utils._rebuild_tensor_v2") ||
        !strcmp(name, "torch._utils._rebuild_tensor_v3"))
        return visit_tensor(walk, arguments);
    if (th_starts_with(name, "torch._utils._rebuild_parameter") && pickled_is(first, PICKLED_CALL))
        return visit_call(walk, first->callable, first->arguments, depth + 1);
    if (!strcmp(name, "torch._tensor._rebuild_from_type_v2"))
        return visit_call(walk, first, pickled_item(arguments, 2), depth + 1);
    if (th_starts_with(name, "torch._utils._rebuild_")) /* sparse, quantized, meta, ... */
        return pass_over(walk, true, "a tensor made by ", name);
    return pass_over(walk, false, "a pickled object of ", name);
}

/* ---- Plain values and containers ---- */

static ThStatus add_value(Walk *walk, json_t *value) {
    if (!is_utf8(walk->name)) {
        json_decref(value);
        return TH_OK;
    }
    return json_object_set_new(walk->file->values, walk->name, value)
               ? th_out_of_memory(walk->error)
               : TH_OK;
}

/* Puts an item's key after the first `length` bytes of the name. A key that is neither text nor an
 * integer is called by its position. */
static ThStatus name_item(Walk *walk, size_t length, const Pickled *key, int64_t position) {
    char *end = walk->name + length;
    size_t room = sizeof walk->name - length;
    const char *slash = length ? "/" : "";
    int added;
    if (pickled_is(key, PICKLED_TEXT))
        added = snprintf(end, room, "%s%s", slash, key->text);
    else if (pickled_is(key, PICKLED_INTEGER))
        added = snprintf(end, room, "%s%lld", slash, (long long)key->integer);
    else
        added = snprintf(end, room, "%s%s%lld", slash, key ? "#" : "", (long long)position);
    if ((size_t)added >= room)
        return th_refuse(walk->error, "its pickle has a name longer than the limit of %d bytes",
                         MOST_TENSOR_NAME_BYTES);
    return TH_OK;
}

static ThStatus visit(Walk *walk, Pickled *value, int depth);

static ThStatus visit_items(Walk *walk, Pickled *container, int depth) {
    if (container->is_being_visited) /* it contains itself */
        return TH_OK;
    if (depth >= MOST_DEPTH)
        return th_refuse(walk->error, "its pickle nests deeper than the limit of %d", MOST_DEPTH);
    size_t length = strlen(walk->name);
    bool has_keys = container->kind == PICKLED_DICT;
    container->is_being_visited = true;
    for (int64_t at = 0, position = 0; at < container->count; position++) {
        TH_TRY(name_item(walk, length, has_keys ? container->items[at++] : NULL, position));
        TH_TRY(visit(walk, container->items[at++], depth + 1));
    }
    container->is_being_visited = false;
    return TH_OK;
}

static ThStatus visit(Walk *walk, Pickled *value, int depth) {
    walk->unfolded_bytes += BYTES_PER_VISIT + (int64_t)strlen(walk->name) +
                            (value->kind == PICKLED_TEXT ? (int64_t)strlen(value->text) : 0);
    if (walk->unfolded_bytes > MOST_UNFOLDED_BYTES)
        return th_refuse(walk->error, "its pickle unfolds past the limit of %d MiB",
                         MOST_UNFOLDED_BYTES >> 20);
    switch (value->kind) {
    case PICKLED_BOOL: return add_value(walk, json_boolean(value->integer));
    case PICKLED_INTEGER: return add_value(walk, json_integer(value->integer));
    case PICKLED_REAL:
        return isfinite(value->real) ? add_value(walk, json_real(value->real)) : TH_OK;
    case PICKLED_TEXT:
        return is_utf8(value->text) ? add_value(walk, json_string(value->text)) : TH_OK;
    case PICKLED_LIST:
    case PICKLED_DICT: return visit_items(walk, value, depth);
    case PICKLED_CALL: return visit_call(walk, value->callable, value->arguments, depth);
    default: return TH_OK;
    }
}

ThStatus torch_add_contents(TensorFile *file, Pickled *root, const Storages *storages,
                            ThError *error) {
    if (!(file->values = json_object()))
        return th_out_of_memory(error);
    return visit(&(Walk){.file = file, .storages = storages, .error = error}, root, 0);
}
