/* What all kernels share: how they are started, and how they read and write.
 *
 * A kernel uses no inline PTX, no float atomics and only 64-bit offsets. Types are told apart at
 * run time, by branches that a whole grid takes alike: that keeps the kernels few. */
#ifndef CUDA_KERNELS_COMMON_CUH
#define CUDA_KERNELS_COMMON_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <trainhost/scalar.h>

#include "../gpu.h"
#include "../views.h"

constexpr int BLOCK = 256, WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

/* Asking for two blocks on a multiprocessor, and no more, stops ptxas from spilling to fit more. */
#define KERNEL static __global__ void __launch_bounds__(BLOCK, 2)
#define DEVICE static __device__ __forceinline__
/* A struct argument that is read where it lies, and not copied to each thread. */
#define IN_PLACE const __grid_constant__

#ifdef __CUDACC__
#define UNROLL _Pragma("unroll")
#define START_KERNEL(kernel, blocks, threads, stream, ...)                                         \
    kernel<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

/* Queues `blocks` blocks of BLOCK threads; there may be none. */
#define LAUNCH(gpu, kernel, blocks, ...)                                                           \
    do {                                                                                           \
        unsigned grid_size = (unsigned)th_min_int(blocks, UINT32_MAX);                             \
        if (grid_size)                                                                             \
            START_KERNEL(kernel, grid_size, BLOCK, (gpu)->stream, __VA_ARGS__);                    \
    } while (0)

static inline int64_t blocks_for(int64_t threads) {
    return th_ceil_div(threads, BLOCK);
}

DEVICE int64_t thread_number() {
    return (int64_t)blockIdx.x * BLOCK + threadIdx.x;
}

DEVICE void report(Fault *fault, int kind, int64_t value, int64_t limit) {
    if (atomicCAS(&fault->kind, 0, kind) == 0) {
        fault->value = value;
        fault->limit = limit;
    }
}

template <class To, class From> DEVICE To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy((void *)&to, &from, sizeof to);
    return to;
}

/* ---- Single elements ---- */

struct Tensor {
    void *data;
    ThDtype dtype; /* 0 if it is absent */
};

static inline Tensor tensor_of(const ThView *view) {
    return {view->data, view->dtype};
}

/* Two 16-bit numbers in a word, the first in the low half. */
DEVICE float2 widen_pair(uint32_t pair, ThDtype dtype) {
    if (dtype == TH_F16)
        return __half22float2(same_bits<__half2>(pair));
    return {same_bits<float>(pair << 16), same_bits<float>(pair & 0xffff0000u)};
}

DEVICE uint32_t narrow_pair(float first, float second, ThDtype dtype) {
    return dtype == TH_F16 ? same_bits<uint32_t>(__floats2half2_rn(first, second))
                           : same_bits<uint32_t>(__floats2bfloat162_rn(first, second));
}

/* For float32 and the 16-bit types. */
DEVICE float load_float(Tensor tensor, int64_t offset) {
    if (tensor.dtype == TH_F32)
        return ((const float *)tensor.data)[offset];
    return widen_pair(((const uint16_t *)tensor.data)[offset], tensor.dtype).x;
}

DEVICE void store_float(Tensor tensor, int64_t offset, float value) {
    if (tensor.dtype == TH_F32)
        ((float *)tensor.data)[offset] = value;
    else
        ((uint16_t *)tensor.data)[offset] = (uint16_t)narrow_pair(value, 0, tensor.dtype);
}

/* For any type. */
DEVICE double load_double(Tensor tensor, int64_t offset) {
    return tensor.dtype > TH_F64 ? load_float(tensor, offset)
                                 : th_load(tensor.data, tensor.dtype, offset);
}

DEVICE void store_double(Tensor tensor, int64_t offset, double value) {
    if (tensor.dtype > TH_F64)
        store_float(tensor, offset, (float)value);
    else
        th_store(tensor.data, tensor.dtype, offset, value);
}

/* A double would not hold every int64. */
DEVICE void copy_element(Tensor to, int64_t to_offset, Tensor from, int64_t from_offset) {
    if (to.dtype == from.dtype && (to.dtype == TH_I64 || to.dtype == TH_F64))
        ((int64_t *)to.data)[to_offset] = ((const int64_t *)from.data)[from_offset];
    else
        store_double(to, to_offset, load_double(from, from_offset));
}

/* ---- Packs: what a thread moves at a time, in one 16-byte access or two ---- */

constexpr int PACK = 8;

#define EACH(i)                                                                                    \
    UNROLL                                                                                         \
    for (int i = 0; i < PACK; i++)

struct Pack {
    float at[PACK];
};

TH_ANYWHERE static inline int64_t packs_in(int64_t count) {
    return th_ceil_div(count, PACK);
}

/* The size of the pack that starts at `first`, in a run of `count`. */
DEVICE int pack_size(int64_t first, int64_t count) {
    return (int)th_min_int(count - first, PACK);
}

DEVICE bool is_whole(const void *start, int count, int64_t stride) {
    return count == PACK && stride == 1 && (uintptr_t)start % 16 == 0;
}

DEVICE Pack load_floats(const float *from, int count, int64_t stride = 1) {
    if (is_whole(from, count, stride)) {
        float4 low = ((const float4 *)from)[0], high = ((const float4 *)from)[1];
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
    Pack pack;
    EACH (i)
        pack.at[i] = i < count ? from[i * stride] : 0;
    return pack;
}

/* To global memory. __stwb is an ordinary store, but one that nvcc cannot split up to share code
 * with the other branch. */
DEVICE void store_floats(float *to, const Pack &pack, int count, int64_t stride = 1) {
    if (is_whole(to, count, stride)) {
        __stwb((float4 *)to, float4{pack.at[0], pack.at[1], pack.at[2], pack.at[3]});
        __stwb((float4 *)to + 1, float4{pack.at[4], pack.at[5], pack.at[6], pack.at[7]});
    } else {
        EACH (i)
            if (i < count)
                to[i * stride] = pack.at[i];
    }
}

/* For float32 and the 16-bit types, at any alignment. Elements from `count` on are 0. */
DEVICE Pack load_pack(Tensor tensor, int64_t offset, int count, int64_t stride = 1) {
    if (tensor.dtype == TH_F32)
        return load_floats((const float *)tensor.data + offset, count, stride);
    const uint16_t *from = (const uint16_t *)tensor.data + offset;
    uint32_t pairs[PACK / 2] = {};
    if (is_whole(from, count, stride)) {
        uint4 all = *(const uint4 *)from;
        pairs[0] = all.x, pairs[1] = all.y, pairs[2] = all.z, pairs[3] = all.w;
    } else {
        EACH (i)
            if (i < count)
                pairs[i / 2] |= (uint32_t)from[i * stride] << i % 2 * 16;
    }
    Pack pack;
    UNROLL
    for (int i = 0; i < PACK / 2; i++) {
        float2 pair = widen_pair(pairs[i], tensor.dtype);
        pack.at[2 * i] = pair.x, pack.at[2 * i + 1] = pair.y;
    }
    return pack;
}

DEVICE void store_pack(Tensor tensor, int64_t offset, const Pack &pack, int count,
                       int64_t stride = 1) {
    if (tensor.dtype == TH_F32)
        return store_floats((float *)tensor.data + offset, pack, count, stride);
    uint16_t *to = (uint16_t *)tensor.data + offset;
    uint32_t pairs[PACK / 2];
    UNROLL
    for (int i = 0; i < PACK / 2; i++) {
        pairs[i] = narrow_pair(pack.at[2 * i], pack.at[2 * i + 1], tensor.dtype);
    }
    if (is_whole(to, count, stride)) {
        __stwb((uint4 *)to, uint4{pairs[0], pairs[1], pairs[2], pairs[3]});
    } else {
        EACH (i)
            if (i < count)
                to[i * stride] = (uint16_t)(pairs[i / 2] >> i % 2 * 16);
    }
}

/* ---- A thread's place in a walk ---- */

struct Spot {
    int64_t offsets[MOST_WALKED];
    int count; /* of elements along the innermost axis; 0 past the end */
};

static inline int64_t walk_blocks(const Walk &walk, int per_thread) {
    return blocks_for(th_ceil_div(walk.dims[0], per_thread) * walk_rows(&walk));
}

template <int VIEWS, int PER_THREAD> DEVICE Spot find_spot(const Walk &walk) {
    Spot spot = {};
    int64_t rest = thread_number(), first = 0;
    for (int axis = 0; axis < walk.rank; axis++) {
        int64_t size = axis ? walk.dims[axis] : th_ceil_div(walk.dims[0], PER_THREAD), at = rest;
        if (axis < walk.rank - 1)
            rest /= size, at -= rest * size;
        else if (at >= size)
            return spot;
        if (!axis)
            first = at *= PER_THREAD;
        UNROLL
        for (int i = 0; i < VIEWS; i++)
            spot.offsets[i] += at * walk.strides[i][axis];
    }
    spot.count = (int)th_min_int(walk.dims[0] - first, PER_THREAD);
    return spot;
}

#endif
