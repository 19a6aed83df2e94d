/* Checkpoints as a user meets them: stopping, going on, choosing, pruning, and damage. */
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/manifest.h"
#include "support/machine.h"
#include "support/runs.h"

#define RUN MLP " --set model.dropout=0.2 --set dataset.count=100 " BOTH_AVERAGES
#define ENDLESS RUN " --set train.steps=100000000 --output run"

static const char *steps_in(const char *folder) {
    Steps steps;
    const char *text = "";
    EXPECT_OK(checkpoints_list(folder, &steps, &error));
    for (int64_t i = 0; i < steps.count; i++)
        text =
            pool_format(scratch_pool(), "%s%s%lld", text, i ? " " : "", (long long)steps.items[i]);
    LIST_FREE(steps);
    return text;
}

static void flip_a_bit(const char *path, long from_end) {
    FILE *file = fopen(path, "r+");
    assert_non_null(file);
    fseek(file, -from_end, SEEK_END);
    int byte = fgetc(file);
    fseek(file, -from_end, SEEK_END);
    fputc(byte ^ 1, file);
    fclose(file);
}

static void raising_the_steps_extends_a_finished_run(void **state) {
    trainhost_ok(RUN " --set train.steps=11 --output whole");
    trainhost_ok(RUN " --set train.steps=5 --output run --set 'metadata={\"who\": [\"me\", 1.5]}'");
    assert_contains(read_text("run/checkpoint-5/manifest.json"), "\"who\": [\"me\", 1.5]");
    assert_contains(trainhost_ok(RUN " --set train.steps=5 --output run").err,
                    "the run's last step");
    Outcome outcome = trainhost_ok(RUN " --set train.steps=11 --output run");
    assert_contains(outcome.err, "changed: train.steps was 5, is now 11");
    assert_same_run("whole", "run");
    trainhost_refuses("past the run's end", RUN " --set train.steps=10 --output run");
}

static void signals_finish_the_step_and_save(void **state) {
    const int signals[] = {SIGINT, SIGTERM, SIGUSR1};
    int64_t steps = 0;
    for (int64_t i = 0; i < TH_COUNT(signals); i++) {
        Process process = trainhost_start(ENDLESS);
        wait_for_lines("run/metrics.csv", steps + 4);
        kill(process.id, signals[i]);
        assert_int_equal(process_wait(process).status, 128 + signals[i]);
        steps = line_count(read_text("run/metrics.csv")) - 1;
        assert_true(is_checkpoint(checkpoint_path("run", steps).text));
    }
    assert_contains(trainhost_ok(ENDLESS " --set train.max_minutes=1e-9").err, "max_minutes is up");
    assert_true(is_checkpoint(checkpoint_path("run", steps + 1).text));
    assert_false(path_exists("run/model.safetensors"));
    trainhost_ok(RUN " --set train.steps=%lld --output run", (long long)steps + 3);
    trainhost_ok(RUN " --set train.steps=%lld --output whole", (long long)steps + 3);
    assert_same_run("whole", "run");
}

/* Large products, so that nearly every signal strikes inside a kernel. */
static void signals_disturb_no_kernel(void **state) {
    const char *run =
        MLP " --set dataset.height=64 --set model.width=48 --set train.batch_size=2400 "
            "--set train.accumulate=2 --set train.prefetch=8 --threads 1";
    Process process = trainhost_start("%s --output run", run);
    wait_for_lines("run/metrics.csv", 3);
    for (siginfo_t end = {0};
         waitid(P_PID, (id_t)process.id, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && !end.si_pid;
         usleep(50))
        kill(process.id, SIGUSR1);
    assert_int_equal(process_wait(process).status, 128 + SIGUSR1);
    int64_t steps = line_count(read_text("run/metrics.csv")) - 1;
    trainhost_ok("%s --output whole --set train.steps=%lld", run, (long long)steps);
    assert_true(files_equal(
        path_format("%s/model.safetensors", checkpoint_path("run", steps).text).text,
        path_format("%s/model.safetensors", checkpoint_path("whole", steps).text).text));
}

static void a_second_process_is_kept_out_until_the_first_is_gone(void **state) {
    Process first = trainhost_start(ENDLESS);
    wait_for_lines("run/metrics.csv", 2);
    kill(first.id, SIGSTOP);
    Outcome second = trainhost(ENDLESS " --overwrite --set train.max_minutes=1e-9");
    kill(first.id, SIGKILL);
    process_wait(first);
    assert_int_equal(second.status, 2);
    assert_contains(second.err, path_format("is in use: process %d on", first.id).text);
    trainhost_ok(ENDLESS " --set train.max_minutes=1e-9");
}

static void damaged_checkpoints_are_passed_over_and_kept(void **state) {
    const char *run =
        RUN " --set train.steps=8 --set checkpoint.every=2 --set checkpoint.keep=0 --output";
    trainhost_ok("%s whole", run);
    trainhost_ok("%s run", run);
    flip_a_bit("run/checkpoint-8/optimizer.safetensors", 5);
    flip_a_bit("run/checkpoint-6/manifest.json", 400);
    assert_int_equal(truncate("run/checkpoint-4/model-ema.safetensors", 100), 0);
    trainhost_refuses("is damaged", "%s run --resume 8", run);
    Outcome outcome = trainhost_ok("%s run", run);
    assert_contains(outcome.err, "warning: passing over checkpoint-8");
    assert_contains(outcome.err, "run/checkpoint-2\n");
    assert_same_run("whole", "run");
    assert_true(path_exists("run/damaged-4/model.safetensors"));

    trainhost_ok(RUN " --set train.steps=1 --output single");
    assert_int_equal(unlink("single/checkpoint-1/model.safetensors"), 0);
    trainhost_refuses("no checkpoint of", RUN " --output single");
}

static void nothing_is_replaced_without_overwrite(void **state) {
    const char *run = RUN " --set train.steps=6 --set checkpoint.every=2";
    trainhost_ok("%s --output run", run);
    trainhost_refuses("would replace the later checkpoints", "%s --output run --resume 4", run);
    trainhost_refuses("holds a run already", "%s --output run --resume never", run);
    write_text("mine/metrics.csv", "precious");
    trainhost_refuses("holds a metrics.csv", "%s --output mine", run);

    trainhost_ok("%s --output branch --resume run/checkpoint-2", run);
    assert_same_run("run", "branch");
    trainhost_ok(RUN " --set train.steps=3 --output run --resume 2 --overwrite");
    assert_string_equal(steps_in("run"), "2 3");
    assert_int_equal(line_count(read_text("run/metrics.csv")), 4);
    trainhost_ok(RUN
                 " --set train.steps=1 --output run --resume never --overwrite --set averaging=[]");
    assert_string_equal(steps_in("run"), "1");
    assert_false(path_exists("run/model-ema.safetensors"));
}

static void changes_are_listed_or_refused(void **state) {
    trainhost_ok(RUN " --set train.steps=2 --output run");
    trainhost_refuses("optimizer.plugin was \"adamw\" and is now \"sgd\"",
                      RUN " --output run --set optimizer.plugin=sgd");
    trainhost_refuses("averaging.1.every was 3 and is now 4",
                      RUN " --output run --set averaging.1.every=4");
    trainhost_refuses("head.bias is [6] but should be [7]",
                      RUN " --output run --set model.classes=7");
    Outcome outcome = trainhost_ok(
        RUN
        " --set train.steps=4 --output run --set optimizer.lr=0.5 --set validation.dataset.count=4 "
        "--set 'optimizer.groups=[{\"match\": \"head\", \"freeze\": true}]'");
    assert_contains(outcome.err, "changed: optimizer.lr was 0.003, is now 0.5");
    assert_contains(outcome.err, "4 are no longer used");
    assert_near(logged("lr", 3), 0.5, 0);
    assert_true(isnan(logged("val_loss", 2)) && logged("val_loss", 4) > 0);
}

static void the_data_goes_on_where_it_was_under_another_accumulation(void **state) {
    train_line("--set train.steps=1 --set train.accumulate=2 --set optimizer.lr=0");
    trainhost_ok("--config run.json --set train.steps=2 --set optimizer.lr=0");
    assert_near(logged("loss", 2), 3 * 3 + 1, 0);
}

static void pruning_spares_the_best_and_the_running_means(void **state) {
    /* The bias falls by 0.1 a step, and the loss with it, so the first validation is highest. */
    train_line("--set train.steps=10 --set dataset.values=[0] --set 'averaging=[{\"plugin\": "
               "\"running_mean\", \"every\": 1}]' "
               "--set checkpoint.every=2 --set checkpoint.keep=2 --set checkpoint.best=val_loss "
               "--set checkpoint.best_mode=max "
               "--set validation.dataset={} --set validation.every=3");
    assert_string_equal(steps_in("run"), "3 8 10");
    assert_string_equal(steps_in("run/averages"), "2 4 6");
    assert_false(path_exists("run/averages/checkpoint-2/model.safetensors"));
    assert_near(tensor_value(read_tensors("run/best/model.safetensors"), "layer.bias", 0), 0.7,
                1e-6);
    trainhost_ok("weights average run --interval --from 4 --to 8 --out mean.safetensors");
    assert_near(tensor_value(read_tensors("mean.safetensors"), "layer.bias", 0), 1 - 0.65, 1e-6);
}

static void a_resume_mends_the_link_to_the_best(void **state) {
    const char *best = "--set checkpoint.best=loss";
    train_line(best);
    assert_int_equal(unlink("run/best"), 0);
    trainhost_ok("--config run.json %s", best);
    assert_true(files_equal("run/best/manifest.json", "run/checkpoint-4/manifest.json"));
}

static void saves_go_by_epochs_and_by_minutes(void **state) {
    train_line("--set train.steps=9 --set checkpoint.every_epochs=1 --plugin running_mean --set "
               "checkpoint.keep=2 --set checkpoint.keep_averages=no");
    assert_string_equal(steps_in("run"), "8 9");
    assert_string_equal(steps_in("run/averages"), "");
    train_line("--set checkpoint.every_minutes=1e-12 --set checkpoint.background=no");
    assert_string_equal(steps_in("run"), "2 3 4");
}

static void initial_weights_are_strict_unless_told_otherwise(void **state) {
    trainhost_ok(MLP " --set train.steps=2 --output first");
    const char *other = MLP " --set train.steps=0 --set train.init=first/checkpoint-2 --set "
                            "model.classes=7 --set model.depth=4 --output second";
    Outcome outcome = trainhost("%s", other);
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "layers.3.bias is missing");
    assert_contains(outcome.err, "2 of another shape, 4 missing and 0 extra");
    assert_contains(trainhost_ok("%s --set train.init_strict=no", other).err,
                    "head.weight is [6,64] but should be [7,64]");
    assert_near(tensor_value(read_tensors("second/model.safetensors"), "layers.1.bias", 3),
                tensor_value(read_tensors("first/model.safetensors"), "layers.1.bias", 3), 0);
}

/* tests/checkpoints/README.md says how it was made. Every later version must go on from it. */
static void the_kept_checkpoint_of_format_1_resumes(void **state) {
    const char *kept = TEST_SOURCE_DIR "/tests/checkpoints/format-1";
    Outcome outcome =
        trainhost_ok("--config %s/run.json --resume %s/checkpoint-5 --output run", kept, kept);
    assert_null(strstr(outcome.err, "warning"));
    assert_near(logged("step", 1), 6, 0);
    const char *files[] = {"model.safetensors", "model-ema.safetensors",
                           "model-running_mean.safetensors"};
    for (int64_t i = 0; i < TH_COUNT(files); i++) {
        const Batch *ours = read_tensors(path_format("run/%s", files[i]).text);
        const Batch *expected = read_tensors(path_format("%s/final/%s", kept, files[i]).text);
        for (const Field *field = expected->fields.items;
             field < expected->fields.items + expected->fields.count; field++)
            for (int64_t j = 0; j < th_shape_count(&field->array.shape); j++)
                assert_near(tensor_value(ours, field->name, j),
                            tensor_value(expected, field->name, j), 1e-5);
    }
}

static void fill_disk(const char *path, int64_t leaving) {
    int64_t bytes = free_disk_bytes("small") - leaving;
    EXPECT_OK(file_write(path, POOL_NEW(scratch_pool(), char, bytes), bytes, &error));
}

/* The file system is mounted where only this process and its children see it. */
static void a_full_disk_costs_no_checkpoint(void **state) {
    EXPECT_OK(folder_make("small", &error));
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", "small", "tmpfs", 0, "size=12m") != 0)
        skip();
    const char *run = RUN " --set checkpoint.every=4 --set checkpoint.keep=0";
    trainhost_ok("%s --set train.steps=24 --output whole", run);
    trainhost_ok("%s --set train.steps=4 --output small/run", run);
    fill_disk("small/filler", 2300000); /* room for one more checkpoint */
    Outcome outcome = trainhost("%s --set train.steps=24 --output small/run", run);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "warning: checkpoint-12 was not saved");
    assert_contains(outcome.err, "trainhost: checkpoint-24 was not saved");
    assert_contains(outcome.err, "No space left on device");
    assert_string_equal(steps_in("small/run"), "4 8");
    assert_false(path_exists("small/run/checkpoint-24.partial"));
    trainhost_refuses("of free space", "%s --set train.steps=24 --output small/run", run);

    assert_int_equal(unlink("small/filler"), 0);
    trainhost_ok("%s --set train.steps=24 --output small/run", run);
    assert_same_run("whole", "small/run");
    assert_int_equal(umount("small"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(raising_the_steps_extends_a_finished_run),
        SCRATCH_TEST(signals_finish_the_step_and_save),
        SCRATCH_TEST(signals_disturb_no_kernel),
        SCRATCH_TEST(a_second_process_is_kept_out_until_the_first_is_gone),
        SCRATCH_TEST(damaged_checkpoints_are_passed_over_and_kept),
        SCRATCH_TEST(nothing_is_replaced_without_overwrite),
        SCRATCH_TEST(changes_are_listed_or_refused),
        SCRATCH_TEST(the_data_goes_on_where_it_was_under_another_accumulation),
        SCRATCH_TEST(pruning_spares_the_best_and_the_running_means),
        SCRATCH_TEST(a_resume_mends_the_link_to_the_best),
        SCRATCH_TEST(saves_go_by_epochs_and_by_minutes),
        SCRATCH_TEST(initial_weights_are_strict_unless_told_otherwise),
        SCRATCH_TEST(the_kept_checkpoint_of_format_1_resumes),
        SCRATCH_TEST(a_full_disk_costs_no_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
