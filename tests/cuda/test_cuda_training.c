/* Training on the emulated GPU, through the command line. */
#include <math.h>

#include "fixture.h"
#include "support/models.h"

#define CUDA " " ON_EMULATED_CUDA " "
#define ONE_STEP MLP " --set train.steps=1 --output run --overwrite "
#define AUTO ONE_STEP "--plugin " EMULATED_CUDA " --set device=auto"

/* ---- Finding a GPU ---- */

static void auto_takes_a_gpu_if_there_is_one(void **state) {
    assert_contains(trainhost_ok(AUTO).err, "on cuda, GPU 0, emulated GPU:");
}

static void without_a_usable_gpu_auto_says_why_and_cuda_fails(void **state) {
    const char *cases[][3] = {
        {"EMULATED_CUDA_DRIVER", "0", "no NVIDIA driver"},
        {"EMULATED_CUDA_DRIVER", "11040", "the NVIDIA driver is for CUDA 11.4"},
        {"EMULATED_CUDA_GPUS", "0", "the NVIDIA driver shows no GPU"},
        {"EMULATED_CUDA_MAJOR", "7", "the emulated GPU has compute capability 7.0"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        trainhost_refuses(cases[i][2], ONE_STEP CUDA);
        const char *said = trainhost_ok(AUTO).err;
        assert_contains(said, " on cpu");
        assert_contains(said, cases[i][2]);
        unsetenv(cases[i][0]);
    }
}

static void the_real_plugin_loads_without_a_driver(void **state) {
    require_plugin("cuda");
    if (path_exists("/proc/driver/nvidia") || path_exists("/dev/dxg"))
        skip();
    trainhost_refuses("no NVIDIA driver", ONE_STEP "--set device=cuda");
    assert_contains(trainhost_ok(ONE_STEP).err, "(device \"auto\": no NVIDIA driver)");
}

static void a_model_that_is_too_large_is_refused_before_the_first_step(void **state) {
    setenv("EMULATED_CUDA_MIB", "40", 1);
    trainhost_refuses("memory", ONE_STEP CUDA "--set train.batch_size=8000");
}

/* ---- What a step does ---- */

/* The lines of the trace that two more steps add. */
static int64_t in_two_steps(const char *start, const char *arguments) {
    int64_t counts[2];
    for (int i = 0; i < 2; i++) {
        begin_trace();
        trainhost_ok(TINY_VIDEOMAE CUDA "--output run --overwrite --set train.steps=%d %s",
                     2 + 2 * i, arguments);
        counts[i] = traced(start);
    }
    return counts[1] - counts[0];
}

static void a_step_waits_once_and_allocates_nothing(void **state) {
    const char *run = "--set train.accumulate=2 --set train.precision=fp16 --set "
                      "train.loss_scale=16 " BOTH_AVERAGES;
    assert_int_equal(in_two_steps("wait", run), 2);
    assert_int_equal(in_two_steps("allocate", run), 0);
    assert_int_equal(in_two_steps("heuristic", run), 0);
}

static void the_norm_the_update_and_an_average_take_one_pass_each(void **state) {
    const char *ema = "--set 'averaging=[{\"plugin\": \"ema\"}]'";
    assert_int_equal(in_two_steps("kernel sum_squares", ema), 2);
    assert_int_equal(in_two_steps("kernel adamw", ema), 2);
    assert_int_equal(in_two_steps("kernel lerp", ema), 2);
    trainhost_ok(TINY_VIDEOMAE CUDA
                 "--set train.steps=4 --set backend.multi_tensor=false --output apart %s",
                 ema);
    assert_true(traced("kernel adamw") > 100);
    assert_same_run("run", "apart");
}

static void fp16_overflows_rescales_and_resumes(void **state) {
    const char *run =
        TINY_DIT " --set train.steps=12 --set checkpoint.every=4 --set train.precision=fp16 "
                 "--set train.loss_scale=2097152 --set train.loss_scale_interval=3";
    trainhost_ok("%s --set device=cpu --output cpu", run);
    trainhost_ok("%s" CUDA "--output run", run);
    double skips = 0;
    for (int64_t step = 1; step <= 12; step++) {
        skips += logged("skipped", step);
        assert_near(logged("loss_scale", step), csv_value("cpu/metrics.csv", "loss_scale", step),
                    0);
        assert_near(logged("loss", step), csv_value("cpu/metrics.csv", "loss", step),
                    2e-3 * logged("loss", step));
    }
    assert_true(skips > 0 && skips < 9);
    trainhost_ok("%s" CUDA "--output resumed --resume run/checkpoint-4", run);
    assert_true(files_equal("run/model.safetensors", "resumed/model.safetensors"));
}

/* ---- Every model ---- */

/* It follows the CPU, and a resumed run gives the same bytes with its threads in reverse. */
static void follows_the_cpu(const char *arguments) {
    skip_if_sanitized();
    const char *precisions[] = {"fp32", "bf16"}, *columns[] = {"loss", "grad_norm"};
    const double tolerances[] = {1e-4, 2e-2};
    for (int64_t i = 0; i < TH_COUNT(precisions); i++) {
        Path run = path_format(
            "%s --set train.steps=3 --set checkpoint.every=2 --overwrite --set train.precision=%s",
            arguments, precisions[i]);
        trainhost_ok("%s --set device=cpu --output cpu", run.text);
        trainhost_ok("%s" CUDA "--output run", run.text);
        for (int64_t j = 0; j < 3 * TH_COUNT(columns); j++) {
            double expected = csv_value("cpu/metrics.csv", columns[j / 3], j % 3 + 1);
            assert_near(logged(columns[j / 3], j % 3 + 1), expected,
                        tolerances[i] * fabs(expected));
        }
        setenv("EMULATED_CUDA_ORDER", "descending", 1);
        trainhost_ok("%s" CUDA
                     "--output resumed --resume run/checkpoint-2 --set train.recompute=all",
                     run.text);
        unsetenv("EMULATED_CUDA_ORDER");
        assert_true(files_equal("run/model.safetensors", "resumed/model.safetensors"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EMULATED_TEST(auto_takes_a_gpu_if_there_is_one),
        EMULATED_TEST(without_a_usable_gpu_auto_says_why_and_cuda_fails),
        EMULATED_TEST(the_real_plugin_loads_without_a_driver),
        EMULATED_TEST(a_model_that_is_too_large_is_refused_before_the_first_step),
        EMULATED_TEST(a_step_waits_once_and_allocates_nothing),
        EMULATED_TEST(the_norm_the_update_and_an_average_take_one_pass_each),
        EMULATED_TEST(fp16_overflows_rescales_and_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + test_every_model("cuda", follows_the_cpu);
}
