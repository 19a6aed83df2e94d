/* The passes over all parameters: a table of tensors, which one kernel works through. */
#ifndef CUDA_UPDATES_H
#define CUDA_UPDATES_H

#include "gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MOST_UPDATE_INPUTS = 5, MOST_UPDATE_OUTPUTS = 3 };

/* One call, on dense tensors of `count` elements. It has a run of the kernel's blocks. */
typedef struct Update {
    void *inputs[MOST_UPDATE_INPUTS], *outputs[MOST_UPDATE_OUTPUTS];
    int64_t count;
    int32_t first_block, blocks;
    int8_t input_types[MOST_UPDATE_INPUTS];
} Update;

/* Both pointers are the device's. */
typedef struct UpdateTable {
    const Update *updates;
    int32_t count, blocks;
    double *block_sums;
} UpdateTable;

void update_kernels_start(Gpu *gpu, ThOpCode op, UpdateTable table);

#ifdef __cplusplus
}
#endif

#endif
