/* Seeded properties: whatever is written is read back. CASES=100000 tries more. */
#include <iconv.h>
#include <math.h>
#include <stdlib.h>
#include <trainhost/random.h>

#include "formats/convert.h"
#include "formats/json.h"
#include "formats/numpy.h"
#include "formats/text.h"
#include "support/testing.h"

static uint64_t key;
static int64_t draw_count;

static int64_t below(int64_t count) {
    return th_random_below(key, draw_count++, count);
}

static void for_each_case(bool (*holds)(void)) {
    int64_t count = getenv("CASES") ? strtoll(getenv("CASES"), NULL, 10) : 60;
    for (int64_t i = 0; i < count; i++) {
        key = th_random_named((uint64_t)i, "case");
        draw_count = 0;
        if (!holds())
            fail_because("case %lld is not read back as it was written", (long long)i);
    }
}

static void fill(void *bytes, int64_t size, int64_t values) {
    for (int64_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)below(values);
}

static const char *any_text(void) {
    static const char *const parts[] = {"a", " ", "\"", "\\", "//", "#",  "*",    ",",
                                        "]", "}", "\t", "\1", "é",  "猫", "🙂", "'"};
    const char *text = "";
    for (int64_t left = below(8); left > 0; left--)
        text = pool_format(scratch_pool(), "%s%s", text, parts[below(TH_COUNT(parts))]);
    return text;
}

/* ---- Tensors ---- */

static ThArray any_array(bool has_bfloat16) {
    static const ThDtype types[] = {TH_BOOL, TH_U8,  TH_I32, TH_I64,
                                    TH_F16,  TH_F32, TH_F64, TH_BF16};
    ThArray array = {.dtype = types[below(TH_COUNT(types) - !has_bfloat16)],
                     .shape.rank = below(TH_MAX_RANK + 1)};
    for (int64_t axis = 0; axis < array.shape.rank; axis++)
        array.shape.dims[axis] = below(30) ? 1 + below(3) : 0;
    array.data = POOL_NEW(scratch_pool(), char, th_array_bytes(&array) + 1);
    fill(array.data, th_array_bytes(&array), array.dtype == TH_BOOL ? 2 : 256);
    return array;
}

static bool has_array(const Batch *batch, const char *name, const ThArray *written) {
    const ThArray *read = tensor_named(batch, name);
    return read->dtype == written->dtype &&
           !strcmp(th_shape_text(&read->shape).text, th_shape_text(&written->shape).text) &&
           (!th_array_bytes(read) ||
            !memcmp(read->data, written->data, (size_t)th_array_bytes(read)));
}

static bool named_tensors_return(void) {
    TensorToWrite tensors[4];
    TensorSource source = {tensors, 1 + below(TH_COUNT(tensors))};
    for (int i = 0; i < source.count; i++)
        tensors[i] =
            (TensorToWrite){pool_format(scratch_pool(), "%d%s", i, any_text()), any_array(true)};
    const char *path = below(2) ? "a.pt" : "a.safetensors";
    EXPECT_OK(tensor_file_write(path, &source, &error));
    const Batch *read = read_tensors(path);
    bool is_same = read->fields.count == source.count;
    for (int64_t i = 0; i < source.count; i++)
        is_same &= has_array(read, tensors[i].name, &tensors[i].array);
    return is_same;
}

static bool an_array_returns(void) {
    ThArray array = any_array(false);
    EXPECT_OK(npy_write("a.npy", &array, &error));
    return has_array(read_tensors("a.npy"), "", &array);
}

/* ---- JSON ---- */

static json_t *any_json(int64_t depth) {
    union {
        double real;
        json_int_t integer;
    } bits;
    fill(&bits, sizeof bits, 256);
    int64_t kind = below(depth ? 7 : 4);
    switch (kind) {
    case 0: return below(3) ? json_boolean(below(2)) : json_null();
    case 1: return json_integer(bits.integer);
    case 2: return json_real(isfinite(bits.real) && below(2) ? bits.real : (double)below(99) / 10);
    case 3: return json_string(any_text());
    default: break;
    }
    json_t *whole = kind == 4 ? json_array() : json_object();
    for (int64_t left = below(5); left > 0; left--) {
        json_t *item = any_json(depth - 1);
        assert_false(kind == 4 ? json_array_append_new(whole, item)
                               : json_object_set_new(whole, any_text(), item));
    }
    return whole;
}

static bool json_returns(void) {
    json_t *written = json_pack("{s:o}", "value", any_json(4)), *read;
    EXPECT_OK(json_write_file("a.json", written, &error));
    EXPECT_OK(json_read_file("a.json", &read, &error));
    bool is_same = json_equal(written, read);
    json_decref(written);
    json_decref(read);
    return is_same;
}

/* ---- Text ---- */

static void write_encoded(const char *path, const char *text, const char *encoding) {
    char bytes[4096], *from = (char *)text, *to = bytes;
    size_t left = strlen(text), room = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    EXPECT_OK(file_write(path, bytes, to - bytes, &error));
}

static bool lines_return(void) {
    const char *const endings[] = {"\n", "\r\n", "\r"}, *ending = endings[below(3)];
    const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};
    int64_t encoding = below(3);
    const char *plain = "", *saved = encoding || below(2) ? "\xef\xbb\xbf" : "";
    for (int64_t left = 1 + below(6); left > 0; left--) {
        const char *line = any_text();
        plain = pool_format(scratch_pool(), "%s%s\n", plain, line);
        saved = pool_format(scratch_pool(), "%s%s%s", saved, line, ending);
    }
    write_encoded("a.txt", saved, encodings[encoding]);
    char *read;
    EXPECT_OK(text_file_read("a.txt", 1 << 20, &read, &error));
    bool is_same = !strcmp(read, plain);
    memory_free(read);
    return is_same;
}

static void of_safetensors_and_torch_files(void **state) {
    for_each_case(named_tensors_return);
}

static void of_npy(void **state) {
    for_each_case(an_array_returns);
}

static void of_json(void **state) {
    for_each_case(json_returns);
}

static void of_text_in_any_encoding(void **state) {
    for_each_case(lines_return);
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(of_safetensors_and_torch_files),
                                       SCRATCH_TEST(of_npy), SCRATCH_TEST(of_json),
                                       SCRATCH_TEST(of_text_in_any_encoding)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
