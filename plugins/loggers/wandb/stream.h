/* Rows and the summary, sent in batches. A batch names the line at which it begins, so one that
 * arrives twice is stored once. */
#ifndef WANDB_STREAM_H
#define WANDB_STREAM_H

#include "api.h"

typedef struct Stream {
    Http *http;
    RemoteRun *remote;
    json_t *lines, *uploaded; /* what the next batch will hold */
    size_t bytes;             /* of those lines */
    double sent_at;
    bool has_sent_rows, has_seen_stop, has_shortened;
} Stream;

ThStatus stream_open(Stream *stream, Http *http, RemoteRun *remote, ThError *error);
void stream_free(Stream *stream);

/* A row that is too long for the service loses its histograms. */
ThStatus stream_add(Stream *stream, json_t *row, ThError *error);
/* Sends what is waiting; with nothing, a sign of life. */
ThStatus stream_send(Stream *stream, ThError *error);
ThStatus stream_send_if_due(Stream *stream, ThError *error);
ThStatus stream_finish(Stream *stream, int exit_code, ThError *error);

#endif
