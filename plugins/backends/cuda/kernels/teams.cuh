/* The two ways in which threads share a sum: along a row, or down columns. Who adds what, and in
 * which order, depends on shapes alone. */
#ifndef CUDA_KERNELS_TEAMS_CUH
#define CUDA_KERNELS_TEAMS_CUH

#include "common.cuh"

/* Enough to fill any GPU. A constant, so that all GPUs give the same bits. */
constexpr int64_t PLENTY_OF_BLOCKS = 1024;

/* The least power of two that is at least `count`, within low .. high. */
static inline int power_of_two(int64_t count, int low, int high) {
    while (low < count && low < high)
        low *= 2;
    return low;
}

struct Add {
    template <class T> __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

/* ---- Along rows: a team of `lanes` neighbouring threads for each ---- */

/* A lane has one pack of a short row, and about three of a long one. */
static inline int lanes_for(int64_t width) {
    int64_t packs = packs_in(width);
    return packs <= WARP ? power_of_two(packs, 1, WARP)
                         : power_of_two(th_ceil_div(packs, 3), WARP, BLOCK);
}

/* A team past the last row has no columns to visit, but must come to every fold. */
struct Team {
    int64_t row, width;
    int lane, lanes;
};

DEVICE Team join_team(int64_t rows, int64_t width, int lanes) {
    int64_t row = (int64_t)blockIdx.x * (BLOCK / lanes) + threadIdx.x / lanes;
    return {row < rows ? row : 0, row < rows ? width : 0, (int)threadIdx.x & (lanes - 1), lanes};
}

/* Visits this lane's packs: each has `count` elements from `column` on. */
#define EACH_PACK(team)                                                                            \
    for (int64_t column = (team).lane * PACK, count;                                               \
         (count = th_min_int((team).width - column, PACK)) > 0; column += (team).lanes * PACK)

template <class T> DEVICE T exchange(T value, int flipped) {
    if constexpr (sizeof(T) == 4) {
        return same_bits<T>(__shfl_xor_sync(ALL_LANES, same_bits<int>(value), flipped));
    } else {
        struct Words {
            long long at[sizeof(T) / 8];
        } words = same_bits<Words>(value);
        UNROLL
        for (long long &word : words.at)
            word = __shfl_xor_sync(ALL_LANES, word, flipped);
        return same_bits<T>(words);
    }
}

/* Every lane gets the result. The whole block must call it. */
template <class T, class Combine> DEVICE T fold_team(T value, int lanes, Combine combine) {
    __shared__ T of_warp[BLOCK / WARP];
    for (int step = 1; step < lanes && step < WARP; step *= 2)
        value = combine(value, exchange(value, step));
    if (lanes <= WARP)
        return value;
    int warp = threadIdx.x / WARP, warps = lanes / WARP, first = warp & -warps;
    if (threadIdx.x % WARP == 0)
        of_warp[warp] = value;
    __syncthreads();
    value = of_warp[first];
    for (int i = 1; i < warps; i++)
        value = combine(value, of_warp[first + i]);
    __syncthreads();
    return value;
}

/* ---- Down the columns of [outer, rows, width] ----
 *
 * A block is `across` packs wide, and its threads take rows in turn. So do the `splits` blocks that
 * share those columns; they leave parts [outer, splits, width] for a second pass. */

struct Columns {
    int64_t outer, width, splits;
    int across;
};

static inline int64_t column_blocks(const Columns &columns) {
    return th_ceil_div(columns.outer * packs_in(columns.width), columns.across) * columns.splits;
}

static inline Columns plan_columns(int64_t outer, int64_t rows, int64_t width, bool may_split) {
    int depth = power_of_two(rows / 4, 1, may_split ? 8 : 64);
    Columns columns = {outer, width, 1, power_of_two(outer * packs_in(width), 1, BLOCK / depth)};
    int64_t worthwhile = rows / (4 * BLOCK / columns.across);
    if (may_split)
        columns.splits =
            th_max_int(th_min_int(PLENTY_OF_BLOCKS / column_blocks(columns), worthwhile), 1);
    return columns;
}

struct Column {
    int64_t outer, first; /* `count` columns from `first` on; none past the end */
    int count;
    int64_t row, step; /* the first row to take, and the distance to the next */
    int64_t result;    /* its offset among the parts */
    bool has_result;   /* after fold_down */
};

DEVICE Column join_columns(const Columns &columns) {
    int depth = BLOCK / columns.across, level = threadIdx.x / columns.across;
    int64_t split = blockIdx.x % columns.splits, packs = packs_in(columns.width);
    int64_t slot = blockIdx.x / columns.splits * columns.across + threadIdx.x % columns.across;
    int64_t outer = slot / packs, first = (slot - outer * packs) * PACK;
    int count = outer < columns.outer ? pack_size(first, columns.width) : 0;
    return {outer,
            first,
            count,
            split * depth + level,
            columns.splits * depth,
            (outer * columns.splits + split) * columns.width + first,
            count && level == 0};
}

/* The whole block must call it. */
template <class T, class Combine>
DEVICE void fold_down(T (&values)[PACK], int across, Combine combine) {
    __shared__ T lower[PACK][BLOCK / 2];
    int thread = threadIdx.x;
    for (int middle = BLOCK / 2; middle >= across; middle /= 2) {
        if (thread >= middle && thread < 2 * middle)
            EACH (i)
                lower[i][thread - middle] = values[i];
        __syncthreads();
        if (thread < middle)
            EACH (i)
                values[i] = combine(values[i], lower[i][thread]);
        __syncthreads();
    }
}

#endif
