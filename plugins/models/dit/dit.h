/* A video diffusion transformer with pyramidal flow matching: Pyramid-Flow's miniFLUX and MMDiT
 * (arXiv 2410.05954). Inside the plugin, frames are [..., frames, height, width, channels]. */
#ifndef DIT_DIT_H
#define DIT_DIT_H

#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { STAGES = 3, PATCH = 2 };
/* The smallest stage must still hold whole patches. */
enum { SIZE_MULTIPLE = PATCH << (STAGES - 1) };

enum { MODEL_AUTO, MODEL_FLUX, MODEL_MMDIT };
enum { TIME_ROPE, TIME_SINCOS };
enum { VISION_AUTO, VISION_LATENTS, VISION_PIXELS };
enum { TEXT_AUTO, TEXT_FEATURES, TEXT_CAPTIONS };

/* One of the three flows, each from noisier and smaller frames to cleaner and larger ones. */
typedef struct Stage {
    double start_noise, end_noise;
    double start_time, end_time;
    double alpha, beta; /* on entering it, the sampler takes alpha * frames + beta * noise */
} Stage;

/* An architecture as it was published. */
typedef struct Variant {
    const char *name, *class_name;
    int64_t num_layers, num_single_layers, num_attention_heads, pooled_projection_dim;
    int64_t patch_size; /* miniFLUX calls it 1, and counts a whole patch in in_channels */
    double qk_epsilon;
    double image_mean, image_deviation; /* of the VAE's first frame */
} Variant;

typedef struct Dit {
    int64_t model_name, in_channels, num_layers, num_single_layers;
    int64_t num_attention_heads, attention_head_dim;
    ThInts axes_dims_rope;
    int64_t joint_attention_dim, pooled_projection_dim;
    bool use_temporal_causal, interp_condition_pos;
    int64_t caption_projection_dim, sample_size, pos_embed_max_size;

    /* Keys of upstream's config.json that are only checked. */
    const char *_class_name;
    int64_t patch_size, qk_norm, pos_embed_type, temp_pos_embed_type;
    bool add_temp_pos_embed;

    ThInts stages, sample_ratios;
    ThFloats stage_range;
    double timestep_shift, scheduler_gamma, cfg_rate;
    bool use_temporal_pyramid;
    int64_t frame_per_unit, max_temporal_length, video_sync_group;
    double corrupt_ratio;

    ThInts latent_size;
    int64_t vision, pixel_patch;
    int64_t text, caption_layers, caption_vocabulary, caption_length;
    const char *encoders;
    int64_t vae_tile;

    /* Derived by `start`. */
    const ThHost *host;
    const Variant *variant;
    int64_t width, channels;
    int64_t rope_axes[3];
    ThShape clip; /* [frames, height, width] of the longest training clip, in latent pixels */
    Stage stage[STAGES];
} Dit;

/* ---- variants.c ---- */

static inline void settle(int64_t *option, int64_t value) {
    if (*option == TH_UNSET_INT)
        *option = value;
}

/* Chooses the architecture, and gives the sizes that were left out their published values. */
ThStatus settle_variant(Dit *dit, ThError *error);
int64_t in_channels_for(const Dit *dit, int64_t channels);

/* ---- pyramid.c ---- */

void plan_stages(Dit *dit);
double stage_time(const Stage *stage, double progress);
/* Averages each 2x2 block, this many times over. */
ThTensor shrink(ThTensor frames, int64_t times);
ThTensor enlarge(ThTensor frames);
/* Between [batch, channels, frames, height, width], as in files, and the plugin's own order. */
ThTensor channels_last(ThTensor latents);
ThTensor channels_first(ThTensor frames);

/* A unit is what the model makes at once: frame 0, then frame_per_unit frames at a time. Without
 * the temporal pyramid, unit 0 is the whole clip. */
typedef struct Unit {
    int64_t first, count;
} Unit;

Unit unit_frames(const Dit *dit, int64_t unit, int64_t clip_frames);
int64_t units_in(const Dit *dit, int64_t clip_frames);

/* One sample as the transformer takes it: runs of frames, oldest first, ending with the target. */
typedef struct Sample {
    ThTensor runs[STAGES + 1];
    int64_t run_count;
    double time;
} Sample;

/* The frames of `clip` before a unit, the older ones smaller. The target is still to be added. */
Sample history_of(const Dit *dit, ThTensor clip, int64_t unit, int64_t stage);

/* ---- latents.c ---- */

/* From a VAE's values to the flow's, and back, for [batch, frames, height, width, channels] that
 * start with a clip's first frame. */
ThTensor normalise_latents(const Dit *dit, ThTensor frames);
ThTensor denormalise_latents(const Dit *dit, ThTensor frames);

/* ---- pixels.c ---- */

/* Between bytes [..., height, width, 3] and values in [-1, 1] with pixel_patch squared as many
 * channels and as few positions. */
ThTensor pack_pixels(const Dit *dit, ThTensor video);
ThTensor unpack_pixels(const Dit *dit, ThTensor frames);

/* ---- text.c ---- */

/* The prompts of a batch, end to end and without padding. */
typedef struct Text {
    ThTensor tokens; /* [tokens, joint_attention_dim] */
    ThTensor pooled; /* [samples, pooled_projection_dim] */
    const int64_t *lengths;
} Text;

/* Sample i takes row rows[i] of the batch's prompt tensors. Past their end, the rows go on into
 * the tensors whose names start with `other`; that may be NULL if none does. */
Text text_from_features(const Dit *dit, ThScope s, const char *other, const int64_t *rows,
                        int64_t count);
Text text_from_captions(const Dit *dit, ThScope s, const char *const *captions, int64_t count);

/* ---- packing.c ---- */

/* Samples differ in length, so their tokens lie end to end; `segments` say where each starts. */
typedef struct Packing {
    ThTensor patches; /* of all video tokens */
    ThTensor text_segments, video_segments, target_segments;
    /* In the joint sequence each sample has its text, then its video. */
    ThTensor to_joint;                           /* from all text followed by all video */
    ThTensor text_rows, video_rows, target_rows; /* back from it */
    ThMask mask;
    ThTensor cos, sin;
} Packing;

Packing pack(const Dit *dit, ThScope s, const Sample *samples, const Text *text, int64_t count);
/* Between frames and their tokens, [tokens, 2 * 2 * channels]. */
ThTensor to_patches(ThTensor frames);
ThTensor from_patches(ThTensor patches, ThShape shape);

/* ---- positions.c ---- */

/* What MMDiT adds to each video token, in the order of a Packing's patches. */
ThTensor table_positions(const Dit *dit, ThScope s, const Sample *samples, int64_t count);

/* ---- transformer.c ---- */

/* The predicted velocity of every target token, sample after sample. */
ThTensor velocity(const Dit *dit, ThScope s, const Sample *samples, const Text *text,
                  int64_t count);

/* ---- loss.c ---- */

void flow_matching_loss(const void *self, ThScope s);

/* ---- layouts.c ---- */

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error);
ThStatus export_weights(const void *self, const char *format, ThWeights *weights, ThError *error);

/* ---- sampler.c, pictures.c and predict.c ---- */

typedef struct Sampling {
    int64_t height, width, temp;
    ThInts num_inference_steps, video_num_inference_steps;
    double guidance_scale, video_guidance_scale;
    bool use_linear_guidance;
    double alpha, min_guidance_scale;
    ThStrings prompts;
    const char *negative_prompt, *image;
    int64_t batch_size, format, zoom;
    double fps;
} Sampling;

typedef struct Request {
    const Dit *dit;
    const Sampling *settings;
    ThShape shape;              /* [samples, channels, frames, height, width] */
    const char *const *prompts; /* a model on text features takes the batch's instead */
    const char *draws;          /* the scope of the noise */
    bool has_first_frame;       /* the session's "frames" hold unit 0 already */
} Request;

/* Leaves the session's tensor "frames": normalised, in the plugin's own order. */
ThStatus sample_clips(const Request *request, ThSession *session, ThError *error);

/* Makes predict.image the session's "frames". It adds to the session's `batch` on the way. */
ThStatus start_from_image(const Request *request, ThSession *session, ThBatch *batch,
                          ThError *error);
/* Turns "frames" into "pictures", bytes [samples, frames, height, width, 3]. */
ThStatus make_pictures(const Request *request, ThSession *session, ThError *error);

enum { SAMPLING_OPTIONS = 17 };
extern const ThOption sampling_options[SAMPLING_OPTIONS];
ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error);
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error);

/* ---- prepare.c ---- */

ThStatus prepare(const void *self, ThPreparation *job, ThError *error);

#endif
