/* ScaledAdam and Eden give icefall's numbers. */
#include <math.h>
#include <stdlib.h>

#include "formats/safetensors.h"
#include "plugins/instance.h"
#include "support/files.h"
#include "support/reference.h"
#include "support/runs.h"

#define CASE REFERENCE_CASES "/optim/scaled-adam"
#define EDEN REFERENCE_CASES "/optim/eden"

/* Writes each step's gradients as `copies` batches, and returns the run's arguments. */
static Path replay_gradients(int64_t copies) {
    const Batch *gradients = read_tensors(CASE "/grads.safetensors");
    TensorToWrite *rows = POOL_NEW(scratch_pool(), TensorToWrite, gradients->fields.count);
    Path names = {""};
    EXPECT_OK(folder_make("batches", &error));
    for (int64_t batch = 0; batch < 120 * copies; batch++) {
        for (int64_t i = 0; i < gradients->fields.count; i++) {
            rows[i] =
                (TensorToWrite){gradients->fields.items[i].name, gradients->fields.items[i].array};
            rows[i].array.shape.dims[0] = 1;
            rows[i].array.data =
                (char *)rows[i].array.data + batch / copies * th_array_bytes(&rows[i].array);
        }
        EXPECT_OK(
            safetensors_write(path_format("batches/%03lld.safetensors", (long long)batch).text,
                              &(TensorSource){rows, gradients->fields.count}, &error));
    }
    for (int64_t i = 0; i < gradients->fields.count; i++)
        names = path_format("%s%s\"%s\"", names.text, i ? "," : "", rows[i].name + strlen("grad."));
    return path_format("--config " CASE
                       "/run.json --output run --set model.plugin=given --set model.names=[%s] "
                       "--set dataset.plugin=replay --set dataset.path=batches",
                       names.text);
}

/* Each call goes on from the last, so this also tests that all the state is saved. */
static void check_steps(int64_t copies, const char *arguments, const int *steps) {
    const Batch *expected = read_tensors(CASE "/expected.safetensors");
    Path run = replay_gradients(copies);
    for (; *steps; steps++) {
        trainhost_ok("%s %s --set train.steps=%d", run.text, arguments, *steps);
        const Batch *ours = read_tensors("run/model.safetensors");
        assert_int_equal(ours->fields.count, 9);
        for (const Field *field = ours->fields.items; field < ours->fields.items + 9; field++) {
            const float *own = field->array.data,
                        *theirs = tensor_named(expected,
                                               path_format("step%d.%s", *steps, field->name).text)
                                      ->data;
            double gap = 0, size = 0;
            for (int64_t i = 0; i < th_shape_count(&field->array.shape); i++) {
                gap += pow(own[i] - theirs[i], 2);
                size += pow(theirs[i], 2);
            }
            if (!(sqrt(gap) <= 2e-4 * sqrt(size)))
                fail_because("%s after step %d is off by %g", field->name, *steps,
                             sqrt(gap / size));
        }
    }
}

static const int all_steps[] = {1, 3, 4, 8, 11, 12, 16, 21, 41, 60, 71, 101, 120, 0},
                 some_steps[] = {16, 120, 0};

static void on_cpu(void **state) {
    check_steps(1, "--set device=cpu", all_steps);
}

static void on_reference(void **state) {
    check_steps(1, "--set device=reference", all_steps);
}

static void on_emulated_cuda(void **state) {
    require_plugin(EMULATED_CUDA);
    check_steps(1, ON_EMULATED_CUDA, some_steps);
}

static void under_a_loss_scale(void **state) {
    check_steps(1, "--set train.precision=fp16", some_steps);
}

static void sharded(void **state) {
    require_plugin("mpi");
    check_steps(3, "--ranks 3 --set parallel.strategy=zero3", some_steps);
}

/* The line's gradient is constant, so Adam's ratio is 1 for as long as the mean square is
 * corrected. */
static void the_correction_ends_at_99_percent(void **state) {
    train_line("--set 'optimizer={\"plugin\": \"scaled_adam\", \"lr\": 0.01, \"betas\": [0, "
               "0.98]}' --set train.steps=227");
    double before = final_value("layer.bias", 0);
    assert_near(before, 1 - 227 * 0.001, 1e-5);
    trainhost_ok("--config run/config.json --set train.steps=228");
    assert_near(before - final_value("layer.bias", 0), 0.001 / sqrt(1 - pow(0.98, 228)), 2e-7);
}

/* Without momentum, and with all of the step in the size's. */
static void a_size_changes_by_a_tenth_at_most(void **state) {
    const char *optimizer = "--set 'optimizer={\"plugin\": \"scaled_adam\", \"lr\": 1e-9, "
                            "\"scalar_lr_scale\": 1e9, \"betas\": [0, 0.98]}'";
    train_line(path_format("%s --set dataset.values=[1]", optimizer).text);
    assert_near(final_value("layer.weight", 0), 0.9, 1e-6);
}

static void eden_gives_the_recipes_rates(void **state) {
    Host host;
    Instance eden;
    EXPECT_OK(host_open(&host, EDEN "/run.json", &error));
    setenv("TRAINHOST_PLUGIN_PATH", TEST_PLUGIN_DIR, 1);
    EXPECT_OK(instance_start_section(&eden, &host, TH_KIND_SCHEDULER, NULL, &error));
    int64_t rows = line_count(read_text(EDEN "/expected.csv")) - 1;
    assert_true(rows > 5);
    for (int64_t row = 1; row <= rows; row++) {
        int64_t done = (int64_t)csv_value(EDEN "/expected.csv", "step", row) - 1,
                epochs = (int64_t)csv_value(EDEN "/expected.csv", "epoch", row);
        ThProgress progress = {sizeof progress, done, done + 1, epochs ? done / epochs : done + 1};
        ThRates rates = {sizeof rates, 0.045};
        eden.plugin->scheduler.schedule(eden.self, &progress, &rates);
        assert_near(rates.lr / csv_value(EDEN "/expected.csv", "lr", row), 1, 1e-6);
    }
    instance_stop(&eden);
    host_close(&host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(on_cpu),
        SCRATCH_TEST(on_reference),
        SCRATCH_TEST(on_emulated_cuda),
        SCRATCH_TEST(under_a_loss_scale),
        SCRATCH_TEST(sharded),
        SCRATCH_TEST(the_correction_ends_at_99_percent),
        SCRATCH_TEST(a_size_changes_by_a_tenth_at_most),
        SCRATCH_TEST(eden_gives_the_recipes_rates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
