/* Reads a source's micro-batches ahead on worker threads, and hands them over in order. */
#ifndef CORE_DATA_LOADER_H
#define CORE_DATA_LOADER_H

#include "data/source.h"

typedef struct LoaderSettings {
    int64_t first, end; /* the micro-batches first .. end - 1 */
    int64_t threads;    /* 0 reads each when it is asked for */
    int64_t depth;      /* how many may be ahead */
    int64_t skipped;    /* after each, so many are for other ranks */
} LoaderSettings;

/* Those of the micro-batches that one rank takes: every `ranks`th. */
static inline LoaderSettings loader_share(LoaderSettings all, int64_t rank, int64_t ranks) {
    all.first += rank;
    all.skipped = ranks - 1;
    return all;
}

typedef struct Loader {
    Source *source;
    LoaderSettings settings;
    struct LoaderSlot *slots;
    int64_t next_to_read, next_to_take; /* counted from 0, among its own */
    bool is_stopping;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST(pthread_t) workers;
} Loader;

/* A loader must not move. Call loader_stop whatever the result; it also takes a zeroed one. */
ThStatus loader_start(Loader *loader, Source *source, LoaderSettings settings, ThError *error);
void loader_stop(Loader *loader);

/* Replaces what the batch held with the next micro-batch. */
ThStatus loader_take(Loader *loader, Batch *batch, ThError *error);

#endif
