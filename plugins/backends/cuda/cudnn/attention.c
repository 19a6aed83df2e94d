/* Attention in 16 bits through cuDNN. A call without a mask is run where it lies. Any other is
 * copied to a padded batch, whose sizes are rounded up so that few plans serve all lengths. */
#include "../views.h"
#include "attention_graph.h"
#include "padding.h"
#include "plans.h"

enum { Q, K, V, SEGMENTS, VISIBLE, BIAS, OUT, LOG_SUMS, DY };

enum { WIDTH_UNIT = 8, WIDEST_HEAD = 256, FEWEST_TOKENS = 64 };

/* The workspace's parts that are no slots. */
enum { PART_SHIFTS = SLOT_SCALE, PART_CUDNN, PARTS };

typedef struct Attention {
    const ThCall *call;
    bool is_backward, is_padded;
    AttentionShape shape;
    PaddedBatch padded;
    Plan plan;
    int64_t offsets[PARTS], workspace_bytes;
} Attention;

/* ---- Layouts ---- */

/* The call's tensor for a slot up to SLOT_LOG_SUMS, or NULL if this direction has none. */
static const ThView *own_tensor(const Attention *a, AttentionSlot slot) {
    const ThView *in = a->call->inputs, *out = a->call->outputs;
    switch (slot) {
    case SLOT_OUT: return a->is_backward ? &in[OUT] : &out[0];
    case SLOT_LOG_SUMS: return a->is_backward ? &in[LOG_SUMS] : &out[1];
    case SLOT_DY: return a->is_backward ? &in[DY] : NULL;
    default: return slot <= SLOT_V ? &in[slot] : a->is_backward ? &out[slot - SLOT_DQ] : NULL;
    }
}

static bool is_result(const Attention *a, AttentionSlot slot) {
    return a->is_backward ? slot >= SLOT_DQ && slot <= SLOT_DV : slot >= SLOT_OUT;
}

static bool has_aligned_rows(const ThView *view) {
    for (int axis = 0; axis < 3; axis++)
        if (view->shape.dims[axis] > 1 &&
            (view->strides[axis] <= 0 || view->strides[axis] % WIDTH_UNIT))
            return false;
    return view->strides[3] == 1;
}

/* An axis of size 1 may have any stride here, but not in cuDNN. */
static void take_strides(int64_t strides[3], const ThView *view) {
    int64_t span = view->shape.dims[3];
    for (int axis = 2; axis >= 0; axis--) {
        strides[axis] = view->shape.dims[axis] > 1 ? view->strides[axis] : span;
        span = th_max_int(span, strides[axis] * view->shape.dims[axis]);
    }
}

/* Up to the next of 1, 2, 3, 4, 6, 8, 12 and so on. */
static int64_t bucket(int64_t size) {
    int64_t power = 1;
    while (power < size)
        power *= 2;
    return power >= 4 && size <= power / 4 * 3 ? power / 4 * 3 : power;
}

static int64_t padded_length(int64_t tokens) {
    return bucket(th_ceil_div(tokens, FEWEST_TOKENS)) * FEWEST_TOKENS;
}

static void pad(Attention *a) {
    const ThView *in = a->call->inputs;
    AttentionShape *s = &a->shape;
    PaddedBatch *p = &a->padded;
    *p = (PaddedBatch){in[SEGMENTS], in[VISIBLE], in[BIAS], s->batch, s->queries, s->keys};
    if (p->segments.dtype)
        p->sequences = view_count(&p->segments) - 1;
    if (p->segments.dtype && a->call->attributes.count > 0)
        s->queries = s->keys = th_min_int(a->call->attributes.count, s->queries);
    s->queries = p->padded_queries = padded_length(s->queries);
    s->keys = p->padded_keys = padded_length(s->keys);
    s->key_width = th_ceil_div(s->key_width, WIDTH_UNIT) * WIDTH_UNIT;
    s->value_width = th_ceil_div(s->value_width, WIDTH_UNIT) * WIDTH_UNIT;
    s->has_counts = true;
    p->mask_heads = p->bias.dtype && p->bias.strides[1] ? s->heads : 1;
    s->bias_heads =
        p->bias.dtype || (p->visible.dtype && !limits_are_lengths(p)) ? p->mask_heads : 0;
}

/* A mask, and the deterministic gradient, take memory for each pair of tokens. So sequences are run
 * a few at a time, always with the same plan. */
static int64_t sequences_at_once(const Gpu *gpu, const Attention *a) {
    const AttentionShape *s = &a->shape;
    int64_t bytes = 2 * s->queries * s->keys * (s->bias_heads + s->is_deterministic * s->heads);
    int64_t most =
        bytes ? th_max_int((int64_t)(gpu->workspace_mib * 0x1p20) / bytes, 1) : INT64_MAX;
    if (a->is_padded)
        return th_min_int(bucket(a->padded.sequences), most);
    /* The parts must be equal, and the log-sums of each aligned. */
    int64_t best = s->batch;
    for (int64_t count = s->batch - 1; count > 0 && best > most; count--)
        if (s->batch % count == 0 &&
            count * s->heads * s->queries * sizeof(float) % CUDNN_ALIGNMENT == 0)
            best = count;
    return best;
}

static int64_t part_bytes(const Attention *a, int part) {
    const AttentionShape *s = &a->shape;
    if (part == PART_CUDNN)
        return a->plan.workspace_bytes;
    if (part == PART_SHIFTS)
        return a->padded.batch * a->padded.mask_heads * s->queries * (int64_t)sizeof(float);
    bool is_needed = a->plan.slots >> part & 1 && (a->is_padded || part > SLOT_LOG_SUMS);
    ThView layout = attention_layout(s, part);
    return is_needed ? view_count(&layout) * th_dtype_size(layout.dtype) : 0;
}

static ThStatus describe(Gpu *gpu, const ThCall *call, Attention *a, ThError *error) {
    const ThView *in = call->inputs;
    const int64_t *q = in[Q].shape.dims, *v = in[V].shape.dims;
    *a = (Attention){call, call->op == TH_OP_ATTENTION_GRAD,
                     .shape = {in[Q].dtype, q[0], q[2], q[1], v[1], q[3], v[3]}};
    a->shape.is_deterministic = a->is_backward && gpu->deterministic_attention;
    a->is_padded = in[SEGMENTS].dtype || in[VISIBLE].dtype || in[BIAS].dtype || v[1] == 1;
    for (AttentionSlot slot = SLOT_Q; slot < SLOT_DQ; slot++) {
        const ThView *own = own_tensor(a, slot);
        a->is_padded |= own && (view_width(own) % WIDTH_UNIT || !has_aligned_rows(own));
    }
    if (a->is_padded)
        pad(a);
    a->shape.batch = a->padded.batch = sequences_at_once(gpu, a);
    for (AttentionSlot slot = SLOT_Q; !a->is_padded && slot < SLOT_DQ; slot++)
        if (own_tensor(a, slot))
            take_strides(a->shape.strides[slot], own_tensor(a, slot));

    Request request = {a->is_backward ? record_attention_gradient : record_attention,
                       &a->shape,
                       sizeof a->shape,
                       .is_deterministic = !a->is_backward || gpu->deterministic_attention,
                       .key = "cudnn_attention",
                       .call = call};
    TH_TRY(plan_find(gpu, &request, &a->plan, error));
    for (int part = 0; part < PARTS; part++)
        a->offsets[part] = workspace_take(&a->workspace_bytes, part_bytes(a, part));
    return TH_OK;
}

/* ---- Running ---- */

/* The log-sums, [batch, heads, queries], become like the others. */
static ThView tokens_first(AttentionSlot slot, ThView view) {
    if (slot != SLOT_LOG_SUMS)
        return view;
    view.shape.rank = 4;
    view.shape.dims[3] = view.strides[3] = 1;
    return swap_axes(view, 1, 2);
}

static void copy_tensors(Gpu *gpu, const Attention *a, void *const *addresses, bool results) {
    for (AttentionSlot slot = SLOT_Q; slot <= SLOT_LOG_SUMS; slot++) {
        if (!own_tensor(a, slot) || is_result(a, slot) != results)
            continue;
        PaddedPair pair = {tokens_first(slot, *own_tensor(a, slot)),
                           tokens_first(slot, attention_layout(&a->shape, slot)),
                           .has_keys = slot == SLOT_K || slot == SLOT_V || slot == SLOT_DK ||
                                       slot == SLOT_DV,
                           .is_log_sums = slot == SLOT_LOG_SUMS};
        pair.padded.data = addresses[slot];
        (results ? padding_copy_out : padding_copy_in)(gpu, &a->padded, &pair);
    }
}

static ThStatus run_padded(Gpu *gpu, Attention *a, void *const *addresses, ThError *error) {
    PaddedBatch *p = &a->padded;
    p->query_counts = addresses[SLOT_QUERY_COUNTS];
    p->key_counts = addresses[SLOT_KEY_COUNTS];
    p->shifts = workspace_at(a->call, a->offsets[PART_SHIFTS]);
    p->mask = (ThView){addresses[SLOT_BIAS], a->shape.bias_heads ? (ThDtype)a->shape.dtype : 0};
    for (; p->first < p->sequences; p->first += p->batch) {
        padding_make_mask(gpu, p);
        copy_tensors(gpu, a, addresses, false);
        TH_TRY(plan_run(gpu, a->plan, addresses, workspace_at(a->call, a->offsets[PART_CUDNN]),
                        error));
        copy_tensors(gpu, a, addresses, true);
    }
    return TH_OK;
}

static ThStatus run_in_place(Gpu *gpu, const Attention *a, void **addresses, ThError *error) {
    for (int64_t first = 0; first < a->call->inputs[Q].shape.dims[0]; first += a->shape.batch) {
        for (AttentionSlot slot = SLOT_Q; slot <= SLOT_LOG_SUMS; slot++) {
            const ThView *own = own_tensor(a, slot);
            addresses[slot] = own ? view_at(own, first * own->strides[0]) : NULL;
        }
        TH_TRY(plan_run(gpu, a->plan, addresses, workspace_at(a->call, a->offsets[PART_CUDNN]),
                        error));
    }
    return TH_OK;
}

static ThStatus launch_with_cudnn(Gpu *gpu, const ThCall *call, ThError *error) {
    Attention a;
    TH_TRY(describe(gpu, call, &a, error));
    float scale = (float)call->attributes.value, one = 1, minus_infinity = -INFINITY;
    void *addresses[MOST_SLOTS] = {
        [SLOT_SCALE] = &scale, [SLOT_ONE] = &one, [SLOT_MINUS_INFINITY] = &minus_infinity};
    for (AttentionSlot slot = SLOT_Q; slot < SLOT_SCALE; slot++)
        addresses[slot] = workspace_at(call, a.offsets[slot]);
    if (a.is_padded)
        return run_padded(gpu, &a, addresses, error);
    return tensors_are_aligned(call) ? run_in_place(gpu, &a, addresses, error)
                                     : attention_op.launch(gpu, call, error);
}

ThStatus cudnn_offer_attention(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error) {
    static const Op op = {launch_with_cudnn};
    const ThView *in = call->inputs;
    Attention a;
    if (!gpu->cudnn_attention || !is_narrow(in[Q].dtype) || !view_count(&in[Q]) ||
        !view_count(&in[V]) || th_max_int(view_width(&in[Q]), view_width(&in[V])) > WIDEST_HEAD)
        return TH_OK;
    TH_TRY(describe(gpu, call, &a, error));
    if (a.plan.descriptor)
        prefer_op(prepared, &op, a.workspace_bytes);
    return TH_OK;
}
