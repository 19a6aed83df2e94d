/* Validation during training, and `eval`. */
#include <math.h>

#include "support/runs.h"

static void figures_are_those_of_one_large_batch(void **state) {
    train_line("--set train.steps=2 --set validation.dataset.values=[1,2,6] --set "
               "validation.batch_size=2 --set validation.every=1 "
               "--set 'averaging=[{\"plugin\": \"ema\", \"decay\": 0.5}]'");
    assert_near(logged("val_loss", 1), 3 * 0.9 + 6 * 0.8 + 0.9, 1e-5);
    assert_near(logged("val_ema_loss", 1), 3 * 0.95 + 6 * 0.9 + 0.95, 1e-5);
    assert_near(logged("training", 1), 1, 0);
    assert_near(logged("val_training", 1), 0, 0);

    Outcome outcome = trainhost_ok("eval --config run/config.json --weights run");
    assert_near(printed_number(outcome, "loss"), logged("val_loss", 2), 1e-7);
    assert_near(printed_number(outcome, "samples"), 3, 0);
    outcome = trainhost_ok("eval --config run/config.json --weights run/checkpoint-2 --use ema");
    assert_near(printed_number(outcome, "loss"), logged("val_ema_loss", 2), 1e-7);
}

static void it_changes_no_bit_of_training(void **state) {
    write_text("run.json", LINE_CONFIG);
    const char *runs[] = {TINY_DIT " --set validation.dataset.count=5",
                          MLP " --set model.dropout=0.5 --set validation.dataset.count=40",
                          "--config run.json --set model.buffers=1 --set validation.dataset={}"};
    for (int64_t i = 0; i < TH_COUNT(runs); i++) {
        trainhost_ok("%s " BOTH_AVERAGES
                     " --set train.steps=7 --overwrite --output plain --set validation=null",
                     runs[i]);
        trainhost_ok("%s " BOTH_AVERAGES
                     " --set train.steps=7 --overwrite --output run --set validation.every=2",
                     runs[i]);
        assert_true(isfinite(logged("val_running_mean_loss", 6)) && isnan(logged("val_loss", 5)));
        const char *files[] = {"model", "model-ema", "model-running_mean", "optimizer"};
        for (int64_t j = 0; j < TH_COUNT(files); j++)
            assert_true(files_equal(path_format("plain/checkpoint-7/%s.safetensors", files[j]).text,
                                    path_format("run/checkpoint-7/%s.safetensors", files[j]).text));
    }
}

/* Each sample has a bit of its own, so a mean tells which samples went into it. */
static void a_fraction_holds_out_whole_files(void **state) {
    train_line("--set dataset.values=[1,2,4,8,16,32,64,128] --set dataset.per_origin=2 --set "
               "validation.fraction=0.25 "
               "--set train.batch_size=6 --set train.steps=1 --set optimizer.lr=0");
    long trained = lround((logged("loss", 1) - 1) / 3 * 6),
         held = lround((logged("val_loss", 1) - 1) / 3 * 2);
    assert_int_equal(trained, 255 - held);
    assert_true(held == 3 || held == 12 || held == 48 || held == 192);
}

/* At the rate 0.1 on the sample 1, the loss on it is 4 - 0.6 step. */
static void weights_average_keeps_the_best_start(void **state) {
    train_line("--set dataset.values=[1] --set train.steps=7 --set checkpoint.every=1 "
               "--set checkpoint.keep=9 --set validation.dataset={} "
               "--set 'averaging=[{\"plugin\": \"running_mean\", \"every\": 2}]'");
    const struct {
        const char *arguments, *best;
        double mean_step;
    } cases[] = {
        {"", "the best is steps 7 to 7: loss -0.2\n", 7},
        {"--highest --last 3", "the best is steps 5 to 7", 6},
        {"--interval", "the best is steps 4 to 7", 6},
        {"--interval --highest --from 2", "the best is steps 2 to 7", 5},
    };
    const char *command = "weights average run --out mean.pt --overwrite";
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        Outcome outcome =
            trainhost_ok("%s --config run/config.json --best loss %s", command, cases[i].arguments);
        assert_contains(outcome.err, cases[i].best);
        assert_near(tensor_value(read_tensors("mean.pt"), "layer.bias", 0),
                    1 - 0.1 * cases[i].mean_step, 1e-6);
    }
    trainhost_refuses("choose from loss, training",
                      "%s --config run.json --best wer "
                      "--set validation.dataset={}",
                      command);
    trainhost_refuses("needs validation data", "%s --config run.json --best loss", command);
    trainhost_refuses("give --config", "%s --best loss", command);
    trainhost_refuses("only with --best", "%s --config run.json", command);
    trainhost_refuses("writes no report", "eval --config run.json --weights run --output out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(figures_are_those_of_one_large_batch),
        SCRATCH_TEST(it_changes_no_bit_of_training),
        SCRATCH_TEST(a_fraction_holds_out_whole_files),
        SCRATCH_TEST(weights_average_keeps_the_best_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
