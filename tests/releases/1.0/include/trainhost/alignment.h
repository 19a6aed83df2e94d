/* Losses that sum over all the ways to align tokens with frames. Token 0 is the blank.
 * `tokens` is int64 [batch, U], and `frame_lens` and `token_lens` are integers [batch]. */
#ifndef TRAINHOST_ALIGNMENT_H
#define TRAINHOST_ALIGNMENT_H

#include "ops.h"

/* [batch, count]: whether a position lies before the sequence's length. */
static inline ThTensor th_before(ThTensor lengths, int64_t count) {
    return th_less(th_arange(th_scope_of(lengths), count), th_unsqueeze(lengths, 1));
}

/* [batch, U + 1]: each row's tokens, then blanks, whatever it was padded with. */
static inline ThTensor th_ended_tokens(ThTensor tokens, ThTensor token_lens) {
    ThTensor is_token = th_before(token_lens, th_dim(tokens, 1));
    return th_pad(th_select(is_token, tokens, th_like(tokens, 0)), 1, 0, 1, 0);
}

/* Connectionist temporal classification: the loss of each sequence, given `log_probs`
 * [batch, frames, vocabulary]. With too few frames it is infinite, and its gradient 0. */
static inline ThTensor th_ctc_loss(ThTensor log_probs, ThTensor tokens, ThTensor frame_lens,
                                   ThTensor token_lens) {
    /* The states are a blank before each token, the tokens, a last blank, and the end. A step
     * scores its state and then moves on; an extra one in front chooses where to start. */
    ThTensor pairs = th_pad(th_unsqueeze(th_ended_tokens(tokens, token_lens), 2), 2, 1, 0, 0);
    ThTensor labels = th_flatten(pairs, 1), ends = th_offset(th_scale(token_lens, 2), 1);
    int64_t states = th_dim(labels, 1);
    ThTensor open = th_like(log_probs, 0), closed = th_like(log_probs, -INFINITY);
    ThTensor walk = th_unsqueeze(th_select(th_before(ends, states), open, closed), 2);
    ThTensor repeats = th_equal(labels, th_slice(th_pad(labels, 1, 0, 2, 0), 1, 2, states));
    ThTensor jump = th_select(th_unsqueeze(repeats, 2), closed, walk);
    ThTensor moves = th_unsqueeze(th_concat(2, TH_TENSORS(walk, walk, jump)), 1);
    ThTensor scores = th_pad(th_gather(log_probs, 2, th_unsqueeze(labels, 1)), 1, 1, 0, 0);
    ThTensor arcs = th_add(th_unsqueeze(scores, 3), moves);
    return th_neg(th_trellis(arcs, th_offset(frame_lens, 1), ends).total);
}

typedef struct ThTransducerLoss {
    ThTensor losses; /* [batch] */
    ThTensor uses;   /* as `arcs`: the chance that an alignment takes each */
} ThTransducerLoss;

/* The loss of a transducer. `arcs` is [batch, frames, U + 1, 2]: at a frame and after so many
 * tokens, the log-probability of the blank, which moves to the next frame, and of the next token,
 * which stays. Every alignment ends with the blank of the last frame. */
static inline ThTransducerLoss th_transducer_loss(ThTensor arcs, ThTensor frame_lens,
                                                  ThTensor token_lens) {
    int64_t batch = th_dim(arcs, 0), frames = th_dim(arcs, 1), states = th_dim(arcs, 2);
    ThTensor is_real = th_reshape(th_before(frame_lens, frames), TH_SHAPE(batch, frames, 1, 1));
    arcs = th_select(is_real, arcs, th_like(arcs, -INFINITY));
    /* Both arcs lead to the next diagonal, so those are the trellis's steps. Padded rows that are
     * read as one shorter each start one place later, and that turns diagonals into columns. */
    int64_t steps = frames + states - 1;
    ThTensor rows = th_pad(th_transpose(arcs, 1, 2), 2, 0, states, -INFINITY);
    rows =
        th_slice(th_reshape(rows, TH_SHAPE(batch, states * (steps + 1), 2)), 1, 0, states * steps);
    ThTensor skewed = th_transpose(th_reshape(rows, TH_SHAPE(batch, states, steps, 2)), 1, 2);
    ThPaths paths = th_trellis(skewed, th_add(frame_lens, token_lens), token_lens);

    rows = th_reshape(th_transpose(paths.uses, 1, 2), TH_SHAPE(batch, states * steps, 2));
    rows = th_reshape(th_pad(rows, 1, 0, states, 0), TH_SHAPE(batch, states, steps + 1, 2));
    return (ThTransducerLoss){th_neg(paths.total),
                              th_transpose(th_slice(rows, 2, 0, frames), 1, 2)};
}

#endif
