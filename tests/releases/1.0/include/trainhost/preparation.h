/* `trainhost prepare`: a model turns each sample of a dataset into files to train on. The host
 * shares the samples among the ranks, passes over those that an earlier run finished, and lists all
 * in annotations.jsonl. */
#ifndef TRAINHOST_PREPARATION_H
#define TRAINHOST_PREPARATION_H

#include "batch.h"

typedef struct ThPreparation ThPreparation;
struct ThPreparation {
    size_t size;
    /* The model sets this before the first `next`: all that its results depend on beside the
     * sample, the seed and the precision. When it changes, the samples are prepared again. */
    const char *recipe;

    /* Ends the sample before, and reads one as validation would, without a batch axis. `sample`
     * lasts until the next call, and is NULL when none is left; the model must go on until then. */
    ThStatus (*next)(ThPreparation *job, ThError *error);
    const ThBatch *sample;
    uint64_t key; /* for its random choices */

    /* The model fills this, and each of the next two empties it into a PyTorch file: a dictionary,
     * or the tensor itself if its name is "". Under bf16, reals are stored in that type. */
    ThBatch *tensors;
    /* The sample's line gets the file's path under `key`. */
    ThStatus (*store)(ThPreparation *job, const char *key, const char *folder, ThError *error);
    /* For what all samples share. Every rank calls it, and one writes. */
    ThStatus (*store_shared)(ThPreparation *job, const char *file_name, ThError *error);

    /* Add to the sample's line. */
    ThStatus (*note_text)(ThPreparation *job, const char *key, const char *text, ThError *error);
    ThStatus (*note_shape)(ThPreparation *job, const char *key, ThShape shape, ThError *error);
};

#endif
