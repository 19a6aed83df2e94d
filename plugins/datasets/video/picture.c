#include "picture.h"

#include <math.h>
#include <stdlib.h>

#define MOST_SCALED_SIDE 32768
#define MOST_SHRINKING 8000
#define WEIGHT_BITS 22
#define ONE_HALF (1 << (WEIGHT_BITS - 1))

Picture *picture_create(Size size) {
    Picture *picture =
        malloc(sizeof(Picture) + (size_t)rgb_bytes(size) + 1); /* read four at a time */
    if (picture)
        picture->size = size;
    return picture;
}

/* Torchvision rounds down; the margin keeps the covered side whole. */
static int64_t scaled_side(const Cover *cover, double exact) {
    return th_max_int(1, cover->rounds ? llrint(exact) : (int64_t)(exact + 1e-6));
}

ThStatus cover_size(const Cover *cover, double height, double width, Size *size, ThError *error) {
    *size = cover->size;
    if (cover->stretches)
        return TH_OK;
    double scale = fmax(fmax((double)size->height / height, (double)size->width / width),
                        (double)cover->short_side / fmin(height, width));
    scale = scale > 0 ? scale : 1;
    if (fmax(height, width) * scale > MOST_SCALED_SIDE)
        return th_refuse(error, "at %.0fx%.0f pixels it is too narrow to scale", width, height);
    *size = (Size){scaled_side(cover, height * scale), scaled_side(cover, width * scale)};
    return TH_OK;
}

static double triangle(int64_t pixel, double centre, double reach) {
    return fmax(0, 1 - fabs((double)pixel + 0.5 - centre) / reach);
}

/* Every pixel has the same number of taps, all inside the source; spare ones weigh nothing. */
static bool filter_make(Filter *filter, int64_t from, int64_t to, bool antialias) {
    double scale = (double)from / (double)to, reach = antialias ? fmax(scale, 1) : 1;
    int64_t taps = filter->taps = th_min_int((int64_t)ceil(2 * reach), from);
    filter->firsts = malloc((size_t)to * sizeof(int32_t));
    filter->weights = malloc((size_t)(to * taps) * sizeof(int32_t));
    if (!filter->firsts || !filter->weights)
        return false;
    for (int64_t pixel = 0; pixel < to; pixel++) {
        double centre = ((double)pixel + 0.5) * scale, total = 0;
        int64_t first = th_min_int(th_max_int((int64_t)(centre - reach + 0.5), 0), from - taps);
        filter->firsts[pixel] = (int32_t)first;
        for (int64_t tap = 0; tap < taps; tap++)
            total += triangle(first + tap, centre, reach);
        for (int64_t tap = 0; tap < taps; tap++)
            filter->weights[pixel * taps + tap] =
                (int32_t)(0.5 + triangle(first + tap, centre, reach) / total * (1 << WEIGHT_BITS));
    }
    return true;
}

static ThStatus prepare(Resizer *resizer, Size from, ThError *error) {
    Size to = resizer->to;
    if (size_equal(resizer->from, from))
        return TH_OK;
    if (from.height / to.height >= MOST_SHRINKING || from.width / to.width >= MOST_SHRINKING)
        return th_refuse(error, "it cannot be made %d times smaller", MOST_SHRINKING);
    resizer_free(resizer);
    resizer->between = malloc((size_t)(from.height * (to.width * 3 + 1)) * sizeof(int32_t));
    resizer->pairs = malloc((size_t)from.width * sizeof(Pair));
    resizer->sums = malloc((size_t)to.width * 3 * sizeof(int32_t));
    if (!resizer->between || !resizer->pairs || !resizer->sums ||
        !filter_make(&resizer->across, from.width, to.width, resizer->antialias) ||
        !filter_make(&resizer->down, from.height, to.height, resizer->antialias))
        return th_out_of_memory(error);
    resizer->from = from;
    return TH_OK;
}

static int32_t *row_between(const Resizer *resizer, int64_t y) {
    return resizer->between + y * (resizer->to.width * 3 + 1);
}

#define INLINED static inline __attribute__((always_inline))

/* The pixels of two rows side by side: red, green, blue and a spare lane of each. */
INLINED void load_pairs(const uint8_t *upper, const uint8_t *lower, int64_t width, Pair *pairs) {
    for (int64_t x = 0; x < width; x++) {
        int32_t above, below;
        memcpy(&above, upper + x * 3, sizeof above);
        memcpy(&below, lower + x * 3, sizeof below);
        Pair words = {above, above, above, above, below, below, below, below};
        pairs[x] = words >> (Pair){0, 8, 16, 24, 0, 8, 16, 24} & UINT8_MAX;
    }
}

/* Rounding moves a weight by half a unit at most, so below 16384 taps no sum passes 255. */
INLINED void filter_across(Filter filter, const Pair *pairs, int64_t width, int32_t *upper,
                           int32_t *lower) {
    for (int64_t x = 0; x < width; x++) {
        const Pair *from = pairs + filter.firsts[x];
        const int32_t *weights = filter.weights + x * filter.taps;
        Pair sum = (Pair){0} + ONE_HALF;
        for (int64_t tap = 0; tap < filter.taps; tap++)
            sum += from[tap] * weights[tap];
        sum >>= WEIGHT_BITS;
        memcpy(upper + x * 3, &sum, sizeof sum / 2);
        memcpy(lower + x * 3, (char *)&sum + sizeof sum / 2, sizeof sum / 2);
    }
}

INLINED void filter_down(const Resizer *resizer, int64_t y, uint8_t *restrict to) {
    Filter filter = resizer->down;
    int64_t length = resizer->to.width * 3;
    int32_t *restrict sums = resizer->sums;
    for (int64_t i = 0; i < length; i++)
        sums[i] = ONE_HALF;
    for (int64_t tap = 0; tap < filter.taps; tap++) {
        const int32_t *restrict row = row_between(resizer, filter.firsts[y] + tap);
        int32_t weight = filter.weights[y * filter.taps + tap];
        for (int64_t i = 0; i < length; i++)
            sums[i] += row[i] * weight;
    }
    for (int64_t i = 0; i < length; i++)
        to[i] = (uint8_t)(sums[i] >> WEIGHT_BITS);
}

INLINED void filter_box(const Resizer *resizer, const uint8_t *corner, int64_t stride,
                        uint8_t *to) {
    Size from = resizer->from;
    for (int64_t y = 0; y < from.height; y += 2) {
        int64_t next = th_min_int(y + 1, from.height - 1);
        load_pairs(corner + y * stride, corner + next * stride, from.width, resizer->pairs);
        filter_across(resizer->across, resizer->pairs, resizer->to.width, row_between(resizer, y),
                      row_between(resizer, next));
    }
    for (int64_t y = 0; y < resizer->to.height; y++)
        filter_down(resizer, y, to + y * resizer->to.width * 3);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void
filter_box_avx2(const Resizer *resizer, const uint8_t *corner, int64_t stride, uint8_t *to) {
    filter_box(resizer, corner, stride, to);
}
#endif

static void resize(const Resizer *resizer, const uint8_t *corner, int64_t stride, uint8_t *to) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        filter_box_avx2(resizer, corner, stride, to);
        return;
    }
#endif
    filter_box(resizer, corner, stride, to);
}

static void mirror(uint8_t *row, int64_t width) {
    for (uint8_t *left = row, *right = row + (width - 1) * 3; left < right; left += 3, right -= 3) {
        uint8_t pixel[3];
        memcpy(pixel, left, 3);
        memcpy(left, right, 3);
        memcpy(right, pixel, 3);
    }
}

ThStatus resizer_cut(Resizer *resizer, const Picture *picture, Box box, uint8_t *to,
                     ThError *error) {
    int64_t stride = picture->size.width * 3, width = resizer->to.width;
    const uint8_t *corner = picture->pixels + box.top * stride + box.left * 3;
    bool is_copy = size_equal(box.size, resizer->to);
    if (!is_copy) {
        TH_TRY(prepare(resizer, box.size, error));
        resize(resizer, corner, stride, to);
    }
    for (int64_t y = 0; y < resizer->to.height; y++, to += width * 3) {
        if (is_copy)
            memcpy(to, corner + y * stride, (size_t)width * 3);
        if (box.is_flipped)
            mirror(to, width);
    }
    return TH_OK;
}

void resizer_free(Resizer *resizer) {
    free(resizer->across.firsts);
    free(resizer->across.weights);
    free(resizer->down.firsts);
    free(resizer->down.weights);
    free(resizer->between);
    free(resizer->pairs);
    free(resizer->sums);
    *resizer = (Resizer){resizer->to, resizer->antialias};
}

ThStatus picture_resize(Picture **picture, Size size, ThError *error) {
    if (size_equal((*picture)->size, size))
        return TH_OK;
    Resizer resizer = {size, true};
    Picture *resized = picture_create(size);
    ThStatus status =
        resized ? resizer_cut(&resizer, *picture, (Box){(*picture)->size}, resized->pixels, error)
                : th_out_of_memory(error);
    resizer_free(&resizer);
    free(*picture);
    *picture = status == TH_OK ? resized : NULL;
    if (status != TH_OK)
        free(resized);
    return status;
}
