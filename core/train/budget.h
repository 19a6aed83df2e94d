/* The memory that a run will hold at its peak, worked out before any of it is taken. */
#ifndef CORE_TRAIN_BUDGET_H
#define CORE_TRAIN_BUDGET_H

#include "train/trainer.h"

typedef enum Part {
    PART_WEIGHTS,
    PART_GRADIENTS,
    PART_OPTIMIZER,
    PART_AVERAGES,
    PART_ACTIVATIONS, /* the arena */
    /* The rest is in the host's memory, even where the device has its own. */
    PART_STAGING, /* the copy that a checkpoint is written from */
    PART_DATA,
    PART_PLANS, /* the recordings of a step, and the cache of their plans */
    PART_PROGRAM,
    PARTS
} Part;

extern const char *const part_names[PARTS];

typedef struct Budget {
    int64_t bytes[PARTS]; /* of one rank */
    int64_t peak;         /* in the device's memory */
    int64_t host_peak;    /* beside that, where the two are not the same */
    int64_t limit; /* train.memory_limit, else what the machine has; -1 if that is not known */
    int64_t checkpoint_bytes; /* of all ranks together */
    ThError shortfall;        /* if the peak is above the limit: by how much, and what would help */
} Budget;

/* Also settles how many of the model's blocks are recomputed. */
ThStatus budget_make(Budget *budget, Trainer *trainer, ThError *error);

#endif
