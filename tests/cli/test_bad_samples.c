/* What a run does about samples that cannot be read. */
#include "support/runs.h"

#define EIGHT "--set dataset.values=[1,2,3,4,5,6,7,8] "
#define SHUFFLED EIGHT "--set train.shuffle=true --set train.steps=12 --set dataset.bad=[2,5] "

static void check_reports_and_resuming(int ranks) {
    write_text("run.json", LINE_CONFIG);
    const char *run = pool_format(scratch_pool(), "--config run.json --ranks %d " SHUFFLED, ranks);
    const char *whole = trainhost_ok("%s --output whole", run).err;
    const char *first = trainhost_ok("%s --set train.steps=5", run).err;
    const char *parts = pool_format(scratch_pool(), "%s%s", first,
                                    trainhost_ok("%s --set train.loader_threads=0", run).err);
    assert_same_run("whole", "run");
    assert_int_equal(occurrences(whole, "sample 2 is unreadable"), 1);
    assert_int_equal(occurrences(whole, "sample 5 is unreadable"), 1);
    /* Each start reads the first batch. */
    assert_in_range(occurrences(parts, "is unreadable"), 2, 3);
    assert_int_equal(line_count(read_text("run/bad-samples.txt")), 2);
    assert_int_equal(occurrences(trainhost_ok("%s --overwrite", run).err, "is unreadable"), 2);
}

static void each_is_reported_once_and_resuming_is_exact(void **state) {
    check_reports_and_resuming(1);
}

static void so_it_is_with_ranks(void **state) {
    require_plugin("tcp");
    check_reports_and_resuming(3);
}

static void a_bucket_without_a_sound_sample_gives_way_to_another(void **state) {
    train_line("--set dataset.buckets=4 --set dataset.bad=[0,2]");
    trainhost_ok("data --config run.json --set dataset.buckets=4 --set dataset.bad=[0,2] --count 4 "
                 "--output out");
    for (int64_t i = 0; i < 4; i++) {
        const Batch *batch = read_tensors(path_format("out/%03d.safetensors", (int)i).text);
        assert_int_equal((int64_t)tensor_value(batch, "index", 0) % 2, 1);
    }
}

/* 4000 samples, of which 3600 are bad; by counting alone it would take 2001 of those to stop. */
static void draws_tell_of_too_many_long_before_a_count_does(void **state) {
    char values[16000] = "", bad[20000] = "";
    for (int i = 0, a = 0, b = 0; i < 4000; i++) {
        a += sprintf(values + a, "1,");
        b += i % 10 ? sprintf(bad + b, "%d,", i) : 0;
    }
    write_text("run.json", pool_format(scratch_pool(),
                                       "{\"dataset\": {\"plugin\": \"numbers\", \"values\": [%s], "
                                       "\"bad\": [%s]}, \"train\": {\"batch_size\": 1}}",
                                       values, bad));
    Outcome outcome = trainhost("data --config run.json --count 150 --output out");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err,
                    "% of the samples drawn so far are bad, more than train.max_bad_share");
}

/* With the rate 0, the loss on the sample v is 3 v + 1. */
static void validation_leaves_them_out_and_says_so(void **state) {
    require_plugin("tcp");
    for (int ranks = 1; ranks <= 2; ranks++) {
        Outcome outcome = train_line(
            path_format(EIGHT
                        "--set optimizer.lr=0 --set validation.every=2 --set "
                        "validation.batch_size=2 --set validation.dataset.bad=[0,1,4] --ranks %d",
                        ranks)
                .text);
        assert_int_equal(
            occurrences(outcome.err, "sample 4 is unreadable; validation leaves it out"), 1);
        assert_int_equal(occurrences(outcome.err, "validation's figures are of 5 of its 8 samples"),
                         1);
        assert_near(logged("val_loss", 4), 3 * (3 + 4 + 6 + 7 + 8) / 5.0 + 1, 1e-5);
    }
    trainhost_refuses("sample 3 is unreadable",
                      "eval --config run.json --weights run --set validation.dataset.bad=3");
}

static void too_many_stop_validation_and_no_step_is_lost(void **state) {
    write_text("run.json", LINE_CONFIG);
    Outcome outcome = trainhost(
        "--config run.json --set validation.dataset.bad=[1,2,3] --set validation.every=2");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "step 2: validation: 3 of 4 samples are bad");
    assert_true(path_exists("run/checkpoint-2/manifest.json"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_is_reported_once_and_resuming_is_exact),
        SCRATCH_TEST(so_it_is_with_ranks),
        SCRATCH_TEST(a_bucket_without_a_sound_sample_gives_way_to_another),
        SCRATCH_TEST(draws_tell_of_too_many_long_before_a_count_does),
        SCRATCH_TEST(validation_leaves_them_out_and_says_so),
        SCRATCH_TEST(too_many_stop_validation_and_no_step_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
