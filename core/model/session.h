/* The host's side of ThSession: runs the graphs of a model's `predict`. */
#ifndef CORE_MODEL_SESSION_H
#define CORE_MODEL_SESSION_H

#include "model/model.h"

typedef struct SessionSetup {
    const Batch *batch; /* or NULL */
    const char *const *arguments;
    int64_t argument_count;
    const char *output; /* made when the first file is written */
} SessionSetup;

/* Reads the config's "predict" section into a new struct of the model's. */
ThStatus session_read_options(Model *model, void **options, ThError *error);
/* Calls `predict`, and prints the path of each file that it leaves. */
ThStatus session_predict(Model *model, const void *options, SessionSetup setup, ThError *error);

#endif
