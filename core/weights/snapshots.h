/* The saved states of a model that a user names, with their steps, and the choice among them. */
#ifndef CORE_WEIGHTS_SNAPSHOTS_H
#define CORE_WEIGHTS_SNAPSHOTS_H

#include "support/memory.h"

enum { STEP_UNKNOWN = -1 };

typedef struct Snapshot {
    const char *path; /* of a checkpoint or a file */
    int64_t step;
} Snapshot;

typedef struct Snapshots {
    LIST(Snapshot) list;
    Pool pool;
} Snapshots;

/* Adds a file, a checkpoint, or the checkpoints in a run's folder, ours or icefall's.
 * `with_retained` includes the running means that are left of pruned ones. */
ThStatus snapshots_add(Snapshots *snapshots, const char *path, bool with_retained, ThError *error);
void snapshots_free(Snapshots *snapshots);

typedef struct SnapshotChoice {
    int64_t from, to; /* steps, both included */
    int64_t last;     /* how many of the newest among those; 0 for all */
} SnapshotChoice;

/* Keeps the chosen ones, oldest first. Every step must be known. */
ThStatus snapshots_choose(Snapshots *snapshots, SnapshotChoice choice, ThError *error);

/* What a checkpoint or a file says about the running mean in it. */
typedef struct MeanInfo {
    int64_t period; /* 0 if it does not say */
    bool is_bare;   /* the file has no parts, so it can only be the mean itself */
} MeanInfo;

ThStatus snapshot_read_mean_info(const Snapshot *snapshot, MeanInfo *info, ThError *error);

#endif
