/* Pyramid-Flow's causal video VAE. Clips are held as [clips, frames, height, width, channels]. */
#ifndef VIDEO_VAE_H
#define VIDEO_VAE_H

#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { COLOURS = 3 };
enum { PARTS_BOTH, PARTS_ENCODER, PARTS_DECODER };

#define LEAST_LOG_VARIANCE (-30.0)
#define MOST_LOG_VARIANCE 20.0

/* How many frames, and pixels of a side, stand for one of the latents. The first frame stands for
 * itself, so that a picture is a clip too. */
typedef struct Scale {
    int64_t time, space;
} Scale;

/* The encoder or the decoder. The lists have an item for each block. */
typedef struct Half {
    ThInts widths, layers, resamples_space, resamples_time;
    ThStrings block_types;
    int64_t groups, activation, colours, latent_channels;
    /* Set by `start`. */
    bool decodes, is_loaded;
    Scale scale;
} Half;

typedef struct VideoVae {
    Half encoder, decoder;
    int64_t parts;
    const ThHost *host;
} VideoVae;

/* ---- network.c ---- */

/* A chunk that is not WHOLE leaves each convolution's last frames in the session for the next. */
typedef enum Chunk { WHOLE, FIRST_CHUNK, LATER_CHUNK } Chunk;

/* From the layout of the field "video" or "latents" to the other half's input, with the channels
 * last. The encoder's channels are the means and then the log-variances, which are not clamped. */
ThTensor run_half(const Half *half, ThScope s, ThTensor field, Chunk chunk);

/* ---- sizes.c ---- */

typedef struct Extent {
    int64_t clips, frames, height, width;
} Extent;

/* From latent frames and pixels. */
Extent enlarged(Extent extent, Scale scale);
/* Of a half's input as bytes with the channels last, or as floats with the channels first. */
Extent extent_of(const ThArray *field);
ThShape shape_of(Extent extent, int64_t channels, ThDtype dtype);
const char *field_name(const Half *half);
/* Checks the half's input, whose data is not read, and gives its size in latents. */
ThStatus measure_input(const Half *half, const ThArray *field, Extent *latents, ThError *error);

/* ---- pieces.c ---- */

/* Channels of the result that go to one array on the host: to floats with the channels first,
 * clamped, or to bytes with the channels last. One without data is passed over. */
typedef struct Target {
    ThArray array;
    int64_t first_channel;
    float least, most;
} Target;

enum { TARGETS = 2, OVERLAPS_IN_TILE = 4 };

typedef struct Job {
    const Half *half;
    ThSession *session;
    const ThHost *host;
    ThArray input;
    Extent latents;
    int64_t chunk, tile; /* in latent frames and pixels; 0 for no cuts */
    Target targets[TARGETS];
} Job;

/* Fills the targets, with one chunk of one tile of one clip on the device at a time. */
ThStatus run_in_pieces(const Job *job, ThError *error);

/* ---- seams.c ---- */

/* One frame of one tile's result. */
typedef struct Patch {
    float *values; /* [height, width, channels] */
    int64_t frame, top, left, height, width;
} Patch;

/* What tiles leave for their neighbours below and to the right, for all frames of a clip. */
typedef struct Seams {
    int64_t frames, channels, stride, overlap;
    float *below, *beside;
} Seams;

/* For a result of this size, in tiles that start `stride` apart and are `overlap` longer. */
ThStatus seams_open(Seams *seams, Extent result, int64_t channels, int64_t stride, int64_t overlap,
                    ThError *error);
void seams_close(Seams *seams);
/* Fades the patch in over its upper and left neighbours. Tiles must come in reading order. */
void seams_blend(const Seams *seams, const Patch *patch);

/* ---- predict.c ---- */

typedef struct PredictOptions {
    int64_t chunk_frames, tile_size, format;
    bool keep_pixels;
} PredictOptions;

enum { PREDICT_OPTIONS = 4 };
extern const ThOption predict_options[PREDICT_OPTIONS];

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error);

#endif
