#include "formats/numpy.h"

#include <ctype.h>
#include <stdlib.h>

#include "formats/convert.h"

/* NumPy itself reads no header above 10,000 bytes. */
enum { MOST_HEADER_BYTES = 16384, VERSION_AT = 6, LENGTH_AT = 8 };

static const char *const type_codes[] = {
    [TH_BOOL] = "b1", [TH_U8] = "u1",  [TH_I32] = "i4", [TH_I64] = "i8",
    [TH_F32] = "f4",  [TH_F64] = "f8", [TH_F16] = "f2", [TH_I8] = "i1",
    [TH_I16] = "i2",  [TH_U16] = "u2", [TH_U32] = "u4", [TH_U64] = "u8",
};

/* ---- The header's dict ---- */

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\n");
}

static bool is_quote(char c) {
    return c == '\'' || c == '"';
}

/* Where the key's value starts; "" if the key is not there. */
static const char *value_of(const char *header, const char *key) {
    for (const char *at = header + 1; (at = strstr(at, key)); at++) {
        const char *end = at + strlen(key);
        if (is_quote(at[-1]) && *end == at[-1] && *skip_spaces(end + 1) == ':')
            return skip_spaces(skip_spaces(end + 1) + 1);
    }
    return "";
}

/* From a quoted byte order, kind and size. 0 for any type that we lack. */
static ThDtype parse_type(const char *text) {
    if (!is_quote(text[0]) || !text[1] || !strchr("<>|=", text[1]))
        return 0;
    for (ThDtype dtype = TH_BOOL; dtype < TH_COUNT(type_codes); dtype++)
        if (type_codes[dtype] && !strncmp(text + 2, type_codes[dtype], 2) && text[4] == text[0])
            return dtype;
    return 0;
}

/* The rank may come out above TH_MAX_RANK. */
static bool parse_shape(const char *text, ThShape *shape) {
    if (*text != '(')
        return false;
    for (text = skip_spaces(text + 1); isdigit((unsigned char)*text); shape->rank++) {
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (shape->rank < TH_MAX_RANK)
            shape->dims[shape->rank] = size;
        text = skip_spaces(end + (*end == 'L')); /* Python 2's long */
        if (*text != ',' && *text != ')')
            return false;
        text = skip_spaces(text + (*text == ','));
    }
    return *text == ')';
}

static Path describe_type(const char *type) {
    if (!is_quote(type[0]))
        return path_format("an array of records");
    if (!strncmp(type + 1, "|O", 2))
        return path_format("an array of Python objects");
    return path_format("an array of type %.*s", (int)strcspn(type + 1, "'\""), type + 1);
}

/* `entry` has its name and place already. */
static ThStatus add_array(TensorFile *file, TensorEntry entry, const char *header,
                          int64_t data_bytes, ThError *error) {
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    bool is_fortran = !strncmp(order, "True", 4);
    if (!*type || (!is_fortran && strncmp(order, "False", 5) != 0) ||
        !parse_shape(value_of(header, "shape"), &entry.shape))
        return th_refuse(error, "its header lacks a valid descr, fortran_order or shape");
    if (!(entry.dtype = parse_type(type)))
        return tensor_file_add_unreadable(
            file, (Unreadable){entry.name, describe_type(type).text, true}, error);
    if (entry.shape.rank > TH_MAX_RANK)
        return tensor_file_add_unreadable(
            file, (Unreadable){entry.name, "an array of too many axes (the limit is 8)", true},
            error);
    int64_t bytes, strides[TH_MAX_RANK];
    if (!tensor_bytes(&entry.shape, entry.dtype, &bytes) || bytes > data_bytes)
        return th_refuse(error, "its data lies past the end: the file is truncated");
    if (bytes < data_bytes)
        return th_refuse(error, "%lld bytes follow its array", (long long)(data_bytes - bytes));
    for (int64_t axis = 0; axis < entry.shape.rank; axis++)
        strides[axis] = th_shape_span(&entry.shape, 0, axis);
    entry.strides = is_fortran ? strides : NULL;
    entry.is_big_endian = type[1] == '>';
    return tensor_file_add(file, entry, error);
}

/* ---- Files ---- */

static ThStatus read_array(TensorFile *file, const char *name, ZipMember *member, ThError *error) {
    char head[MOST_HEADER_BYTES + 1] = {0};
    int64_t size = member ? member->bytes : file->input.size;
    int64_t wanted = th_min_int(size, MOST_HEADER_BYTES), length = 0;
    TH_TRY(member ? zip_peek(file->zip, member, head, wanted, error)
                  : input_read(&file->input, 0, head, wanted, error));
    if (strncmp(head, NPY_MAGIC, VERSION_AT) != 0 || head[VERSION_AT] < 1 || head[VERSION_AT] > 3)
        return th_refuse(error, "it is not an npy of version 1, 2 or 3");
    int64_t width = head[VERSION_AT] == 1 ? 2 : 4;
    memcpy(&length, head + LENGTH_AT, (size_t)width);
    int64_t data_start = LENGTH_AT + width + length;
    if (data_start > size)
        return th_refuse(error, "it ends within its header: it is truncated");
    if (data_start > MOST_HEADER_BYTES)
        return th_refuse(error, "its header is larger than the limit of %d bytes",
                         MOST_HEADER_BYTES);
    head[data_start] = '\0';
    const char *header = head + LENGTH_AT + width;
    if (*header != '{')
        return th_refuse(error, "its header is not a dict");
    return add_array(file, (TensorEntry){name, .member = member, .offset = data_start}, header,
                     size - data_start, error);
}

ThStatus npy_read_index(TensorFile *file, ThError *error) {
    TH_TRY(read_array(file, "", NULL, error));
    if (file->unreadable.count)
        return th_refuse(error, "it holds %s, which cannot be read",
                         file->unreadable.items[0].what);
    return TH_OK;
}

ThStatus npz_read_index(TensorFile *file, ThError *error) {
    ZipMember *member;
    for (int64_t i = 0; (member = zip_member(file->zip, i)); i++) {
        if (!path_has_ending(member->name, ".npy"))
            continue;
        Path name = path_format("%.*s", (int)(strlen(member->name) - strlen(".npy")), member->name);
        TH_TRY(th_within(member->name, read_array(file, name.text, member, error), error));
    }
    if (zip_member(file->zip, 0) && !file->entries.count && !file->unreadable.count)
        return th_refuse(error, "it is a zip, but holds neither data.pkl nor any .npy");
    return TH_OK;
}

/* ---- Writing ---- */

ThStatus npy_write(const char *path, const ThArray *array, ThError *error) {
    enum { HEADER_AT = LENGTH_AT + 2, ALIGNMENT = 64 };
    if (!th_dtype_size(array->dtype) || !type_codes[array->dtype])
        return th_fail(error, "%s: NumPy has no type %s", path, th_dtype_name(array->dtype));
    Path sizes = {""};
    for (int64_t axis = 0; axis < array->shape.rank; axis++)
        sizes = path_format("%s%lld,", sizes.text, (long long)array->shape.dims[axis]);
    Path dict = path_format("{'descr': '<%s', 'fortran_order': False, 'shape': (%s)}",
                            type_codes[array->dtype], sizes.text);
    int64_t data_start =
        th_ceil_div(HEADER_AT + (int64_t)strlen(dict.text) + 1, ALIGNMENT) * ALIGNMENT;
    uint16_t length = (uint16_t)(data_start - HEADER_AT);
    Path head = path_format(NPY_MAGIC "\1...%-*s\n", length - 1, dict.text);
    head.text[VERSION_AT + 1] = 0;
    memcpy(head.text + LENGTH_AT, &length, sizeof length);
    OutputFile file;
    TH_TRY(output_open(&file, path, error));
    ThStatus status = output_write(&file, head.text, data_start, error);
    if (status == TH_OK)
        status = output_write(&file, array->data, th_array_bytes(array), error);
    return output_finish(&file, status, error);
}
