/* The built-in ops, as a back end sees them. ops.h has the functions that record them.
 * Inputs are listed in order, with [optional] ones in brackets, and `attributes` by field. */
#ifndef TRAINHOST_OPCODES_H
#define TRAINHOST_OPCODES_H

#include "base.h"

#define TH_SPACE_AXES 3

/* How a convolution slides, for each of its axes of space in order. A stride, dilation or number of
 * groups that is left at 0 counts as 1. */
typedef struct ThWindow {
    int32_t stride[TH_SPACE_AXES], dilation[TH_SPACE_AXES];
    int32_t before[TH_SPACE_AXES], after[TH_SPACE_AXES]; /* zeros of padding */
    int32_t groups;
} ThWindow;

/* An op's fixed arguments. They are part of a plan's identity, so a value that changes from step
 * to step belongs in an input instead. */
typedef struct ThAttributes {
    ThShape shape;
    int64_t axis, start, count;
    double value;
    ThDtype dtype;
    uint32_t flags;
    ThWindow window;
} ThAttributes;

typedef int32_t ThOpCode;
enum {
    /* Resolved by the host; they never reach a back end. */
    TH_OP_RESHAPE = 1,       /* x; `shape` */
    TH_OP_PERMUTE = 2,       /* x; `shape` lists the axes */
    TH_OP_SLICE = 3,         /* x; `count` positions of `axis` from `start` */
    TH_OP_BROADCAST = 4,     /* x; `shape` */
    TH_OP_STOP_GRADIENT = 5, /* x */
    TH_OP_ACROSS_SHARDS = 6, /* x, summed over the ranks that share a parameter */

    /* Primitives, which every back end has; no later version adds one. First the elementwise ones,
     * defined in scalar.h: their inputs arrive with the output's shape and, but for a cast or a
     * condition, with one type. */
    TH_OP_CAST = 16, /* to `dtype`; also the plain copy */
    TH_OP_NEG = 17,
    TH_OP_ABS = 18,
    TH_OP_FLOOR = 19,
    TH_OP_EXP = 20,
    TH_OP_LOG = 21,
    TH_OP_LOG1P = 22,
    TH_OP_SQRT = 23,
    TH_OP_SIN = 24,
    TH_OP_COS = 25,
    TH_OP_TANH = 26,
    TH_OP_SIGMOID = 27,
    TH_OP_ERF = 28,
    TH_OP_ROUND = 29, /* to the nearest value of `dtype`, TH_BF16 or TH_F16; the type stays */
    TH_OP_ADD = 40,
    TH_OP_SUB = 41,
    TH_OP_MUL = 42,
    TH_OP_DIV = 43,
    TH_OP_POW = 44,
    TH_OP_MAXIMUM = 45,
    TH_OP_MINIMUM = 46,
    TH_OP_LESS = 47,
    TH_OP_LESS_EQUAL = 48,
    TH_OP_EQUAL = 49,
    TH_OP_SELECT = 63, /* condition, then, otherwise */

    /* x. The `count` axes from `axis` on are reduced to size 1. */
    TH_OP_SUM = 64,
    TH_OP_MAX = 65,    /* NaN if there is one */
    TH_OP_ARGMAX = 66, /* int64: the first largest */

    TH_OP_MATMUL = 72, /* a [..., m, k], b [..., k, n], with the output's leading axes */
    TH_OP_CONCAT = 73, /* any number of parts; `axis` */
    TH_OP_GATHER = 74, /* x, index: x at `index` along `axis`; all other axes are alike */
    /* x, index of x's shape: adds x, in order, to `count` zeros of `axis`. */
    TH_OP_SCATTER_ADD = 75,
    TH_OP_ARGSORT = 76, /* x: int64, ascending and stable along the last axis, NaN last */
    TH_OP_RANDOM = 77,  /* key, int64 []; `shape`; TH_RANDOM_NORMAL. See random.h */

    /* Fused ops. A back end may decline any call, and the host then records its definition in
     * primitives. Whoever accepts a call must accept its _GRAD too. */
    TH_OP_LINEAR = 128,          /* x [..., k], weight [n, k], [bias [n]] */
    TH_OP_ACTIVATION = 129,      /* x; `flags` is a ThActivation */
    TH_OP_ACTIVATION_GRAD = 130, /* x, dy -> dx */
    TH_OP_SOFTMAX = 131,         /* x, along its last axis; TH_SOFTMAX_LOG */
    /* These two take tables [groups, width] or [width]. x is cut into as many runs of rows: equal
     * ones, or at `segments`, int32 [groups + 1]. */
    TH_OP_NORM = 132,       /* x, [scale], [shift], [segments]; `value` is epsilon; TH_NORM_RMS */
    TH_OP_NORM_GRAD = 133,  /* the same inputs, dy -> dx, [dscale], [dshift] */
    TH_OP_GATED = 134,      /* x, gate, [residual], [segments]: residual + gate * x */
    TH_OP_GATED_GRAD = 135, /* the same inputs, dy -> dx, dgate */
    TH_OP_ROPE = 136,       /* x [..., tokens, heads, d], cos, sin [tokens, d/2]; TH_ROPE_INVERSE */
    /* q, k, v, [segments], [visible], [bias]; `value` scales the scores: see th_attention.
     * No segment is longer than `count`, unless that is 0.
     * The second output is each query's log-sum-exp, [batch, heads, queries]. */
    TH_OP_ATTENTION = 137,
    TH_OP_ATTENTION_GRAD = 138, /* the same inputs, both outputs, dy -> dq, dk, dv */
    TH_OP_SUM_SQUARES = 139,    /* x -> float64 [] */
    TH_OP_LERP = 140,           /* a, b, t []: a + t * (b - a); b may be TH_F32 where a is TH_F64 */
    /* weight, m, v, gradient, settings -> weight, m, v: see th_adamw. Elementwise but for
       `settings`. */
    TH_OP_ADAMW = 141,
    /* These three take `window`, and convolution.h works out their sizes. The second is also the
     * transposed convolution, so whoever accepts one must accept the other two. */
    TH_OP_CONVOLUTION = 142,             /* x, weight, [bias]: see th_convolve */
    TH_OP_CONVOLUTION_INPUT_GRAD = 143,  /* dy, weight -> dx, of `shape` */
    TH_OP_CONVOLUTION_WEIGHT_GRAD = 144, /* x, dy -> dweight, of `shape` */
    TH_OP_TRELLIS = 145, /* arcs, lengths, ends -> total, uses: see th_trellis and trellis.h */
    /* scores, queries, table, all with the output's leading axes: see th_add_relative_scores. */
    TH_OP_RELATIVE_SCORES = 160,
    TH_OP_RELATIVE_SCORES_GRAD = 161, /* dy, queries, table -> dqueries, dtable */

    TH_OP_CUSTOM = 255, /* a plugin's own: see custom_op.h */
};

enum { TH_FULL_PRECISION = 1 }; /* a product that mixed precision leaves alone */
enum { TH_RANDOM_NORMAL = 1, TH_SOFTMAX_LOG = 1, TH_NORM_RMS = 1, TH_ROPE_INVERSE = 1 };

typedef uint32_t ThActivation;
enum { TH_GELU = 1, TH_GELU_TANH = 2, TH_SILU = 3, TH_SWOOSH_L = 4, TH_SWOOSH_R = 5 };
enum { TH_LAST_ACTIVATION = TH_SWOOSH_R };

/* A Swoosh is softplus(x - shift) - leak * x - offset. */
typedef struct ThSwoosh {
    double shift, leak, offset;
} ThSwoosh;

TH_ANYWHERE static inline ThSwoosh th_swoosh_of(ThActivation kind) {
    ThSwoosh left = {4, 0.08, 0.035}, right = {1, 0.08, 0.313261687};
    return kind == TH_SWOOSH_L ? left : right;
}

/* The places in TH_OP_ADAMW's `settings`. */
enum {
    TH_ADAMW_KEEP,      /* 1 - lr * weight_decay */
    TH_ADAMW_MIX1,      /* 1 - beta1 */
    TH_ADAMW_MIX2,      /* 1 - beta2 */
    TH_ADAMW_STEP_SIZE, /* lr / (1 - beta1^t) */
    TH_ADAMW_UNBIAS,    /* 1 / sqrt(1 - beta2^t) */
    TH_ADAMW_EPSILON,
    TH_ADAMW_GRADIENT_SCALE,
    TH_ADAMW_SETTINGS,
};

static inline bool th_op_is_elementwise(ThOpCode op) {
    return op >= TH_OP_CAST && op <= TH_OP_SELECT;
}

#endif
