/* `plan`, recomputation, and what a run really takes. */
#include "support/models.h"

#define DEEP_DIT                                                                                   \
    TINY_DIT " --set model.num_layers=3 --set model.num_single_layers=5 --set "                    \
             "model.attention_head_dim=32 --set train.batch_size=64 --set log.samples_every=0"

static void the_published_model_is_planned_without_data(void **state) {
    require_plugin("latents");
    Outcome outcome = trainhost_ok("plan --config " TEST_SOURCE_DIR
                                   "/examples/published/miniflux-384p.json --json");
    assert_near(printed_number(outcome, "parameters"), 1972059200, 0);
    assert_true(printed_number(outcome, "peak_bytes") > 16 * 1972059200.0);
    assert_true(outcome.peak_bytes < 1000000000);
}

static void a_dataset_s_options_stand_in_for_its_data(void **state) {
    require_plugin("video");
    Outcome outcome = trainhost_ok("plan --config " TEST_SOURCE_DIR "/examples/dit-video.json");
    assert_contains(outcome.out, "video uint8 [8,4,48,64,3]");
    assert_contains(outcome.err, "no data is at hand");
}

/* Each layer has three products, but the first needs no gradient for its input. */
static void work_is_counted(void **state) {
    Outcome outcome = trainhost_ok("plan " MLP " --json --set train.accumulate=2");
    assert_near(printed_number(outcome, "flops_per_step"),
                2 * 2 * 32 * (2 * 768 * 64 + 3 * 64 * 64 + 3 * 64 * 6), 0);
    assert_false(path_exists("runs"));
}

static void recomputation_changes_no_bit(const char *arguments) {
    const char *ways[] = {"off", "cheap", "all"};
    for (int64_t i = 0; i < TH_COUNT(ways); i++)
        trainhost_ok("%s --set train.steps=3 --overwrite --output %s --set train.recompute=%s",
                     arguments, ways[i], ways[i]);
    assert_same_run("off", "cheap");
    assert_same_run("off", "all");
}

/* Small results are always kept, so the models that all tests share remake few. */
static void recomputation_changes_no_bit_in_any_setting(void **state) {
    const char *wide = TINY_DIT " --set model.attention_head_dim=32 --set train.batch_size=16 "
                                "--set log.samples_every=0";
    const char *settings[] = {"--set train.accumulate=2", "--set train.precision=bf16",
                              "--ranks 2 --set parallel.strategy=zero3"};
    for (int64_t i = 0; i < TH_COUNT(settings); i++)
        recomputation_changes_no_bit(path_format("%s %s", wide, settings[i]).text);
    recomputation_changes_no_bit(TINY_DIT " --set device=reference");
    recomputation_changes_no_bit(MLP " --set model.dropout=0.5 --set model.width=512");
    assert_contains(
        trainhost_ok(MLP " --set train.steps=1 --set train.recompute=all --overwrite").err,
        "recomputing");
}

static void only_as_much_is_recomputed_as_the_limit_needs(void **state) {
    skip_if_sanitized();
    double most = printed_number(trainhost_ok("plan " DEEP_DIT " --json"), "peak_bytes");
    double least = printed_number(
        trainhost_ok("plan " DEEP_DIT " --json --set train.recompute=all"), "peak_bytes");
    double unsaved = printed_number(
        trainhost_ok("plan " DEEP_DIT " --json --set train.recompute=off"), "peak_bytes");
    assert_true(most < 0.9 * unsaved && least < 0.6 * unsaved);
    Outcome between =
        trainhost_ok("plan " DEEP_DIT " --json --set train.memory_limit=%.0f", (most + least) / 2);
    assert_in_range(printed_number(between, "recomputed_blocks"), 2,
                    printed_number(between, "blocks") - 2);
    assert_true(printed_number(between, "peak_bytes") <= (most + least) / 2);

    trainhost_refuses("with train.recompute \"all\" it would take",
                      DEEP_DIT " --set train.recompute=off --set train.memory_limit=%.0fkB",
                      (most + least) / 2000);
    trainhost_refuses("a train.batch_size of", DEEP_DIT " --set train.memory_limit=%.0f",
                      0.85 * least);
    trainhost_refuses("but train.memory_limit is 1.0 MB; no batch size would fit",
                      DEEP_DIT " --set train.memory_limit=1MiB");
    trainhost_refuses("but this machine has", MLP " --set model.width=1000000");
}

static void the_plan_is_what_a_run_takes(void **state) {
    skip_if_sanitized();
    const char *runs[] = {
        DEEP_DIT " --set dataset.width=64",
        DEEP_DIT " --set dataset.width=64 --set dataset.height=64 --set train.recompute=all",
        MLP " --set model.width=2048 --set checkpoint.every=2 --plugin running_mean"};
    for (int64_t i = 0; i < TH_COUNT(runs); i++) {
        double planned = printed_number(
            trainhost_ok("plan %s --set train.steps=3 --threads 2 --json", runs[i]), "peak_bytes");
        double taken =
            (double)trainhost_ok("%s --set train.steps=3 --threads 2 --overwrite", runs[i])
                .peak_bytes;
        assert_near(taken / planned, 1, 0.1);
    }
}

static void memory_is_flat_over_twenty_thousand_steps(void **state) {
    skip_if_sanitized();
    const char *run = MLP
        " --set model.dropout=0.1 --set dataset.count=50 --set train.batch_size=4 --set "
        "train.last_batch=keep "
        "--set validation.dataset.count=4 --set validation.every=100 --set checkpoint.every=400 "
        "--overwrite " BOTH_AVERAGES;
    double early = (double)trainhost_ok("%s --set train.steps=1000", run).peak_bytes;
    assert_near((double)trainhost_ok("%s --set train.steps=20000", run).peak_bytes, early, 1500000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_published_model_is_planned_without_data),
        SCRATCH_TEST(a_dataset_s_options_stand_in_for_its_data),
        SCRATCH_TEST(work_is_counted),
        SCRATCH_TEST(recomputation_changes_no_bit_in_any_setting),
        SCRATCH_TEST(only_as_much_is_recomputed_as_the_limit_needs),
        SCRATCH_TEST(the_plan_is_what_a_run_takes),
        SCRATCH_TEST(memory_is_flat_over_twenty_thousand_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           test_every_model("recomputation", recomputation_changes_no_bit);
}
