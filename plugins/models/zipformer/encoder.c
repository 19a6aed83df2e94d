/* The encoder: stacks of layers, each at its own frame rate and width. */
#include "layer.h"

enum { WHOLE = -1 };

/* What all stacks share in one pass. Frames here are those of the front end, 50 a second. */
typedef struct Utterances {
    int64_t count, frames;
    const int64_t *lengths;
    int64_t chunk, earlier_chunks;    /* either may be WHOLE */
    ThTensor keeps_middle, keeps_top; /* of the channels that may be masked; or TH_NONE */
} Utterances;

/* ---- Masks ---- */

static int64_t pick(Module m, const char *name, ThInts choices) {
    double draw =
        th_training(m.scope) ? th_value(th_uniform(m.scope, name, TH_SCALAR_SHAPE), 0) : 0;
    return choices.items[(int64_t)(fmin(fmax(draw, 0), 0.9999999) * (double)choices.count)];
}

static int64_t padded_length(int64_t frames, int64_t chunk) {
    return chunk == WHOLE ? 0 : chunk < frames ? th_ceil_div(frames, chunk) * chunk : frames;
}

static void choose_chunks(Module m, Utterances *u) {
    ThInts sizes = m.z->chunk_size;
    u->chunk = pick(m, "chunk_size", sizes);
    for (int64_t i = 0; th_declaring(m.scope) && i < sizes.count; i++)
        if (padded_length(u->frames, sizes.items[i]) > padded_length(u->frames, u->chunk))
            u->chunk = sizes.items[i];
    int64_t context = pick(m, "left_context", m.z->left_context_frames);
    u->earlier_chunks = context == WHOLE ? WHOLE : th_max_int(context / u->chunk, 1);
}

/* A key is hidden if its chunk is too far from the middle of the query's window of chunks. Padding
 * lies infinitely far away. */
static ThTensor hide_other_chunks(ThScope s, const Utterances *u, const Frames *frames) {
    int64_t count = th_dim(frames->is_real, 1);
    double *numbers = TH_SCRATCH(s, double, count);
    for (int64_t t = 0; numbers && t < count; t++)
        numbers[t] = floor((double)t / (double)frames->chunk);
    double radius = (double)(u->earlier_chunks == WHOLE ? count : u->earlier_chunks) / 2;
    ThTensor chunks = th_reals(s, TH_SHAPE(count), numbers);
    ThTensor of_keys = th_select(frames->is_hidden, th_scalar(s, INFINITY), chunks);
    ThTensor middles = th_unsqueeze(th_offset(chunks, -radius), -1);
    return th_less(th_scalar(s, radius), th_abs(th_sub(of_keys, middles)));
}

static Frames describe_frames(Module m, const Utterances *u, const Stack *stack) {
    int64_t count = th_ceil_div(u->frames, stack->downsampling);
    float *is_real = TH_SCRATCH(m.scope, float, u->count *count);
    for (int64_t i = 0; is_real && i < u->count * count; i++)
        is_real[i] = i % count * stack->downsampling < u->lengths[i / count] ? 1 : 0;
    Frames frames = {stack, count,
                     th_constant(m.scope, TH_F32, TH_SHAPE(u->count, count, 1), is_real),
                     .offsets = encode_offsets(part(m, "encoder_pos"), count)};
    frames.is_hidden = th_equal(th_reshape(frames.is_real, TH_SHAPE(u->count, 1, 1, count)),
                                th_scalar(m.scope, 0));
    if (u->chunk != WHOLE) {
        frames.chunk = th_min_int(u->chunk / stack->downsampling, count);
        frames.is_hidden = hide_other_chunks(m.scope, u, &frames);
    }
    return frames;
}

/* [B, 1, D]. Some utterances lose the upper half of the maskable channels, and some all. */
static ThTensor feature_mask(ThScope s, const Utterances *u, const Stack *stack) {
    int64_t maskable = stack->width - stack->unmasked_width;
    if (!th_present(u->keeps_middle) || maskable == 0)
        return TH_NONE;
    ThTensor low = th_broadcast(th_scalar(s, 1), TH_SHAPE(u->count, 1, stack->unmasked_width));
    ThTensor middle = th_broadcast(u->keeps_middle, TH_SHAPE(u->count, 1, maskable / 2));
    ThTensor top = th_broadcast(u->keeps_top, TH_SHAPE(u->count, 1, maskable - maskable / 2));
    return th_concat(-1, TH_TENSORS(low, middle, top));
}

/* ---- Stacks ---- */

/* Layers come to count one after the other, within the first 4000 batches. */
static double layer_skip_rate(Module m, const Stack *stack, int64_t layer) {
    double span = 4000 / (double)(m.z->stack_count + 1), step = span / (double)stack->layers;
    double from = span * (double)(stack - m.z->stacks + 1) + step * (double)layer;
    double last_rate = 0.035 * sqrt((double)stack->downsampling);
    return scheduled(m, SCHEDULE({from, 0.5}, {from + step, last_rate}));
}

static ThTensor run_layers(Module m, const Utterances *u, const Stack *stack, ThTensor x) {
    Frames frames = describe_frames(m, u, stack);
    ThTensor kept = feature_mask(m.scope, u, stack);
    x = masked(x, kept);
    for (int64_t i = 0; i < stack->layers; i++) {
        Module layer = m; /* with the same `draw`, so that all begin alike */
        layer.scope = th_block(m.scope, "layers", i);
        x = masked(encoder_layer(layer, &frames, x, layer_skip_rate(m, stack, i)), kept);
    }
    return x;
}

/* A learned mean of each run of frames. The last frame is repeated to fill the last run. */
static ThTensor downsample(Module m, ThTensor x, int64_t factor) {
    int64_t utterances = th_dim(x, 0), frames = th_dim(x, 1), width = th_dim(x, 2);
    int64_t missing = th_ceil_div(frames, factor) * factor - frames;
    if (missing) {
        ThTensor last = th_slice(x, 1, frames - 1, 1);
        x = th_concat(1, TH_TENSORS(x, th_broadcast(last, TH_SHAPE(utterances, missing, width))));
    }
    ThTensor shares = th_softmax(parameter(m, "bias", TH_SHAPE(factor), TH_ZEROS));
    x = th_reshape(x, TH_SHAPE(utterances, -1, factor, width));
    /* In steps from the first frame, the shares' gradient is no difference of large sums. */
    ThTensor first = th_slice(x, 2, 0, 1), steps = th_sub(th_slice(x, 2, 1, factor - 1), first);
    steps = th_mul(steps, th_unsqueeze(th_slice(shares, 0, 1, factor - 1), -1));
    return trace_swapped(m, th_add(th_squeeze(first, 2), th_sum(steps, 2)), 0, 1);
}

static ThTensor run_stack(Module m, const Utterances *u, const Stack *stack, ThTensor x) {
    int64_t width = th_dim(x, -1), factor = stack->downsampling;
    x = stack->width < width ? th_slice(x, -1, 0, stack->width)
                             : th_pad(x, -1, 0, stack->width - width, 0);
    if (factor == 1)
        return run_layers(m, u, stack, x);
    ThTensor y = downsample(part(m, "downsample"), x, factor);
    y = run_layers(part(m, "encoder"), u, stack, y);
    y = th_slice(th_repeat(y, 1, factor), 1, 0, u->frames);
    return bypass(part(m, "out_combiner"), x, y, TH_NONE);
}

/* Each channel of the result comes from the last stack that has it. */
static ThTensor run_stacks(Module m, const Utterances *u, ThTensor x) {
    ThTensor outputs[MOST_STACKS], pieces[MOST_STACKS];
    for (int64_t i = 0; i < m.z->stack_count; i++) {
        Module stack = part(m, th_name("%d", (int)i).text);
        outputs[i] = x = trace_swapped(stack, run_stack(stack, u, &m.z->stacks[i], x), 0, 1);
    }
    int64_t piece_count = 0;
    for (int64_t i = m.z->stack_count - 1, taken = 0; i >= 0; i--) {
        int64_t width = m.z->stacks[i].width;
        if (width > taken)
            pieces[piece_count++] = th_slice(outputs[i], -1, taken, width - taken);
        taken = th_max_int(taken, width);
    }
    return th_concat(-1, pieces, piece_count);
}

/* ---- The whole ---- */

/* In the front end's frames. NULL after a mistake. */
static int64_t *read_lengths(Module root, ThTensor features, ThTensor feature_lens) {
    ThScope s = root.scope;
    long long count = th_dim(features, 0), frames = th_dim(features, 1), bins = th_dim(features, 2);
    th_require(s, bins == root.z->feature_dim,
               "the features have %lld bins, but feature_dim is %lld", bins,
               (long long)root.z->feature_dim);
    th_require(s, count > 0 && th_count(feature_lens) == count,
               "feature_lens must have an entry for each of the %lld utterances", count);
    int64_t *lengths = TH_SCRATCH(s, int64_t, count);
    for (long long i = 0; lengths && i < count; i++) {
        long long length = th_declaring(s) ? frames : (long long)th_value(feature_lens, i);
        th_require(s, length >= FEWEST_FRAMES && length <= frames,
                   "utterance %lld of the batch has %lld frames, but needs at least %d and at most "
                   "the %lld of \"features\"",
                   i, length, FEWEST_FRAMES, frames);
        lengths[i] = embedded_length(length);
    }
    return th_failed(s) ? NULL : lengths;
}

Encoded encode(Module root, ThTensor features, ThTensor feature_lens) {
    int64_t *lengths = read_lengths(root, features, feature_lens);
    if (!lengths)
        return (Encoded){features, feature_lens};
    ThTensor x = embed(part(root, "encoder_embed"), features);

    Module m = part(root, "encoder");
    Utterances u = {th_dim(x, 0), th_dim(x, 1), lengths, WHOLE, WHOLE};
    if (m.z->causal)
        choose_chunks(m, &u);
    u.keeps_middle = keep_utterances(m, "feature_mask1", u.count, 0.125);
    u.keeps_top = masked(u.keeps_middle, keep_utterances(m, "feature_mask2", u.count, 0.125));
    x = run_stacks(part(m, "encoders"), &u, x);
    x = trace_swapped(m, downsample(part(m, "downsample_output"), x, 2), 0, 1);

    for (int64_t i = 0; i < u.count; i++)
        lengths[i] = th_ceil_div(lengths[i], 2);
    return (Encoded){x, th_constant(m.scope, TH_I64, TH_SHAPE(u.count), lengths)};
}
