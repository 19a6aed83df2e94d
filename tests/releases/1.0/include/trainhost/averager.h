/* An averager keeps a second copy of the model's floating-point tensors, which starts from the
 * initial weights and is saved as model-<name>.safetensors. Steps count from 1, even skipped. */
#ifndef TRAINHOST_AVERAGER_H
#define TRAINHOST_AVERAGER_H

#include "ops.h"
#include "plugin.h"

typedef struct ThAverager {
    TH_TABLE_HEAD;

    bool (*is_due)(const void *self, int64_t step);
    /* Records the new average of one tensor. Both are flat; `average` has the type `dtype`. */
    ThTensor (*blend)(const void *self, int64_t step, ThTensor average, ThTensor weight);
    ThDtype dtype; /* TH_F32 unless set */
    /* It is a mean since the start, so that two of its values give the mean in between. It is kept
     * when a checkpoint is pruned, and takes over a PyTorch checkpoint's "model_avg". */
    bool is_cumulative;
} ThAverager;

#define TH_AVERAGER_PLUGIN(name, Type, options, ...)                                               \
    TH_PLUGIN(TH_KIND_AVERAGER, ThAverager, name, Type, options, __VA_ARGS__)

#endif
