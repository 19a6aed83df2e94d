/* Sharding and mixed precision on graphs that no shipped model makes: see tests/plugins/maze.c. */
#include <stdlib.h>

#include "support/files.h"
#include "support/layouts.h"

#define MAZE "--config maze.json "
#define FREEZE(patterns) "--set 'optimizer.groups=[{\"match\": [" patterns "], \"freeze\": true}]' "

typedef struct Layout {
    int ranks;
    const char *strategy;
} Layout;

static const Layout every_strategy[] = {{2, "ddp"}, {2, "zero2"}, {4, "zero3"}, {4, "hybrid"}, {0}};

/* Four micro-batches a step. */
static Path on_layout(Layout layout) {
    return path_format("%s --set train.accumulate=%d", on_ranks(layout.ranks, layout.strategy).text,
                       4 / layout.ranks);
}

static void train_alone(const char *arguments) {
    write_text("maze.json", MAZE_CONFIG);
    trainhost_ok(MAZE "%s --overwrite --output start --set train.steps=0", arguments);
    trainhost_ok(MAZE "%s --overwrite --output one %s", arguments, on_layout((Layout){1}).text);
}

static void compare(const char *arguments, const Layout *layouts, double tolerance) {
    train_alone(arguments);
    for (; layouts->ranks; layouts++) {
        trainhost_ok(MAZE "%s --overwrite --output %s %s", arguments, layouts->strategy,
                     on_layout(*layouts).text);
        assert_like_run(layouts->strategy, "one", "start", tolerance);
    }
}

static void ranks_may_take_different_ways(void **state) {
    compare(BOTH_AVERAGES " --set validation.fraction=0.2 --set validation.every=5 "
                          "--set train.recompute=all --set train.clip_grad=1",
            every_strategy, 1e-6);
    /* What only training remembers is no weight, so it has no average. */
    assert_near(csv_value("one/metrics.csv", "val_ema_journey", 10),
                csv_value("one/metrics.csv", "val_journey", 10), 0);
}

static void whole_sums_meet_whatever_each_rank_used(void **state) {
    compare("--set 'optimizer={\"plugin\": \"trust\"}'", (Layout[]){{4, "zero2"}, {0}}, 1e-6);
}

static void scaled_adam_is_the_same_in_shards(void **state) {
    compare("--set 'optimizer={\"plugin\": \"scaled_adam\", \"clipping_scale\": 1, \"eps\": 1e-4, "
            "\"clipping_update_period\": 4}' " FREEZE("\"*.layer.weight\""),
            (Layout[]){{4, "hybrid"}, {0}}, 1e-6);
}

static void a_model_needs_no_blocks(void **state) {
    compare("--set model.blocks=0 --set device=cpu", (Layout[]){{2, "zero3"}, {0}}, 1e-4);
}

static void regions_and_hooks_round_alike_on_any_layout(void **state) {
    compare("--set train.precision=fp16 --set train.loss_scale=1e6", (Layout[]){{2, "zero3"}, {0}},
            1e-6);
    assert_near(csv_value("one/metrics.csv", "skipped", 1), 1, 0);
    assert_near(csv_value("one/metrics.csv", "skipped", 12), 0, 0);
}

static void a_resume_may_freeze_other_parameters(void **state) {
    const char *before = BOTH_AVERAGES " " FREEZE("\"blocks.2.*\", \"first.*\""),
               *after = BOTH_AVERAGES " --set train.steps=20 " FREEZE("\"blocks.0.*\"");
    compare(before, (Layout[]){{4, "zero3"}, {0}}, 1e-6);
    trainhost_ok(MAZE "%s --output one %s", after, on_layout((Layout){1}).text);
    trainhost_ok(MAZE "%s --output zero3 %s", after, on_layout((Layout){2, "zero2"}).text);
    assert_like_run("zero3", "one", "start", 1e-6);
}

static void a_finished_run_may_gain_an_average(void **state) {
    Path layout = on_layout((Layout){2, "zero3"});
    write_text("maze.json", MAZE_CONFIG);
    trainhost_ok(MAZE "--output run %s", layout.text);
    trainhost_ok(MAZE "--output run %s " BOTH_AVERAGES, layout.text);
    assert_true(files_equal("run/model-ema.safetensors", "run/model.safetensors"));
}

int main(void) {
    setenv("TRAINHOST_COMMUNICATOR", "tcp", 1); /* it starts the quickest */
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(ranks_may_take_different_ways),
        SCRATCH_TEST(whole_sums_meet_whatever_each_rank_used),
        SCRATCH_TEST(scaled_adam_is_the_same_in_shards),
        SCRATCH_TEST(a_model_needs_no_blocks),
        SCRATCH_TEST(regions_and_hooks_round_alike_on_any_layout),
        SCRATCH_TEST(a_resume_may_freeze_other_parameters),
        SCRATCH_TEST(a_finished_run_may_gain_an_average),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
