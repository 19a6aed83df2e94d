/* Configs, plugin files and arguments, good and bad. A refusal is one line, status 2, no change. */
#include <stdlib.h>
#include <unistd.h>

#include "formats/json.h"
#include "support/runs.h"

static void bad_plugin_files_are_refused(void **state) {
    write_text("run.json", LINE_CONFIG);
    write_text("text.so",
               "This is long enough to be taken for the header of a library, but is none.");
    trainhost_refuses("did you mean \"dit\"?", "--config run.json --plugin ditt.so");
    trainhost_refuses("no such plugin file", "--config run.json --plugin missing/dit.so");
    trainhost_refuses("text.so: cannot be loaded as a plugin",
                      "--config run.json --plugin text.so");
    trainhost_refuses("foreign.so: not a trainhost plugin", "--config run.json --plugin foreign");
    trainhost_refuses("of the kind optimizer, not model",
                      "--config run.json --set model.plugin=sgd");
}

static void versions_and_table_sizes_are_checked(void **state) {
    write_text("run.json", LINE_CONFIG);
    const char *claims[] = {"0.9", "1.7", "2.0"};
    for (int64_t i = 0; i < TH_COUNT(claims); i++) {
        setenv("TEST_ABI", claims[i], 1);
        trainhost_refuses(path_format("ABI version %s, but this host has 1.0", claims[i]).text,
                          "--config run.json --plugin versioned");
    }
    unsetenv("TEST_ABI");
    setenv("TEST_SHORT_TABLE", "1", 1);
    trainhost_refuses("must have schedule", "--config run.json --plugin versioned");
    unsetenv("TEST_SHORT_TABLE");
    train_line("--plugin versioned.so");
    assert_near(logged("lr", 1), 0.05, 0);
}

static void a_plugin_in_the_working_directory_wins(void **state) {
    assert_int_equal(symlink(TEST_OWN_PLUGIN_DIR "/versioned.so", "cosine.so"), 0);
    train_line("--plugin cosine.so");
    assert_contains(read_text("run/config.json"), "\"plugin\": \"versioned\"");
}

static void bad_settings_are_refused(void **state) {
    const char *cases[][2] = {
        {"--set optimiser.lr=1", "optimiser: unknown key; did you mean \"optimizer\"?"},
        {"--set optimizer.learning_rate=1", "did you mean \"lr\"?"},
        {"--set train.stpes=1", "train.stpes: unknown key; did you mean \"steps\"?"},
        {"--set loggers.0.evrey=1", "loggers.0.evrey: unknown key"},
        {"--set predict.width=1", "predict.width: unknown key; `trainhost plugins line` lists"},
        {"--set train.lr=1", "train.lr: unknown key; `trainhost plugins train` lists"},
        {"--set optimizer.groups.0.size=1", "`trainhost plugins groups` lists"},
        {"--set lr=1", "lr: unknown key; most keys belong in a section"},
        {"--set model=mlp", "a plugin is chosen with {\"plugin\": \"mlp\"}"},
        {"plan", "a command comes before its options"},
        {"--set train.steps=many", "train.steps: expected a whole number, but found \"many\""},
        {"--set train.batch_size=1.5", "expected a whole number"},
        {"--set train.batch_size=0", "train.batch_size: must lie in"},
        {"--set optimizer.lr=-1", "optimizer.lr: must be at least 0"},
        {"--set optimizer.lr=nan", "expected a number"},
        {"--set model.side=maybe", "expected true or false"},
        {"--set train.last_batch=lose", "one of fill|keep|drop"},
        {"--set train=3", "train: expected an object"},
        {"--set loggers.5.every=1", "no position in a list of 2"},
        {"--set optimizer.plugin=adamw --set optimizer.betas=[0.9]", "expected a list of 2"},
        {"--set optimizer.groups.0.match=layr.bias",
         "matches no parameter; did you mean \"layer.bias\"?"},
        {"--set optimizer.groups.0.match=* --set optimizer.groups.0.freeze=y", "nothing to train"},
        {"--set train.steps=1 --set train.epochs=1", "both steps and epochs"},
        {"--set device=tpu", "device: plugin not found"},
        {"--set train.precision=fp8", "fp32|bf16|fp16"},
        {"--set train.init=none.safetensors", "none.safetensors: No such file"},
        {"--set dataset.values=[]", "the dataset is empty"},
        {"--set model.plugin=dit",
         "the dataset numbers lacks \"latents\", which the model dit needs"},
        {"--set dataset.plugin=shapes",
         "needs the input \"x\", but the batch has only: video, text"},
        {"--output run.json/inside", "is not a folder"},
        {"--output /proc/trainhost", "/proc/trainhost"},
        {"--set train.memory_limit=lots", "expected a size such as"},
        {"--set checkpoint.best=los", "did you mean \"loss\"?"},
        {"--set checkpoint.best=val_loss", "it has no validation"},
        {"--set checkpoint.evry=1", "did you mean \"every\"?"},
        {"--set validation.every=1", "there is no validation.dataset"},
        {"--set validation.dataset.vlaues=1", "validation.dataset.vlaues: unknown key"},
        {"--resume 7", "has no checkpoint of step 7"},
        {"--resume nowhere", "there is no nowhere"},
        {"--profile --set parallel.strategy=none", "parallel.strategy: expected one of"},
        {"--threads 0", "--threads takes a whole number"},
        {"--outptu x", "did you mean \"--output\"?"},
        {"--set steps", "write KEY=VALUE"},
    };
    write_text("run.json", LINE_CONFIG);
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][1], "--config run.json %s", cases[i][0]);
    trainhost_refuses("did you mean \"predict\"?", "perdict");
    trainhost_refuses("write --config run.json", "run.json");
    trainhost_refuses("grad needs --batch", "grad --config run.json");
    trainhost_refuses("would replace the input",
                      "grad --config run.json --batch run.json --out ./run.json");
}

static void broken_files_are_refused_with_their_line(void **state) {
    trainhost_refuses("cannot read none.json", "--config none.json");
    write_text("run.json", "{ /* one\n two */\n \"seed\": 1 \"device\": 2}");
    trainhost_refuses("run.json:3:", "--config run.json");
    write_text("run.json", "{\"seed\": 1, \"seed\": 2}");
    trainhost_refuses("duplicate", "--config run.json");
    write_text("run.json", "[]");
    trainhost_refuses("must hold a JSON object", "--config run.json");
}

static void habits_from_other_formats_get_their_cure(void **state) {
    const char *cases[][2] = {
        {"", "run.json is empty"},
        {"{\"output\": \"C:\\data\"}", "write each backslash twice"},
        {"{'seed': 1}", "use double quotes"},
        {"{\"seed\": True}", "write true"},
        {"{\"seed\": None}", "write null"},
        {"{\"seed\": .5}", "write a 0 before the point"},
        {"{\"seed\": 1\n\"device\": 2}", "a comma or a colon may be missing"},
        {"{\"model\": {}", "a bracket is not closed"},
        {"# a run\nseed: 1\n", "YAML and TOML are not read"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_text("run.json", cases[i][0]);
        trainhost_refuses(cases[i][1], "--config run.json");
    }
}

static void configs_may_be_written_as_people_do(void **state) {
    write_text("run.json", "\xef\xbb\xbf// a \"comment\"\r\n{\"output\": \"a//b, ]\", # another\r\n"
                           "\"model\": {\"plugin\": \"line\", \"side\": \"No\",}, /* , */\r\n"
                           "\"dataset\": {\"plugin\": \"numbers\", \"values\": [2,],},\r\n"
                           "\"train\": {\"steps\": 1e0},}");
    trainhost_ok("--config run.json");
    assert_near(csv_value("a/b, ]/metrics.csv", "loss", 1), 7, 0);
}

static void paths_start_where_they_were_written(void **state) {
    write_text("sub/run.json", LINE_CONFIG);
    trainhost_ok("--config sub/run.json");
    trainhost_ok(
        "--config sub/run.json --set output=2024 --set train.init=sub/run/model.safetensors");
    assert_near(csv_value("2024/metrics.csv", "loss", 1), 0 - 2 + 0.6, 1e-6);
}

static void the_filled_in_config_repeats_the_run(void **state) {
    trainhost_ok(TINY_DIT " --set train.steps=2 --set train.grad_norm_type=inf --output first");
    assert_contains(read_text("first/config.json"), "\"in_channels\": 48");
    assert_contains(read_text("first/config.json"), "\"cfg_rate\": 0.1,");
    trainhost_ok("--config first/config.json --output second");
    assert_true(files_equal("first/model.safetensors", "second/model.safetensors"));
}

static void the_filled_in_config_continues_a_moved_run(void **state) {
    train_line("");
    assert_int_equal(rename("run", "moved"), 0);
    assert_contains(trainhost_ok("--config moved/config.json --set train.steps=6").err,
                    "moved/checkpoint-4");
    assert_true(path_exists("moved/checkpoint-6"));
    assert_false(path_exists("run"));
}

static void plan_notices_missing_weights(void **state) {
    assert_contains(trainhost_ok("plan " MLP " --set train.init=none.pt").err,
                    "warning: train.init: there is no");
}

static void help_comes_from_the_declarations(void **state) {
    assert_contains(trainhost_ok("plugins").out, "optimizer    adamw");
    assert_contains(trainhost_ok("plugins adamw").out,
                    "betas: list of numbers in [0, 1), default [0.9, 0.999]");
    assert_contains(trainhost_ok("plugins dit").out, "guidance_scale");
    assert_contains(trainhost_ok("plugins train").out, "skip_loss_above");
    const char *commands[] = {"train", "plan", "eval", "grad", "predict", "data", "plugins"};
    for (int64_t i = 0; i < TH_COUNT(commands); i++)
        assert_contains(trainhost_ok("%s --help", commands[i]).out, "Example:\n  trainhost ");
    assert_contains(trainhost_ok("help weights list").out, "Usage: trainhost weights list");
}

static void the_filled_in_config_suits_another_device(void **state) {
    train_line("--set device=cpu");
    trainhost_ok("eval --config run/config.json --weights run --set device=reference");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(bad_plugin_files_are_refused),
        SCRATCH_TEST(versions_and_table_sizes_are_checked),
        SCRATCH_TEST(a_plugin_in_the_working_directory_wins),
        SCRATCH_TEST(bad_settings_are_refused),
        SCRATCH_TEST(broken_files_are_refused_with_their_line),
        SCRATCH_TEST(habits_from_other_formats_get_their_cure),
        SCRATCH_TEST(configs_may_be_written_as_people_do),
        SCRATCH_TEST(paths_start_where_they_were_written),
        SCRATCH_TEST(the_filled_in_config_repeats_the_run),
        SCRATCH_TEST(the_filled_in_config_suits_another_device),
        SCRATCH_TEST(the_filled_in_config_continues_a_moved_run),
        SCRATCH_TEST(plan_notices_missing_weights),
        SCRATCH_TEST(help_comes_from_the_declarations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
