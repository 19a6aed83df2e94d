/* Elementwise kernels. */
#include <trainhost/kernel.h>

#include "functions.h"
#include "kernels.h"

/* One vector's worth of a block. */
typedef struct Place {
    const Block *block;
    int64_t row, column, count;
} Place;

INLINE Floats floats_at(Place at, int operand) {
    int64_t stride = at.block->operands[operand].stride;
    const float *row = block_row(at.block, operand, at.row);
    return load_strided(row + at.column * stride, stride, at.count);
}

INLINE Ints bytes_at(Place at, int operand) {
    int64_t stride = at.block->operands[operand].stride;
    const uint8_t *row = block_row(at.block, operand, at.row);
    return load_bytes(row + at.column * stride, stride, at.count);
}

/* A bfloat16 is the top half of a float32. */
INLINE Floats bfloats_at(Place at, int operand) {
    int64_t stride = at.block->operands[operand].stride;
    const uint16_t *from = (uint16_t *)block_row(at.block, operand, at.row) + at.column * stride;
    VECTOR_OF(uint16_t) halves = {0};
    if (stride == 1 && at.count >= LANES)
        memcpy(&halves, from, sizeof halves);
    else
        for (int lane = 0; lane < th_min_int(at.count, LANES); lane++)
            halves[lane] = from[lane * stride];
    return (Floats)(CONVERT(halves, Bits) << 16);
}

INLINE void put_floats(Place at, int operand, Floats x) {
    store((float *)block_row(at.block, operand, at.row) + at.column, x, at.count);
}

INLINE void put_bools(Place at, Ints condition) {
    store_bools((uint8_t *)block_row(at.block, 0, at.row) + at.column, condition, at.count);
}

/* Defines a Map that runs `statement` at each Place `at`. */
#define MAP(name, statement)                                                                       \
    static void name(const Block *shared, const void *context) {                                   \
        const Block block = *shared; /* a copy that no store can change stays in registers */      \
        (void)context;                                                                             \
        for (int64_t row = 0; row < block.rows; row++)                                             \
            for (int64_t column = 0; column < block.columns; column += LANES) {                    \
                Place at = {&block, row, column, block.columns - column};                          \
                statement;                                                                         \
            }                                                                                      \
    }

#define FLOAT_MAP(name, value) MAP(name, put_floats(at, 0, value))
#define A floats_at(at, 1)
#define B floats_at(at, 2)
#define C floats_at(at, 3)

INLINE Floats power(Floats base, Floats exponent) {
    if (!any_lane(exponent != 2))
        return base * base;
    for (int lane = 0; lane < LANES; lane++)
        base[lane] = powf(base[lane], exponent[lane]);
    return base;
}

INLINE Floats interpolate(Floats a, Floats b, Floats t) {
    return a + t * (b - a);
}

INLINE Floats round_to(Floats x, ThDtype dtype) {
    int dropped = dtype == TH_F16 ? 13 : 16;
    Ints is_nan = ~(magnitude(x) <= INFINITY), bits = (Ints)magnitude(choose(is_nan, ZEROS, x));
    Floats size =
        (Floats)((bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) & -(1 << dropped));
    if (dtype == TH_F16) { /* its smallest numbers are as far apart as those of float32 near 0.5 */
        size = choose((Floats)bits < 0x1p-14f, ((Floats)bits + 0.5f) - 0.5f, size);
        size = choose(size > 65504, splat(INFINITY), size);
    }
    return choose(is_nan, x, (Floats)((Ints)size | ((Ints)x & INT32_MIN)));
}

FLOAT_MAP(map_copy, A)
FLOAT_MAP(map_from_bytes, CONVERT(bytes_at(at, 1), Floats))
FLOAT_MAP(map_from_int32, CONVERT((Ints)A, Floats))
FLOAT_MAP(map_from_bfloat16, bfloats_at(at, 1))
FLOAT_MAP(map_neg, -A)
FLOAT_MAP(map_abs, magnitude(A))
FLOAT_MAP(map_floor, vector_floor(A))
FLOAT_MAP(map_exp, vector_exp(A))
FLOAT_MAP(map_log, vector_log(A))
FLOAT_MAP(map_log1p, vector_log1p(A))
FLOAT_MAP(map_sqrt, square_root(A))
FLOAT_MAP(map_sin, vector_sine(A, 0))
FLOAT_MAP(map_cos, vector_sine(A, 1))
FLOAT_MAP(map_tanh, vector_tanh(A))
FLOAT_MAP(map_sigmoid, vector_sigmoid(A))
FLOAT_MAP(map_erf, vector_erf(A))
FLOAT_MAP(map_round, round_to(A, ((const ThCall *)context)->attributes.dtype))
FLOAT_MAP(map_add, A + B)
FLOAT_MAP(map_sub, A - B)
FLOAT_MAP(map_mul, (A) * (B))
FLOAT_MAP(map_div, A / B)
FLOAT_MAP(map_pow, power(A, B))
FLOAT_MAP(map_maximum, maximum(A, B))
FLOAT_MAP(map_minimum, minimum(A, B))
FLOAT_MAP(map_select, choose(bytes_at(at, 1) != 0, B, C))
FLOAT_MAP(map_lerp, interpolate(A, B, C))
MAP(map_less, put_bools(at, A < B))
MAP(map_less_equal, put_bools(at, A <= B))
MAP(map_equal, put_bools(at, A == B))

/* ---- Activations: all but Swoosh are x * gate(x) ---- */

typedef struct Gate {
    Floats value, slope;
} Gate;

INLINE Gate gelu_gate(Floats x) {
    Floats bell = exp_or_zero(-0.5f * x * x);
    Floats tail = 0.5f * bell * scaled_erfc(magnitude(x) * (float)M_SQRT1_2);
    return (Gate){choose(x < 0, tail, 1 - tail), bell * (float)(M_2_SQRTPI * M_SQRT1_2 / 2)};
}

INLINE Gate silu_gate(Floats x) {
    Floats sigmoid = vector_sigmoid(x);
    return (Gate){sigmoid, sigmoid * (1 - sigmoid)};
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
INLINE Gate gelu_tanh_gate(Floats x) {
    const float linear = (float)(2 * M_2_SQRTPI * M_SQRT1_2), cubic = linear * 0.044715f;
    Gate gate = silu_gate(x * (linear + cubic * x * x));
    return (Gate){gate.value, gate.slope * linear + gate.slope * x * x * (3 * cubic)};
}

INLINE Floats activate(Gate (*gate_of)(Floats), Floats x) {
    return x * gate_of(x).value;
}

INLINE Floats activation_grad(Gate (*gate_of)(Floats), Floats x, Floats dy) {
    Gate gate = gate_of(x);
    return dy * (gate.value + x * gate.slope);
}

FLOAT_MAP(map_gelu, activate(gelu_gate, A))
FLOAT_MAP(map_gelu_tanh, activate(gelu_tanh_gate, A))
FLOAT_MAP(map_silu, activate(silu_gate, A))
FLOAT_MAP(map_gelu_grad, activation_grad(gelu_gate, A, B))
FLOAT_MAP(map_gelu_tanh_grad, activation_grad(gelu_tanh_gate, A, B))
FLOAT_MAP(map_silu_grad, activation_grad(silu_gate, A, B))

INLINE Floats swoosh(ThSwoosh form, Floats x) {
    Floats shifted = x - (float)form.shift, decay = exp_or_zero(-magnitude(shifted));
    Floats softplus = at_least(shifted, ZEROS) + log1p_of_fraction(decay);
    return softplus - (float)form.leak * x - (float)form.offset;
}

INLINE Floats swoosh_grad(ThSwoosh form, Floats x, Floats dy) {
    return dy * (vector_sigmoid(x - (float)form.shift) - (float)form.leak);
}

FLOAT_MAP(map_swoosh_l, swoosh(th_swoosh_of(TH_SWOOSH_L), A))
FLOAT_MAP(map_swoosh_r, swoosh(th_swoosh_of(TH_SWOOSH_R), A))
FLOAT_MAP(map_swoosh_l_grad, swoosh_grad(th_swoosh_of(TH_SWOOSH_L), A, B))
FLOAT_MAP(map_swoosh_r_grad, swoosh_grad(th_swoosh_of(TH_SWOOSH_R), A, B))

/* ---- AdamW ---- */

INLINE void step_adamw(Place at, const float *settings) {
    enum { NEW_WEIGHT, NEW_M, NEW_V, WEIGHT, M, V, GRADIENT };
    Floats gradient = floats_at(at, GRADIENT) * settings[TH_ADAMW_GRADIENT_SCALE];
    Floats weight = floats_at(at, WEIGHT);
    Floats m = interpolate(floats_at(at, M), gradient, splat(settings[TH_ADAMW_MIX1]));
    Floats v = interpolate(floats_at(at, V), gradient * gradient, splat(settings[TH_ADAMW_MIX2]));
    Floats spread = settings[TH_ADAMW_UNBIAS] * square_root(v) + settings[TH_ADAMW_EPSILON];
    Floats step = settings[TH_ADAMW_STEP_SIZE] * m / spread;
    put_floats(at, NEW_WEIGHT, settings[TH_ADAMW_KEEP] * weight - step);
    put_floats(at, NEW_M, m);
    put_floats(at, NEW_V, v);
}

MAP(map_adamw, step_adamw(at, context))

/* ---- Draws, as in random.h ---- */

static void draw(float *out, uint64_t key, int64_t first, int64_t count, bool normal) {
    for (int64_t i = 0; i < count; i += LANES) {
        Words z = key + ((Words){LANE_NUMBERS} + (uint64_t)(first + i + 1)) * 0x9e3779b97f4a7c15u;
        z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
        z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
        z ^= z >> 31;
        Floats x = CONVERT(CONVERT(z >> 40, Ints), Floats) * 0x1p-24f;
        if (normal) {
            Floats turns = CONVERT(CONVERT(z & 0xffffff, Ints), Floats) * 0x1p-24f;
            x = square_root(-2 * log_of_normal(x + 0x1p-24f, ZEROS)) * cosine_of_turns(turns);
        }
        store(out + i, x, count - i);
    }
}

const MapKernels OWN(maps) = {
    .primitives =
        {
            [TH_OP_CAST] = map_copy,       [TH_OP_NEG] = map_neg,
            [TH_OP_ABS] = map_abs,         [TH_OP_FLOOR] = map_floor,
            [TH_OP_EXP] = map_exp,         [TH_OP_LOG] = map_log,
            [TH_OP_LOG1P] = map_log1p,     [TH_OP_SQRT] = map_sqrt,
            [TH_OP_SIN] = map_sin,         [TH_OP_COS] = map_cos,
            [TH_OP_TANH] = map_tanh,       [TH_OP_SIGMOID] = map_sigmoid,
            [TH_OP_ERF] = map_erf,         [TH_OP_ADD] = map_add,
            [TH_OP_SUB] = map_sub,         [TH_OP_MUL] = map_mul,
            [TH_OP_DIV] = map_div,         [TH_OP_POW] = map_pow,
            [TH_OP_MAXIMUM] = map_maximum, [TH_OP_MINIMUM] = map_minimum,
            [TH_OP_LESS] = map_less,       [TH_OP_LESS_EQUAL] = map_less_equal,
            [TH_OP_EQUAL] = map_equal,     [TH_OP_SELECT] = map_select,
            [TH_OP_ROUND] = map_round,
        },
    .from_bytes = map_from_bytes,
    .from_int32 = map_from_int32,
    .from_bfloat16 = map_from_bfloat16,
    .activations = {[TH_GELU] = map_gelu,
                    [TH_GELU_TANH] = map_gelu_tanh,
                    [TH_SILU] = map_silu,
                    [TH_SWOOSH_L] = map_swoosh_l,
                    [TH_SWOOSH_R] = map_swoosh_r},
    .activation_grads = {[TH_GELU] = map_gelu_grad,
                         [TH_GELU_TANH] = map_gelu_tanh_grad,
                         [TH_SILU] = map_silu_grad,
                         [TH_SWOOSH_L] = map_swoosh_l_grad,
                         [TH_SWOOSH_R] = map_swoosh_r_grad},
    .lerp = map_lerp,
    .adamw = map_adamw,
    .draw = draw,
};
