/* Every model, killed at random moments, ends as if it had never been. KILLS sets how often. */
#include <signal.h>
#include <stdlib.h>
#include <trainhost/random.h>
#include <unistd.h>

#include "support/files.h"
#include "support/message.h"
#include "support/runs.h"

/* A save every other step, so that many kills strike during one. */
#define EVENTFUL                                                                                   \
    BOTH_AVERAGES " --set train.steps=40 --set train.accumulate=2 --set checkpoint.every=2 "       \
                  "--set checkpoint.keep=2 --set checkpoint.best=val_ema_loss "                    \
                  "--set validation.fraction=0.1 --set validation.every=7 --threads 2"

static void survives_kills(const char *arguments) {
    int64_t wanted = getenv("KILLS") ? strtoll(getenv("KILLS"), NULL, 10) : 8, kills = 0;
    double began = clock_seconds();
    trainhost_ok("%s " EVENTFUL " --output unbroken", arguments);
    double longest_life = 0.6 * (clock_seconds() - began);
    for (uint64_t attempt = 0; kills < wanted;) {
        EXPECT_OK(file_remove("broken", &error));
        for (int status = -1; status != 0; kills += status != 0) {
            Process process = trainhost_start("%s " EVENTFUL " --output broken", arguments);
            if (kills < wanted) {
                usleep((useconds_t)(1e6 * longest_life * th_random_uniform(1, attempt++)));
                kill(process.id, SIGKILL);
            }
            Outcome outcome = process_wait(process);
            if (((status = outcome.status) != 0 && status != 128 + SIGKILL) ||
                strstr(outcome.err, "warning"))
                fail_because("status %d after %lld kills:\n%s", status, (long long)kills,
                             outcome.err);
        }
        assert_same_run("unbroken", "broken");
        assert_true(
            files_equal("unbroken/best/model.safetensors", "broken/best/model.safetensors"));
        assert_true(files_equal("unbroken/checkpoint-40/model-running_mean.safetensors",
                                "broken/checkpoint-40/model-running_mean.safetensors"));
    }
}

/* A list of the real clips, with a label or a caption each. */
static const char *augmented_video(bool labelled) {
    require_plugin("video");
    Path clips = shared_path("data/video/clips"), list = {""};
    for (int i = 1; i <= 12; i++)
        list = path_format(labelled ? "%s%s/room_%02d.mp4 %d\n" : "%s%s/room_%02d.mp4\tscene %d\n",
                           list.text, clips.text, i, i % 3);
    write_text("clips.txt", list.text);
    return "--set 'dataset={\"plugin\": \"video\", \"path\": \"clips.txt\", \"frames\": 3, "
           "\"height\": 16, \"width\": 16, "
           "\"crop\": \"random\", \"flip\": true, \"clips_per_video\": 2}'";
}

static void dit_on_video(void **state) {
    survives_kills(
        path_format(TINY_DIT " --set model.cfg_rate=0.3 %s", augmented_video(false)).text);
}

static void mlp_on_video(void **state) {
    survives_kills(path_format(MLP " --set model.dropout=0.3 --set train.batch_size=4 %s",
                               augmented_video(true))
                       .text);
}

static void dit_on_generated_clips(void **state) {
    survives_kills(TINY_DIT " --set dataset.count=50");
}

static void a_model_with_buffers_and_branches(void **state) {
    write_text("run.json", LINE_CONFIG);
    survives_kills("--config run.json --set model.buffers=1 --set model.side=1 --set "
                   "train.shuffle=1 --set optimizer.plugin=adamw "
                   "--set dataset.values=[1,-2,3,-4,-5,6,-7,-8,9,-1,2] --set "
                   "train.skip_loss_above=12 --set device=reference");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(dit_on_video),
        SCRATCH_TEST(mlp_on_video),
        SCRATCH_TEST(dit_on_generated_clips),
        SCRATCH_TEST(a_model_with_buffers_and_branches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
