#include "picture.h"

#include <math.h>
#include <stdlib.h>

#include <libswscale/swscale.h>

#define MOST_SCALED_SIDE 32768

/* Exact rounding and full chroma: the quick paths are off by several levels, and by the CPU. */
#define SCALING (SWS_BICUBIC | SWS_ACCURATE_RND | SWS_BITEXACT | SWS_FULL_CHR_H_INT)

/* How to show a stored frame: first swap its axes, then mirror the result. */
typedef struct Orientation {
    bool swaps_axes, mirrors_x, mirrors_y;
} Orientation;

static Orientation find_orientation(const Container *container) {
    const int32_t *matrix = container_display_matrix(container);
    if (!matrix)
        return (Orientation){0};
    if (llabs(matrix[1]) > llabs(matrix[0]))
        return (Orientation){true, matrix[3] < 0, matrix[1] < 0};
    return (Orientation){false, matrix[0] < 0, matrix[4] < 0};
}

static ThStatus plan(const Scaler *scaler, const Decoder *decoder, bool swaps_axes,
                     Conversion *conversion, ThError *error) {
    AVFrame *frame = decoder->frame;
    AVRational pixel_shape =
        av_guess_sample_aspect_ratio(decoder->container.format, decoder->container.stream, frame);
    double width = frame->width * (pixel_shape.num > 0 ? av_q2d(pixel_shape) : 1);
    double height = frame->height;
    double scale = fmax((double)(swaps_axes ? scaler->height : scaler->width) / width,
                        (double)(swaps_axes ? scaler->width : scaler->height) / height);
    if (fmax(width, height) * scale > MOST_SCALED_SIDE)
        return th_refuse(error, "its frames of %.0fx%.0f are too narrow to scale", width, height);
    *conversion = (Conversion){frame->height,
                               frame->width,
                               (int)lround(height * scale),
                               (int)lround(width * scale),
                               frame->format,
                               (int)frame->colorspace,
                               (int)frame->color_range};
    return TH_OK;
}

/* Left alone, libswscale takes all video for BT.601, and its range from the pixel format. */
static void set_colours(struct SwsContext *context, const Conversion *conversion) {
    int *from_matrix, *to_matrix, is_full_range, to_range, brightness, contrast, saturation;
    if (sws_getColorspaceDetails(context, &from_matrix, &is_full_range, &to_matrix, &to_range,
                                 &brightness, &contrast, &saturation) < 0)
        return;
    if (conversion->range != AVCOL_RANGE_UNSPECIFIED)
        is_full_range = conversion->range == AVCOL_RANGE_JPEG;
    sws_setColorspaceDetails(context, sws_getCoefficients(conversion->matrix), is_full_range,
                             to_matrix, to_range, brightness, contrast, saturation);
}

static ThStatus prepare(Scaler *scaler, const Conversion *to_do, ThError *error) {
    if (scaler->context && !memcmp(to_do, &scaler->conversion, sizeof *to_do))
        return TH_OK;
    scaler_free(scaler);
    if (!(scaler->scaled = av_frame_alloc()))
        return th_out_of_memory(error);
    scaler->scaled->format = AV_PIX_FMT_RGB24;
    scaler->scaled->height = to_do->to_height;
    scaler->scaled->width = to_do->to_width;
    if (av_frame_get_buffer(scaler->scaled, 0) < 0)
        return th_out_of_memory(error);
    scaler->context =
        sws_getContext(to_do->from_width, to_do->from_height, to_do->format, to_do->to_width,
                       to_do->to_height, AV_PIX_FMT_RGB24, SCALING, NULL, NULL, NULL);
    if (!scaler->context)
        return th_refuse(error, "cannot scale its frames from %dx%d to %dx%d", to_do->from_width,
                         to_do->from_height, to_do->to_width, to_do->to_height);
    set_colours(scaler->context, to_do);
    scaler->conversion = *to_do;
    return TH_OK;
}

static Picture *turn_upright(const AVFrame *frame, Orientation turn) {
    Picture *picture = malloc((size_t)picture_bytes(frame->height, frame->width));
    if (!picture)
        return NULL;
    int64_t height = picture->height = turn.swaps_axes ? frame->width : frame->height;
    int64_t width = picture->width = turn.swaps_axes ? frame->height : frame->width;
    int64_t x_step = turn.swaps_axes ? frame->linesize[0] : 3;
    int64_t y_step = turn.swaps_axes ? 3 : frame->linesize[0];
    for (int64_t y = 0; y < height; y++) {
        const uint8_t *row = frame->data[0] + (turn.mirrors_y ? height - 1 - y : y) * y_step;
        for (int64_t x = 0; x < width; x++)
            memcpy(picture->pixels + (y * width + x) * 3,
                   row + (turn.mirrors_x ? width - 1 - x : x) * x_step, 3);
    }
    return picture;
}

ThStatus scaler_convert(Scaler *scaler, const Decoder *decoder, Picture **picture, ThError *error) {
    Orientation turn = find_orientation(&decoder->container);
    Conversion conversion;
    TH_TRY(plan(scaler, decoder, turn.swaps_axes, &conversion, error));
    TH_TRY(prepare(scaler, &conversion, error));
    const AVFrame *frame = decoder->frame;
    int code = sws_scale(scaler->context, (const uint8_t *const *)frame->data, frame->linesize, 0,
                         frame->height, scaler->scaled->data, scaler->scaled->linesize);
    if (code < 0)
        return ffmpeg_failure(code, "cannot scale its frames", error);
    *picture = turn_upright(scaler->scaled, turn);
    return *picture ? TH_OK : th_out_of_memory(error);
}

void scaler_free(Scaler *scaler) {
    sws_freeContext(scaler->context);
    scaler->context = NULL;
    av_frame_free(&scaler->scaled);
}
