/* Where a run starts from, and what its folder must give up for that. */
#ifndef CORE_TRAIN_ORIGIN_H
#define CORE_TRAIN_ORIGIN_H

#include "checkpoint/manifest.h"

typedef struct Origin {
    Manifest checkpoint;      /* its `root` is NULL unless one is resumed */
    bool is_own;              /* that checkpoint is one of this folder's */
    const char *foreign_file; /* a PyTorch checkpoint, or NULL */
    Steps damaged;            /* newer checkpoints that were passed over */
} Origin;

/* Changes no file. `resume` is as for --resume. Refuses to replace anything without `overwrite`.
 * Call origin_free whatever the result. */
ThStatus origin_choose(Origin *origin, const char *output, const char *resume, bool overwrite,
                       ThError *error);
void origin_free(Origin *origin);

/* Once the run is sure to start: sets damaged checkpoints aside, and removes what it replaces. */
ThStatus origin_clear_folder(const Origin *origin, const char *output, bool overwrite,
                             ThError *error);

#endif
