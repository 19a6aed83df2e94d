/* Removing checkpoints, such that a folder of a checkpoint's name is whole at every moment. */
#ifndef CORE_CHECKPOINT_PRUNING_H
#define CORE_CHECKPOINT_PRUNING_H

#include "checkpoint/manifest.h"

#define BEST_LINK "best"

typedef struct Retention {
    int64_t keep;      /* the newest so many; 0 keeps all */
    int64_t best_step; /* is kept too, and linked to; -1 if there is none */
    /* Files that outlive their checkpoint, in RETAINED_FOLDER. */
    const char *const *lasting_files;
    int64_t lasting_count;
} Retention;

ThStatus checkpoints_prune(const char *run_folder, const Retention *retention, ThError *error);
ThStatus checkpoints_link_best(const char *run_folder, int64_t step, ThError *error);
/* Removes those after a step, and what is retained of them; -1 removes all. */
ThStatus checkpoints_discard_after(const char *run_folder, int64_t step, ThError *error);
/* Removes what a kill left half written or half removed. */
ThStatus checkpoints_tidy(const char *run_folder, ThError *error);

#endif
