/* Between the entries of a history and the records that loggers get. */
#ifndef CORE_HISTORY_RECORDS_H
#define CORE_HISTORY_RECORDS_H

#include <trainhost/logger.h>

#include "formats/json.h"
#include "history/history.h"

/* Adds to those of a step, and replaces bytes that are not UTF-8. Of a picture it keeps only the
 * file's name. */
void attachment_encode(Bytes *attachments, const ThAttachment *attachment);

/* Begins a process's part of the history. `facts` is a JSON object, to which the names of the
 * scalars of `layout` are added. False without memory. */
bool records_write_start(History *history, json_t *facts, const ThRecord *layout);
/* In place of the record's own attachments it takes encoded ones. */
void records_write_step(History *history, const ThRecord *record, const Bytes *attachments);
void records_write_end(History *history, int64_t step, ThOutcome outcome);

/* Start with {{history}}. */
typedef struct RecordReader {
    HistoryReader entries;
    json_t *start;     /* the facts of the last start so far; NULL before the first */
    int64_t starts;    /* so far */
    ThOutcome outcome; /* since that start */
    ThScalar *scalars; /* the step's, then the epoch's */
    ThRecord record;
    LIST(ThAttachment *) attachments;
    Pool pool; /* of the record */
} RecordReader;

/* The next record of a step after `last_step`, valid until the next call; NULL if there is none as
 * yet. Pictures come without their data. */
ThStatus records_next(RecordReader *reader, int64_t last_step, const ThRecord **record,
                      ThError *error);
/* Reads the pictures of the last record, and leaves out those whose file is gone. */
void records_load_pictures(RecordReader *reader);
void records_free(RecordReader *reader);

#endif
