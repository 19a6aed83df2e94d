/* Zipformer2, the speech encoder of icefall (arXiv 2310.11230), with its heads.
 * Tensors are batch first and channels last: [B utterances, T frames, D channels]. */
#ifndef ZIPFORMER_H
#define ZIPFORMER_H

#include <trainhost/alignment.h>
#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { MOST_STACKS = 16 };
enum { FEWEST_FRAMES = 9 }; /* of features, for the front end to give one */
enum { DECODER_GROUP = 4 }; /* channels that the decoder's convolution mixes */
enum { REGULARIZE_NOTHING, REGULARIZE_GRADIENTS, REGULARIZE_ALL };

/* One stack's entry of each of the options' lists. */
typedef struct Stack {
    int64_t downsampling, layers;
    int64_t width, unmasked_width, feedforward_width;
    int64_t heads, query_width, value_width, position_width;
    int64_t kernel;
} Stack;

typedef struct Zipformer {
    int64_t feature_dim, vocab_size;
    int64_t layer1_channels, layer2_channels, layer3_channels;
    ThInts downsampling_factor, num_encoder_layers;
    ThInts encoder_dim, encoder_unmasked_dim, feedforward_dim;
    ThInts num_heads, query_head_dim, value_head_dim, pos_head_dim;
    ThInts cnn_module_kernel;
    int64_t pos_dim;

    bool causal;
    ThInts chunk_size, left_context_frames;

    bool use_ctc, use_transducer, use_cr_ctc;
    double ctc_loss_scale, cr_loss_scale;
    int64_t warm_step;

    int64_t decoder_dim, joiner_dim, context_size, prune_range;
    double simple_loss_scale, lm_scale, am_scale;

    int64_t regularizers;
    double batch_count, batch_duration, ref_duration;
    ThStrings init_modules;

    const ThHost *host;
    bool has_many_shapes; /* of batches, so that few plans are used twice */
    Stack stacks[MOST_STACKS];
    int64_t stack_count;
} Zipformer;

/* ---- modules.c ---- */

/* A scope, and what all the parts of the model know about the pass. */
typedef struct Module {
    ThScope scope;
    const Zipformer *z;
    int64_t regularizers; /* none outside training */
    double batch_count;   /* the clock of the schedules */
    uint64_t draw;        /* see ThInit */
} Module;

Module root_module(const Zipformer *z, ThScope root);
Module part(Module m, const char *name);
ThTensor parameter(Module m, const char *name, ThShape shape, ThInit init);

/* Both start as PyTorch's do. `weights` is a convolution's [out, in / groups, taps...]. */
ThTensor linear(Module m, ThTensor x, int64_t out);
ThTensor convolve(Module m, ThTensor x, ThShape weights, ThWindow window);
/* The weight starts `scale` times as large, and the bias within a tenth of `scale`. */
ThTensor scaled_linear(Module m, ThTensor x, int64_t out, double scale);
ThInit uniform_for(int64_t fan_in, double scale);

ThTensor bias_norm(Module m, ThTensor x);
/* before + (after - before) * scale. `kept` is TH_NONE or from keep_utterances. */
ThTensor bypass(Module m, ThTensor before, ThTensor after, ThTensor kept);
/* Traces x in the layout that upstream has it in. */
ThTensor trace_swapped(Module m, ThTensor x, int64_t axis, int64_t other_axis);

/* ---- hooks.c: devices that change gradients alone ---- */

/* Piecewise linear in the batch count, and flat beyond its ends. A second or third point at count 0
 * is no point, so that {{{0, 5}}} is a constant. */
typedef struct Schedule {
    struct {
        double count, value;
    } points[3];
} Schedule;

#define SCHEDULE(...) ((Schedule){{__VA_ARGS__}})

double scheduled(Module m, Schedule schedule);

/* Pushes each channel's share of positive values, and its mean magnitude, into these ranges. */
typedef struct Balancer {
    double min_positive, max_positive, min_abs, max_abs;
    double probability; /* 0 for the usual schedule */
} Balancer;

ThTensor balance(Module m, ThTensor x, Balancer limits);

/* Pushes the covariance of each group of channels towards a multiple of the identity. */
typedef struct Whitening {
    double first_limit, last_limit;
    double strength; /* 0 for the usual 0.01 */
    int64_t groups;  /* 0 counts as 1 */
} Whitening;

ThTensor whiten(Module m, ThTensor x, Whitening whitening);

ThTensor damp_gradient(Module m, ThTensor x, double factor);
ThTensor penalize_large_scores(Module m, ThTensor scores);
/* Outside the range, the gradient is given the sign that leads back. */
ThTensor limit_parameter(Module m, ThTensor values, double low, double high);

/* ---- masks.c: the random devices ---- */

bool is_random(Module m);
/* Whether an event of this probability is drawn; never without random masks. */
bool happens(Module m, const char *name, double probability);
/* [B, 1, 1]: 0 for a share `rate` of the utterances, else 1. TH_NONE if none can be dropped. */
ThTensor keep_utterances(Module m, const char *name, int64_t utterances, double rate);
/* x * kept, and stream + x * kept. Both take TH_NONE for `kept`. */
ThTensor masked(ThTensor x, ThTensor kept);
ThTensor add_masked(ThTensor stream, ThTensor x, ThTensor kept);
ThTensor drop_elements(Module m, ThTensor x, double rate);
/* Dropout with one draw for all the frames of an utterance's channel. */
ThTensor drop_channels(Module m, ThTensor x);

/* ---- front_end.c, encoder.c ---- */

/* From features [B, T, F] to [B, (T - 7) / 2, the first stack's width]. */
ThTensor embed(Module m, ThTensor features);

static inline int64_t embedded_length(int64_t feature_frames) {
    return (feature_frames - 7) / 2;
}

typedef struct Encoded {
    ThTensor frames;  /* [B, T2, the greatest width], 25 a second */
    ThTensor lengths; /* int64 [B]; a constant, so th_value reads it */
} Encoded;

/* `feature_lens` is an input or a constant. */
Encoded encode(Module root, ThTensor features, ThTensor feature_lens);

/* ---- loss.c, weights.c ---- */

/* What a pass leaves in a session for the search. */
#define ENCODED_LENGTHS "encoded_lens"
#define CTC_LOG_PROBS "ctc_log_probs"
#define JOINER_FRAMES "joiner_frames"

typedef struct Transcripts {
    ThTensor tokens;  /* int64 [B, U], padded with the blank, 0 */
    ThTensor lengths; /* int64 [B] */
} Transcripts;

/* What a micro-batch's losses are divided by. */
typedef struct Shares {
    int64_t views; /* how many times it holds each utterance */
    double frames; /* of one view; for the logs alone */
} Shares;

/* Adds weight * sum / views to the loss, and logs sum / views for a frame under `name`. */
void add_loss(Module root, Shares shares, const char *name, ThTensor sum, double weight);
/* [B, T2, vocab_size] */
ThTensor ctc_log_probs(Module root, ThTensor frames);
/* From 0 at the first step to 1 at warm_step. */
double warmth(Module root);
void forward(const void *self, ThScope s);

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error);

#endif
