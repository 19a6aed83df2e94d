/* Numbers that are not finite, and runs that only skip. */
#include <math.h>

#include "support/runs.h"

static const char *failure_of(const char *arguments) {
    write_text("run.json", LINE_CONFIG);
    Outcome outcome = trainhost("--config run.json --overwrite %s", arguments);
    assert_int_equal(outcome.status, 1);
    return outcome.err;
}

static void a_bad_loss_is_saved_and_traced_to_its_module(void **state) {
    const char *arguments =
        "--set model.root=true --set dataset.values=[1,1,1,-5] --set train.accumulate=2";
    assert_contains(failure_of(arguments), "step 2: the loss is nan, not finite: the first module "
                                           "whose output is not finite is root;");
    assert_true(isnan(logged("loss", 2)));
    assert_false(path_exists("run/model.safetensors"));
    assert_near(tensor_value(read_tensors("run/failure-2/batches/001.safetensors"), "x", 0), -5, 0);
    assert_near(tensor_value(read_tensors("run/failure-2/model.safetensors"), "layer.bias", 0),
                1 - 0.1 / 4, 1e-6);

    Outcome again =
        trainhost("--config run.json --output again --resume run/failure-2 %s", arguments);
    assert_contains(again.err, "step 2: the loss is nan");
    assert_contains(failure_of("--set dataset.values.0=inf"),
                    "is layer, and the input \"x\" is not finite");
}

/* The root of 0 is finite, but its slope is not. */
static void a_bad_gradient_never_reaches_the_weights(void **state) {
    train_line("--set train.steps=1 --set dataset.values=[0] --set optimizer.lr=1 --output zero");
    const char *steep = "--set train.init=zero --set model.root=true --set dataset.values=[0,3] "
                        "--set train.steps=2";
    assert_contains(train_line(steep).err, "step 1 is skipped: its gradient is not finite");
    assert_near(logged("skipped", 1), 1, 0);
    assert_near(final_value("layer.bias", 0), -0.1 / 6, 1e-6);
    assert_contains(failure_of(path_format("%s --set train.check_finite=true", steep).text),
                    "step 1: train.check_finite stops the run: going backward, the first module "
                    "whose gradient is not finite is layer, which gets it from root");
}

static void too_many_skips_in_a_row_stop_the_run(void **state) {
    const char *arguments = "--set train.skip_loss_above=5 --set train.max_skipped=3 --set "
                            "train.steps=9 --set optimizer.lr=0";
    train_line(path_format("%s --set dataset.values=[1,2,2]", arguments).text);
    assert_contains(failure_of(path_format("%s --set dataset.values=[1,2,2,2]", arguments).text),
                    "step 4: 3 steps in a row were skipped (train.max_skipped), this one because "
                    "its loss, 7, is not below train.skip_loss_above");
}

static void checking_changes_no_bit(void **state) {
    trainhost_ok(TINY_DIT " --set train.steps=4 --output plain");
    trainhost_ok(TINY_DIT " --set train.steps=4 --output run --set train.check_finite=true");
    assert_same_run("plain", "run");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_bad_loss_is_saved_and_traced_to_its_module),
        SCRATCH_TEST(a_bad_gradient_never_reaches_the_weights),
        SCRATCH_TEST(too_many_skips_in_a_row_stop_the_run),
        SCRATCH_TEST(checking_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
