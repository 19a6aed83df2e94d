/* The masked autoencoder of DreamDiffusion's first stage. A token is `patch_size` samples of every
 * channel. Shapes: B windows, C channels, T samples, N tokens, V of them visible. */
#ifndef EEG_MAE_H
#define EEG_MAE_H

#include <trainhost/model.h>
#include <trainhost/transformer.h>

#define IMAGE_PREFIX "nature_img_"

typedef struct Mae {
    int64_t in_chans, time_len, patch_size;
    int64_t embed_dim, depth, num_heads;
    int64_t decoder_embed_dim, decoder_depth, decoder_num_heads;
    double mlp_ratio;

    double mask_ratio, focus_rate;
    ThInts focus_range;

    bool use_nature_img_loss;
    double img_recon_weight;
    int64_t img_feature_channels, img_feature_size;
    const char *img_encoder_weights;

    const ThHost *host;
    int64_t tokens, visible_tokens;
} Mae;

/* ---- masking.c ---- */

/* Drawn on the host, so that counts may depend on it. */
typedef struct Masking {
    const int64_t *order; /* [B, N]: each window's visible tokens, then its hidden ones */
    /* [B, 1 + V]: what the encoder takes of the class row and the tokens that follow it */
    ThTensor encoder_rows;
    /* [B, 1 + N]: where the decoder finds each row in the latent; 1 + V stands for a hidden one */
    ThTensor decoder_rows;
    ThTensor is_hidden; /* bool [B, N] */
} Masking;

/* `order` is NULL after a mistake. */
Masking draw_masking(const Mae *mae, ThScope s, int64_t windows);

/* ---- network.c ---- */

/* The input "eeg", [B, C, T]. */
ThTensor read_signal(const Mae *mae, ThScope s);
/* From [B, C, T] to the decoder's layout, [B, N, patch_size * C], and back. */
ThTensor to_patches(const Mae *mae, ThTensor signal);
ThTensor from_patches(const Mae *mae, ThTensor patches);

/* The latent, [B, 1 + V, embed_dim]. */
ThTensor encode_visible(const Mae *mae, ThScope s, ThTensor signal, ThTensor encoder_rows);
/* The encoder as later stages use it: [B, N, embed_dim], or [B, embed_dim] if pooled. */
ThTensor encode_whole(const Mae *mae, ThScope s, ThTensor signal, bool pooled);

typedef struct Decoder {
    const char *prefix; /* of its parameters' names */
    int64_t depth;
} Decoder;

/* [B, 1 + N, decoder_embed_dim], after the norm. */
ThTensor decode(const Mae *mae, ThScope s, Decoder decoder, ThTensor latent, ThTensor decoder_rows);
ThTensor predict_patches(const Mae *mae, ThScope s, ThTensor latent, ThTensor decoder_rows);

/* ---- loss.c, images.c ---- */

void forward(const void *self, ThScope s);

/* The field that holds the image loss's targets, or what they are computed from. */
const char *image_field(const Mae *mae);
ThShape image_shape(const Mae *mae, int64_t windows);
void add_image_loss(const Mae *mae, ThScope s, ThTensor latent, ThTensor decoder_rows);

/* ---- weights.c, predict.c ---- */

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error);

typedef struct Prediction {
    bool global_pool;
    int64_t batch_size, plot_start, plot_windows, plot_channels;
} Prediction;

enum { PREDICTION_OPTIONS = 5 };
extern const ThOption prediction_options[PREDICTION_OPTIONS];

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error);
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error);

#endif
