/* Products of 64 x 64 tiles through shared memory, in float32. A block is 16 x 16 threads, and each
 * holds a patch of 4 x 4 elements of a tile. The whole block must make each call. */
#ifndef CUDA_KERNELS_TILES_CUH
#define CUDA_KERNELS_TILES_CUH

#include "common.cuh"

constexpr int TILE = 64, PATCH = 4, PATCHES = TILE / PATCH, SLAB = 32;
constexpr int PADDED_TILE = TILE + 4; /* spreads rows over banks, and keeps them aligned */

#define EACH_OF_PATCH(i)                                                                           \
    UNROLL                                                                                         \
    for (int i = 0; i < PATCH; i++)

struct Patch {
    float at[PATCH][PATCH];
};

DEVICE int patch_row() {
    return threadIdx.x / PATCHES * PATCH;
}

DEVICE int patch_column() {
    return threadIdx.x % PATCHES * PATCH;
}

/* At most TILE dense rows of a tensor. */
struct Strip {
    Tensor tensor;
    int64_t start, stride, width;
    int rows;
};

/* The first index is always the one that a product sums over. */
using Shared = float (*)[PADDED_TILE];

struct alignas(16) Stage {
    float left[SLAB][PADDED_TILE], right[SLAB][PADDED_TILE], weights[TILE][PADDED_TILE];
};

/* Zeros outside the strip. */
DEVICE Pack load_strip(const Strip &strip, int row, int64_t column) {
    if (row >= strip.rows || column >= strip.width)
        return {};
    return load_pack(strip.tensor, strip.start + row * strip.stride + column,
                     pack_size(column, strip.width));
}

DEVICE void accumulate(Patch &sum, Shared left, Shared right, int depth) {
    for (int k = 0; k < depth; k++) {
        float4 a = *(const float4 *)&left[k][patch_row()],
               b = *(const float4 *)&right[k][patch_column()];
        float rows[] = {a.x, a.y, a.z, a.w}, columns[] = {b.x, b.y, b.z, b.w};
        EACH_OF_PATCH (i)
            EACH_OF_PATCH (j)
                sum.at[i][j] += rows[i] * columns[j];
    }
}

/* Each row of `a` times each row of `b`. */
DEVICE Patch dot_rows(Stage &stage, const Strip &a, const Strip &b) {
    Patch sum = {};
    int row = threadIdx.x % TILE, column = threadIdx.x / TILE * PACK;
    for (int64_t first = 0; first < a.width; first += SLAB) {
        Pack of_a = load_strip(a, row, first + column), of_b = load_strip(b, row, first + column);
        EACH (i) {
            stage.left[column + i][row] = of_a.at[i];
            stage.right[column + i][row] = of_b.at[i];
        }
        __syncthreads();
        accumulate(sum, stage.left, stage.right, (int)th_min_int(a.width - first, SLAB));
        __syncthreads();
    }
    return sum;
}

/* Adds `weights`, or their transpose, times the TILE columns of `strip` from `first` on. */
template <bool TRANSPOSES>
DEVICE void add_weighted_rows(Stage &stage, Patch &sum, const Patch &weights, const Strip &strip,
                              int64_t first) {
    const auto &w = weights.at;
    EACH_OF_PATCH (i) {
        if constexpr (TRANSPOSES)
            *(float4 *)&stage.weights[patch_row() + i][patch_column()] = {w[i][0], w[i][1], w[i][2],
                                                                          w[i][3]};
        else
            *(float4 *)&stage.weights[patch_column() + i][patch_row()] = {w[0][i], w[1][i], w[2][i],
                                                                          w[3][i]};
    }
    int row = threadIdx.x / (TILE / PACK), column = threadIdx.x % (TILE / PACK) * PACK;
    for (int top = 0; top < strip.rows; top += SLAB) {
        Pack pack = load_strip(strip, top + row, first + column);
        EACH (i)
            stage.right[row][column + i] = pack.at[i];
        __syncthreads();
        accumulate(sum, stage.weights + top, stage.right, (int)th_min_int(strip.rows - top, SLAB));
        __syncthreads();
    }
}

/* To the TILE columns of `strip` from `first` on. */
DEVICE void store_patch(const Strip &strip, int64_t first, const Patch &patch) {
    int64_t column = first + patch_column();
    EACH_OF_PATCH (i)
        EACH_OF_PATCH (j)
            if (patch_row() + i < strip.rows && column + j < strip.width)
                store_float(strip.tensor,
                            strip.start + (patch_row() + i) * strip.stride + column + j,
                            patch.at[i][j]);
}

#endif
