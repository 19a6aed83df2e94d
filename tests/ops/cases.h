/* The table of op cases. Every back end runs every case, forward and backward, and must agree with
 * `reference`, whose own gradients must agree with finite differences. */
#ifndef TESTS_OPS_CASES_H
#define TESTS_OPS_CASES_H

#include <trainhost/ops.h>

enum { MAX_CASE_INPUTS = 6 };

/* How the op finds an input in memory. */
typedef enum Layout {
    DENSE,
    TRANSPOSED, /* the last two axes are stored the other way round */
    REVERSED,   /* so are all axes */
    PADDED,     /* a slice of the last axis */
    PACKED,     /* a slice of the last axis but one, as q is of qkv */
    SPACED,     /* every other element */
} Layout;

typedef struct Values {
    int64_t count;
    const double *items;
} Values;

#define VALUES(...)                                                                                \
    {                                                                                              \
        TH_COUNT(((const double[]){__VA_ARGS__})), (const double[]) {                              \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

typedef struct Input {
    ThDtype dtype; /* 0 for an absent one */
    ThShape shape;
    /* Its elements, in stored order, are the first of these that is given, and otherwise standard
     * normal. */
    Values values; /* repeated as often as needed */
    double (*formula)(int64_t index);
    double low, high; /* uniform; integers stay below `high` */
    Layout layout;
    bool is_fixed; /* no gradient is asked for */
} Input;

/* clang-format off */
#define DIMS(...) {TH_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}}
#define SCALAR {0, {0}}
#define ABSENT {0}
/* A dense, normal float32 input. */
#define X(...) {TH_F32, DIMS(__VA_ARGS__)}
#define VIEW(how, ...) {TH_F32, DIMS(__VA_ARGS__), .layout = (how)}
#define BETWEEN(type, from, to, ...) {(type), DIMS(__VA_ARGS__), .low = (from), .high = (to)}
#define LIST_OF(type, ...) {(type), DIMS(TH_COUNT(((double[]){__VA_ARGS__}))), VALUES(__VA_ARGS__)}
#define GIVEN(shape, ...) {TH_F32, shape, VALUES(__VA_ARGS__)}
#define SEGMENTS(...) LIST_OF(TH_I32, __VA_ARGS__)
/* clang-format on */

/* What is demanded of a floating-point result. Integers are always exact. */
typedef enum Accuracy {
    CLOSE,    /* to 1e-5 of its own size plus the tensor's typical one: for sums that may cancel */
    FEW_ULPS, /* to 4 units in float32's last place, for numbers that are not subnormal */
    EXACT,    /* the nearest number of its type */
} Accuracy;

typedef struct Case {
    const char *name;
    ThOpCode op;
    Input inputs[MAX_CASE_INPUTS];
    ThAttributes attributes;
    Accuracy accuracy;
    bool forward_only; /* it has no gradient, or none at these values */
    bool in_place;     /* each output replaces the input of the same number */
    /* In place of the plain op, for what a list of inputs cannot say. */
    ThTensor (*record)(ThScope s, const ThTensor *inputs);
    Values expected;     /* the first output, worked out in advance; repeated as needed */
    const char *refusal; /* it must fail as bad input, with this in the message */
} Case;

typedef struct CaseList {
    const Case *cases;
    int64_t count;
} CaseList;

extern const CaseList elementwise_cases, primitive_cases, fused_cases, attention_cases,
    convolution_cases, trellis_cases, layer_cases, worked_cases;

/* Counts through all of them; NULL past the last. */
const Case *case_at(int64_t index);

#endif
