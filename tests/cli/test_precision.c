/* bf16 and fp16: their rounding, the loss scale, and every model's training under them. */
#include <math.h>

#include "support/models.h"

static const char *const narrow_types[] = {"bf16", "fp16"};

/* The gradient of the line's weight is x itself, as the product saw it. */
static void products_round_their_inputs_but_not_the_weights(void **state) {
    const double rounded[] = {1 + 0x2p-7, 1 + 0xdp-10};
    for (int64_t i = 0; i < 2 * TH_COUNT(narrow_types); i++) {
        Outcome outcome = train_line(
            path_format(
                "--set train.steps=1 --set dataset.values=[1.0127] --set optimizer.lr=0.001 --set "
                "train.loss_scale=8 --set train.precision=%s --set device=%s",
                narrow_types[i % 2], i / 2 ? "reference" : "cpu")
                .text);
        assert_near(final_value("layer.weight", 0), 1 - 0.001 * rounded[i % 2], 6e-8);
        if (i > 0) /* this processor may have instructions for bf16 */
            assert_contains(outcome.err, "will not be faster");
    }
}

#define FP16                                                                                       \
    "--set train.precision=fp16 --set train.loss_scale=262144 --set train.loss_scale_interval=3 "  \
    "--set dataset.values=[1] --set optimizer.lr=0.125 "

/* The output's gradient is the scale, and 65536 is the first power of two beyond fp16. */
static void the_scale_halves_on_overflow_and_grows_again(void **state) {
    const double scales[] = {262144, 131072, 65536, 32768, 32768, 32768, 65536, 32768};
    train_line(FP16 "--set train.steps=8");
    for (int64_t step = 1; step <= TH_COUNT(scales); step++) {
        assert_near(logged("loss_scale", step), scales[step - 1], 0);
        assert_near(logged("skipped", step), scales[step - 1] > 32768, 0);
    }
    assert_near(logged("grad_norm", 4), sqrt(1 + 4 + 1), 1e-6);
    assert_near(final_value("layer.weight", 1), 1 - 4 * 0.125 * 2, 0);
}

static void gradients_are_unscaled_before_clipping(void **state) {
    train_line(FP16 "--set train.steps=4 --set train.clip_grad=1 --set train.check_finite=1");
    assert_near(final_value("layer.bias", 0), 1 - 0.125 / sqrt(6), 1e-6);
}

static void the_scale_and_its_count_are_resumed(void **state) {
    train_line(FP16 "--set train.steps=9 --output unbroken");
    train_line(FP16 "--set train.steps=5");
    trainhost_ok("--config run.json " FP16 "--set train.steps=9");
    assert_same_run("run", "unbroken");
}

static void a_run_that_turns_to_fp16_starts_from_the_first_scale(void **state) {
    train_line("--set train.steps=2");
    trainhost_ok("--config run.json --set train.steps=3 --set train.precision=fp16");
    assert_near(logged("loss_scale", 3), 65536, 0);
}

static void fp16_converges_through_overflows(void **state) {
    const char *run =
        TINY_DIT " --set train.steps=150 --set checkpoint.every=50 --set optimizer.lr=0.003";
    const char *forced =
        "--set train.precision=fp16 --set train.loss_scale=1e9 --set train.loss_scale_interval=10";
    trainhost_ok("%s --output wide", run);
    trainhost_ok("%s %s --output run", run, forced);
    double first = 0, last = 0, last_wide = 0, late_skips = 0;
    for (int64_t step = 1; step <= 30; step++) {
        first += logged("loss", step);
        last += logged("loss", 120 + step);
        last_wide += csv_value("wide/metrics.csv", "loss", 120 + step);
        late_skips += logged("skipped", 120 + step);
    }
    assert_true(logged("skipped", 1) == 1 && late_skips > 0 && late_skips < 6);
    assert_true(first - last > 0.9 * (first - last_wide) && last_wide < 0.8 * first);
    trainhost_ok("%s %s --output resumed --resume run/checkpoint-100", run, forced);
    assert_true(files_equal("run/model.safetensors", "resumed/model.safetensors"));
}

/* Near enough to be the same training, and far enough to have been rounded. */
static void follows_fp32(const char *arguments) {
    const double tolerances[] = {0.03, 0.005};
    const char *length = "--set train.steps=6 --set checkpoint.every=3 --set train.loss_scale=256";
    trainhost_ok("%s %s --output fp32", arguments, length);
    for (int64_t i = 0; i < TH_COUNT(narrow_types); i++) {
        const char *type = narrow_types[i];
        trainhost_ok("%s %s --set train.precision=%s --output %s", arguments, length, type, type);
        Path table = path_format("%s/metrics.csv", type),
             weights = path_format("%s/model.safetensors", type);
        for (int64_t step = 1; step <= 6; step++) {
            double loss = csv_value("fp32/metrics.csv", "loss", step),
                   norm = csv_value("fp32/metrics.csv", "grad_norm", step);
            assert_near(csv_value(table.text, "loss", step), loss, tolerances[i] * fabs(loss));
            assert_near(csv_value(table.text, "grad_norm", step), norm, 3 * tolerances[i] * norm);
        }
        assert_true(csv_value(table.text, "loss", 6) != csv_value("fp32/metrics.csv", "loss", 6));
        trainhost_ok("%s %s --set train.precision=%s --output resumed --overwrite --resume "
                     "%s/checkpoint-3 --set train.recompute=all",
                     arguments, length, type, type);
        assert_true(files_equal(weights.text, "resumed/model.safetensors"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(products_round_their_inputs_but_not_the_weights),
        SCRATCH_TEST(the_scale_halves_on_overflow_and_grows_again),
        SCRATCH_TEST(gradients_are_unscaled_before_clipping),
        SCRATCH_TEST(the_scale_and_its_count_are_resumed),
        SCRATCH_TEST(a_run_that_turns_to_fp16_starts_from_the_first_scale),
        SCRATCH_TEST(fp16_converges_through_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + test_every_model("precision", follows_fp32);
}
