/* The pruned transducer loss (arXiv 2206.13236). A joiner that merely adds is cheap on the whole
 * lattice of frames and tokens. Its alignments choose a narrow window for each frame, and the real
 * joiner runs only there. Below, S = U + 1 counts the tokens emitted so far, from 0 to U. */
#include <float.h>

#include <trainhost/alignment.h>

#include "transducer.h"

/* ---- The simple loss ---- */

/* Logits [B, n, V], as exp(top) * weights. */
typedef struct Exponentials {
    ThTensor top, weights;
} Exponentials;

static Exponentials exponentials(ThTensor logits) {
    ThTensor top = th_stop_gradient(th_reduce(TH_OP_MAX, logits, -1, 1));
    return (Exponentials){top, th_exp(th_sub(logits, top))};
}

/* The log-softmax of am [B, T, V] + lm [B, S or 1, V] at `labels` [B, S, 2], as [B, T, S, 2]. Its
 * denominators are a product of matrices, so [B, T, S, V] is never made. */
static ThTensor log_softmax_of_sum(ThTensor am, ThTensor lm, ThTensor labels) {
    Exponentials a = exponentials(am), l = exponentials(lm);
    ThTensor sums = th_precise_matmul(a.weights, th_transpose(l.weights, 1, 2));
    ThTensor of_am = th_gather(am, 2, th_unsqueeze(th_flatten(labels, 1), 1));
    of_am = th_replace_axis(th_sub(of_am, a.top), 2, TH_SHAPE(th_dim(labels, 1), 2));
    ThTensor of_lm = th_unsqueeze(th_sub(th_gather(lm, 2, labels), l.top), 1);
    return th_sub(th_add(of_am, of_lm), th_unsqueeze(th_log(th_offset(sums, FLT_MIN)), 3));
}

/* Smoothed with what the decoder says alone, and the encoder with the batch's unigram model. */
static ThTensor simple_arcs(const Zipformer *z, ThTensor am, ThTensor lm, ThTensor labels) {
    ThTensor arcs = th_scale(log_softmax_of_sum(am, lm, labels), 1 - z->lm_scale - z->am_scale);
    if (z->lm_scale != 0) {
        ThTensor alone = th_unsqueeze(th_gather(th_log_softmax(lm), 2, labels), 1);
        arcs = th_add(arcs, th_scale(alone, z->lm_scale));
    }
    if (z->am_scale != 0) {
        ThTensor unigram = th_offset(th_mean_kept(th_mean_kept(th_softmax(lm), 1), 0), FLT_MIN);
        arcs = th_add(arcs, th_scale(log_softmax_of_sum(am, th_log(unigram), labels), z->am_scale));
    }
    return arcs;
}

/* ---- Pruning ---- */

/* Of x [B, T]: the least value from each frame on. */
static ThTensor least_from_here(ThTensor x) {
    int64_t frames = th_dim(x, 1);
    for (int64_t reach = 1; reach < frames; reach *= 2)
        x = th_minimum(x, th_pad(th_slice(x, 1, reach, frames - reach), 1, 0, reach, INFINITY));
    return x;
}

/* [B, T]: for each frame, the start of the window that loses the least of the alignments. */
static ThTensor likeliest_starts(ThTensor uses, int64_t width) {
    int64_t choices = th_dim(uses, 2) - width + 1;
    ThTensor blanks = th_at(uses, 3, 0), entering = th_pad(th_at(uses, 3, 1), 2, 1, 0, 0);
    ThTensor kept = th_slice(blanks, 2, 0, choices);
    for (int64_t i = 1; i < width; i++)
        kept = th_add(kept, th_slice(blanks, 2, i, choices));
    return th_cast(th_argmax(th_sub(kept, th_slice(entering, 2, 0, choices)), 2), TH_F32);
}

/* A frame passes at most width - 1 tokens. As in k2, the batch gets wider windows if it must. */
static int64_t window_width(const Zipformer *z, Encoded encoded, Transcripts text) {
    int64_t width = z->prune_range;
    for (int64_t i = 0; i < th_count(text.lengths); i++) {
        int64_t frames = th_max_int((int64_t)th_value(encoded.lengths, i), 1);
        width = th_max_int(width, 1 + th_ceil_div((int64_t)th_value(text.lengths, i), frames));
    }
    return th_min_int(width, th_dim(text.tokens, 1) + 1);
}

/* int64 [B, T, width]. So that an alignment remains, the windows go from the first token to the
 * last, never back, and each overlaps the one before. */
static ThTensor choose_windows(ThTensor uses, ThTensor frame_lens, ThTensor token_lens,
                               int64_t width) {
    ThScope s = th_scope_of(uses);
    int64_t frames = th_dim(uses, 1);
    ThTensor last = th_relu(th_cast(th_offset(token_lens, (double)(1 - width)), TH_F32));
    ThTensor is_free = th_before(th_offset(frame_lens, -1), frames);
    ThTensor starts = th_select(is_free, likeliest_starts(uses, width), th_unsqueeze(last, 1));
    /* No window may gain on one that moves as fast as is allowed. */
    ThTensor fastest = th_scale(th_arange(s, frames), (double)(width - 1));
    ThTensor lag = th_relu(least_from_here(th_sub(fastest, least_from_here(starts))));
    return th_add(th_unsqueeze(th_cast(th_sub(fastest, lag), TH_I64), 2), th_arange(s, width));
}

/* From x [B, S, n] to [B, T, width, n]. */
static ThTensor in_windows(ThTensor x, ThTensor windows) {
    ThTensor rows = th_gather(x, 1, th_unsqueeze(th_flatten(windows, 1), 2));
    return th_replace_axis(rows, 1, TH_SHAPE(th_dim(windows, 1), th_dim(windows, 2)));
}

/* The lattice [B, T, S, 2], with no arc outside the windows. */
static ThTensor pruned_arcs(ThTensor logits, ThTensor labels, ThTensor windows) {
    int64_t states = th_dim(labels, 1);
    ThTensor arcs = th_gather(th_log_softmax(logits), 3, in_windows(labels, windows));
    arcs = th_scatter_add(arcs, 2, th_unsqueeze(windows, 3), states);
    ThTensor state = th_arange(th_scope_of(arcs), states);
    ThTensor is_inside = th_minimum(th_less_equal(th_slice(windows, 2, 0, 1), state),
                                    th_less_equal(state, th_reduce(TH_OP_MAX, windows, 2, 1)));
    return th_select(th_unsqueeze(is_inside, 3), arcs, th_like(arcs, -INFINITY));
}

/* ---- Both ---- */

void add_transducer_losses(Module root, Encoded encoded, Transcripts text, Shares shares) {
    const Zipformer *z = root.z;
    Transducer weights = transducer_parameters(root);
    ThTensor next = th_ended_tokens(text.tokens, text.lengths);
    int64_t states = th_dim(next, 1);
    ThTensor labels = th_pad(th_unsqueeze(next, 2), 2, 1, 0, 0); /* the blank, and the next token */
    ThTensor previous = th_slice(th_pad(next, 1, 1, 0, 0), 1, 0, states);
    ThTensor decoded = decode(root, weights, previous, z->context_size - 1);

    ThTensor am = scaled_linear(part(root, "simple_am_proj"), encoded.frames, z->vocab_size,
                                PROJECTION_SCALE);
    ThTensor lm =
        scaled_linear(part(root, "simple_lm_proj"), decoded, z->vocab_size, PROJECTION_SCALE);
    ThTransducerLoss simple =
        th_transducer_loss(simple_arcs(z, am, lm, labels), encoded.lengths, text.lengths);

    ThTensor windows =
        choose_windows(simple.uses, encoded.lengths, text.lengths, window_width(z, encoded, text));
    ThTensor frames = th_unsqueeze(project_frames(root, encoded.frames), 2);
    ThTensor logits = join(weights, frames, in_windows(project_decoded(weights, decoded), windows));
    th_trace(part(root, "joiner").scope, logits);
    ThTransducerLoss pruned =
        th_transducer_loss(pruned_arcs(logits, labels, windows), encoded.lengths, text.lengths);

    /* Early windows are arbitrary, so the pruned loss comes in slowly. Validation has the final
     * weights throughout, so that its losses compare. */
    double warm = th_training(root.scope) ? warmth(root) : 1;
    add_loss(root, shares, "simple_loss", th_sum_all(simple.losses),
             1 - warm * (1 - z->simple_loss_scale));
    add_loss(root, shares, "pruned_loss", th_sum_all(pruned.losses), 0.1 + 0.9 * warm);
}
