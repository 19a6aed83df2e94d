/* Saves a bundle and prunes, on a thread of its own if there is room to copy the bundle to.
 *
 * Ranks that own shards each write their part. Once all have, rank 0 adds the manifest and gives
 * the folder its name. All ranks make each of these calls, but for writer_free. */
#ifndef CORE_CHECKPOINT_WRITER_H
#define CORE_CHECKPOINT_WRITER_H

#include <pthread.h>
#include <stdatomic.h>

#include "checkpoint/bundle.h"
#include "checkpoint/pruning.h"
#include "parallel/team.h"

/* Set `run_folder` and `team`, and leave the rest zero. It must not move. */
typedef struct Writer {
    const char *run_folder;
    Team *team;
    char *staging;

    Bundle bundle;
    Path folder;
    bool prunes;
    Retention retention;
    bool is_running, is_urgent;
    bool awaits_parts;
    atomic_bool is_writing_part;
    pthread_t thread;
    ThStatus status;
    ThError error;
} Writer;

/* Takes the memory for saves in the background: enough for bundle_bytes. */
ThStatus writer_reserve(Writer *writer, int64_t bytes, ThError *error);
void writer_free(Writer *writer);

/* Saves `bundle` as `folder`; fill in those, `prunes` and `retention` first, after writer_wait,
 * with `status` and `error` telling how that went. An urgent save is done on return, and its
 * failure is left for writer_wait to give. Any other warns of its own failure. */
void writer_save(Writer *writer, bool is_urgent);
/* Completes a save that awaits its parts. It does not wait if no rank `is_writing_part`. */
void writer_collect_parts(Writer *writer);
/* The result of the last save. */
ThStatus writer_wait(Writer *writer, ThError *error);

#endif
