/* Blends overlapping tiles. Upstream does so in place, first downwards and then to the right, so
 * what a tile leaves for its neighbours has been blended itself. */
#include "video_vae.h"

static int64_t strip_floats(const Seams *seams) {
    return seams->overlap * (seams->stride + seams->overlap) * seams->channels;
}

ThStatus seams_open(Seams *seams, Extent result, int64_t channels, int64_t stride, int64_t overlap,
                    ThError *error) {
    *seams = (Seams){result.frames, channels, stride, overlap};
    size_t floats = (size_t)th_max_int(result.frames * strip_floats(seams), 1);
    seams->below = calloc((size_t)th_ceil_div(result.width, stride), floats * sizeof(float));
    seams->beside = calloc(floats, sizeof(float));
    return seams->below && seams->beside ? TH_OK : th_out_of_memory(error);
}

void seams_close(Seams *seams) {
    free(seams->below);
    free(seams->beside);
}

/* A patch as lines that run along a seam. The steps are in floats. */
typedef struct Lines {
    float *values, *strip;
    int64_t count, length, line_step, pixel_step;
} Lines;

static void fade_in(const Seams *seams, Lines lines) {
    int64_t shared = th_min_int(seams->overlap, lines.count);
    const float *earlier = lines.strip;
    for (int64_t line = 0; line < shared; line++) {
        float share = (float)line / (float)shared;
        for (int64_t i = 0; i < lines.length; i++) {
            float *pixel = lines.values + line * lines.line_step + i * lines.pixel_step;
            for (int64_t c = 0; c < seams->channels; c++)
                pixel[c] = *earlier++ * (1 - share) + pixel[c] * share;
        }
    }
}

static void leave_strip(const Seams *seams, Lines lines) {
    float *to = lines.strip;
    for (int64_t line = seams->stride; line < lines.count; line++)
        for (int64_t i = 0; i < lines.length; i++, to += seams->channels)
            memcpy(to, lines.values + line * lines.line_step + i * lines.pixel_step,
                   (size_t)seams->channels * sizeof(float));
}

void seams_blend(const Seams *seams, const Patch *patch) {
    int64_t pixel = seams->channels, row = patch->width * pixel, size = strip_floats(seams);
    float *below =
        seams->below + (patch->left / seams->stride * seams->frames + patch->frame) * size;
    float *beside = seams->beside + patch->frame * size;
    Lines rows = {patch->values, below, patch->height, patch->width, row, pixel};
    Lines columns = {patch->values, beside, patch->width, patch->height, pixel, row};
    if (patch->top > 0)
        fade_in(seams, rows);
    if (patch->left > 0)
        fade_in(seams, columns);
    leave_strip(seams, rows);
    leave_strip(seams, columns);
}
