/* A training pass: the error on the hidden tokens, and the metrics. */
#include "eeg_mae.h"

/* The first value goes first, so that a constant row becomes exactly zero. */
static ThTensor centre_rows(ThTensor x) {
    x = th_sub(x, th_slice(x, 1, 0, 1));
    return th_sub(x, th_mean_kept(x, 1));
}

static ThTensor row_lengths(ThTensor x) {
    return th_sqrt(th_sum(th_square(x), 1));
}

/* Pearson's, of each window's values; 0 where either side is constant. */
static ThTensor correlations(ThTensor a, ThTensor b) {
    a = centre_rows(th_flatten(th_cast(th_stop_gradient(a), TH_F32), 1));
    b = centre_rows(th_flatten(b, 1));
    ThTensor lengths = row_lengths(a);
    lengths = th_mul(lengths, row_lengths(b));
    ThTensor zero = th_like(lengths, 0);
    ThTensor quotient = th_div(th_sum(th_mul(a, b), 1), lengths);
    return th_select(th_equal(lengths, zero), zero, quotient);
}

/* The squared error of predicting zero. It serves as a count, so the host must know it. */
static double hidden_energy(const Mae *mae, ThTensor signal, const int64_t *order) {
    int64_t windows = th_dim(signal, 0);
    double energy = 0;
    for (int64_t window = 0; window < windows; window++)
        for (int64_t channel = 0; channel < mae->in_chans; channel++)
            for (int64_t i = mae->visible_tokens; i < mae->tokens; i++) {
                int64_t first = (window * mae->in_chans + channel) * mae->time_len +
                                order[window * mae->tokens + i] * mae->patch_size;
                for (int64_t j = 0; j < mae->patch_size; j++) {
                    double value = th_value(signal, first + j);
                    energy += value * value;
                }
            }
    return energy;
}

static void add_hidden_loss(const Mae *mae, ThScope s, ThTensor signal, ThTensor predicted,
                            const int64_t *order) {
    ThTensor tokens = th_constant(s, TH_I64, TH_SHAPE(th_dim(signal, 0), mae->tokens), order);
    ThTensor hidden = th_slice(tokens, 1, mae->visible_tokens, mae->tokens - mae->visible_tokens);
    ThTensor target = th_pick_tokens(to_patches(mae, signal), hidden);
    predicted = th_pick_tokens(predicted, hidden);
    ThTensor error = th_sum_all(th_square(th_sub(predicted, target)));
    /* Only beside a second term is it worth a column of its own. */
    th_loss_term(s, mae->use_nature_img_loss ? "eeg_loss" : NULL, error, (double)th_count(target),
                 1);
    th_mean_metric(s, "cor_hidden", correlations(predicted, target));
    /* Reading every value on the host would hold up a GPU's training steps. */
    if (!th_training(s)) {
        double energy = hidden_energy(mae, th_input(s, "eeg"), order);
        th_metric(s, "relative_error", error, isfinite(energy) ? energy : 0);
    }
}

void forward(const void *self, ThScope s) {
    const Mae *mae = self;
    ThTensor signal = read_signal(mae, s);
    Masking masking = draw_masking(mae, s, th_dim(signal, 0));
    if (!masking.order)
        return;
    ThTensor latent = encode_visible(mae, s, signal, masking.encoder_rows);
    ThTensor predicted = predict_patches(mae, s, latent, masking.decoder_rows);

    ThTensor first_channel = th_at(from_patches(mae, predicted), 1, 0);
    th_mean_metric(s, "cor", correlations(first_channel, th_at(signal, 1, 0)));
    if (mae->visible_tokens < mae->tokens)
        add_hidden_loss(mae, s, signal, predicted, masking.order);
    else /* gradients of zero, as upstream has them, and not none: weight decay goes on */
        th_mean_loss(s, th_scale(predicted, 0));
    if (mae->use_nature_img_loss)
        add_image_loss(mae, s, latent, masking.decoder_rows);
}
