/* Elementwise ops, activations, copies and random draws. */
#include <trainhost/random.h>

#include "common.cuh"

struct Map {
    Walk walk;
    Tensor tensors[MOST_WALKED]; /* the output, then the inputs */
    ThOpCode op;
    ThActivation activation;
    ThDtype rounding;
};

/* ---- Any type, an element at a time in float64 ---- */

DEVICE float round_to(float value, ThDtype dtype) {
    return widen_pair(narrow_pair(value, 0, dtype), dtype).x;
}

/* Rounds to odd on the way through float32, so that the second rounding is the only one. */
DEVICE double round_double_to(double value, ThDtype dtype) {
    float near = (float)value;
    uint32_t bits = same_bits<uint32_t>(near);
    if (isfinite(near) && near != value && bits % 2 == 0)
        bits += fabsf(near) < fabs(value) ? 1 : -1;
    return round_to(same_bits<float>(bits), dtype);
}

KERNEL map_doubles(IN_PLACE Map map) {
    Spot spot = find_spot<MOST_WALKED, 1>(map.walk);
    if (!spot.count)
        return;
    if (map.op == TH_OP_CAST)
        return copy_element(map.tensors[0], spot.offsets[0], map.tensors[1], spot.offsets[1]);
    double in[MOST_WALKED];
    UNROLL
    for (int i = 1; i < MOST_WALKED; i++) {
        in[i] = map.tensors[i].dtype ? load_double(map.tensors[i], spot.offsets[i]) : 0;
    }
    store_double(map.tensors[0], spot.offsets[0],
                 map.op == TH_OP_ROUND ? round_double_to(in[1], map.rounding)
                                       : th_scalar_op(map.op, in[1], in[2], in[3]));
}

/* ---- Floats, bytes and booleans, a pack at a time ---- */

DEVICE Pack load_input(const Map &map, const Spot &spot, int input) {
    Tensor tensor = map.tensors[input];
    int64_t stride = map.walk.strides[input][0];
    if (tensor.dtype > TH_U8)
        return load_pack(tensor, spot.offsets[input], spot.count, stride);
    const uint8_t *bytes = (const uint8_t *)tensor.data + spot.offsets[input];
    uint64_t all = 0;
    if (spot.count == PACK && stride == 1 && (uintptr_t)bytes % PACK == 0)
        all = *(const uint64_t *)bytes;
    else
        EACH (i)
            all |= i < spot.count ? (uint64_t)bytes[i * stride] << 8 * i : 0;
    Pack pack;
    EACH (i)
        pack.at[i] = (uint8_t)(all >> 8 * i);
    return pack;
}

DEVICE void store_output(const Map &map, const Spot &spot, const Pack &pack) {
    int64_t stride = map.walk.strides[0][0];
    if (map.tensors[0].dtype != TH_BOOL)
        return store_pack(map.tensors[0], spot.offsets[0], pack, spot.count, stride);
    uint8_t *flags = (uint8_t *)map.tensors[0].data + spot.offsets[0];
    uint64_t all = 0;
    EACH (i)
        all |= (uint64_t)(pack.at[i] != 0) << 8 * i;
    if (spot.count == PACK && stride == 1 && (uintptr_t)flags % PACK == 0)
        return __stwb((uint64_t *)flags, all);
    EACH (i)
        if (i < spot.count)
            flags[i * stride] = (uint8_t)(all >> 8 * i);
}

/* Within a switch: replaces each `a` of the pack `x`, given the `b` of the pack `y`. */
#define CASE(code, result)                                                                         \
    case code:                                                                                     \
        EACH (i) {                                                                                 \
            [[maybe_unused]] float a = x.at[i], b = y.at[i];                                       \
            x.at[i] = (result);                                                                    \
        }                                                                                          \
        break

KERNEL map_arithmetic(IN_PLACE Map map) {
    Spot spot = find_spot<MOST_WALKED, PACK>(map.walk);
    if (!spot.count)
        return;
    Pack x = load_input(map, spot, 1), y = {}, z = {};
    if (map.tensors[2].dtype)
        y = load_input(map, spot, 2);
    if (map.tensors[3].dtype)
        z = load_input(map, spot, 3);
    switch (map.op) {
        CASE(TH_OP_NEG, -a);
        CASE(TH_OP_ABS, fabsf(a));
        CASE(TH_OP_FLOOR, floorf(a));
        CASE(TH_OP_ROUND, round_to(a, map.rounding));
        CASE(TH_OP_ADD, a + b);
        CASE(TH_OP_SUB, a - b);
        CASE(TH_OP_MUL, a * b);
        CASE(TH_OP_DIV, a / b);
        CASE(TH_OP_MAXIMUM, a > b || isnan(a) ? a : b);
        CASE(TH_OP_MINIMUM, a < b || isnan(a) ? a : b);
        CASE(TH_OP_LESS, a < b);
        CASE(TH_OP_LESS_EQUAL, a <= b);
        CASE(TH_OP_EQUAL, a == b);
        CASE(TH_OP_SELECT, a != 0 ? b : z.at[i]);
    }
    store_output(map, spot, x);
}

DEVICE float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* Apart from the arithmetic, which would otherwise pay for the registers that these need. */
KERNEL map_functions(IN_PLACE Map map) {
    Spot spot = find_spot<3, PACK>(map.walk);
    if (!spot.count)
        return;
    Pack x = load_input(map, spot, 1), y = {};
    if (map.tensors[2].dtype)
        y = load_input(map, spot, 2);
    switch (map.op) {
        CASE(TH_OP_EXP, expf(a));
        CASE(TH_OP_LOG, logf(a));
        CASE(TH_OP_LOG1P, log1pf(a));
        CASE(TH_OP_SQRT, sqrtf(a));
        CASE(TH_OP_SIN, sinf(a));
        CASE(TH_OP_COS, cosf(a));
        CASE(TH_OP_TANH, tanhf(a));
        CASE(TH_OP_SIGMOID, sigmoid(a));
        CASE(TH_OP_ERF, erff(a));
        CASE(TH_OP_POW, b == 2 ? a * a : powf(a, b));
    }
    store_output(map, spot, x);
}

/* ---- Activations: all but Swoosh are x times a gate between 0 and 1 ---- */

constexpr float ROOT_HALF = 0.70710678f, NORMAL_PEAK = 0.39894228f;
/* (1 + tanh u) / 2 is the sigmoid of 2u, and this is 2u = x * (LINEAR + CUBIC * x * x). */
constexpr float LINEAR = 1.59576912f, CUBIC = LINEAR * 0.044715f;

DEVICE float normal_share(float x) {
    return 0.5f * (1 + erff(x * ROOT_HALF));
}

DEVICE float tanh_gate(float x) {
    return sigmoid(x * (LINEAR + CUBIC * x * x));
}

DEVICE float swoosh(ThSwoosh form, float x) {
    float shifted = x - (float)form.shift;
    float softplus = fmaxf(shifted, 0) + log1pf(expf(-fabsf(shifted)));
    return softplus - (float)form.leak * x - (float)form.offset;
}

DEVICE float swoosh_slope(ThSwoosh form, float x) {
    return sigmoid(x - (float)form.shift) - (float)form.leak;
}

/* The slope of x * sigmoid(u), given that gate and du/dx. */
DEVICE float gated_slope(float x, float gate, float inner_slope) {
    return gate + x * (gate * (1 - gate) * inner_slope);
}

KERNEL activate(IN_PLACE Map map) {
    Spot spot = find_spot<3, PACK>(map.walk);
    if (!spot.count)
        return;
    Pack x = load_input(map, spot, 1), y = {};
    if (map.op == TH_OP_ACTIVATION) {
        switch (map.activation) {
            CASE(TH_GELU, a * normal_share(a));
            CASE(TH_GELU_TANH, a * tanh_gate(a));
            CASE(TH_SILU, a * sigmoid(a));
            CASE(TH_SWOOSH_L, swoosh(th_swoosh_of(TH_SWOOSH_L), a));
            CASE(TH_SWOOSH_R, swoosh(th_swoosh_of(TH_SWOOSH_R), a));
        }
    } else {
        y = load_input(map, spot, 2);
        switch (map.activation) {
            CASE(TH_GELU, b * (normal_share(a) + a * NORMAL_PEAK * expf(-0.5f * a * a)));
            CASE(TH_GELU_TANH, b * gated_slope(a, tanh_gate(a), LINEAR + 3 * CUBIC * a * a));
            CASE(TH_SILU, b * gated_slope(a, sigmoid(a), 1));
            CASE(TH_SWOOSH_L, b * swoosh_slope(th_swoosh_of(TH_SWOOSH_L), a));
            CASE(TH_SWOOSH_R, b * swoosh_slope(th_swoosh_of(TH_SWOOSH_R), a));
        }
    }
    store_output(map, spot, x);
}

/* ---- Copies that transpose, through a tile, so that both sides move whole lines ---- */

constexpr int TILE = 32;

/* The output is dense along the walk's axis 0, and the input along `across`. */
KERNEL transpose(IN_PLACE Map map, int across) {
    __shared__ float tile[TILE][TILE + 1];
    const Walk &walk = map.walk;
    int64_t rest = blockIdx.x, to = 0, from = 0, width = 0, height = 0;
    for (int axis = 0; axis < walk.rank; axis++) {
        int64_t step = axis == 0 || axis == across ? TILE : 1;
        int64_t size = th_ceil_div(walk.dims[axis], step), at = rest % size * step;
        rest /= size;
        to += at * walk.strides[0][axis];
        from += at * walk.strides[1][axis];
        width = axis == 0 ? walk.dims[axis] - at : width;
        height = axis == across ? walk.dims[axis] - at : height;
    }
    int lane = threadIdx.x % TILE;
    for (int i = threadIdx.x / TILE; i < TILE; i += BLOCK / TILE)
        if (i < width && lane < height)
            tile[i][lane] = load_float(map.tensors[1], from + i * walk.strides[1][0] + lane);
    __syncthreads();
    for (int i = threadIdx.x / TILE; i < TILE; i += BLOCK / TILE)
        if (i < height && lane < width)
            store_float(map.tensors[0], to + i * walk.strides[0][across] + lane, tile[lane][i]);
}

static bool start_transpose(Gpu *gpu, const Map &map) {
    const Walk &walk = map.walk;
    if (map.op != TH_OP_CAST || !is_real(map.tensors[0].dtype) || !is_real(map.tensors[1].dtype) ||
        walk.strides[0][0] != 1 || walk.strides[1][0] <= 1 || walk.dims[0] < TILE / 2)
        return false;
    for (int across = 1; across < walk.rank; across++) {
        int64_t height = walk.dims[across];
        if (walk.strides[1][across] != 1 || height < TILE / 2)
            continue;
        int64_t tiles = th_ceil_div(walk.dims[0], TILE) * th_ceil_div(height, TILE);
        LAUNCH(gpu, transpose, walk_rows(&walk) / height * tiles, map, across);
        return true;
    }
    return false;
}

/* ---- Choosing among them ---- */

static bool fits_packs(const Map &map) {
    for (int i = 1; i < MOST_WALKED; i++)
        if (map.tensors[i].dtype > TH_U8 && !is_real(map.tensors[i].dtype))
            return false;
    return is_real(map.tensors[0].dtype) || map.tensors[0].dtype == TH_BOOL;
}

static void start_map(Gpu *gpu, const ThCall *call) {
    const ThView *views[MOST_WALKED] = {call->outputs};
    Map map = {
        {}, {tensor_of(call->outputs)}, call->op, call->attributes.flags, call->attributes.dtype};
    for (int i = 0; i < call->input_count; i++)
        map.tensors[i + 1] = tensor_of(views[i + 1] = &call->inputs[i]);
    map.walk = walk_views(views, call->input_count + 1, call->outputs->shape.rank);
    int64_t blocks = walk_blocks(map.walk, PACK);
    if (!fits_packs(map))
        LAUNCH(gpu, map_doubles, walk_blocks(map.walk, 1), map);
    else if (map.op == TH_OP_ACTIVATION || map.op == TH_OP_ACTIVATION_GRAD)
        LAUNCH(gpu, activate, blocks, map);
    else if ((map.op >= TH_OP_EXP && map.op <= TH_OP_ERF) || map.op == TH_OP_POW)
        LAUNCH(gpu, map_functions, blocks, map);
    else if (!start_transpose(gpu, map))
        LAUNCH(gpu, map_arithmetic, blocks, map);
}

static ThStatus launch_elementwise(Gpu *gpu, const ThCall *call, ThError *) {
    start_map(gpu, call);
    return TH_OK;
}

const Op elementwise_op = {launch_elementwise};

void copy_view(Gpu *gpu, const ThView *to, const ThView *from) {
    ThCall call = {sizeof call, TH_OP_CAST, 1, 1, from, to};
    start_map(gpu, &call);
}

/* ---- Draws, by the very functions that define them ---- */

KERNEL draw(Tensor out, int64_t count, const uint64_t *key, bool is_normal) {
    int64_t i = thread_number();
    if (i < count)
        store_double(out, i, is_normal ? th_random_normal(*key, i) : th_random_uniform(*key, i));
}

static ThStatus launch_random(Gpu *gpu, const ThCall *call, ThError *) {
    int64_t count = view_count(call->outputs);
    LAUNCH(gpu, draw, blocks_for(count), tensor_of(call->outputs), count,
           (const uint64_t *)call->inputs[0].data, call->attributes.flags & TH_RANDOM_NORMAL);
    return TH_OK;
}

const Op random_op = {launch_random};
