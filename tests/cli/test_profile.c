/* --profile: its tables, its trace, and that it changes nothing. No time is judged here. */
#include "formats/json.h"
#include "support/runs.h"

#define RUN TINY_DIT " --set train.steps=5 --set model.num_single_layers=2"

static void it_lists_ops_and_modules_and_changes_no_bit(void **state) {
    trainhost_ok(RUN " --output plain");
    Outcome outcome = trainhost_ok(RUN " --output run --profile");
    assert_same_run("plain", "run");
    assert_contains(outcome.out, "4 steps of ");
    assert_contains(outcome.out, "  attention's gradient\n");
    assert_contains(outcome.out, "  single_transformer_blocks.*.");
}

static void each_launch_of_the_trace_lies_within_a_step(void **state) {
    trainhost_ok(RUN " --output run --profile");
    json_t *trace, *event;
    size_t index;
    EXPECT_OK(json_read_file("run/profile.json", &trace, &error));
    double first = 0, last = 0;
    int steps = 0;
    json_array_foreach(json_object_get(trace, "traceEvents"), index, event) {
        double began = json_number_value(json_object_get(event, "ts"));
        double ended = began + json_number_value(json_object_get(event, "dur"));
        assert_string_equal(json_string_value(json_object_get(event, "ph")), "X");
        if (strcmp(json_string_value(json_object_get(event, "name")), "step") != 0) {
            first = first ? first : began;
            last = ended;
            continue;
        }
        assert_true(began <= first && last <= ended);
        first = 0;
        steps++;
    }
    json_decref(trace);
    assert_int_equal(steps, 3);
}

/* The product for the layer's weight gets its newest input from the module after it. */
static void gradients_count_for_their_module(void **state) {
    train_line("--profile --set model.root=1 --set train.steps=2");
    json_t *trace, *event;
    size_t index;
    int products = 0;
    EXPECT_OK(json_read_file("run/profile.json", &trace, &error));
    json_array_foreach(json_object_get(trace, "traceEvents"), index, event) {
        if (strcmp(json_string_value(json_object_get(event, "name")), "matmul") != 0)
            continue;
        assert_string_equal(
            json_string_value(json_object_get(json_object_get(event, "args"), "module")), "layer");
        products++;
    }
    json_decref(trace);
    assert_true(products > 0);
}

static void one_step_is_too_few(void **state) {
    assert_contains(train_line("--profile --set train.steps=1").err, "two steps or more");
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(it_lists_ops_and_modules_and_changes_no_bit),
                                       SCRATCH_TEST(each_launch_of_the_trace_lies_within_a_step),
                                       SCRATCH_TEST(gradients_count_for_their_module),
                                       SCRATCH_TEST(one_step_is_too_few)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
