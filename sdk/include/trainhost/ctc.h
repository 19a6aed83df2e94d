/* Connectionist temporal classification. Token 0 is the blank. */
#ifndef TRAINHOST_CTC_H
#define TRAINHOST_CTC_H

#include "ops.h"

/* Stands for the logarithm of 0, without making NaN of a gradient. */
#define TH_CTC_NEVER (-1e30)

/* x [batch, n], moved `by` places towards the end of each row. */
static inline ThTensor th_ctc_shift(ThTensor x, int64_t by, double filler) {
    ThTensor front = th_broadcast(th_like(x, filler), TH_SHAPE(th_dim(x, 0), by));
    return th_slice(th_concat(1, TH_TENSORS(front, x)), 1, 0, th_dim(x, 1));
}

/* Over the first axis. */
static inline ThTensor th_ctc_log_sum(ThTensor terms) {
    ThTensor top = th_stop_gradient(th_max(terms, 0));
    return th_add(top, th_log(th_sum(th_exp(th_sub(terms, top)), 0)));
}

/* The loss of each utterance, [batch]: infinite if it has too few frames for its tokens.
 * `log_probs` is [batch, frames, vocabulary], `tokens` int64 [batch, U], and the lengths int64. */
static inline ThTensor th_ctc_loss(ThTensor log_probs, ThTensor tokens, ThTensor frame_lens,
                                   ThTensor token_lens) {
    ThScope s = th_scope_of(log_probs);
    int64_t batch = th_dim(tokens, 0), states = 2 * th_dim(tokens, 1) + 1;
    ThTensor never = th_scalar(s, TH_CTC_NEVER), zero = th_scalar(s, 0);
    ThTensor is_token = th_less(th_arange(s, states / 2), th_unsqueeze(token_lens, 1));
    tokens = th_unsqueeze(th_select(is_token, tokens, th_like(tokens, 0)), 2);
    ThTensor pairs = th_concat(2, TH_TENSORS(th_zeros(s, TH_I64, th_shape(tokens)), tokens));
    ThTensor labels =
        th_concat(1, TH_TENSORS(th_flatten(pairs, 1), th_zeros(s, TH_I64, TH_SHAPE(batch, 1))));
    ThTensor jump_cost = th_select(th_equal(labels, th_ctc_shift(labels, 2, 0)), never, zero);
    ThTensor scores = th_gather(log_probs, 2, th_unsqueeze(labels, 1)),
             state = th_arange(s, states);

    ThTensor paths =
        th_broadcast(th_select(th_equal(state, th_like(state, 0)), zero, never), th_shape(labels));
    for (int64_t t = 0; t < th_dim(log_probs, 1); t++) {
        ThTensor steps = th_ctc_shift(paths, 1, TH_CTC_NEVER);
        ThTensor jumps = th_add(th_ctc_shift(paths, 2, TH_CTC_NEVER), jump_cost);
        ThTensor ways =
            th_reshape(th_concat(0, TH_TENSORS(paths, steps, jumps)), TH_SHAPE(3, batch, states));
        ThTensor is_real = th_unsqueeze(th_less(th_like(frame_lens, (double)t), frame_lens), 1);
        paths = th_select(is_real, th_add(th_ctc_log_sum(ways), th_at(scores, 1, t)), paths);
    }
    ThTensor last = th_unsqueeze(th_scale(token_lens, 2), 1);
    ThTensor ends =
        th_concat(1, TH_TENSORS(th_gather(paths, 1, last),
                                th_gather(th_ctc_shift(paths, 1, TH_CTC_NEVER), 1, last)));
    ThTensor total = th_ctc_log_sum(th_transpose(ends, 0, 1));
    return th_select(th_less(total, th_scale(never, 0.5)), th_scalar(s, INFINITY), th_neg(total));
}

#endif
