/* The built-in ops. Each file here holds a family: shape rules, definitions, gradients. */
#ifndef CORE_GRAPH_OPS_OPS_H
#define CORE_GRAPH_OPS_OPS_H

#include <trainhost/custom_op.h>

#define INPUT(index) (1u << (index))
#define ALL_INPUTS UINT32_MAX
enum { ANY_COUNT = -1 };

/* A ThOp, and what the recorder does for it first. */
typedef struct BuiltinOp {
    ThOpCode code;
    ThOp op;
    int64_t input_count;
    uint32_t optional; /* inputs that may be absent */
    uint32_t promoted; /* inputs that are cast to their widest type */
    bool is_real;      /* and that type is floating-point */
    bool has_axis;     /* `axis` is checked against the first input and counted from 0 */
    /* The shape that an input is broadcast to, given the first output's. NULL leaves them all. */
    ThShape (*input_shape)(const ThNode *node, int64_t index, ThShape output);
    uint32_t defined_gradients; /* inputs whose gradient only the definition can give */
    uint32_t stays_f32; /* promoted inputs that a kernel takes as TH_F32 beside wider ones */
    /* Adds attributes that follow from values which are known while recording. */
    void (*annotate)(ThNode *node);
} BuiltinOp;

/* Each ends with a zeroed entry. */
extern const BuiltinOp view_ops[], elementwise_ops[], reduction_ops[], indexing_ops[],
    product_ops[], convolution_ops[], activation_ops[], norm_ops[], attention_ops[], relative_ops[],
    trellis_ops[], update_ops[];
extern const ThOp op_choose;

/* NULL for an unknown code. */
const BuiltinOp *builtin_op(ThOpCode code);

#define OP(...)                                                                                    \
    { sizeof(ThOp), __VA_ARGS__ }
#define SHAPE_OF(x) th_shape_text(&(ThShape[]){th_shape(x)}[0]).text

/* Widens `shape` so that `other` broadcasts to it too. False if they clash. */
bool shape_broadcast(ThShape *shape, ThShape other);
bool shape_broadcasts_to(ThShape shape, ThShape target);
bool has_shape(ThTensor x, ThShape shape);

/* The output is of the first input's type and shape. */
ThStatus infer_like_input(const ThNode *node, ThType *outputs, ThError *error);
/* Absent, or the type of x. */
ThType type_of(ThTensor x);

/* Sums a gradient over the axes along which a tensor of this shape was broadcast. */
ThTensor sum_to_shape(ThTensor gradient, ThShape shape);
/* The pieces, each a gradient at `starts[i]` of `axis`, in order and with zeros in between. */
ThTensor join_slices(const ThTensor *pieces, const int64_t *starts, int64_t count, int64_t axis,
                     ThShape whole);

/* Absent, or int32 [groups + 1]. */
ThStatus check_segments(ThTensor segments, ThError *error);
/* The segment that each of `count` positions lies in. */
ThTensor segment_of_each(ThTensor segments, int64_t count);

#endif
