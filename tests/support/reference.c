#include "support/reference.h"

#include <glob.h>
#include <math.h>

#include "formats/json.h"
#include "support/files.h"

double relative_error(const Batch *ours, const Batch *expected, const Batch *start,
                      const char *prefix) {
    double gap = 0, size = 0;
    for (int64_t i = 0; i < expected->fields.count; i++) {
        const Field *field = &expected->fields.items[i];
        if (strncmp(field->name, prefix, strlen(prefix)) != 0)
            continue;
        assert_true(th_shape_equal(&tensor_named(ours, field->name)->shape, &field->array.shape));
        const float *theirs = field->array.data, *own = tensor_named(ours, field->name)->data;
        const float *first = start ? tensor_named(start, field->name)->data : NULL;
        for (int64_t j = 0; j < th_shape_count(&field->array.shape); j++) {
            gap += pow(own[j] - theirs[j], 2);
            size += pow(theirs[j] - (first ? first[j] : 0), 2);
        }
    }
    return sqrt(gap / size);
}

static const Batch *case_tensors(const char *folder, const char *name) {
    return read_tensors(path_format("%s/%s.safetensors", folder, name).text);
}

static void begin_case(const char *folder, const char *arguments) {
    print_message("%s %s\n", path_file_name(folder), arguments);
    EXPECT_OK(file_remove("case", &error));
}

static void check_gradients(const char *folder, const char *arguments) {
    begin_case(folder, arguments);
    trainhost_ok("grad --config %s/run.json --batch %s/batch.safetensors --out g.safetensors "
                 "--expect %s/expected.safetensors %s",
                 folder, folder, folder, arguments);
    const Batch *ours = read_tensors("g.safetensors"), *expected = case_tensors(folder, "expected");
    assert_near(relative_error(ours, expected, NULL, "loss"), 0, 2e-4);
    assert_near(relative_error(ours, expected, NULL, "grad."), 0, 2e-4);
}

/* A sampler's case also holds its stages, which `predict` does not give. */
static const char *predicted_prefix(const Batch *expected) {
    return th_batch_find(&expected->handle, "latents") ? "latents" : "";
}

static void check_samples(const char *folder, const char *arguments) {
    begin_case(folder, arguments);
    trainhost_ok("predict --config %s/run.json --batch %s/batch.safetensors --output case %s",
                 folder, folder, arguments);
    const Batch *ours = case_tensors("case", "prediction"),
                *expected = case_tensors(folder, "expected");
    assert_near(relative_error(ours, expected, NULL, predicted_prefix(expected)), 0, 2e-4);
}

static const Batch *starting_weights(const char *folder) {
    json_t *config;
    EXPECT_OK(json_read_file(path_format("%s/run.json", folder).text, &config, &error));
    const json_t *init = json_object_get(json_object_get(config, "train"), "init");
    Path path = path_absolute(folder, json_string_value(init));
    json_decref(config);
    return read_tensors(path.text);
}

void check_training_case(const char *folder, const char *arguments, double loss_factor) {
    const char *columns[] = {"loss", "lr", "grad_norm", "skipped"};
    const double factors[] = {loss_factor, 1, loss_factor, 1};
    begin_case(folder, arguments);
    trainhost_ok("--config %s/run.json --output case %s", folder, arguments);
    Path table = path_format("%s/steps.csv", folder);
    int64_t steps = line_count(read_text(table.text)) - 1;
    assert_int_equal(line_count(read_text("case/metrics.csv")) - 1, steps);
    for (int64_t step = 1; step <= steps; step++)
        for (int64_t i = 0; i < TH_COUNT(columns); i++) {
            double expected = factors[i] * csv_value(table.text, columns[i], step);
            assert_near(csv_value("case/metrics.csv", columns[i], step), expected, 1e-3 * expected);
        }
    const Batch *start = starting_weights(folder);
    assert_near(
        relative_error(case_tensors("case", "model"), case_tensors(folder, "final"), start, ""), 0,
        1e-2);
    const char *averagers[] = {"ema", "running_mean"};
    for (int64_t i = 0; i < TH_COUNT(averagers); i++) {
        Path ours = path_format("model-%s", averagers[i]),
             theirs = path_format("final-%s", averagers[i]);
        if (path_exists(path_format("%s/%s.safetensors", folder, theirs.text).text))
            assert_near(relative_error(case_tensors("case", ours.text),
                                       case_tensors(folder, theirs.text), start, ""),
                        0, 1e-2);
    }
}

static bool is_gradient_case(const char *folder) {
    return !path_exists(path_format("%s/steps.csv", folder).text) &&
           th_batch_find(&case_tensors(folder, "expected")->handle, "loss");
}

void check_reference_case(const char *folder, const char *arguments) {
    if (path_exists(path_format("%s/steps.csv", folder).text))
        check_training_case(folder, arguments, 1);
    else if (is_gradient_case(folder))
        check_gradients(folder, arguments);
    else
        check_samples(folder, arguments);
}

double reference_case_error(const char *folder, const char *arguments) {
    EXPECT_OK(file_remove("case", &error));
    if (path_exists(path_format("%s/steps.csv", folder).text)) {
        trainhost_ok("--config %s/run.json --output case %s", folder, arguments);
        return relative_error(case_tensors("case", "model"), case_tensors(folder, "final"),
                              starting_weights(folder), "");
    }
    const Batch *expected = case_tensors(folder, "expected");
    bool has_loss = th_batch_find(&expected->handle, "loss");
    trainhost_ok("%s --config %s/run.json --batch %s/batch.safetensors %s",
                 has_loss ? "grad --out case/result.safetensors" : "predict --output case", folder,
                 folder, arguments);
    return relative_error(case_tensors("case", has_loss ? "result" : "prediction"), expected, NULL,
                          has_loss ? "grad." : predicted_prefix(expected));
}

void check_narrow_reference_case(const char *folder, const char *arguments) {
    const char *precisions[] = {"bf16", "fp16"};
    for (int64_t i = 0; is_gradient_case(folder) && i < TH_COUNT(precisions); i++) {
        Path narrow = path_format("--set train.precision=%s", precisions[i]);
        double on_cpu =
            reference_case_error(folder, path_format("%s --set device=cpu", narrow.text).text);
        double error =
            reference_case_error(folder, path_format("%s %s", narrow.text, arguments).text);
        print_message("%s in %s: off by %.2g, the cpu by %.2g\n", path_file_name(folder),
                      precisions[i], error, on_cpu);
        assert_true(error > on_cpu / 2 && error < 2 * on_cpu);
    }
}

bool reference_case_at(int64_t index, Path *folder) {
    glob_t configs;
    assert_int_equal(glob(relocated(REFERENCE_CASES "/*/*/run.json").text, 0, NULL, &configs), 0);
    for (size_t i = 0; index >= 0 && i < configs.gl_pathc; i++)
        if (strstr(read_text(configs.gl_pathv[i]), "\"model\"") && index-- == 0)
            *folder = path_folder(configs.gl_pathv[i]);
    globfree(&configs);
    return index < 0;
}

void visit_reference_cases(void (*check)(const char *folder, const char *arguments),
                           const char *arguments) {
    Path folder;
    for (int64_t i = 0; reference_case_at(i, &folder); i++)
        check(folder.text, arguments);
}

void check_reference_cases(const char *arguments) {
    visit_reference_cases(check_reference_case, arguments);
}
