/* Every model trains on several ranks as it does on one. With THOROUGH set, each strategy runs on
 * 2, 3 and 4 ranks for 100 steps; on `reference` if it says so, for where float32 itself drifts. */
#include <stdlib.h>

#include "support/layouts.h"
#include "support/models.h"

static const char *const strategies[] = {"ddp", "zero2", "zero3", "hybrid"};

static bool is_thorough(void) {
    return getenv("THOROUGH") != NULL;
}

static bool is_in_float64(void) {
    const char *thorough = getenv("THOROUGH");
    return thorough && !strcmp(thorough, "reference");
}

static int steps(void) {
    return is_thorough() ? 100 : 6;
}

static void train_on(const char *arguments, int ranks, const char *strategy, const char *more) {
    print_message("%d ranks, %s %s\n", ranks, strategy, more);
    trainhost_ok("%s " BOTH_AVERAGES
                 " --set train.steps=%d --set train.batch_size=2 --set train.clip_grad=0.5 "
                 "--set optimizer.eps=1e-5 --set checkpoint.every=%d --set checkpoint.keep=0 --set "
                 "validation.fraction=0.2 --set validation.every=%d %s %s %s",
                 arguments, steps(), steps() / 3, steps() / 2,
                 is_in_float64() ? "--set device=reference" : "", on_ranks(ranks, strategy).text,
                 more);
}

static void assert_as_on_one_rank(const char *run) {
    assert_like_run(run, "one", "start", is_in_float64() ? 1e-5 : 1e-3);
}

static void every_layout_gives_the_same(const char *arguments) {
    for (int ranks = 2; ranks <= 4; ranks++)
        for (int64_t i = 0; i < TH_COUNT(strategies); i++) {
            bool is_sample = (ranks == 3 && i == 0) || (ranks == 4 && i == 3);
            if (!is_thorough() && !is_sample)
                continue;
            train_on(arguments, ranks, strategies[i], "--output several --overwrite");
            assert_as_on_one_rank("several");
        }
}

static void checkpoints_move_between_layouts(const char *arguments) {
    int third = steps() / 3;
    train_on(arguments, 4, "zero3", "--output four");
    assert_as_on_one_rank("four");
    train_on(arguments, 4, "zero3",
             path_format("--output again --resume four/checkpoint-%d", third).text);
    assert_true(files_equal("four/model.safetensors", "again/model.safetensors"));
    assert_true(files_equal("four/model-ema.safetensors", "again/model-ema.safetensors"));
    train_on(arguments, 1, "",
             path_format("--output alone --resume four/checkpoint-%d", third).text);
    train_on(arguments, 2, "zero2",
             path_format("--output two --resume alone/checkpoint-%d", 2 * third).text);
    assert_as_on_one_rank("two");
}

static void trains_as_on_one_rank(const char *arguments) {
    require_plugin("mpi");
    train_on(arguments, 1, "", "--output start --set train.steps=0");
    train_on(arguments, 1, "", "--output one");
    if (!TEST_SANITIZED) /* test_sharding has each strategy under the sanitizers */
        every_layout_gives_the_same(arguments);
    checkpoints_move_between_layouts(arguments);
}

int main(void) {
    return test_every_model("sharding", trains_as_on_one_rank);
}
