/* VideoMAE: a video transformer that learns by filling in hidden cubes, and then classifies.
 *
 *   videomae.c   options and the plugin's table     pretraining.c  encoder, decoder and their loss
 *   cubes.c      pixels, cubes and tokens           classifier.c   the classifier and its loss
 *   masks.c      which cubes are hidden             augment.c      erasing, mixup and cutmix
 *   layouts.c    other programs' weight files       predict.c      pictures, features and scores */
#ifndef VIDEOMAE_H
#define VIDEOMAE_H

#include <trainhost/model.h>
#include <trainhost/random.h>
#include <trainhost/transformer.h>

#define NORM_EPSILON 1e-6
#define IMAGENET_MEAN 0.485, 0.456, 0.406
#define IMAGENET_DEVIATION 0.229, 0.224, 0.225

enum { MASK_TUBE, MASK_RANDOM, MASK_TABLE, MASK_TABLE_MAGVIT, MASK_TABLE_MASKVIT };

typedef struct Stack {
    int64_t width, depth, heads;
} Stack;

typedef struct VideoMae {
    int64_t img_size, patch_size, num_frames, tubelet_size;
    int64_t encoder_embed_dim, encoder_depth, encoder_num_heads;
    int64_t decoder_embed_dim, decoder_depth, decoder_num_heads;
    double mlp_ratio, drop_path_rate;
    bool qkv_bias, k_bias, normlize_target;
    int64_t mask_type;
    double mask_ratio;
    int64_t num_classes, embed_dim, depth, num_heads;
    double init_scale, fc_drop_rate, smoothing;
    double mixup, cutmix, mixup_prob, mixup_switch_prob, reprob;

    const ThHost *host;
    Stack encoder;                        /* of whichever model this is */
    int64_t grid, places, slices, tokens; /* a slice of time has grid * grid places */
    int64_t cube_pixels;
    float *encoder_positions, *decoder_positions;
} VideoMae;

/* ---- cubes.c ---- */

/* [clips, tokens, 3, cube_pixels], as the batch has them: bytes, or normalised floats. Each view
 * of a sample is a clip of its own. */
ThTensor read_cubes(const VideoMae *m, ThScope s);
/* Such cubes as the network reads them, and as colours in [0, 1]. */
ThTensor normalised(ThTensor cubes);
ThTensor colours(ThTensor cubes);
/* The differences of the colours from each channel's first, which are exact in a flat cube. */
ThTensor colour_changes(ThTensor cubes);
ThTensor pick_cubes(ThTensor cubes, ThTensor index);
/* From cubes to [clips, frames, height, width, 3]. */
ThTensor join_cubes(const VideoMae *m, ThTensor cubes);

/* [tokens, width]; NULL without memory. */
float *make_positions(int64_t tokens, int64_t width);
/* From normalised cubes to the last block's tokens. `index` says which they are, or is TH_NONE. */
ThTensor run_encoder(const VideoMae *m, ThScope s, ThTransformer blocks, ThTensor cubes,
                     ThTensor index);
ThTransformer block_settings(const VideoMae *m, int64_t heads);

/* ---- masks.c ---- */

typedef struct Masks {
    ThTensor order; /* [clips, tokens]: the visible tokens, then the hidden ones, each ascending */
    int64_t visible, hidden; /* the most that a clip may have */
    int64_t hidden_total;
    /* Only if those vary from clip to clip: each one's visible count [clips], and for each place of
     * `order` whether it is visible [clips, tokens, 1]. */
    ThTensor lengths, is_visible;
} Masks;

ThStatus check_masking(const VideoMae *m, ThError *error);
Masks choose_masks(const VideoMae *m, ThScope s, int64_t clips);

/* ---- pretraining.c ---- */

void pretrain(const VideoMae *m, ThScope s);
/* The encoder's tokens with nothing hidden. */
ThTensor encode_whole(const VideoMae *m, ThScope s, ThTensor cubes);
/* The last `masks.hidden` cubes of the order, [clips, hidden, cube_pixels * 3], in the target's
 * units. */
ThTensor predict_hidden(const VideoMae *m, ThScope s, ThTensor cubes, Masks masks);
/* That prediction as cubes of colours. */
ThTensor predicted_colours(const VideoMae *m, ThTensor prediction, ThTensor cubes, Masks masks);

/* ---- classifier.c and augment.c ---- */

typedef struct Classified {
    ThTensor tokens, features, logits; /* of each clip */
    ThTensor log_probabilities;        /* of each sample: its views' probabilities are averaged */
} Classified;

Classified classify(const VideoMae *m, ThScope s, ThTensor normalised_cubes);
void finetune(const VideoMae *m, ThScope s);
/* The class's name from the dataset, or else its number. */
ThName class_name(const VideoMae *m, int64_t index);

ThTensor erase_boxes(const VideoMae *m, ThScope s, ThTensor normalised_cubes);
/* Blends the batch with itself reversed: normalised cubes and targets [clips, classes] alike. */
void mix_batch(const VideoMae *m, ThScope s, ThTensor *cubes, ThTensor *targets);

/* ---- layouts.c ---- */

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error);
ThStatus export_weights(const void *self, const char *format, ThWeights *weights, ThError *error);

/* ---- predict.c ---- */

typedef struct PredictOptions {
    int64_t batch_size, pictures, format, zoom;
    double fps;
    bool tokens;
} PredictOptions;

enum { PREDICT_OPTIONS = 6 };
extern const ThOption predict_options[PREDICT_OPTIONS];
ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error);
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error);

#endif
