/* No kernel may touch what a collective under way receives, or change what it sends. Whether that
 * would spoil a run is a matter of timing, so this reads the plans of a rank that talks to none. */
#include <stdlib.h>

#include "model/passes.h"
#include "support/runs.h"
#include "train/trainer.h"

static Span bytes_of(const ThView *view) {
    int64_t reach = 1;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        reach += (view->shape.dims[axis] - 1) * view->strides[axis];
    bool is_empty = !view->data || th_shape_count(&view->shape) == 0;
    return (Span){(intptr_t)view->data, is_empty ? 0 : reach * th_dtype_size(view->dtype)};
}

static bool overlap(const ThView *first, const ThView *second) {
    Span a = bytes_of(first), b = bytes_of(second);
    return th_max_int(a.first, b.first) < th_min_int(a.first + a.count, b.first + b.count);
}

/* Gives the number of steps that the collective overlaps. */
static int64_t check_transfer(const Plan *plan, const Step *begin) {
    const ThView *send = &begin->views[0], *receive = &begin->views[1];
    const Step *step = begin + 1;
    for (; step->transfer != begin->transfer; step++)
        for (int32_t i = 0; i < step->call.input_count + step->call.output_count; i++)
            if (plan->gates[step->region].is_open &&
                (overlap(&step->views[i], receive) ||
                 (i >= step->call.input_count && overlap(&step->views[i], send))))
                fail_because("%s in \"%s\" uses a collective's memory", step->name, step->module);
    return step - begin - 1;
}

static int64_t check_plans(const Executor *executor) {
    int64_t overlapped = 0;
    for (int64_t i = 0; i < MOST_PLANS && executor->plans[i]; i++) {
        const Plan *plan = executor->plans[i];
        for (int64_t j = 0; j < plan->steps.count; j++)
            if (plan->steps.items[j].transfer && !plan->steps.items[j].awaits)
                overlapped += check_transfer(plan, &plan->steps.items[j]);
    }
    return overlapped;
}

static void check_steps(const char *strategy, const char *model, const char *train) {
    Host host;
    Trainer trainer = {0};
    Team team = {.rank = 1, .size = 4, .local_size = 1};
    write_text("run.json",
               path_format("{\"model\": {\"plugin\": \"maze\", %s}, \"dataset\": {\"plugin\": "
                           "\"numbers\"}, \"train\": {\"batch_size\": 1, \"steps\": 1, %s}, "
                           "\"parallel\": {\"strategy\": \"%s\", \"group_size\": 2, "
                           "\"bucket_mb\": 0}}",
                           model, train, strategy)
                   .text);
    setenv("TRAINHOST_PLUGIN_PATH", TEST_PLUGIN_DIR ":" TEST_OWN_PLUGIN_DIR, 1);
    EXPECT_OK(host_open(&host, "run.json", &error));
    EXPECT_OK(host_read_settings(&host, &error));
    EXPECT_OK(trainer_open(&trainer, &host, &team, true, &error));
    EXPECT_OK(model_allocate(&trainer.model, true, &error));
    int64_t overlapped = 0;
    for (int64_t i = 0; i < 12; i++) {
        Batch batches[] = {trainer.batches[0], trainer.batches[0]};
        Passes passes = {
            batches, 1 + i % 2, {.training = true, .micro_batch = i}, .with_gradients = true};
        trainer.model.recomputed_blocks = i % 3 ? 0 : trainer.model.block_count;
        executor_free(&trainer.model.executor);
        EXPECT_OK(model_run(&trainer.model, &passes, &error));
        overlapped += check_plans(&trainer.model.executor);
    }
    assert_true(overlapped > 100);
    trainer_close(&trainer);
    host_close(&host);
}

static void kernels_keep_off_the_memory_of_collectives(void **state) {
    const char *strategies[] = {"ddp", "zero2", "zero3", "hybrid"};
    for (int64_t i = 0; i < TH_COUNT(strategies); i++) {
        check_steps(strategies[i], "\"straight\": true", "\"precision\": \"fp32\"");
        check_steps(strategies[i], "\"straight\": false", "\"precision\": \"bf16\"");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(kernels_keep_off_the_memory_of_collectives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
