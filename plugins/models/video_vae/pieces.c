/* Cuts clips into tiles, and tiles into chunks of frames. Input and result stay on the host, and a
 * piece enters its graph as a constant, so that pieces of one shape share a plan. */
#include <trainhost/scalar.h>

#include "video_vae.h"

typedef struct Piece {
    int64_t clip, first, top, left;
    int64_t frames, height, width;
} Piece;

typedef struct Sweep {
    const Job *job;
    Scale input_scale, result_scale;
    int64_t side, stride; /* of the tiles, in latents */
    Seams seams;
} Sweep;

/* From latent frames and pixels. */
static Piece scaled(Piece piece, Scale scale) {
    int64_t first = piece.first ? 1 + (piece.first - 1) * scale.time : 0;
    int64_t end = 1 + (piece.first + piece.frames - 1) * scale.time;
    return (Piece){.clip = piece.clip,
                   .first = first,
                   .top = piece.top * scale.space,
                   .left = piece.left * scale.space,
                   .frames = end - first,
                   .height = piece.height * scale.space,
                   .width = piece.width * scale.space};
}

/* Where a row of pixels starts in an array, counted in pixels. A plane is a clip of bytes, or one
 * channel of a clip of floats. */
static int64_t row_start(Extent whole, int64_t plane, int64_t frame, int64_t row) {
    return ((plane * whole.frames + frame) * whole.height + row) * whole.width;
}

/* ---- In ---- */

static ThTensor cut_out(ThScope s, const ThArray *input, Piece piece) {
    bool is_bytes = input->dtype == TH_U8;
    int64_t channels = input->shape.dims[is_bytes ? 4 : 1], planes = is_bytes ? 1 : channels;
    int64_t pixel_bytes = is_bytes ? channels : th_dtype_size(input->dtype);
    Extent whole = extent_of(input), own = {1, piece.frames, piece.height, piece.width};
    ThArray part = {NULL, input->dtype, shape_of(own, channels, input->dtype)};
    char *to = part.data = TH_SCRATCH(s, char, th_array_bytes(&part));
    for (int64_t plane = piece.clip * planes; to && plane < (piece.clip + 1) * planes; plane++)
        for (int64_t frame = piece.first; frame < piece.first + piece.frames; frame++)
            for (int64_t row = piece.top; row < piece.top + piece.height; row++) {
                int64_t start = row_start(whole, plane, frame, row) + piece.left;
                memcpy(to, (const char *)input->data + start * pixel_bytes,
                       (size_t)(piece.width * pixel_bytes));
                to += piece.width * pixel_bytes;
            }
    return th_constant(s, part.dtype, part.shape, part.data);
}

/* ---- Out ---- */

/* Rounds down, as upstream does. */
static void store_bytes(uint8_t *to, const float *from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (uint8_t)th_saturate(from[i] * 127.5f + 127.5f, 0, UINT8_MAX);
}

/* Leaves out the patch's last rows and columns, which later tiles cover. */
static void store_patch(const Target *target, const Seams *seams, const Patch *patch,
                        int64_t clip) {
    Extent whole = extent_of(&target->array);
    int64_t width = th_min_int(patch->width, seams->stride);
    for (int64_t row = 0; row < th_min_int(patch->height, seams->stride); row++) {
        const float *from =
            patch->values + row * patch->width * seams->channels + target->first_channel;
        if (target->array.dtype == TH_U8) {
            int64_t start = row_start(whole, clip, patch->frame, patch->top + row) + patch->left;
            store_bytes((uint8_t *)target->array.data + start * COLOURS, from, width * COLOURS);
            continue;
        }
        for (int64_t c = 0, planes = target->array.shape.dims[1]; c < planes; c++) {
            float *to = (float *)target->array.data + patch->left +
                        row_start(whole, clip * planes + c, patch->frame, patch->top + row);
            for (int64_t i = 0; i < width; i++)
                to[i] =
                    (float)th_saturate(from[i * seams->channels + c], target->least, target->most);
        }
    }
}

/* Clamping would hide it. */
static ThStatus check_finite(const Job *job, const ThArray *result, int64_t clip, ThError *error) {
    const float *values = result->data;
    for (int64_t i = 0, count = th_shape_count(&result->shape); i < count; i++)
        if (!isfinite(values[i]))
            return th_fail(error,
                           "the result for clip %lld is not finite: check \"%s\" and the weights, "
                           "and use bf16 if train.precision is fp16",
                           (long long)clip, field_name(job->half));
    return TH_OK;
}

/* ---- The loops ---- */

static ThStatus run_piece(const Sweep *sweep, Piece piece, ThError *error) {
    const Job *job = sweep->job;
    Chunk chunk = piece.first > 0                      ? LATER_CHUNK
                  : piece.frames < job->latents.frames ? FIRST_CHUNK
                                                       : WHOLE;
    ThScope s = th_begin(job->session);
    ThTensor input = cut_out(s, &job->input, scaled(piece, sweep->input_scale));
    th_output(s, "piece", run_half(job->half, s, input, chunk));
    TH_TRY(th_run(job->session, error));
    ThArray result;
    TH_TRY(th_fetch(job->session, "piece", &result, error));
    TH_TRY(check_finite(job, &result, piece.clip, error));
    piece = scaled(piece, sweep->result_scale);
    ThArray frames = th_array_row(&result, 0);
    for (int64_t i = 0; i < piece.frames; i++) {
        Patch patch = {th_array_row(&frames, i).data,
                       piece.first + i,
                       piece.top,
                       piece.left,
                       piece.height,
                       piece.width};
        seams_blend(&sweep->seams, &patch);
        for (const Target *target = job->targets; target < job->targets + TARGETS; target++)
            if (target->array.data)
                store_patch(target, &sweep->seams, &patch, piece.clip);
    }
    return TH_OK;
}

/* The first chunk has the first frame as well. */
static ThStatus run_tile(const Sweep *sweep, Piece piece, ThError *error) {
    const Job *job = sweep->job;
    int64_t frames = job->latents.frames, chunk = job->chunk ? job->chunk : frames;
    for (piece.first = 0; piece.first < frames; piece.first += piece.frames) {
        piece.frames = th_min_int(chunk + (piece.first == 0), frames - piece.first);
        TH_TRY(run_piece(sweep, piece, error));
    }
    return TH_OK;
}

static ThStatus run_tiles(const Sweep *sweep, ThError *error) {
    Extent all = sweep->job->latents;
    int64_t across = th_ceil_div(all.width, sweep->stride);
    int64_t in_clip = across * th_ceil_div(all.height, sweep->stride);
    for (int64_t tile = 0; tile < all.clips * in_clip; tile++) {
        Piece piece = {.clip = tile / in_clip,
                       .top = tile % in_clip / across * sweep->stride,
                       .left = tile % across * sweep->stride};
        piece.height = th_min_int(sweep->side, all.height - piece.top);
        piece.width = th_min_int(sweep->side, all.width - piece.left);
        if (sweep->job->half->decodes && in_clip > 1)
            th_message(sweep->job->host, TH_PROGRESS, "decoding tile %lld of %lld",
                       (long long)tile + 1, (long long)all.clips * in_clip);
        TH_TRY(run_tile(sweep, piece, error));
    }
    return TH_OK;
}

ThStatus run_in_pieces(const Job *job, ThError *error) {
    const Half *half = job->half;
    int64_t longest = th_max_int(job->latents.height, job->latents.width);
    bool is_tiled = job->tile > 0 && longest > job->tile;
    int64_t side = is_tiled ? job->tile : longest, overlap = is_tiled ? side / OVERLAPS_IN_TILE : 0;
    Scale none = {1, 1};
    Sweep sweep = {job, half->decodes ? none : half->scale, half->decodes ? half->scale : none,
                   side, side - overlap};
    int64_t zoom = sweep.result_scale.space;
    ThStatus status = seams_open(&sweep.seams, enlarged(job->latents, sweep.result_scale),
                                 half->decodes ? COLOURS : 2 * half->latent_channels,
                                 sweep.stride * zoom, overlap * zoom, error);
    if (status == TH_OK)
        status = run_tiles(&sweep, error);
    seams_close(&sweep.seams);
    return status;
}
