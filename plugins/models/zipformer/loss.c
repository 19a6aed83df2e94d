/* The losses. Each is summed over the utterances, and reported for a frame. */
#include "transducer.h"

double warmth(Module root) {
    int64_t step = th_pass(root.scope)->steps_done + 1;
    return step < root.z->warm_step ? (double)step / (double)root.z->warm_step : 1;
}

ThTensor ctc_log_probs(Module root, ThTensor frames) {
    Module m = part(root, "ctc_output");
    ThTensor logits =
        linear(part(m, "1"), drop_elements(part(m, "0"), frames, 0.1), m.z->vocab_size);
    ThTensor log_probs = th_trace(m.scope, th_log_softmax(logits));
    th_output(m.scope, CTC_LOG_PROBS, log_probs);
    return log_probs;
}

/* As icefall counts them, which is not quite the encoder's output. */
static double count_frames(ThTensor feature_lens) {
    double frames = 0;
    for (int64_t i = 0; i < th_count(feature_lens); i++)
        frames += floor(th_value(feature_lens, i) / 4);
    return frames;
}

static Transcripts read_transcripts(Module root, int64_t utterances) {
    ThScope s = root.scope;
    Transcripts text = {th_input(s, "tokens"), th_input(s, "token_lens")};
    long long room = th_dim(text.tokens, 1), last = root.z->vocab_size - 1;
    th_require(s, th_dim(text.tokens, 0) == utterances && th_count(text.lengths) == utterances,
               "tokens and token_lens must have an entry for each of the %lld utterances",
               (long long)utterances);
    for (long long i = 0; i < utterances && !th_failed(s) && !th_declaring(s); i++) {
        long long length = (long long)th_value(text.lengths, i);
        th_require(s, length >= 0 && length <= room,
                   "token_lens has %lld, but a row of tokens holds from 0 to %lld", length, room);
        for (int64_t j = 0; j < length && !th_failed(s); j++) {
            long long token = (long long)th_value(text.tokens, i * room + j);
            th_require(s, token >= 1 && token <= last,
                       "utterance %lld of the batch has the token %lld, but vocab_size allows 1 to "
                       "%lld; 0 is the blank",
                       i, token, last);
        }
    }
    return text;
}

/* ---- Consistency regularisation: the batch holds each utterance twice, in its two halves ---- */

/* Of an int64 input. It is a constant, so th_value still reads it. */
static ThTensor twice(ThScope s, ThTensor input) {
    ThShape shape = th_shape(input);
    int64_t count = th_count(input), *values = TH_SCRATCH(s, int64_t, 2 * count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = values[count + i] = (int64_t)th_value(input, i);
    shape.dims[0] *= 2;
    return th_constant(s, TH_I64, shape, values);
}

/* The divergence of each view from the other, which is held constant, over the real frames. */
static ThTensor inconsistency(ThScope s, ThTensor log_probs, ThTensor lengths) {
    ThTensor fixed = th_stop_gradient(log_probs);
    ThTensor other = th_concat(0, TH_TENSORS(th_chunk(fixed, 0, 2, 1), th_chunk(fixed, 0, 2, 0)));
    ThTensor divergence = th_sum(th_mul(th_exp(other), th_sub(other, log_probs)), -1);
    ThTensor is_real = th_before(lengths, th_dim(log_probs, 1));
    return th_sum_all(th_select(is_real, divergence, th_scalar(s, 0)));
}

/* ---- The whole ---- */

void add_loss(Module root, Shares shares, const char *name, ThTensor sum, double weight) {
    sum = th_scale(sum, 1 / (double)shares.views);
    th_metric(root.scope, name, sum, shares.frames);
    th_loss_term(root.scope, NULL, sum, TH_PLAIN_SUM, weight);
}

static void add_ctc_losses(Module root, Encoded encoded, Transcripts text, Shares shares) {
    ThTensor log_probs = ctc_log_probs(root, encoded.frames);
    ThTensor losses = th_ctc_loss(log_probs, text.tokens, encoded.lengths, text.lengths);
    add_loss(root, shares, "ctc_loss", th_sum_all(losses), root.z->ctc_loss_scale);
    if (shares.views == 2)
        add_loss(root, shares, "cr_loss", inconsistency(root.scope, log_probs, encoded.lengths),
                 root.z->cr_loss_scale * warmth(root));
}

void forward(const void *self, ThScope s) {
    Module root = root_module(self, s);
    ThTensor features = th_input(s, "features"), feature_lens = th_input(s, "feature_lens");
    Transcripts text = read_transcripts(root, th_dim(features, 0));
    /* Outside training the two views would be the same, and so is the result with one. */
    Shares shares = {root.z->use_cr_ctc && th_training(s) ? 2 : 1, count_frames(feature_lens)};
    if (shares.views == 2) {
        ThTensor second = th_optional_input(s, "second_features");
        features = th_concat(0, TH_TENSORS(features, th_present(second) ? second : features));
        feature_lens = twice(s, feature_lens);
        text = (Transcripts){twice(s, text.tokens), twice(s, text.lengths)};
    }
    Encoded encoded = encode(root, features, feature_lens);
    if (th_failed(s))
        return;
    th_metric(s, "frames", th_scalar(s, shares.frames), TH_PLAIN_SUM);
    th_output(s, ENCODED_LENGTHS, encoded.lengths);
    if (root.z->use_transducer)
        add_transducer_losses(root, encoded, text, shares);
    if (root.z->use_ctc)
        add_ctc_losses(root, encoded, text, shares);
}
