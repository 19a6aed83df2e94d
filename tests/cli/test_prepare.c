/* `trainhost prepare`, whatever the model: its files, resuming, ranks and bad samples. */

#include <signal.h>

#include "formats/json.h"
#include "support/files.h"
#include "support/runs.h"

#define PREPARE "prepare --set model.plugin=canner --set dataset.plugin=numbers "

/* A text of the annotations' line with this number. */
static const char *noted(const char *folder, int64_t number, const char *key) {
    const char *at = read_text(path_format("%s/annotations.jsonl", folder).text);
    for (int64_t i = 0; i < number; i++)
        at = strchr(at, '\n') + 1;
    json_t *line = json_loads(at, JSON_DISABLE_EOF_CHECK, NULL);
    assert_true(json_is_string(json_object_get(line, key)));
    const char *text =
        pool_copy_text(scratch_pool(), json_string_value(json_object_get(line, key)));
    json_decref(line);
    return text;
}

static Path stored(const char *folder, int64_t number, const char *key) {
    return path_format("%s/%s", folder, noted(folder, number, key));
}

static double draw_of(const char *folder, int64_t number) {
    return tensor_value(read_tensors(stored(folder, number, "named").text), "draw", 0);
}

static void assert_same_dataset(const char *folder) {
    trainhost_ok(PREPARE "--output whole");
    assert_true(
        files_equal("whole/annotations.jsonl", path_format("%s/annotations.jsonl", folder).text));
    for (int64_t i = 0; i < 4; i++)
        assert_true(files_equal(stored("whole", i, "named").text, stored(folder, i, "named").text));
}

static void each_sample_gets_its_files_and_a_line(void **state) {
    Outcome outcome = trainhost_ok(PREPARE "--output out");
    assert_string_equal(outcome.out, "out/annotations.jsonl\n");
    assert_contains(outcome.err, "##] 4 of 4 samples, 0 bad");
    assert_int_equal(line_count(read_text("out/annotations.jsonl")), 4);
    assert_contains(read_text("out/annotations.jsonl"), "\"shape\": [2]");
    assert_string_equal(noted("out", 2, "text"), "\"3\"\n");
    const Batch *bare = read_tensors(stored("out", 2, "bare").text);
    assert_int_equal(bare->fields.items[0].array.dtype, TH_F32);
    assert_near(tensor_value(bare, bare->fields.items[0].name, 1), 6, 0);
    assert_true(draw_of("out", 0) != draw_of("out", 1));
    assert_near(tensor_value(read_tensors("out/shared.pt"), "answer", 0), 42, 0);

    trainhost_ok(PREPARE "--output out --set train.precision=bf16");
    assert_int_equal(read_tensors(stored("out", 2, "bare").text)->fields.items[0].array.dtype,
                     TH_BF16);
}

static void a_stopped_or_killed_job_goes_on(void **state) {
    Outcome stopped = trainhost(PREPARE "--output stopped --set model.stops_at=2");
    assert_int_equal(stopped.status, 128 + SIGTERM);
    assert_contains(stopped.err, "stopped after 2 of 4 samples");
    assert_false(path_exists("stopped/annotations.jsonl"));
    assert_contains(trainhost_ok(PREPARE "--output stopped").err,
                    "2 samples prepared, 2 found ready");
    assert_same_dataset("stopped");

    Outcome killed =
        trainhost(PREPARE "--output killed --set model.stops_at=2 --set model.signal=9");
    assert_int_equal(killed.status, 128 + SIGKILL);
    assert_contains(trainhost_ok(PREPARE "--output killed").err,
                    "3 samples prepared, 1 found ready");
    assert_same_dataset("killed");
}

static void only_what_changed_is_done_again(void **state) {
    trainhost_ok(PREPARE "--output out");
    EXPECT_OK(file_remove(stored("out", 1, "bare").text, &error));
    assert_contains(trainhost_ok(PREPARE "--output out").err, "1 samples prepared, 3 found");
    assert_contains(trainhost_ok(PREPARE "--output out --set dataset.values=[1,7,3,4,5]").err,
                    "2 samples prepared, 3 found");
    assert_string_equal(noted("out", 1, "text"), "\"7\"\n");
    double draw = draw_of("out", 0);
    assert_contains(trainhost_ok(PREPARE "--output out --set model.recipe=other").err,
                    "4 samples prepared, 0 found");
    assert_near(draw_of("out", 0), draw, 0);
    assert_contains(trainhost_ok(PREPARE "--output out --set seed=1").err, "4 samples prepared");
}

static void ranks_give_the_files_of_one(void **state) {
    assert_int_equal(trainhost(PREPARE "--output out --ranks 2 --set model.stops_at=2").status,
                     128 + SIGTERM);
    assert_contains(trainhost_ok(PREPARE "--output out --ranks 3").err,
                    "2 samples prepared, 2 found");
    assert_same_dataset("out");
}

static void bad_samples_are_named_and_left_out(void **state) {
    Outcome outcome = trainhost_ok(PREPARE "--output out --set dataset.bad=[1]");
    assert_contains(outcome.err, "sample 1 is unreadable; it is left out");
    assert_int_equal(line_count(read_text("out/annotations.jsonl")), 3);
    outcome = trainhost(PREPARE "--output worse --set dataset.bad=[0,1,3]");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "3 of 4 samples are bad, more than train.max_bad_share");
}

static void what_cannot_be_prepared_is_refused(void **state) {
    write_text("mine/annotations.jsonl", "{}\n");
    trainhost_refuses("was not written by prepare", PREPARE "--output mine");
    trainhost_refuses("has nothing to prepare", PREPARE "--output out --set model.plugin=line");
    trainhost_refuses("holds no sample", PREPARE "--output out --set dataset.values=[]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_sample_gets_its_files_and_a_line),
        SCRATCH_TEST(a_stopped_or_killed_job_goes_on),
        SCRATCH_TEST(only_what_changed_is_done_again),
        SCRATCH_TEST(ranks_give_the_files_of_one),
        SCRATCH_TEST(bad_samples_are_named_and_left_out),
        SCRATCH_TEST(what_cannot_be_prepared_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
