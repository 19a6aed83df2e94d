/* Attention and rotary positions. */
#include "graph/graph.h"
#include "graph/ops/ops.h"

static ThStatus infer_rope(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[0], cos = node->inputs[1], sin = node->inputs[2];
    if (th_rank(x) < 3 || th_dim(x, -1) % 2 != 0 || !has_shape(sin, th_shape(cos)) ||
        !has_shape(cos, TH_SHAPE(th_dim(x, -3), th_dim(x, -1) / 2)))
        return th_refuse(error,
                         "%s, as [..., tokens, heads, d], needs tables [tokens, d/2], not %s "
                         "and %s",
                         SHAPE_OF(x), SHAPE_OF(cos), SHAPE_OF(sin));
    return infer_like_input(node, outputs, error);
}

static void define_rope(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0];
    ThShape table = TH_SHAPE(th_dim(x, -3), 1, th_dim(x, -1) / 2, 1);
    ThTensor cos = th_reshape(node->inputs[1], table), sin = th_reshape(node->inputs[2], table);
    if (node->attributes.flags & TH_ROPE_INVERSE)
        sin = th_neg(sin);
    ThTensor pairs = th_replace_axis(x, -1, TH_SHAPE(th_dim(x, -1) / 2, 2));
    ThTensor a = th_slice(pairs, -1, 0, 1), b = th_slice(pairs, -1, 1, 1);
    ThTensor first = th_sub(th_mul(a, cos), th_mul(b, sin));
    ThTensor second = th_add(th_mul(a, sin), th_mul(b, cos));
    outputs[0] = th_reshape(th_concat(-1, TH_TENSORS(first, second)), th_shape(x));
}

static void rope_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = th_op(TH_OP_ROPE, TH_TENSORS(of_outputs[0], node->inputs[1], node->inputs[2]),
                         (ThAttributes){.flags = node->attributes.flags ^ TH_ROPE_INVERSE});
}

enum { Q, K, V, SEGMENTS, VISIBLE, BIAS, ATTENTION_INPUTS };

static ThShape attention_input_shape(const ThNode *node, int64_t index, ThShape output) {
    int64_t batch = output.dims[0], queries = output.dims[1], heads = output.dims[2];
    if (index == VISIBLE)
        return TH_SHAPE(batch, queries);
    if (index == BIAS)
        return TH_SHAPE(batch, heads, queries, th_dim(node->inputs[K], 1));
    return th_shape(node->inputs[index]);
}

static ThStatus check_mask(const ThNode *node, ThShape output, ThError *error) {
    const ThTensor *in = node->inputs;
    TH_TRY(check_segments(in[SEGMENTS], error));
    if (th_present(in[SEGMENTS]) && (output.dims[0] != 1 || output.dims[1] != th_dim(in[K], 1)))
        return th_refuse(error,
                         "segments need a batch of 1 and a key for each query, not %s and %s",
                         SHAPE_OF(in[Q]), SHAPE_OF(in[K]));
    if (th_present(in[VISIBLE]) && th_dtype(in[VISIBLE]) != TH_I32)
        return th_refuse(error, "`visible` must be int32");
    for (int64_t i = VISIBLE; i <= BIAS; i++) {
        ThShape needed = attention_input_shape(node, i, output);
        if (th_present(in[i]) && !shape_broadcasts_to(th_shape(in[i]), needed))
            return th_refuse(error, "the mask %s does not broadcast to %s", SHAPE_OF(in[i]),
                             th_shape_text(&needed).text);
    }
    return TH_OK;
}

static ThStatus infer_attention(const ThNode *node, ThType *outputs, ThError *error) {
    const ThTensor *in = node->inputs;
    ThShape q = th_shape(in[Q]), v = th_shape(in[V]);
    int64_t batch = q.dims[0], queries = q.dims[1], heads = q.dims[2], keys = v.dims[1];
    if (q.rank != 4 || keys < 1 || !has_shape(in[K], TH_SHAPE(batch, keys, heads, q.dims[3])) ||
        !has_shape(in[V], TH_SHAPE(batch, keys, heads, v.dims[3])))
        return th_refuse(error, "q %s, k %s and v %s do not fit as [batch, tokens, heads, d]",
                         SHAPE_OF(in[Q]), SHAPE_OF(in[K]), SHAPE_OF(in[V]));
    outputs[0] = (ThType){th_dtype(in[Q]), TH_SHAPE(batch, queries, heads, v.dims[3])};
    outputs[1] = (ThType){th_dtype(in[Q]), TH_SHAPE(batch, heads, queries)};
    return check_mask(node, outputs[0].shape, error);
}

/* Rounded up, so that batches that are split a little differently still share a plan. */
static void note_longest_segment(ThNode *node) {
    enum { UNIT = 64 };
    ThTensor segments = node->inputs[SEGMENTS];
    bool is_known = th_present(segments) && node_of(segments)->code == NODE_FEED;
    int64_t longest = 0;
    for (int64_t i = is_known ? th_count(segments) - 1 : 0; i > 0; i--)
        longest = th_max_int(longest, (int64_t)(th_value(segments, i) - th_value(segments, i - 1)));
    node->attributes.count = th_ceil_div(longest, UNIT) * UNIT;
}

/* For scores [batch, heads, queries, keys]. */
static ThTensor apply_mask(const ThNode *node, ThTensor scores) {
    const ThTensor *in = node->inputs;
    ThTensor hidden = th_like(scores, -INFINITY);
    int64_t keys = th_dim(scores, -1);
    if (th_present(in[BIAS]))
        scores = th_add(scores, in[BIAS]);
    if (th_present(in[VISIBLE])) {
        ThTensor limit = th_unsqueeze(th_unsqueeze(in[VISIBLE], 1), -1);
        scores = th_select(th_less(th_arange(node->scope, keys), limit), scores, hidden);
    }
    if (th_present(in[SEGMENTS])) {
        ThTensor segment = segment_of_each(in[SEGMENTS], keys);
        scores = th_select(th_equal(th_unsqueeze(segment, 1), segment), scores, hidden);
    }
    return scores;
}

static void define_attention(const ThNode *node, ThTensor *outputs) {
    ThTensor q = th_transpose(node->inputs[Q], 1, 2), v = th_transpose(node->inputs[V], 1, 2);
    ThTensor k = th_permute(node->inputs[K], TH_SHAPE(0, 2, 3, 1));
    ThTensor scores = apply_mask(node, th_scale(th_matmul(q, k), node->attributes.value));
    ThTensor top = th_stop_gradient(th_reduce(TH_OP_MAX, scores, -1, 1));
    ThTensor is_blind = th_equal(top, th_like(top, -INFINITY));
    ThTensor weights = th_exp(th_sub(scores, th_select(is_blind, th_like(top, 0), top)));
    ThTensor total = th_select(is_blind, th_like(top, 1), th_reduce(TH_OP_SUM, weights, -1, 1));
    outputs[0] = th_transpose(th_matmul(th_div(weights, total), v), 1, 2);
}

static void attention_gradient(const ThNode *node, const ThTensor *of_outputs,
                               ThTensor *of_inputs) {
    ThTensor inputs[ATTENTION_INPUTS + 3] = {
        [ATTENTION_INPUTS] = node->outputs[0], node->outputs[1], of_outputs[0]};
    ThTensor results[TH_MAX_OUTPUTS];
    memcpy(inputs, node->inputs, ATTENTION_INPUTS * sizeof *inputs);
    th_record(TH_OP_ATTENTION_GRAD, inputs, TH_COUNT(inputs), node->attributes, results);
    memcpy(of_inputs, results, (V + 1) * sizeof *results);
}

static ThStatus infer_attention_grad(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(infer_attention(node, outputs, error));
    for (int64_t i = Q; i <= V; i++)
        outputs[i] = type_of(node->inputs[i]);
    return TH_OK;
}

#define MASKS (INPUT(SEGMENTS) | INPUT(VISIBLE) | INPUT(BIAS))

const BuiltinOp attention_ops[] = {
    {TH_OP_ROPE, OP("rope", infer_rope, define_rope, rope_gradient), 3, .promoted = ALL_INPUTS,
     .is_real = true, .defined_gradients = INPUT(1) | INPUT(2)},
    {TH_OP_ATTENTION, OP("attention", infer_attention, define_attention, attention_gradient),
     ATTENTION_INPUTS, .optional = MASKS, .promoted = INPUT(Q) | INPUT(K) | INPUT(V) | INPUT(BIAS),
     .is_real = true, .input_shape = attention_input_shape, .defined_gradients = INPUT(BIAS),
     .annotate = note_longest_segment},
    {TH_OP_ATTENTION_GRAD, OP("attention's gradient", infer_attention_grad), ATTENTION_INPUTS + 3,
     .optional = MASKS},
    {0},
};
