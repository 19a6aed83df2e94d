/* Files that PyTorch, NumPy and safetensors wrote, through the command line. */
#include <math.h>
#include <unistd.h>

#include "formats/convert.h"
#include "formats/json.h"
#include "formats/tensor_file.h"
#include "support/command.h"

static Path sample(const char *name) {
    return shared_path(path_format("data/tensor-files/%s", name).text);
}

static void check_values(const ThArray *array, const json_t *expected) {
    const json_t *first = json_object_get(expected, "first");
    double sum = 0, weighted_sum = 0, magnitude = 0;
    for (int64_t i = 0; i < th_shape_count(&array->shape); i++) {
        double value = element_load(array->data, array->dtype, i);
        const json_t *known = json_array_get(first, (size_t)i);
        if (known && array->dtype == TH_I64)
            assert_int_equal(((const int64_t *)array->data)[i], json_integer_value(known));
        else if (known)
            assert_near(value, json_number_value(known), 0);
        sum += value;
        weighted_sum += (double)(i + 1) * value;
        magnitude += (double)(i + 1) * fabs(value);
    }
    assert_near(sum, json_number_value(json_object_get(expected, "sum")), 1e-12 * magnitude);
    assert_near(weighted_sum, json_number_value(json_object_get(expected, "wsum")),
                1e-12 * magnitude);
}

static void check_tensor(const ThArray *array, const json_t *expected) {
    const json_t *dims = json_object_get(expected, "shape");
    assert_string_equal(th_dtype_name(array->dtype),
                        json_string_value(json_object_get(expected, "dtype")));
    assert_int_equal(array->shape.rank, json_array_size(dims));
    for (size_t axis = 0; axis < json_array_size(dims); axis++)
        assert_int_equal(array->shape.dims[axis], json_integer_value(json_array_get(dims, axis)));
    check_values(array, expected);
}

static void check_file(const char *path, json_t *expected) {
    const Batch *batch = read_tensors(path);
    const char *name;
    json_t *tensor;
    assert_null(th_batch_name(&batch->handle, (int64_t)json_object_size(expected)));
    json_object_foreach(expected, name, tensor) {
        check_tensor(tensor_named(batch, name[0] ? name : "tensor"), tensor);
    }
}

static void every_sample_gives_its_expected_tensors(void **state) {
    json_t *files, *expected;
    const char *name;
    EXPECT_OK(json_read_file(sample("expected.json").text, &files, &error));
    assert_true(json_object_size(files) > 0);
    json_object_foreach(files, name, expected) {
        assert_int_equal(line_count(trainhost_ok("weights list '%s'", sample(name).text).out),
                         json_object_size(expected));
        trainhost_ok("weights convert '%s' all.safetensors --all --overwrite", sample(name).text);
        check_file("all.safetensors", expected);
        trainhost_ok("weights convert '%s' all.pt --all --overwrite", sample(name).text);
        check_file("all.pt", expected);
    }
    json_decref(files);
}

static const char *selected(const char *name, const char *options) {
    trainhost_ok("weights convert '%s' out.safetensors --overwrite %s", sample(name).text, options);
    return trainhost_ok("weights list out.safetensors").out;
}

static void the_weights_are_found_and_unwrapped(void **state) {
    const char *plain = selected("state_dict.pt", "");
    assert_int_equal(line_count(plain), 9);
    assert_string_equal(selected("ddp_prefix.pt", ""), plain);
    assert_string_equal(selected("compile_prefix.pt", ""), plain);
    assert_string_equal(selected("compile_ddp_prefix.pt", ""), plain);
    assert_string_equal(selected("foreign_objects.pt", ""), "w  float32   [2,3]\n");
    assert_int_equal(line_count(selected("dreamdiffusion_style.pth", "")), 5);
    assert_contains(selected("icefall_style.pt", ""), "encoder.weight  float32");
    assert_contains(selected("icefall_style.pt", "--use running_mean"), "encoder.weight  float64");
    assert_contains(selected("icefall_style.pt", "--key optimizer/state"), "0.exp_avg");
    assert_contains(selected("parameters.pt", "--key /"), "list.1.0");
    assert_int_equal(line_count(selected("sharded", "")), 9);
    trainhost_refuses("only under: model, optimizer, model_avg", "weights list '%s' --key modle",
                      sample("icefall_style.pt").text);
}

static void a_checkpoint_gives_its_plain_values(void **state) {
    TensorFile file;
    EXPECT_OK(tensor_file_open(&file, sample("icefall_style.pt").text, &error));
    const json_t *values = file.values;
    assert_int_equal(
        json_integer_value(json_object_get(values, "optimizer/param_groups/0/params/2")), 2);
    assert_near(json_real_value(json_object_get(values, "optimizer/param_groups/0/betas/1")), 0.999,
                0);
    assert_true(json_is_false(json_object_get(values, "optimizer/param_groups/0/amsgrad")));
    tensor_file_close(&file);
}

static char *read_sample(const char *name, int64_t *size) {
    char *bytes;
    EXPECT_OK(file_read_text(sample(name).text, INT32_MAX, &bytes, size, &error));
    char *copy = pool_copy(scratch_pool(), bytes, *size, 1);
    memory_free(bytes);
    return copy;
}

static const char *const one_of_each_kind[] = {
    "views.pt",       "legacy.pth", "single.safetensors", "fortran.npy",
    "compressed.npz", "stored.npz", "protocol4.pt"};

static void truncated_files_are_refused(void **state) {
    for (int64_t i = 0; i < TH_COUNT(one_of_each_kind); i++) {
        int64_t size;
        const char *bytes = read_sample(one_of_each_kind[i], &size);
        const int64_t cuts[] = {40, size / 2, size - 1};
        for (int64_t j = 0; j < TH_COUNT(cuts); j++) {
            EXPECT_OK(file_write("cut", bytes, cuts[j], &error));
            trainhost_refuses("truncated", "weights convert cut out.safetensors --all");
        }
    }
}

static void a_flipped_bit_in_a_zip_is_caught(void **state) {
    TensorFile file;
    int64_t size;
    char *bytes = read_sample("state_dict.pt", &size);
    EXPECT_OK(tensor_file_open(&file, sample("state_dict.pt").text, &error));
    bytes[tensor_file_find(&file, "fc.weight")->member->offset + 5] ^= 1;
    tensor_file_close(&file);
    EXPECT_OK(file_write("flipped.pt", bytes, size, &error));
    trainhost_refuses("bad CRC", "weights convert flipped.pt out.safetensors");
}

/* In this process, for speed. The sanitizers watch for what a status cannot show. */
static void damage_anywhere_is_refused_or_harmless(void **state) {
    for (int64_t i = 0; i < TH_COUNT(one_of_each_kind); i++) {
        int64_t size, refusals = 0;
        char *bytes = read_sample(one_of_each_kind[i], &size);
        EXPECT_OK(file_write("damaged", bytes, size, &error));
        FILE *stream = fopen("damaged", "r+");
        assert_non_null(stream);
        for (int64_t at = 0; at < size; at++) {
            char wrong = (char)(bytes[at] ^ (at % 3 ? 1 << at % 8 : 0xff));
            assert_int_equal(pwrite(fileno(stream), &wrong, 1, at), 1);
            Batch batch = batch_new();
            ThError error;
            ThStatus status = tensor_file_read_all("damaged", &batch.handle, &error);
            batch_clear(&batch);
            if (status != TH_OK && (status != TH_BAD_INPUT || !strstr(error.message, "damaged")))
                fail_because("%s, byte %lld: %s", one_of_each_kind[i], (long long)at,
                             error.message);
            refusals += status != TH_OK;
            assert_int_equal(pwrite(fileno(stream), &bytes[at], 1, at), 1);
        }
        fclose(stream);
        assert_true(refusals > size / 8);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_sample_gives_its_expected_tensors),
        SCRATCH_TEST(the_weights_are_found_and_unwrapped),
        SCRATCH_TEST(a_checkpoint_gives_its_plain_values),
        SCRATCH_TEST(truncated_files_are_refused),
        SCRATCH_TEST(a_flipped_bit_in_a_zip_is_caught),
        SCRATCH_TEST(damage_anywhere_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
