/* Sharding together with the loop's other features, and what ranks must agree on. */
#include <glob.h>
#include <unistd.h>

#include "support/files.h"
#include "support/layouts.h"
#include "support/reference.h"

#define SHORT_DIT                                                                                  \
    TINY_DIT " --set dataset.count=50 --set train.batch_size=1 --set train.steps=3 --set "         \
             "optimizer.eps=1e-5 "

/* Trains on one rank and on the given layout, and compares. */
static void compare(const char *arguments, int ranks, const char *strategy, double tolerance) {
    Path layout = on_ranks(ranks, strategy);
    trainhost_ok("%s --overwrite --output start --set train.steps=0", arguments);
    trainhost_ok("%s --overwrite --output one %s", arguments, on_ranks(1, "").text);
    trainhost_ok("%s --overwrite --output run %s", arguments, layout.text);
    assert_like_run("run", "one", "start", tolerance);
}

static void with_recomputation_and_frozen_blocks(void **state) {
    const char *arguments = SHORT_DIT
        "--set model.num_layers=2 --set train.recompute=all --set train.grad_norm_type=inf "
        "--set 'optimizer.groups=[{\"match\": \"transformer_blocks.0.*\", \"freeze\": true}, "
        "{\"match\": \"*.to_q.*\", \"freeze\": true}]'";
    compare(arguments, 3, "zero3", 1e-3);
    compare(arguments, 2, "zero2", 1e-3);
}

static void with_mixed_precision_and_overflows(void **state) {
    compare(SHORT_DIT "--set device=reference --set train.precision=bf16", 2, "zero3", 1e-3);
    compare(SHORT_DIT "--set device=reference --set train.precision=fp16 --set "
                      "train.loss_scale=1e9 --set train.steps=12",
            4, "hybrid", 1e-3);
    assert_near(logged("skipped", 1), 1, 0);
    assert_near(logged("skipped", 12), 0, 0);
}

static void with_an_optimizer_that_sums_whole_tensors(void **state) {
    const char *arguments = SHORT_DIT "--set 'optimizer={\"plugin\": \"trust\"}'";
    compare(arguments, 3, "zero2", 1e-3);
    compare(arguments, 4, "hybrid", 1e-3);
}

static void with_small_blocks_in_one_bucket(void **state) {
    trainhost_ok(SHORT_DIT "--output apart %s", on_ranks(2, "fsdp").text);
    trainhost_ok(SHORT_DIT "--output together %s --set parallel.bucket_mb=100",
                 on_ranks(2, "fsdp").text);
    assert_same_run("apart", "together"); /* a sum of two does not depend on who makes it */
}

static void with_a_frozen_sub_model(void **state) {
    train_line("--output inner");
    compare("--config run.json --set optimizer.lr=0.001 --set model.inner=inner/model.safetensors",
            2, "zero3", 1e-5);
}

/* A training case runs with each of its batches twice over, one for each rank. */
static void double_batches(const char *folder) {
    glob_t files;
    EXPECT_OK(file_remove("batches", &error));
    EXPECT_OK(folder_make("batches", &error));
    assert_int_equal(glob(path_format("%s/batches/*", folder).text, 0, NULL, &files), 0);
    for (size_t i = 0; i < 2 * files.gl_pathc; i++)
        assert_int_equal(
            symlink(files.gl_pathv[i / 2], path_format("batches/%03zu.safetensors", i).text), 0);
    globfree(&files);
}

static void reference_cases_pass_sharded(void **state) {
    Path folder;
    require_plugin("mpi");
    const char *sharded = "--ranks 2 --set parallel.strategy=zero3 --set parallel.bucket_mb=0";
    check_reference_case(REFERENCE_CASES "/dit/flux-train", "--ranks 2 --set train.accumulate=1");
    for (int64_t i = 0; reference_case_at(i, &folder); i++) {
        Path expected = path_format("%s/expected.safetensors", folder.text);
        if (path_exists(path_format("%s/batches", folder.text).text)) {
            /* The Zipformer's loss is a sum, and so doubles. If its eps does too, ScaledAdam takes
             * the same steps. */
            bool is_sum = strstr(folder.text, "/zipformer/");
            Path arguments = path_format("%s --set dataset.path=batches %s", sharded,
                                         is_sum ? "--set optimizer.eps=2e-4" : "");
            double_batches(folder.text);
            check_training_case(folder.text, arguments.text, is_sum ? 2 : 1);
        } else if (path_exists(expected.text) &&
                   th_batch_find(&read_tensors(expected.text)->handle, "loss")) {
            check_reference_case(folder.text, sharded);
        }
    }
}

static void parts_read_as_one_file(void **state) {
    const char *run = SHORT_DIT BOTH_AVERAGES
        " --output run --set train.steps=9 --set checkpoint.every=3 --set checkpoint.keep=2";
    trainhost_ok("%s %s", run, on_ranks(3, "zero3").text);
    assert_true(path_exists("run/checkpoint-9/optimizer.part2.safetensors"));
    assert_false(path_exists("run/checkpoint-9/model.safetensors"));
    assert_string_equal(trainhost_ok("weights list run/checkpoint-9").out,
                        trainhost_ok("weights list run/model.safetensors").out);
    trainhost_ok("weights average run --interval --from 3 --to 9 --out mean.safetensors");
    trainhost_ok(SHORT_DIT "--output next --set train.steps=0 --set train.init=run/checkpoint-9 %s",
                 on_ranks(2, "zero3").text);
    assert_near(relative_error(read_tensors("next/model.safetensors"),
                               read_tensors("run/model.safetensors"), NULL, ""),
                0, 0);

    write_text("run/checkpoint-9/model.part1.safetensors", "torn");
    trainhost_refuses("model.part1.safetensors is damaged", "weights list run/checkpoint-9");
    Outcome outcome = trainhost_ok("%s %s", run, on_ranks(3, "zero3").text);
    assert_contains(outcome.err, "passing over checkpoint-9");
    assert_true(files_equal("run/checkpoint-9/model.part2.safetensors",
                            "run/damaged-9/model.part2.safetensors"));
}

static void validation_counts_each_sample_once(void **state) {
    require_plugin("mpi");
    train_line("--set train.steps=0");
    const char *eval = "eval --config run.json --weights run --set dataset.values=[1,2,3,4,5,6,7] "
                       "--set train.batch_size=2";
    for (int ranks = 3; ranks <= 5; ranks += 2) { /* with 5, one has no batch at all */
        Outcome outcome = trainhost_ok("%s --ranks %d --set parallel.strategy=zero3", eval, ranks);
        assert_near(printed_number(outcome, "samples"), 7, 0);
        assert_near(printed_number(outcome, "loss"), 3 * 4 + 1, 1e-6);
    }
}

static void one_ranks_bad_data_is_saved_by_all(void **state) {
    require_plugin("mpi");
    write_text("run.json", LINE_CONFIG);
    Outcome outcome = trainhost(
        "--config run.json --ranks 2 --set parallel.strategy=zero2 --set "
        "dataset.values=[1,2,3,4,5,6,7,8] --set dataset.bad=[5] --set train.max_bad_share=0");
    assert_int_not_equal(outcome.status, 0);
    assert_contains(outcome.err, "sample 5 is unreadable");
    assert_contains(outcome.err, "the work up to step 2 is saved");
    assert_true(path_exists("run/checkpoint-2/manifest.json"));
}

static void one_ranks_nan_is_traced_there(void **state) {
    require_plugin("mpi");
    write_text("run.json", LINE_CONFIG);
    Outcome outcome = trainhost("--config run.json --ranks 2 --set parallel.strategy=zero3 --set "
                                "model.root=1 --set dataset.values=[1,2,3,-4]");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "step 2: the loss on rank 1 is nan");
    assert_contains(outcome.err, "on rank 1, the first module whose output is not finite is root");
    assert_near(tensor_value(read_tensors("run/failure-2/batches/001.safetensors"), "x", 0), -4, 0);
}

static void groups_must_divide_the_ranks(void **state) {
    trainhost_refuses("6 ranks cannot form groups of 4",
                      "plan " TINY_DIT
                      " --ranks 6 --set parallel.strategy=hybrid --set parallel.group_size=4");
}

/* In units of the weights' size: a ring sends (n - 1) / n of it for a gather or a scatter. */
static void the_plan_has_memory_and_traffic_of_a_rank(void **state) {
    require_plugin("latents");
    const char *plan = "plan --json --config " TEST_SOURCE_DIR
                       "/examples/published/miniflux-384p.json --set train.accumulate=1 --set "
                       "train.recompute=all --set device=cpu --set train.precision=fp32";
    const struct {
        const char *strategy;
        double sent, state; /* weights, gradients and both moments */
    } cases[] = {{"ddp", 2 * 63 / 64.0, 4},
                 {"zero2", 2 * 63 / 64.0, 1 + 3 / 64.0},
                 {"zero3", 3 * 63 / 64.0, 4 / 64.0},
                 {"hybrid", 3 * 7 / 8.0 + 2 * 7 / 64.0, 4 / 8.0}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        Outcome outcome =
            trainhost_ok("%s --ranks 64 --set parallel.group_size=8 --set parallel.strategy=%s",
                         plan, cases[i].strategy);
        double size = 4 * printed_number(outcome, "parameters");
        assert_near(printed_number(outcome, "sent_bytes_per_step") / size, cases[i].sent, 0.05);
        assert_near((printed_number(outcome, "bytes.weights") +
                     printed_number(outcome, "bytes.gradients") +
                     printed_number(outcome, "bytes.optimizer")) /
                        size,
                    cases[i].state, 0.002);
    }
}

static double activation_bytes(const char *groups) {
    return printed_number(trainhost_ok("plan --json " MLP " --set model.width=1000 --set "
                                       "model.depth=24 --set train.batch_size=1 --ranks 8 --set "
                                       "parallel.strategy=zero3 --set 'optimizer.groups=[%s]'",
                                       groups),
                          "bytes.activations");
}

static void frozen_blocks_are_gathered_a_few_at_a_time(void **state) {
    double unfrozen = activation_bytes("");
    assert_true(activation_bytes("{\"match\": \"*.weight\", \"freeze\": true}") <= unfrozen);
    assert_true(activation_bytes("{\"match\": [\"layers.0.*\", \"head.*\"]}, "
                                 "{\"match\": \"*\", \"freeze\": true}") <= unfrozen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(with_recomputation_and_frozen_blocks),
        SCRATCH_TEST(with_mixed_precision_and_overflows),
        SCRATCH_TEST(with_an_optimizer_that_sums_whole_tensors),
        SCRATCH_TEST(with_small_blocks_in_one_bucket),
        SCRATCH_TEST(with_a_frozen_sub_model),
        SCRATCH_TEST(reference_cases_pass_sharded),
        SCRATCH_TEST(parts_read_as_one_file),
        SCRATCH_TEST(validation_counts_each_sample_once),
        SCRATCH_TEST(one_ranks_bad_data_is_saved_by_all),
        SCRATCH_TEST(one_ranks_nan_is_traced_there),
        SCRATCH_TEST(groups_must_divide_the_ranks),
        SCRATCH_TEST(frozen_blocks_are_gathered_a_few_at_a_time),
        SCRATCH_TEST(the_plan_has_memory_and_traffic_of_a_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
