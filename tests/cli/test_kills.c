/* Every model, killed at random moments, ends as if it had never been. KILLS sets how often. */
#include <signal.h>
#include <stdlib.h>
#include <trainhost/random.h>
#include <unistd.h>

#include "support/files.h"
#include "support/message.h"
#include "support/models.h"

/* A save every other step, so that many kills strike during one. */
#define EVENTFUL                                                                                   \
    BOTH_AVERAGES " --set train.steps=40 --set train.accumulate=2 --set checkpoint.every=2 "       \
                  "--set checkpoint.keep=2 --set checkpoint.best=val_ema_loss "                    \
                  "--set validation.fraction=0.1 --set validation.every=7 --threads 2"

static void survives_kills(const char *arguments) {
    const char *asked = getenv("KILLS");
    int64_t wanted = asked ? strtoll(asked, NULL, 10) : TEST_SANITIZED ? 1 : 4, kills = 0;
    double began = clock_seconds();
    /* Such as that some samples lack a field. A resume must add none. */
    int64_t warnings =
        occurrences(trainhost_ok("%s " EVENTFUL " --output unbroken", arguments).err, "warning");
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
                occurrences(outcome.err, "warning") > warnings)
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

int main(void) {
    return test_every_model("kills", survives_kills);
}
