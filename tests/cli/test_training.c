/* The loop and its plugins, on a model whose every number can be worked out by hand. */
#include <math.h>

#include "support/runs.h"

static void plain_descent_logs_every_step(void **state) {
    Outcome outcome = train_line("");
    assert_contains(read_text("run/metrics.csv"), "step,loss,lr,grad_norm,skipped,epoch,min_lr,");
    assert_int_equal(line_count(read_text("run/metrics.csv")), 5);
    assert_near(logged("loss", 1), 4, 1e-6);
    assert_near(logged("loss", 2), 2 * 0.9 + 4 * 0.8 + 0.9, 1e-6);
    assert_near(logged("grad_norm", 2), sqrt(4 + 16 + 1), 1e-6);
    assert_near(final_value("layer.weight", 1), 1 - 0.1 * 20, 1e-6);
    assert_near(csv_value("run/epochs.csv", "loss", 1), (4 + 5.9 + 5.3 + 0.7) / 4, 1e-5);
    assert_contains(outcome.err, "step 4/4");
    assert_contains(outcome.out, "run/model.safetensors\n");
}

/* Batches of 2 and 1: a mean of means would give 4.5. */
static void accumulation_equals_one_large_batch(void **state) {
    train_line("--set dataset.values=[1,2,7.5] --set train.batch_size=2 --set train.accumulate=2 "
               "--set train.last_batch=keep --set train.steps=1");
    assert_near(logged("loss", 1), 3 * 3.5 + 1, 1e-6);
    assert_near(final_value("layer.weight", 0), 1 - 0.35, 1e-6);
}

static void norms_of_any_order_clip(void **state) {
    const struct {
        const char *order;
        double norm;
    } cases[] = {{"1", 10}, {"2", sqrt(46)}, {"3", cbrt(244)}, {"inf", 6}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        train_line(
            path_format("--set dataset.values=[-3] --set train.steps=1 --set train.clip_grad=2 "
                        "--set train.grad_norm_type=%s",
                        cases[i].order)
                .text);
        assert_near(logged("grad_norm", 1), cases[i].norm, 1e-6);
        assert_near(final_value("layer.weight", 0), 1 + 0.3 * 2 / cases[i].norm, 1e-6);
    }
}

static void sgd_follows_pytorch(void **state) {
    const char *two_steps = "--set train.steps=2 --set optimizer.momentum=0.5";
    train_line(path_format("%s --set optimizer.dampening=0.25", two_steps).text);
    assert_near(final_value("layer.weight", 0), 1 - 0.1 * (1 + (0.5 + 0.75 * 2)), 1e-6);
    train_line(path_format("%s --set optimizer.nesterov=yes", two_steps).text);
    assert_near(final_value("layer.weight", 0), 1 - 0.1 * (1.5 + (2 + 0.5 * 2.5)), 1e-6);
}

static void groups_scale_freeze_and_exempt(void **state) {
    const char *decayed =
        "--set train.steps=1 --set optimizer.weight_decay=2 --set model.side=true";
    train_line(decayed);
    assert_near(final_value("layer.weight", 0), 1 - 0.1 * (1 + 2), 1e-6);
    assert_near(final_value("layer.bias", 0), 0.9, 1e-6);
    train_line(path_format("%s --set 'optimizer.groups=[{\"match\": \"*.bias\", \"lr_scale\": 0.5, "
                           "\"weight_decay\": 1}, {\"match\": \"layer\", \"freeze\": true}]'",
                           decayed)
                   .text);
    assert_near(final_value("layer.bias", 0), 1 - 0.05 * 2, 1e-6);
    assert_near(final_value("layer.weight", 0), 1, 0);
    assert_near(logged("grad_norm", 1), hypot(1, 0.5), 1e-6);
    assert_near(logged("lr", 1), 0.1, 1e-9);
    assert_near(logged("min_lr", 1), 0.05, 1e-9);
}

/* AdamW's first step moves a weight by its rate, however late that step comes. */
static void an_unused_parameter_is_left_wholly_alone(void **state) {
    train_line("--set optimizer.plugin=adamw --set optimizer.weight_decay=1 --set model.side=true "
               "--set dataset.values=[-1,-1,1,-1]");
    assert_near(final_value("side.weight", 0), 0.9 - 0.1, 1e-6);
    assert_true(isnan(logged("side", 2)));
    assert_near(logged("side", 3), 1, 0);
}

static void each_loss_term_has_its_own_count(void **state) {
    train_line("--set model.side=true --set dataset.values=[-1,3] --set train.accumulate=2 --set "
               "train.steps=1");
    assert_near(logged("loss", 1), 4 + 0.5, 1e-6);
    assert_near(final_value("side.weight", 0), 1 - 0.05, 1e-6);
}

static void buffers_merge_in_order_and_skipped_steps_write_nothing(void **state) {
    train_line("--set model.buffers=true --set train.accumulate=2 --set train.steps=3 "
               "--set dataset.values=[1,2,90,90,4,8] --set train.skip_loss_above=100");
    assert_near(logged("skipped", 2), 1, 0);
    assert_true(logged("loss", 2) > 100);
    assert_near(logged("passes_seen", 1), 0, 0);
    assert_near(logged("passes_seen", 3), 2, 0);
    assert_near(final_value("passes", 0), 4, 0);
    assert_near(final_value("decayed", 0), 1 / 8.0 + 2 / 4.0 + 4 / 2.0 + 8, 1e-6);
    assert_near(final_value("layer.bias", 0), 0.8, 1e-6);
}

static void a_submodel_is_frozen_and_not_saved(void **state) {
    train_line("--set train.steps=1 --output inner");
    train_line("--set model.inner=inner/model.safetensors --set train.steps=1");
    double inner = 0.9 + 2 * 0.8 + 0.9;
    assert_near(logged("loss", 1), 3 * inner + 1, 1e-5);
    assert_near(logged("grad_norm", 1), sqrt(5 * inner * inner + 1), 1e-5);
    assert_near(logged("training", 1), 1, 0);
    assert_int_equal(read_tensors("run/model.safetensors")->fields.count, 2);
}

static void cosine_warms_up_by_epochs_and_moves_the_decay(void **state) {
    train_line("--set train.epochs=3 --set train.accumulate=2 --set optimizer.weight_decay=0.2 "
               "--set 'scheduler={\"plugin\": \"cosine\", \"warmup_epochs\": 1, \"min_lr\": 0.02, "
               "\"weight_decay_end\": 0.4}'");
    const double rates[] = {
        0, 0.05, 0.1, 0.02 + 0.04 * (1 + sqrt(0.5)), 0.06, 0.02 + 0.04 * (1 - sqrt(0.5))};
    for (int64_t step = 1; step <= 6; step++)
        assert_near(logged("lr", step), rates[step - 1], 1e-9);
    assert_near(logged("weight_decay", 4), 0.3, 1e-9);
    assert_near(logged("epoch", 5), 3, 0);
    assert_int_equal(line_count(read_text("run/metrics.csv")), 7);
}

static void epochs_drop_leftovers_unless_their_length_is_given(void **state) {
    const char *three =
        "--set dataset.values=[1,2,6] --set train.accumulate=2 --set train.epochs=2";
    train_line(three);
    assert_near(final_value("layer.weight", 0), 1 - 0.1 * (1.5 + 1.5), 1e-6);
    train_line(path_format("%s --set train.steps_per_epoch=1", three).text);
    assert_near(final_value("layer.weight", 0), 1 - 0.1 * (1.5 + 3.5), 1e-6);
}

static void ema_ramps_up(void **state) {
    train_line("--plugin ema --set train.steps=3 --set 'averaging=[{\"plugin\": \"ema\", "
               "\"decay\": 0.2, \"ramp\": true}]'");
    double second = 2 / 11.0 * 0.9 + 9 / 11.0 * 0.8;
    assert_near(tensor_value(read_tensors("run/model-ema.safetensors"), "layer.bias", 0),
                0.2 * second + 0.8 * 0.7, 1e-6);
}

static void the_worked_example_learns_and_predicts(void **state) {
    trainhost_ok(MLP " --output run --set train.steps=150");
    trainhost_ok("data " MLP " --set seed=9 --output held");
    trainhost_ok("predict " MLP " --weights run --batch held/000.safetensors --output out");
    const Batch *held = read_tensors("held/000.safetensors"),
                *out = read_tensors("out/prediction.safetensors");
    int64_t right = 0;
    for (int64_t i = 0; i < 32; i++)
        right += tensor_value(out, "probabilities",
                              6 * i + (int64_t)tensor_value(held, "label", i)) > 0.5;
    assert_in_range(right, 28, 32);
}

static void threads_change_no_bit(void **state) {
    trainhost_ok(TINY_DIT
                 " --set train.steps=4 --output one --threads 1 --set train.loader_threads=0");
    trainhost_ok(TINY_DIT " --set train.steps=4 --output three --threads 3");
    assert_true(files_equal("one/model.safetensors", "three/model.safetensors"));
    trainhost_ok(TINY_DIT " --set train.steps=4 --output other --set seed=1");
    assert_false(files_equal("one/model.safetensors", "other/model.safetensors"));
}

/* Batches of 2, 2, 2 and 1, of which the second gives NaN; the next epoch starts anew. */
static void running_totals_weigh_batches_and_decay(void **state) {
    const char *run = "--set model.metric=1 --set train.running_steps=4 --set train.batch_size=2 "
                      "--set train.last_batch=keep --set dataset.values=[2,2,-1,1,4,4,8]";
    train_line(path_format("%s --set train.steps=3", run).text);
    trainhost_ok("--config run.json %s --set train.steps=5", run);
    const double first = 2 * 0.75 * 0.75 * 0.75, third = 2 * 0.75;
    assert_near(logged("running_x", 2), log(2), 1e-6);
    assert_near(logged("running_x", 4), log(2) * (first + 2 * third + 3) / (first + third + 1),
                1e-6);
    assert_near(logged("running_x", 5), log(2), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(plain_descent_logs_every_step),
        SCRATCH_TEST(accumulation_equals_one_large_batch),
        SCRATCH_TEST(running_totals_weigh_batches_and_decay),
        SCRATCH_TEST(norms_of_any_order_clip),
        SCRATCH_TEST(sgd_follows_pytorch),
        SCRATCH_TEST(groups_scale_freeze_and_exempt),
        SCRATCH_TEST(an_unused_parameter_is_left_wholly_alone),
        SCRATCH_TEST(each_loss_term_has_its_own_count),
        SCRATCH_TEST(buffers_merge_in_order_and_skipped_steps_write_nothing),
        SCRATCH_TEST(a_submodel_is_frozen_and_not_saved),
        SCRATCH_TEST(cosine_warms_up_by_epochs_and_moves_the_decay),
        SCRATCH_TEST(epochs_drop_leftovers_unless_their_length_is_given),
        SCRATCH_TEST(ema_ramps_up),
        SCRATCH_TEST(the_worked_example_learns_and_predicts),
        SCRATCH_TEST(threads_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
