/* The logger plugins, each fed from the history by a thread of its own. Training only appends to
 * the history, so it shares no lock with a logger's call and never waits for one. */
#ifndef CORE_HISTORY_FEEDS_H
#define CORE_HISTORY_FEEDS_H

#include "history/records.h"
#include "plugins/instance.h"

typedef struct Feeds Feeds;

typedef struct FeedSettings {
    const json_t *config; /* the run's */
    int64_t steps_done, total_steps;
    int64_t valid_steps; /* of what the folder holds, at most */
    bool is_replay;
    double patience; /* seconds that a logger may be behind before that is said */
} FeedSettings;

/* Starts the config's loggers; writes no file. Call feeds_close whatever the result. */
ThStatus feeds_start(Feeds **feeds, Host *host, ThError *error);
/* It is theirs, as a logger that never returns may outlive all else. Open it before feeds_run. */
History *feeds_history(Feeds *feeds);
ThStatus feeds_run(Feeds *feeds, FeedSettings settings, ThError *error);

/* The history is complete. Waits so many seconds, at most, for the loggers to take it all, and
 * warns of those that did not. In a replay, returns the first failure and does not print it. */
ThStatus feeds_finish(Feeds *feeds, ThOutcome outcome, double seconds, ThError *error);
/* Also takes NULL. */
void feeds_close(Feeds *feeds);

/* Whether a logger was left inside a call. The process must then end without unloading plugins or
 * freeing the host. */
bool feeds_were_abandoned(void);

#endif
