/* Saves a bundle and prunes, on a thread of its own if there is room to copy the bundle to. */
#ifndef CORE_CHECKPOINT_WRITER_H
#define CORE_CHECKPOINT_WRITER_H

#include <pthread.h>

#include "checkpoint/bundle.h"
#include "checkpoint/pruning.h"

/* Set `run_folder` and leave the rest zero. It must not move. */
typedef struct Writer {
    const char *run_folder;
    char *staging;

    Bundle bundle;
    int64_t step;
    Retention retention;
    bool is_running, is_urgent;
    pthread_t thread;
    ThStatus status;
    ThError error;
} Writer;

/* Takes the memory for saves in the background: enough for bundle_bytes. */
ThStatus writer_reserve(Writer *writer, int64_t bytes, ThError *error);
void writer_free(Writer *writer);

/* Saves `bundle` as the checkpoint of `step`; fill in those and `retention` first, after
 * writer_wait, with `status` and `error` telling how that went. An urgent save is done on return,
 * and its failure is left for writer_wait to give. Any other warns of its own failure. */
void writer_save(Writer *writer, bool is_urgent);
/* The result of the last save. */
ThStatus writer_wait(Writer *writer, ThError *error);

#endif
