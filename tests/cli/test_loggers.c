/* The history, the feeding of loggers from it, `sync`, and the text log. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "formats/json.h"
#include "support/files.h"
#include "support/runs.h"

#define LOGGERS(list) " --set 'loggers=[" list "]' "
#define CSV "{\"plugin\": \"csv\"}"
#define JSONL "{\"plugin\": \"jsonl\"}"
#define MOODY(options) "{\"plugin\": \"moody\"" options "}"
#define MOOD(name) MOODY(", \"mood\": \"" name "\"")
#define RESUME "--config run.json "
#define HOSTILE "--set model.plugin=hostile "

/* Without the run's id. */
static const char *moody_got(void) {
    return read_text("moody.txt") + 9;
}

static void assert_has_each_step(const char *path, int64_t steps) {
    const char *line = read_text(path);
    line = path_has_ending(path, ".csv") ? strchr(line, '\n') + 1 : line;
    assert_int_equal(line_count(line), steps);
    for (int64_t step = 1; step <= steps; step++, line = strchr(line, '\n') + 1)
        assert_int_equal(strtoll(line + strcspn(line, "0123456789"), NULL, 10), step);
}

/* ---- Loggers that misbehave ---- */

static void a_failing_logger_is_named_once(void **state) {
    const char *const cases[] = {LOGGERS(MOOD("fails") "," CSV),
                                 LOGGERS(MOODY(", \"mood\": \"fails\", \"step\": 0") "," CSV)};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        const char *said = train_line(cases[i]).err;
        assert_int_equal(occurrences(said, "moody"), 1);
        assert_contains(said, "not in the mood; `trainhost sync ");
        assert_has_each_step("run/metrics.csv", 4);
    }
}

/* It takes step 2 only once all steps and checkpoints are done. */
static void a_slow_logger_holds_nothing_up_and_loses_nothing(void **state) {
    const char *said = train_line(LOGGERS(MOOD("waits")) "--set checkpoint.every=1").err;
    assert_string_equal(moody_got(), "valid 0: 1 2 3 4, outcome 1");
    assert_null(strstr(said, "moody"));
}

static void the_end_does_not_wait_for_ever(void **state) {
    const char *const cases[] = {LOGGERS(MOOD("blocks") "," CSV), LOGGERS(MOOD("retries") "," CSV),
                                 LOGGERS(MOODY(", \"mood\": \"blocks\", \"step\": 0") "," CSV)};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        Outcome outcome = train_line(path_format("%s --set log.wait_seconds=1", cases[i]).text);
        assert_int_equal(occurrences(outcome.err, "logger moody"), 1);
        assert_contains(outcome.out, "model.safetensors");
        assert_true(path_exists("run/report.html"));
    }
}

static void a_blocked_logger_is_named_once_while_training_goes_on(void **state) {
    write_text("run.json", LINE_CONFIG);
    Process run = trainhost_start(RESUME LOGGERS(MOOD("blocks")) "--set log.wait_seconds=0.1 "
                                                                 "--set train.steps=1000000000 "
                                                                 "--set checkpoint.every=0");
    wait_for_lines("run/log/rank-0.log", 1);
    for (int i = 0; i < 3000 && !strstr(read_text("run/log/rank-0.log"), "moody has been behind");
         i++)
        usleep(20000);
    kill(run.id, SIGTERM);
    Outcome outcome = process_wait(run);
    assert_int_equal(outcome.status, 128 + SIGTERM);
    assert_int_equal(occurrences(outcome.err, "logger moody"), 1);
    assert_contains(outcome.err, "has been behind");
}

/* ---- Resuming ---- */

static void a_kill_leaves_each_step_once(void **state) {
    const char *run =
        MLP LOGGERS(CSV "," JSONL) "--output run --threads 1 --set checkpoint.every=50";
    Process process = trainhost_start("%s --set train.steps=1000000", run);
    wait_for_lines("run/metrics.jsonl", 70);
    kill(process.id, SIGKILL);
    process_wait(process);
    trainhost_ok("sync run --plugin moody");
    int64_t steps = line_count(read_text("run/metrics.jsonl")) + 10;
    trainhost_ok("%s --set train.steps=%lld", run, (long long)steps);
    assert_has_each_step("run/metrics.csv", steps);
    assert_has_each_step("run/metrics.jsonl", steps);
}

static void a_logger_goes_on_after_the_step_that_it_names(void **state) {
    train_line(LOGGERS(MOODY("")));
    Path id = path_format("%.8s", read_text("moody.txt"));
    trainhost_ok(RESUME LOGGERS(MOODY("")) "--set train.steps=6");
    assert_string_equal(moody_got(), "valid 4: 5 6, outcome 1");
    trainhost_ok(RESUME LOGGERS(MOODY(", \"has\": 4")) "--set train.steps=7");
    assert_string_equal(moody_got(), "valid 6: 5 6 7, outcome 1");
    trainhost_ok(RESUME LOGGERS(MOODY(", \"has\": 9")) "--set train.steps=10");
    assert_string_equal(moody_got(), "valid 7: 10, outcome 1");
    assert_contains(read_text("moody.txt"), id.text);
    train_line(LOGGERS(MOODY("")));
    assert_null(strstr(read_text("moody.txt"), id.text));
}

static void a_logger_that_is_added_gets_the_past(void **state) {
    train_line(LOGGERS(""));
    trainhost_ok(RESUME LOGGERS(CSV "," JSONL) "--set train.steps=9");
    assert_has_each_step("run/metrics.csv", 9);
    assert_has_each_step("run/metrics.jsonl", 9);
    assert_int_equal(line_count(read_text("run/epochs.csv")), 3);
}

static void steps_undone_while_a_logger_was_away_are_replaced(void **state) {
    train_line("--set checkpoint.every=2");
    trainhost_ok(RESUME LOGGERS(JSONL) "--resume 2 --overwrite --set optimizer.lr=0.5");
    assert_near(logged("lr", 3), 0.1, 0);
    trainhost_ok("sync run --to csv");
    assert_near(logged("lr", 2), 0.1, 0);
    assert_near(logged("lr", 3), 0.5, 0);
    assert_has_each_step("run/metrics.csv", 4);
}

static void a_branch_takes_history_and_pictures_along(void **state) {
    require_plugin("ffmpeg");
    train_line(HOSTILE "--set checkpoint.every=2 --set log.samples_every=1");
    trainhost_ok(RESUME HOSTILE LOGGERS(JSONL) "--resume run/checkpoint-2 --output branch");
    assert_has_each_step("branch/metrics.jsonl", 4);
    assert_true(
        files_equal("run/media/step-0000002/clip.gif", "branch/media/step-0000002/clip.gif"));
    assert_false(path_exists("branch/media/step-0000003"));
    trainhost_ok(RESUME HOSTILE "--resume 2 --overwrite");
    assert_true(path_exists("run/media/step-0000002"));
    assert_false(path_exists("run/media/step-0000003"));
}

static void append_bytes(const char *path, const char *text) {
    FILE *file = fopen(path, "ae");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void torn_ends_are_dropped(void **state) {
    train_line(LOGGERS(CSV "," JSONL));
    append_bytes("run/history.bin", "half an entry, and then some more of it");
    append_bytes("run/metrics.csv", "5,0.12");
    append_bytes("run/metrics.jsonl", "{\"step\": 5, \"lo");
    assert_null(
        strstr(trainhost_ok(RESUME LOGGERS(CSV "," JSONL) "--set train.steps=6").err, "warning"));
    assert_has_each_step("run/metrics.csv", 6);
    assert_has_each_step("run/metrics.jsonl", 6);
}

static void a_damaged_history_does_not_cost_the_run(void **state) {
    train_line("");
    write_text("run/history.bin", "rubbish");
    trainhost_refuses("history.bin is damaged", "report run");
    assert_contains(trainhost_ok(RESUME "--set train.steps=6").err, "lacks the steps 1 to 4");
    assert_has_each_step("run/metrics.csv", 6);
}

/* The limit on a file's size stands in for a full disk, which the history is the first to meet. */
static void loggers_are_fed_when_the_history_cannot_be_written(void **state) {
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    write_text("run.json", LINE_CONFIG);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max});
    Process run = trainhost_start(RESUME LOGGERS(MOODY("")) "--set train.steps=400");
    setrlimit(RLIMIT_FSIZE, &before);
    Outcome outcome = process_wait(run);
    assert_int_equal(outcome.status, 0);
    assert_int_equal(occurrences(outcome.err, "history.bin: cannot write"), 1);
    assert_int_equal(occurrences(moody_got(), " "), 400 + 3);
    assert_contains(moody_got(), " 399 400, outcome 1");
}

/* ---- sync ---- */

static void sync_gives_the_files_that_training_would_have(void **state) {
    train_line(HOSTILE LOGGERS(CSV "," JSONL) "--set log.watch=all --set log.watch_every=2");
    const char *table = read_text("run/metrics.csv"), *lines = read_text("run/metrics.jsonl");
    unlink("run/metrics.csv");
    unlink("run/metrics.jsonl");
    for (int again = 0; again < 2; again++) {
        trainhost_ok("sync run");
        assert_string_equal(read_text("run/metrics.csv"), table);
        assert_string_equal(read_text("run/metrics.jsonl"), lines);
    }
    trainhost_ok("sync run --to jsonl --set loggers.1.file=other.jsonl");
    assert_string_equal(read_text("run/other.jsonl"), lines);
}

static void sync_tells_how_the_run_ended_and_what_failed(void **state) {
    write_text("run.json", LINE_CONFIG);
    trainhost_ok(RESUME "--set train.max_minutes=1e-9");
    trainhost_ok("sync run" LOGGERS(MOODY(", \"has\": 0")));
    assert_string_equal(moody_got(), "valid 1: 1, outcome 2");
    Outcome outcome = trainhost("sync run" LOGGERS(MOODY(", \"mood\": \"fails\", \"step\": 0")));
    assert_int_equal(outcome.status, 1);
    assert_string_equal(outcome.err, "trainhost: moody: not in the mood\n");
}

static void mistakes_are_named(void **state) {
    train_line("");
    trainhost_refuses("has no history.bin", "sync nowhere");
    trainhost_refuses("one run's folder", "sync");
    trainhost_refuses("tensorboard", "sync run --to tensorbord");
    trainhost_refuses("no logger to send to", "sync run" LOGGERS(""));
    trainhost_refuses("has no history.bin", "report run nowhere");
    trainhost_refuses("the host uses the name", RESUME "--set loggers.1.file=history.bin");
    trainhost_refuses("without a folder", RESUME "--set loggers.1.file=../metrics.csv");
    trainhost_refuses("log.level", RESUME "--set log.level=loud");
}

/* ---- Formats ---- */

static void a_column_may_appear_later(void **state) {
    train_line(HOSTILE);
    trainhost_ok(RESUME HOSTILE "--set model.late=true --set train.steps=5");
    const char *table = read_text("run/metrics.csv");
    assert_contains(table, ",data_wait,'=1+2,\"two\nlines, \"\"quoted\"\"\",");
    assert_int_equal(occurrences(table, "=1+2"), 1);
    assert_contains(table, ",late\n1,");
    assert_int_equal(occurrences(table, ",3,4,nan,\n"), 4);
    assert_int_equal(occurrences(table, ",3,4,nan,7\n"), 1);
}

static void jsonl_is_strict_json(void **state) {
    require_plugin("ffmpeg");
    train_line(HOSTILE LOGGERS(JSONL) "--set train.steps=1 --set log.samples_every=1");
    json_t *line = json_loads(read_text("run/metrics.jsonl"), JSON_REJECT_DUPLICATES, NULL);
    double quoted;
    const char *caption, *file, *mended, *text;
    assert_int_equal(json_unpack(line, "{s:F, s:[{s:s, s:s}, {s:s}, {s:s}]}",
                                 "two\nlines, \"quoted\"", &quoted, "_attachments", "text",
                                 &caption, "file", &file, "text", &mended, "text", &text),
                     0);
    assert_near(quoted, 4, 0);
    assert_contains(caption, "=SUM(A1)\n</script>");
    assert_string_equal(path_folder(file).text, "media/step-0000001");
    assert_true(path_exists(path_format("run/%s", file).text));
    assert_string_equal(mended, "not UTF-8: ?");
    assert_contains(text, "# größe\n");
    json_decref(line);
}

/* ---- The text log ---- */

static void the_text_log_follows_level_and_console(void **state) {
    assert_string_equal(train_line("--set log.console=false").err, "");
    assert_contains(read_text("run/log/rank-0.log"), "Z [rank 0/1] step 4/4");
    const char *said =
        train_line(LOGGERS(MOOD("fails")) "--output quiet --set log.level=warning").err;
    assert_int_equal(line_count(said), 1);
    assert_contains(read_text("quiet/log/rank-0.log"), "warning: ");
    assert_null(strstr(read_text("quiet/log/rank-0.log"), "training line"));
    trainhost_refuses("train.stpes", RESUME "--set log.console=no --set train.stpes=1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_failing_logger_is_named_once),
        SCRATCH_TEST(a_slow_logger_holds_nothing_up_and_loses_nothing),
        SCRATCH_TEST(the_end_does_not_wait_for_ever),
        SCRATCH_TEST(a_blocked_logger_is_named_once_while_training_goes_on),
        SCRATCH_TEST(a_kill_leaves_each_step_once),
        SCRATCH_TEST(a_logger_goes_on_after_the_step_that_it_names),
        SCRATCH_TEST(a_logger_that_is_added_gets_the_past),
        SCRATCH_TEST(steps_undone_while_a_logger_was_away_are_replaced),
        SCRATCH_TEST(a_branch_takes_history_and_pictures_along),
        SCRATCH_TEST(torn_ends_are_dropped),
        SCRATCH_TEST(a_damaged_history_does_not_cost_the_run),
        SCRATCH_TEST(loggers_are_fed_when_the_history_cannot_be_written),
        SCRATCH_TEST(sync_gives_the_files_that_training_would_have),
        SCRATCH_TEST(sync_tells_how_the_run_ended_and_what_failed),
        SCRATCH_TEST(mistakes_are_named),
        SCRATCH_TEST(a_column_may_appear_later),
        SCRATCH_TEST(jsonl_is_strict_json),
        SCRATCH_TEST(the_text_log_follows_level_and_console),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
