/* Tensor files made by hand: limits, damage, the choice of weights, and failing calls. */
#include <archive.h>
#include <archive_entry.h>

#include "formats/tensor_file.h"
#include "formats/zip_writer.h"
#include "support/faults.h"
#include "support/testing.h"

/* A literal that may hold zeros, as two arguments. */
#define BYTES(literal) literal, (int64_t)sizeof(literal) - 1

/* Pickled tensors. The offset, the size and the stride are one byte each. */
#define VIEW(key, offset, size, stride)                                                            \
    "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\nU\1" key                 \
    "U\3cpuK\3tQK" offset "K" size "\x85K" stride "\x85tR"
#define TENSOR VIEW("0", "\0", "\3", "\1")
#define FLOATS_1_2_3 "\0\0\x80\x3f\0\0\0\x40\0\0\x40\x40"
#define NPY "\x93NUMPY\1\0\x36\0{'descr': '<f4', 'fortran_order': False, 'shape':(3,)}" FLOATS_1_2_3

static void write_torch(const char *path, const char *pickle, int64_t size) {
    ZipWriter zip;
    EXPECT_OK(zip_writer_open(&zip, path, &error));
    EXPECT_OK(zip_writer_add(&zip, "a/data.pkl", pickle, size, &error));
    EXPECT_OK(zip_writer_add(&zip, "a/data/0", BYTES(FLOATS_1_2_3), &error));
    EXPECT_OK(zip_writer_finish(&zip, TH_OK, &error));
}

/* The names of the weights, or the message that refuses them. */
static const char *weights_of(const char *path, const char *key) {
    TensorFile file;
    ThError error = {""};
    ThStatus status = tensor_file_open(&file, path, &error);
    if (status == TH_OK)
        status = tensor_file_select_weights(&file, key, &error);
    const char *text = pool_copy_text(scratch_pool(), error.message);
    for (int64_t i = 0; status == TH_OK && i < file.entries.count; i++)
        text =
            pool_format(scratch_pool(), "%s%s%s", text, i ? " " : "", file.entries.items[i].name);
    tensor_file_close(&file);
    assert_int_not_equal(status, TH_FAILED);
    return text;
}

static const char *weights_of_pickle(const char *pickle, int64_t size) {
    write_torch("in.pt", pickle, size);
    return weights_of("in.pt", NULL);
}

static const char *weights_of_bytes(const char *bytes, int64_t size) {
    EXPECT_OK(file_write("in", bytes, size, &error));
    return weights_of("in", NULL);
}

/* ---- Pickles ---- */

static void plain_values_keep_their_paths_and_order(void **state) {
    write_torch("in.pt", BYTES("}(U\1zJ\xfe\xff\xff\xff"               /* "z": -2 */
                               "K\7](G\x3f\xe0\0\0\0\0\0\0\x88NU\2hie" /* 7: [0.5, ...] */
                               "U\4long\x8a\5\0\0\0\0\xffU\3infG\x7f\xf0\0\0\0\0\0\0" /* -2^32 */
                               "U\5latinU\1\xe9u."));
    TensorFile file;
    EXPECT_OK(tensor_file_open(&file, "in.pt", &error));
    char text[200] = {0};
    json_dumpb(file.values, text, sizeof text - 1, 0);
    tensor_file_close(&file);
    assert_string_equal(
        text, "{\"z\": -2, \"7/0\": 0.5, \"7/1\": true, \"7/3\": \"hi\", \"long\": -4294967296}");
}

static void old_and_cyclic_containers_are_read(void **state) {
    assert_string_equal(
        weights_of_pickle(BYTES("ccollections\nOrderedDict\n]](U\1w" TENSOR "ea\x85R.")), "w");
    assert_string_equal(weights_of_pickle(BYTES("}q\0(U\4selfh\0U\1w" TENSOR "u.")), "w");
}

static void bad_pickles_are_refused(void **state) {
    assert_contains(weights_of_pickle(BYTES("}")), "ends too early");
    assert_contains(weights_of_pickle(BYTES("X\xff\xff\xff\xff.")), "ends too early");
    assert_contains(weights_of_pickle(BYTES("N(R.")), "lacks its operands");
    assert_contains(weights_of_pickle(BYTES("Nt.")), "lacks its mark");
    assert_contains(weights_of_pickle(BYTES("h\5.")), "never stored");
    assert_contains(weights_of_pickle(BYTES("Nr\xff\xff\xff\xff.")), "absurdly");
    assert_contains(weights_of_pickle(BYTES("NNa.")), "cannot take them");
    assert_contains(weights_of_pickle(BYTES("I1\n.")), "not one of protocols 2 to 5");
    assert_contains(weights_of_pickle(BYTES("}(K\1" TENSOR "U\0011" TENSOR "u.")), "two tensors");
    assert_contains(weights_of_pickle(BYTES("}U\1\xff" TENSOR "s.")), "not UTF-8");
    assert_contains(weights_of_pickle(BYTES("}U\5modelcmy\nNet\n)\x81s.")),
                    "model is a pickled object of my.Net");
}

static void views_must_lie_within_their_storage(void **state) {
    write_torch("in.pt", BYTES(VIEW("0", "\0", "\2", "\2") "."));
    assert_near(tensor_value(read_tensors("in.pt"), "", 1), 3, 0);
    assert_contains(weights_of_pickle(BYTES(VIEW("0", "\1", "\2", "\2") ".")), "reaches outside");
    assert_contains(weights_of_pickle(BYTES(VIEW("0", "\0", "\4", "\1") ".")), "reaches outside");
    assert_contains(weights_of_pickle(BYTES(VIEW("9", "\0", "\3", "\1") ".")), "is missing");
}

/* Of a value, with `step` done to it `count` times. */
static const char *weights_of_repeated(const char *start, const char *step, int count) {
    const char *pickle = start;
    for (int i = 0; i < count; i++)
        pickle = pool_format(scratch_pool(), "%s%s", pickle, step);
    return weights_of_pickle(pool_format(scratch_pool(), "%s.", pickle),
                             (int64_t)strlen(pickle) + 1);
}

static void the_limits_of_pickles_hold(void **state) {
    assert_contains(weights_of_repeated("N", "\x85", 64), "holds no tensors");
    assert_contains(weights_of_repeated("N", "\x85", 65), "deeper than the limit of 64");
    assert_contains(weights_of_repeated("N", "2\x86", 60), "unfolds past the limit");
    assert_contains(weights_of_repeated("Nq\1", "}U\24twenty_letters_long_h\1sq\1", 60),
                    "name longer than the limit");
}

/* ---- Other formats ---- */

static void other_files_are_refused_with_the_cause(void **state) {
    assert_contains(weights_of_bytes(BYTES("")), "in is not a tensor file: it is empty");
    assert_contains(weights_of_bytes(BYTES("version https://git-lfs")), "git lfs pull");
    assert_contains(weights_of_bytes(BYTES("\x80\2}.")), "plain pickle");
    assert_contains(weights_of_bytes(BYTES("{\"a\": 1}")), "no weight_map");
    assert_contains(weights_of_bytes(BYTES("{\"weight_map\": {\"w\": \"../w\"}}")), "beside the");
    assert_contains(weights_of_bytes(BYTES("{\"weight_map\": {\"w\": \"in\"}}")),
                    "not a tensor file");
    assert_contains(weights_of_bytes(BYTES("\30\0\0\0\0\0\0\0{\"__metadata__\":{\"a\":1}}")),
                    "not a map of strings");
    assert_contains(weights_of_bytes(BYTES(NPY "x")), "1 bytes follow its array");
}

/* ---- Choosing the weights ---- */

/* The names are separated by spaces. */
static void write_named(const char *path, const char *names) {
    static float values[] = {1, 2, 3};
    TensorToWrite tensors[8];
    TensorSource source = {tensors, .metadata = json_pack("{s:s}", "note", "kept")};
    for (char *rest = pool_copy_text(scratch_pool(), names); rest;)
        tensors[source.count++] =
            (TensorToWrite){strsep(&rest, " "), {values, TH_F32, TH_SHAPE(3)}};
    EXPECT_OK(tensor_file_write(path, &source, &error));
    json_decref((json_t *)source.metadata);
}

static const char *chosen(const char *path, const char *names, const char *key) {
    write_named(path, names);
    return weights_of(path, key);
}

static void weights_are_found_where_they_plainly_are(void **state) {
    assert_string_equal(chosen("a.pt", "b.w a.w", NULL), "b.w a.w");
    assert_string_equal(chosen("a.pt", "rng ema/w model/a/w", NULL), "a.w");
    assert_string_equal(chosen("a.pt", "model/state_dict/w model/other", NULL), "w");
    assert_string_equal(chosen("a.pt", "optimizer_g/state/0 net_g/w", NULL), "w");
    assert_string_equal(chosen("a.pt", "state_dict/g.w state_dict/d.v", "state_dict/d"), "v");
    assert_string_equal(
        chosen("a.pt", "module._orig_mod.module.a _orig_mod.b c._orig_mod.module.d modules.e",
               NULL),
        "a b c.module.d modules.e");
    assert_string_equal(chosen("a.safetensors", "module.w a/b c/d model.x", NULL),
                        "w a/b c/d model.x");
    assert_string_equal(chosen("a.safetensors", "model/w optimizer/m", NULL), "w");
}

static void doubt_about_the_weights_is_an_error(void **state) {
    assert_contains(chosen("a.pt", "model/w state_dict/w", NULL), "any of: model, state_dict;");
    assert_contains(chosen("a.pt", "g/w d/w d/v seed", NULL), "any of: g, d, / (the whole file);");
    assert_contains(chosen("a.pt", "optimizer/state/0", NULL), "no weights");
    assert_contains(chosen("a.pt", "module.w w", NULL), "two tensors have the name \"w\"");
    assert_contains(chosen("a.pt", "g/w d/w", "e"), "no tensors under \"e\", only under: g, d");
    assert_contains(chosen("a.pt", "g/w", "g/w"), "one tensor");
    assert_contains(chosen("a.safetensors", path_format("%01025d", 0).text, NULL), "longer than");
}

/* ---- Failing calls ---- */

static void write_deflated(const char *path, const char *name, const char *data, int64_t size) {
    struct archive *zip = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_write_set_format_zip(zip);
    assert_int_equal(archive_write_open_filename(zip, path), ARCHIVE_OK);
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_write_header(zip, entry);
    assert_int_equal(archive_write_data(zip, data, (size_t)size), size);
    archive_entry_free(entry);
    assert_int_equal(archive_write_free(zip), ARCHIVE_OK);
}

static ThStatus fetch(const void *file, const TensorToWrite *tensor, void *to, ThError *error) {
    return tensor_file_read(file, tensor->origin, tensor->array.dtype, to, error);
}

static ThStatus copy_as_double(const char *from, const char *to, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, from, error);
    if (status == TH_OK)
        status = tensor_file_select_weights(&file, NULL, error);
    if (status == TH_OK) {
        const TensorEntry *entry = &file.entries.items[0];
        TensorToWrite tensor = {"w", {NULL, TH_F64, entry->shape}, entry};
        status =
            tensor_file_write(to, &(TensorSource){&tensor, 1, fetch, &file, file.metadata}, error);
    }
    tensor_file_close(&file);
    return status;
}

static void fail_each_call(FaultKind kind, const char *from, const char *to) {
    for (int64_t nth = 1;; nth++) {
        ThError fault = {""};
        fault_arm(kind, nth);
        ThStatus status = copy_as_double(from, to, &fault);
        if (!fault_disarm(kind)) {
            assert_true(nth > 3 && status == TH_OK);
            break;
        }
        if (status == TH_OK || !strstr(fault.message, kind == FAULT_FILE ? "cannot " : "of memory"))
            fail_because("%s, call %lld: \"%s\"", from, (long long)nth, fault.message);
        assert_false(path_exists(path_format("%s.partial", to).text));
    }
    assert_near(tensor_value(read_tensors(to), "w", 1), 2, 0);
}

static void every_failing_call_is_reported(void **state) {
    write_named("a.pt", "model/w");
    write_named("a.safetensors", "w");
    write_text("index.json", "{\"weight_map\": {\"w\": \"a.safetensors\"}}");
    write_deflated("a.npz", "w.npy", BYTES(NPY));
    EXPECT_OK(file_write("a.npy", BYTES(NPY), &error));
    EXPECT_OK(file_write("legacy.pt",
                         BYTES("\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\3."
                               "}U\15little_endian\x88s." TENSOR ".]U\0010a."
                               "\3\0\0\0\0\0\0\0" FLOATS_1_2_3),
                         &error));
    const char *const files[] = {"a.pt", "index.json", "a.npz", "a.npy", "legacy.pt"};
    for (int64_t i = 0; i < TH_COUNT(files); i++)
        for (FaultKind kind = 0; kind < FAULT_KINDS; kind++)
            fail_each_call(kind, files[i], i % 2 ? "out.safetensors" : "out.pt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(plain_values_keep_their_paths_and_order),
        SCRATCH_TEST(old_and_cyclic_containers_are_read),
        SCRATCH_TEST(bad_pickles_are_refused),
        SCRATCH_TEST(views_must_lie_within_their_storage),
        SCRATCH_TEST(the_limits_of_pickles_hold),
        SCRATCH_TEST(other_files_are_refused_with_the_cause),
        SCRATCH_TEST(weights_are_found_where_they_plainly_are),
        SCRATCH_TEST(doubt_about_the_weights_is_an_error),
        SCRATCH_TEST(every_failing_call_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
