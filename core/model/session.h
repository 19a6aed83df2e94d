/* The host's side of ThSession: runs the graphs of a model's `predict` and `score`. */
#ifndef CORE_MODEL_SESSION_H
#define CORE_MODEL_SESSION_H

#include "model/model.h"

/* The most that a session holds on the device, beside the weights. */
typedef struct Rehearsal {
    int64_t arena_bytes;
    int64_t result_bytes; /* of the outputs that stay from one graph to the next */
} Rehearsal;

typedef struct SessionSetup {
    const Batch *batch; /* or NULL */
    const char *const *arguments;
    int64_t argument_count;
    const char *output; /* made when the first file is written */
    /* Makes it a `preview`, which has no output folder: takes each picture, or for NULL text. */
    void (*log)(void *context, const char *name, const char *text, const ThArray *frames,
                double frames_per_second);
    void *context;
    Batch *kept; /* if set, takes what would go to prediction.safetensors */
    /* If set, graphs are planned but not run, and all results read as zeros. */
    Rehearsal *rehearsal;
} SessionSetup;

/* Reads the config's "predict" section into a new struct of the model's. */
ThStatus session_read_options(Model *model, void **options, ThError *error);
/* Calls `predict` or `preview`, and prints the path of each file that it leaves. */
ThStatus session_predict(Model *model, const void *options, SessionSetup setup, ThError *error);

typedef struct Session Session;

/* For `score`. It lives as long as the model, so that its graphs keep finding their plans. */
ThStatus session_open_for_scoring(Session **session, Model *model, ThError *error);
/* Also takes NULL. */
void session_close(Session *session);
/* Before a graph runs: makes it keep its outputs for the session. */
ThStatus session_capture(Session *session, Graph *graph, ThError *error);
/* After it has run on this batch: calls `score`. */
ThStatus session_score(Session *session, const Batch *batch, ThScorecard *card, ThError *error);

#endif
