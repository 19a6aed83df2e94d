#include "history/feeds.h"

#include <stdatomic.h>
#include <time.h>

#include "config/leaves.h"
#include "formats/utf8.h"
#include "history/marks.h"
#include "support/message.h"

/* Feeds look for new steps by the clock, which spares training a wake-up call in each step. */
static const double POLL_SECONDS = 0.05, IDLE_FLUSH_SECONDS = 1;
static const double GRACE_SECONDS = 1; /* for a logger to notice that it is given up */

typedef enum Phase { RUNNING, ENDED, GIVEN_UP } Phase;

typedef struct Feed {
    ThRunInfo run; /* first, so that a ThRunInfo * is a Feed * */
    Feeds *feeds;
    const Instance *logger;
    Path key; /* "csv", and "csv 2" for a second use of that plugin */
    pthread_t thread;
    ThStatus status;
    ThError error;
    /* Under the lock. */
    double caught_up_at, warned_at;
    bool is_done;
} Feed;

struct Feeds {
    const char *folder;
    Instances loggers;
    History history;
    Leaves settings;
    char *config;
    Path name;
    double patience;
    Feed *items;
    int64_t thread_count;
    pthread_t overseer;
    bool has_overseer, is_abandoned;

    pthread_mutex_t lock;
    pthread_cond_t changed; /* the phase, or whether a feed is done */
    _Atomic Phase phase;
    ThOutcome outcome;
};

static atomic_bool were_abandoned;

bool feeds_were_abandoned(void) {
    return were_abandoned;
}

/* With the lock held. False once the time has come. */
static bool await_change(Feeds *feeds, double until) {
    double seconds = fmin(until, clock_seconds() + 3600);
    struct timespec time = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
    pthread_cond_timedwait(&feeds->changed, &feeds->lock, &time);
    return clock_seconds() < until;
}

/* Returns early, with false, when that phase comes. */
static bool sleep_before(Feeds *feeds, Phase phase, double seconds) {
    double until = clock_seconds() + seconds;
    pthread_mutex_lock(&feeds->lock);
    for (bool is_early = seconds > 0; is_early && feeds->phase < phase;)
        is_early = await_change(feeds, until);
    pthread_mutex_unlock(&feeds->lock);
    return feeds->phase < phase;
}

static void enter(Feeds *feeds, Phase phase) {
    pthread_mutex_lock(&feeds->lock);
    feeds->phase = phase;
    pthread_cond_broadcast(&feeds->changed);
    pthread_mutex_unlock(&feeds->lock);
}

static Path cure(const Feed *feed) {
    return path_format("`trainhost sync %s` gives it what it lacks", feed->feeds->folder);
}

/* ---- A logger's thread ---- */

static bool pause_logger(const ThRunInfo *run, double seconds) {
    return sleep_before(((const Feed *)run)->feeds, GIVEN_UP, seconds);
}

static void explain_delay(const ThRunInfo *run, const char *cause) {
    Feed *feed = (Feed *)run;
    pthread_mutex_lock(&feed->feeds->lock);
    bool warns = feed->warned_at == 0;
    feed->warned_at = warns ? clock_seconds() : feed->warned_at;
    pthread_mutex_unlock(&feed->feeds->lock);
    if (warns && run->is_replay)
        message(TH_WARNING, "the logger %s keeps trying: %s", feed->key.text, cause);
    else if (warns)
        message(TH_WARNING,
                "the logger %s keeps trying: %s; training does not wait, and if it "
                "never catches up, %s",
                feed->key.text, cause, cure(feed).text);
}

static ThStatus catch_up(Feed *feed, RecordReader *reader, int64_t *last_step, ThError *error) {
    while (feed->feeds->phase != GIVEN_UP) {
        const ThRecord *record;
        TH_TRY(records_next(reader, *last_step, &record, error));
        if (!record)
            return TH_OK;
        records_load_pictures(reader);
        TH_TRY(feed->logger->plugin->logger.log(feed->logger->self, record, error));
        *last_step = record->step;
    }
    return th_fail(error, "it was given up");
}

static ThStatus follow_history(Feed *feed, RecordReader *reader, ThError *error) {
    Feeds *feeds = feed->feeds;
    const ThLogger *logger = &feed->logger->plugin->logger;
    void *self = feed->logger->self;
    int64_t last_step = feed->run.valid_steps;
    if (logger->open)
        TH_TRY(logger->open(self, &feed->run, &last_step, error));
    marks_clear(feeds->folder, feed->key.text);
    for (double flushed_at = clock_seconds();; sleep_before(feeds, ENDED, POLL_SECONDS)) {
        bool is_complete = feeds->phase != RUNNING;
        int64_t had = last_step;
        TH_TRY(catch_up(feed, reader, &last_step, error));
        if (logger->flush &&
            (last_step > had || is_complete || clock_seconds() > flushed_at + IDLE_FLUSH_SECONDS)) {
            TH_TRY(logger->flush(self, error));
            flushed_at = clock_seconds();
        }
        pthread_mutex_lock(&feeds->lock);
        feed->caught_up_at = clock_seconds();
        pthread_mutex_unlock(&feeds->lock);
        if (is_complete)
            return logger->close ? logger->close(self, feeds->outcome, error) : TH_OK;
    }
}

static void *run_feed(void *context) {
    Feed *feed = context;
    Feeds *feeds = feed->feeds;
    RecordReader reader = {{&feeds->history}};
    feed->error = (ThError){"it gave no reason"};
    feed->status = follow_history(feed, &reader, &feed->error);
    records_free(&reader);
    if (feed->status != TH_OK && !feed->run.is_replay && feeds->phase != GIVEN_UP)
        message(TH_WARNING, "the run goes on without the logger %s: %s; %s", feed->key.text,
                feed->error.message, cure(feed).text);
    pthread_mutex_lock(&feeds->lock);
    feed->is_done = true;
    pthread_cond_broadcast(&feeds->changed);
    pthread_mutex_unlock(&feeds->lock);
    return NULL;
}

/* A thread of its own, since a logger may be stuck on the very stream that the warning goes to. */
static void *oversee(void *context) {
    Feeds *feeds = context;
    while (sleep_before(feeds, ENDED, fmax(feeds->patience / 4, POLL_SECONDS)))
        for (Feed *feed = feeds->items; feed < feeds->items + feeds->thread_count; feed++) {
            pthread_mutex_lock(&feeds->lock);
            double now = clock_seconds(), behind = now - feed->caught_up_at - POLL_SECONDS;
            bool warns = !feed->is_done && feed->warned_at == 0 && behind > feeds->patience;
            feed->warned_at = warns ? now : feed->warned_at;
            pthread_mutex_unlock(&feeds->lock);
            if (warns)
                message(TH_WARNING,
                        "the logger %s has been behind for %g s; training does not wait, and if it "
                        "never catches up, %s",
                        feed->key.text, feeds->patience, cure(feed).text);
        }
    return NULL;
}

/* ---- Starting ---- */

ThStatus feeds_start(Feeds **started, Host *host, ThError *error) {
    Feeds *feeds = *started = NEW(Feeds, 1);
    if (!feeds)
        return th_out_of_memory(error);
    feeds->folder = host->services.output;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&feeds->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&feeds->lock, NULL);
    return instances_start(&feeds->loggers, host, TH_KIND_LOGGER, "loggers", error);
}

History *feeds_history(Feeds *feeds) {
    return &feeds->history;
}

static Path logger_key(const Instance *loggers, int64_t index) {
    long long use = 1;
    for (int64_t i = 0; i < index; i++)
        use += loggers[i].plugin == loggers[index].plugin;
    return use == 1 ? path_format("%s", loggers[index].plugin->name)
                    : path_format("%s %lld", loggers[index].plugin->name, use);
}

ThStatus feeds_run(Feeds *feeds, FeedSettings settings, ThError *error) {
    feeds->patience = settings.patience;
    feeds->name = path_format("%s", path_file_name(feeds->folder));
    utf8_mend(feeds->name.text);
    if (!(feeds->items = NEW(Feed, feeds->loggers.count)) ||
        !(feeds->config = json_to_text(settings.config)) ||
        !leaves_add(&feeds->settings, settings.config))
        return th_out_of_memory(error);
    utf8_mend(feeds->config);
    ThRunInfo run = {sizeof run,
                     feeds->history.head.id,
                     feeds->name.text,
                     feeds->config,
                     feeds->settings.list.items,
                     feeds->settings.list.count,
                     feeds->history.head.began_at,
                     settings.steps_done,
                     .total_steps = settings.total_steps,
                     settings.is_replay,
                     pause_logger,
                     explain_delay};
    for (int64_t i = 0; i < feeds->loggers.count; i++, feeds->thread_count++) {
        Feed *feed = &feeds->items[i];
        *feed = (Feed){run, feeds, &feeds->loggers.items[i], logger_key(feeds->loggers.items, i),
                       .caught_up_at = clock_seconds()};
        feed->run.valid_steps =
            th_min_int(settings.valid_steps, marks_get(feeds->folder, feed->key.text));
        if (pthread_create(&feed->thread, NULL, run_feed, feed) != 0)
            return th_fail(error, "cannot start a thread for the logger %s", feed->key.text);
    }
    feeds->has_overseer = feeds->thread_count && !settings.is_replay &&
                          pthread_create(&feeds->overseer, NULL, oversee, feeds) == 0;
    return TH_OK;
}

/* ---- Ending ---- */

/* `was_reported`: a warning has told of the very lag that it is in. */
static bool is_done_by(Feed *feed, double until, bool *was_reported) {
    Feeds *feeds = feed->feeds;
    pthread_mutex_lock(&feeds->lock);
    for (bool is_early = true; is_early && !feed->is_done;)
        is_early = await_change(feeds, until);
    bool is_done = feed->is_done;
    *was_reported = feed->warned_at > feed->caught_up_at;
    pthread_mutex_unlock(&feeds->lock);
    return is_done;
}

ThStatus feeds_finish(Feeds *feeds, ThOutcome outcome, double seconds, ThError *error) {
    if (feeds->phase != RUNNING)
        return TH_OK;
    Feed *end = feeds->items ? feeds->items + feeds->thread_count : NULL;
    double until = clock_seconds() + seconds;
    bool was_reported;
    feeds->outcome = outcome;
    enter(feeds, ENDED);
    if (feeds->has_overseer)
        pthread_join(feeds->overseer, NULL);
    for (Feed *feed = feeds->items; feed != end; feed++)
        if (!is_done_by(feed, until, &was_reported) && !was_reported)
            message(TH_WARNING, "the logger %s is not done after %g s (log.wait_seconds); %s",
                    feed->key.text, seconds, cure(feed).text);
    enter(feeds, GIVEN_UP);
    ThStatus status = TH_OK;
    until = clock_seconds() + GRACE_SECONDS;
    for (Feed *feed = feeds->items; feed != end; feed++) {
        if (!is_done_by(feed, until, &was_reported)) {
            were_abandoned = feeds->is_abandoned = true;
            continue;
        }
        pthread_join(feed->thread, NULL);
        if (feed->run.is_replay && feed->status != TH_OK && status == TH_OK) {
            *error = feed->error;
            status = th_within(feed->key.text, feed->status, error);
        }
    }
    return status;
}

void feeds_close(Feeds *feeds) {
    if (!feeds)
        return;
    feeds_finish(feeds, TH_RUN_FAILED, GRACE_SECONDS, &(ThError){""});
    if (feeds->is_abandoned)
        return;
    instances_stop(&feeds->loggers);
    history_close(&feeds->history);
    leaves_free(&feeds->settings);
    memory_free(feeds->config);
    memory_free(feeds->items);
    pthread_cond_destroy(&feeds->changed);
    pthread_mutex_destroy(&feeds->lock);
    memory_free(feeds);
}
