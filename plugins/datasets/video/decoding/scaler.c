#include "scaler.h"

#include <stdlib.h>

#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

/* Exact rounding and full chroma: the quick paths are off by several levels, and by the CPU. */
#define SCALING (SWS_ACCURATE_RND | SWS_BITEXACT | SWS_FULL_CHR_H_INT)

/* How to show a stored frame: first swap its axes, then mirror the result. */
typedef struct Orientation {
    bool swaps_axes, mirrors_x, mirrors_y;
} Orientation;

static Orientation find_orientation(const int32_t *matrix) {
    if (!matrix)
        return (Orientation){0};
    if (llabs(matrix[1]) > llabs(matrix[0]))
        return (Orientation){true, matrix[3] < 0, matrix[1] < 0};
    return (Orientation){false, matrix[0] < 0, matrix[4] < 0};
}

static bool holds_rgb(int format) {
    const AVPixFmtDescriptor *about = av_pix_fmt_desc_get(format);
    return about && (about->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL));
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
    if ((scaler->own || scaler->context) && !memcmp(to_do, &scaler->conversion, sizeof *to_do))
        return TH_OK;
    scaler_free(scaler);
    if (!(scaler->scaled = av_frame_alloc()))
        return th_out_of_memory(error);
    scaler->scaled->format = AV_PIX_FMT_RGB24;
    scaler->scaled->height = to_do->to_height;
    scaler->scaled->width = to_do->to_width;
    if (av_frame_get_buffer(scaler->scaled, 0) < 0)
        return th_out_of_memory(error);
    /* At the same height, the bilinear filter takes a short cut that misplaces rows of chroma. */
    int filter =
        scaler->is_bilinear && to_do->to_height != to_do->from_height ? SWS_BILINEAR : SWS_BICUBIC;
    scaler->conversion = *to_do;
    if (filter == SWS_BICUBIC && yuv420_suits(to_do))
        return (scaler->own = yuv420_create(to_do)) ? TH_OK : th_out_of_memory(error);
    scaler->context =
        sws_getContext(to_do->from_width, to_do->from_height, to_do->format, to_do->to_width,
                       to_do->to_height, AV_PIX_FMT_RGB24, SCALING | filter, NULL, NULL, NULL);
    if (!scaler->context)
        return th_refuse(error, "cannot scale it from %dx%d to %dx%d", to_do->from_width,
                         to_do->from_height, to_do->to_width, to_do->to_height);
    if (!holds_rgb(to_do->format)) /* deep RGB goes to YUV and back, which takes one matrix */
        set_colours(scaler->context, to_do);
    return TH_OK;
}

/* How many bytes a pixel takes, for the formats that need no conversion; else 0. */
static int plain_pixel_bytes(int format) {
    return format == AV_PIX_FMT_GRAY8   ? 1
           : format == AV_PIX_FMT_RGB24 ? 3
           : format == AV_PIX_FMT_RGBA  ? 4
                                        : 0;
}

static Picture *turn_upright(const AVFrame *frame, Orientation turn) {
    Size size =
        turn.swaps_axes ? (Size){frame->width, frame->height} : (Size){frame->height, frame->width};
    Picture *picture = picture_create(size);
    int64_t pixel_bytes = plain_pixel_bytes(frame->format), next_channel = pixel_bytes > 1;
    int64_t x_step = turn.swaps_axes ? frame->linesize[0] : pixel_bytes;
    int64_t y_step = turn.swaps_axes ? pixel_bytes : frame->linesize[0];
    for (int64_t y = 0; picture && y < size.height; y++) {
        const uint8_t *row = frame->data[0] + (turn.mirrors_y ? size.height - 1 - y : y) * y_step;
        uint8_t *to = picture->pixels + y * size.width * 3;
        if (pixel_bytes == 3 && !turn.swaps_axes && !turn.mirrors_x) {
            memcpy(to, row, (size_t)size.width * 3);
            continue;
        }
        for (int64_t x = 0; x < size.width; x++)
            for (int64_t channel = 0; channel < 3; channel++)
                *to++ = row[(turn.mirrors_x ? size.width - 1 - x : x) * x_step +
                            channel * next_channel];
    }
    return picture;
}

/* `size` is along the frame's own axes. The result is left in `scaler->scaled`. */
static ThStatus scale(Scaler *scaler, const AVFrame *frame, Size size, ThError *error) {
    /* Converters leave that tag on YUV, and FFmpeg's own programs take it for none. */
    int matrix =
        frame->colorspace == AVCOL_SPC_RGB ? AVCOL_SPC_UNSPECIFIED : (int)frame->colorspace;
    Conversion conversion = {frame->height, frame->width, (int)size.height,       (int)size.width,
                             frame->format, matrix,       (int)frame->color_range};
    TH_TRY(prepare(scaler, &conversion, error));
    if (scaler->own) {
        yuv420_convert(scaler->own, frame, scaler->scaled->data[0], scaler->scaled->linesize[0]);
        return TH_OK;
    }
    int code = sws_scale(scaler->context, (const uint8_t *const *)frame->data, frame->linesize, 0,
                         frame->height, scaler->scaled->data, scaler->scaled->linesize);
    return code < 0 ? ffmpeg_failure(code, "cannot scale it", error) : TH_OK;
}

/* libswscale would scale RGB by way of YUV, which blurs its colours; it only converts that. */
static ThStatus convert(Scaler *scaler, const AVFrame *frame, Orientation turn, double pixel_shape,
                        Picture **picture, ThError *error) {
    double height = frame->height, width = frame->width * pixel_shape;
    Size size;
    TH_TRY(cover_size(&scaler->cover, turn.swaps_axes ? width : height,
                      turn.swaps_axes ? height : width, &size, error));
    if (!plain_pixel_bytes(frame->format)) {
        bool is_rgb = holds_rgb(frame->format);
        Size stored = turn.swaps_axes ? (Size){size.width, size.height} : size;
        TH_TRY(scale(scaler, frame, is_rgb ? (Size){frame->height, frame->width} : stored, error));
        frame = scaler->scaled;
    }
    if (!(*picture = turn_upright(frame, turn)))
        return th_out_of_memory(error);
    return picture_resize(picture, size, error);
}

ThStatus scaler_convert(Scaler *scaler, const Decoder *decoder, Picture **picture, ThError *error) {
    const Container *container = &decoder->container;
    AVRational shape =
        av_guess_sample_aspect_ratio(container->format, container->stream, decoder->frame);
    return convert(scaler, decoder->frame, find_orientation(container_display_matrix(container)),
                   shape.num > 0 ? av_q2d(shape) : 1, picture, error);
}

ThStatus scaler_convert_still(Scaler *scaler, const AVFrame *frame, const int32_t *display_matrix,
                              Picture **picture, ThError *error) {
    return convert(scaler, frame, find_orientation(display_matrix), 1, picture, error);
}

void scaler_free(Scaler *scaler) {
    yuv420_free(scaler->own);
    scaler->own = NULL;
    sws_freeContext(scaler->context);
    scaler->context = NULL;
    av_frame_free(&scaler->scaled);
}
