/* A logger that fails, blocks or dawdles on request. It lists what it gets in moody.txt. */
#include <trainhost/logger.h>
#include <unistd.h>

enum { MOOD_FINE, MOOD_FAILS, MOOD_BLOCKS, MOOD_RETRIES, MOOD_WAITS };

typedef struct Moody {
    int64_t mood, step, has;
    const ThHost *host;
    const ThRunInfo *run;
    FILE *list;
} Moody;

static const ThOption options[] = {
    TH_CHOICE(Moody, mood, "fine", "The last waits until the run has its final weights",
              .range = "fine|fails|blocks|retries|waits"),
    TH_INT(Moody, step, 2, "At which the mood strikes; 0 is in `open`"),
    TH_INT(Moody, has, TH_UNSET, "The step that it claims to have"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    (void)error;
    ((Moody *)self)->host = host;
    return TH_OK;
}

static ThStatus misbehave(const Moody *moody, int64_t step, ThError *error) {
    char weights[4096];
    snprintf(weights, sizeof weights, "%s/model.safetensors", moody->host->output);
    if (step != moody->step || moody->mood == MOOD_FINE)
        return TH_OK;
    while (moody->mood == MOOD_BLOCKS || (moody->mood == MOOD_WAITS && access(weights, F_OK) != 0))
        usleep(10000);
    while (moody->mood == MOOD_RETRIES && moody->run->pause(moody->run, 1000)) {
    }
    return moody->mood == MOOD_WAITS ? TH_OK : th_fail(error, "not in the mood");
}

static ThStatus open_run(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Moody *moody = self;
    moody->run = run;
    if (!(moody->list = fopen("moody.txt", "we")))
        return th_fail(error, "cannot write moody.txt");
    fprintf(moody->list, "%s valid %lld:", run->id, (long long)run->valid_steps);
    *last_step = moody->has == TH_UNSET_INT ? *last_step : moody->has;
    return misbehave(moody, 0, error);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    const Moody *moody = self;
    TH_TRY(misbehave(moody, record->step, error));
    fprintf(moody->list, " %lld", (long long)record->step);
    return TH_OK;
}

static ThStatus close_run(void *self, ThOutcome outcome, ThError *error) {
    (void)error;
    fprintf(((Moody *)self)->list, ", outcome %d", outcome);
    return TH_OK;
}

static void stop(void *self) {
    const Moody *moody = self;
    if (moody->list)
        fclose(moody->list);
}

TH_LOGGER_PLUGIN("moody", Moody, options, .start = start, .stop = stop, .open = open_run,
                 .log = log_record, .close = close_run)
