/* A run's history: the file history.bin, to which entries are only ever appended. One thread writes
 * it while others read. docs/logging.md describes the format. */
#ifndef CORE_HISTORY_HISTORY_H
#define CORE_HISTORY_HISTORY_H

#include <pthread.h>

#include "formats/bytes.h"
#include "support/paths.h"

#define HISTORY_NAME "history.bin"

enum { RUN_ID_LETTERS = 8 };

typedef struct HistoryHead {
    char magic[16];
    char id[16];
    double began_at;
} HistoryHead;

typedef enum EntryKind {
    ENTRY_START = 1, /* of a process, with the steps done before it: a JSON object */
    ENTRY_STEP = 2,  /* see records.h */
    ENTRY_END = 3,   /* of a process that was not killed: a ThOutcome */
} EntryKind;

typedef struct Entry {
    int64_t step;
    uint32_t kind, bytes; /* that follow */
    uint64_t hash;        /* of all else */
} Entry;

/* Zero is closed. It must not move. */
typedef struct History {
    bool is_open;
    Path path;
    int descriptor;
    HistoryHead head;
    int64_t last_step; /* when it was opened */
    bool has_warned;
    pthread_mutex_t lock; /* of the two below */
    int64_t stored;       /* bytes in the file */
    Bytes pending;        /* what follows them, while the disk takes no more */
} History;

/* For both, call history_close whatever the result. This one only reads. */
ThStatus history_open(History *history, const char *folder, ThError *error);
/* For a run that goes on after `step` of the run in `earlier`, which may be `folder` itself, or
 * NULL for a fresh start. Later entries are dropped. */
ThStatus history_begin(History *history, const char *folder, const char *earlier, int64_t step,
                       ThError *error);
void history_close(History *history);

/* What cannot be written waits in memory, with one warning, and readers still get it. */
void history_append(History *history, EntryKind kind, int64_t step, const Bytes *contents);
void history_make_durable(History *history);

/* Start with {history}. */
typedef struct HistoryReader {
    History *history;
    int64_t offset; /* of the next entry, from the first */
    char *window;   /* a part of the history, from `window_offset` */
    int64_t window_offset, window_bytes, window_capacity;
    bool has_failed;
} HistoryReader;

/* The next entry's contents, valid until the next call. NULL if no whole and sound one follows. */
const char *history_next(HistoryReader *reader, Entry *entry);
/* Fails if that NULL came from the disk or the memory, and so says nothing of the history. */
ThStatus history_reader_check(const HistoryReader *reader, ThError *error);
void history_reader_free(HistoryReader *reader);

double unix_seconds(void);

#endif
