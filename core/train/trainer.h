/* A training run, from the config to the final weights. */
#ifndef CORE_TRAIN_TRAINER_H
#define CORE_TRAIN_TRAINER_H

#include "data/loader.h"
#include "train/averages.h"
#include "train/journal.h"
#include "train/optimizer.h"
#include "train/settings.h"

typedef struct Trainer {
    Host *host;
    TrainSettings settings;
    Source source;
    Model model;
    Optimizer optimizer;
    Averages averages;
    Journal journal;
    ThProgress progress;
    int64_t arena_bytes; /* the most that a planned graph needs */

    Loader loader;
    Batch *batches; /* of one step */
    double started_at;
} Trainer;

/* ---- setup.c ---- */

/* Checks the config, the data and the model, and plans the memory. Takes no device memory and
 * writes no file. A trainer must not move. Call trainer_close whatever the result. */
ThStatus trainer_open(Trainer *trainer, Host *host, ThError *error);
/* Takes the memory, and puts everything in its state before step 1. */
ThStatus trainer_allocate(Trainer *trainer, ThError *error);
void trainer_close(Trainer *trainer);

/* ---- step.c ---- */

ThStatus trainer_step(Trainer *trainer, ThError *error);

/* ---- run.c ---- */

ThStatus train(Host *host, bool overwrite, ThError *error);

#endif
