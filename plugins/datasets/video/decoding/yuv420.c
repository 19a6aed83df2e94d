#include "yuv420.h"

#include <stdlib.h>

#include <libswscale/swscale.h>

#include "cubic.h"

/* Rows are scaled across into samples of 15 bits, and those down into samples of 17. */
enum { ACROSS_ONE = 1 << 14, ACROSS_SHIFT = 7, DOWN_ONE = 1 << 12, DOWN_SHIFT = 10 };
enum { RGB_SHIFT = 22, LIMITED_BLACK = 16 << 9, NO_CHROMA = 128 << 9 };
enum { PLANES = 3, LANES = 8, HALF = LANES / 2, BLOCK = 2 * LANES, WINDOW_BYTES = 16 };

/* The filter across, for LANES pixels at a time and CUBIC_TAP_GROUP taps of each. */
typedef struct Across {
    int64_t groups;
    int32_t *firsts; /* [width] */
    bool is_narrow;  /* the taps of HALF pixels lie within WINDOW_BYTES, and a shuffle gets them */
    uint8_t *shuffles; /* [width, CUBIC_TAP_GROUP] */
    int16_t *weights;  /* [width / LANES, groups, even and odd taps, LANES, 2] */
} Across;

typedef struct Plane {
    int64_t from_width;
    const Across *across;
    const Cubic *down;
    int16_t *ring;         /* [2 * down->taps, width]: the last rows scaled across, twice over */
    int64_t scaled_rows;   /* of this frame */
    const int16_t *window; /* the rows that the current one is made from */
    const int16_t *weights;
} Plane;

/* With 13 bits after the point. */
typedef struct Colours {
    int32_t black, luma, red_of_v, green_of_u, green_of_v, blue_of_u;
} Colours;

struct Yuv420 {
    Conversion conversion;
    int64_t width; /* of the result, rounded up to whole blocks */
    Colours colours;
    Across across[2]; /* of luma and of chroma */
    Cubic down[2];
    Plane planes[PLANES];
    uint8_t *row; /* a copy of the source's, or the result's, with room to spare */
};

static int64_t side_of(int side, int plane) {
    return plane == 0 ? side : (side + 1) / 2;
}

static bool has_avx2(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

bool yuv420_suits(const Conversion *conversion) {
    bool suits = has_avx2() && (conversion->format == AV_PIX_FMT_YUV420P ||
                                conversion->format == AV_PIX_FMT_YUVJ420P);
    for (int plane = 0; plane < 2; plane++)
        suits = suits && cubic_fits(side_of(conversion->from_width, plane), conversion->to_width) &&
                cubic_fits(side_of(conversion->from_height, plane), conversion->to_height);
    return suits;
}

static int32_t narrowed(int64_t sixteen_bits) {
    return (int32_t)((sixteen_bits + 4) >> 3);
}

static Colours find_colours(const Conversion *conversion) {
    bool is_full = conversion->range == AVCOL_RANGE_UNSPECIFIED
                       ? conversion->format == AV_PIX_FMT_YUVJ420P
                       : conversion->range == AVCOL_RANGE_JPEG;
    const int *matrix = sws_getCoefficients(conversion->matrix);
    int64_t span = is_full ? 224 : 255; /* the matrix is for the limited range */
    return (Colours){
        is_full ? 0 : LIMITED_BLACK,       narrowed((1 << 16) * 255 / (is_full ? 255 : 219)),
        narrowed(matrix[0] * span / 255),  narrowed(-matrix[2] * span / 255),
        narrowed(-matrix[3] * span / 255), narrowed(matrix[1] * span / 255)};
}

static void arrange(Across *across, const Cubic *cubic, int64_t to, int64_t width) {
    for (int64_t x = 0; x < width; x++) {
        int64_t pixel = th_min_int(x, to - 1);
        across->firsts[x] = cubic->firsts[pixel];
        int64_t offset = across->firsts[x] - across->firsts[x - x % HALF];
        across->is_narrow &= offset + CUBIC_TAP_GROUP <= WINDOW_BYTES;
        for (int64_t tap = 0; tap < CUBIC_TAP_GROUP; tap++)
            across->shuffles[x * CUBIC_TAP_GROUP + tap] = (uint8_t)(offset + tap);
        for (int64_t tap = 0; tap < cubic->taps; tap++) {
            int64_t vector = (x / LANES * across->groups + tap / CUBIC_TAP_GROUP) * 2 + tap % 2;
            across->weights[(vector * LANES + x % LANES) * 2 + tap / 2 % 2] =
                cubic->weights[pixel * cubic->taps + tap];
        }
    }
}

static bool make_across(Across *across, int64_t from, int64_t to, int64_t width) {
    Cubic cubic;
    bool is_made = cubic_make(&cubic, from, to, ACROSS_ONE, CUBIC_TAP_GROUP);
    *across = (Across){cubic.taps / CUBIC_TAP_GROUP, calloc((size_t)width, sizeof(int32_t)), true,
                       calloc((size_t)width, CUBIC_TAP_GROUP),
                       calloc((size_t)(width * cubic.taps), sizeof(int16_t))};
    is_made = is_made && across->firsts && across->shuffles && across->weights;
    if (is_made)
        arrange(across, &cubic, to, width);
    cubic_free(&cubic);
    return is_made;
}

static bool make_planes(Yuv420 *self) {
    const Conversion *sizes = &self->conversion;
    for (int i = 0; i < PLANES; i++) {
        int kind = i > 0;
        int64_t from_width = side_of(sizes->from_width, i);
        if (i == kind &&
            !(make_across(&self->across[i], from_width, sizes->to_width, self->width) &&
              cubic_make(&self->down[i], side_of(sizes->from_height, i), sizes->to_height, DOWN_ONE,
                         2)))
            return false;
        size_t ring_bytes = (size_t)(2 * self->down[kind].taps * self->width) * sizeof(int16_t);
        self->planes[i] =
            (Plane){from_width, &self->across[kind], &self->down[kind], malloc(ring_bytes)};
        if (!self->planes[i].ring)
            return false;
    }
    return true;
}

Yuv420 *yuv420_create(const Conversion *conversion) {
    Yuv420 *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    int64_t width = th_ceil_div(conversion->to_width, BLOCK) * BLOCK;
    *self = (Yuv420){*conversion, width, find_colours(conversion)};
    self->row = calloc((size_t)th_max_int(conversion->from_width, 3 * width) + WINDOW_BYTES, 1);
    if (self->row && make_planes(self))
        return self;
    yuv420_free(self);
    return NULL;
}

void yuv420_free(Yuv420 *self) {
    if (!self)
        return;
    for (int i = 0; i < 2; i++) {
        free(self->across[i].firsts);
        free(self->across[i].shuffles);
        free(self->across[i].weights);
        cubic_free(&self->down[i]);
    }
    for (int i = 0; i < PLANES; i++)
        free(self->planes[i].ring);
    free(self->row);
    free(self);
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define INLINED AVX2 static inline __attribute__((always_inline))

INLINED __m256i load(const void *from) {
    return _mm256_loadu_si256(from);
}

/* A group of taps for each of the LANES pixels from `x` on. */
INLINED __m256i load_taps(const Across *across, const uint8_t *row, int64_t x) {
    const int32_t *firsts = across->firsts + x;
    if (!across->is_narrow)
        return _mm256_i32gather_epi32((const void *)row, load(firsts), 1);
    __m256i windows =
        _mm256_loadu2_m128i((const void *)(row + firsts[HALF]), (const void *)(row + firsts[0]));
    return _mm256_shuffle_epi8(windows, load(across->shuffles + x * CUBIC_TAP_GROUP));
}

INLINED __m256i filter_across(const Across *across, const uint8_t *row, int64_t x) {
    const int16_t *weights = across->weights + x * across->groups * CUBIC_TAP_GROUP;
    __m256i sum = _mm256_setzero_si256();
    for (int64_t group = 0; group < across->groups; group++) {
        __m256i taps = load_taps(across, row + group * CUBIC_TAP_GROUP, x);
        __m256i even = _mm256_and_si256(taps, _mm256_set1_epi16(UINT8_MAX));
        __m256i odd = _mm256_srli_epi16(taps, 8);
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(even, load(weights)));
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(odd, load(weights + BLOCK)));
        weights += (ptrdiff_t)LANES * CUBIC_TAP_GROUP;
    }
    return _mm256_srai_epi32(sum, ACROSS_SHIFT);
}

AVX2 static void scale_row(Across across, const uint8_t *row, int64_t width, int16_t *to,
                           int16_t *again) {
    for (int64_t x = 0; x < width; x += BLOCK) {
        __m256i packed = _mm256_packs_epi32(filter_across(&across, row, x),
                                            filter_across(&across, row, x + LANES));
        packed = _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
        _mm256_storeu_si256((void *)(to + x), packed);
        _mm256_storeu_si256((void *)(again + x), packed);
    }
}

/* Scales the rows across that row `y` of the result still lacks. */
static void move_window(const Yuv420 *self, Plane *plane, const uint8_t *from, int64_t stride,
                        int64_t y) {
    int64_t taps = plane->down->taps, first = plane->down->firsts[y];
    for (; plane->scaled_rows < first + taps; plane->scaled_rows++) {
        int16_t *to = plane->ring + plane->scaled_rows % taps * self->width;
        memcpy(self->row, from + plane->scaled_rows * stride, (size_t)plane->from_width);
        scale_row(*plane->across, self->row, self->width, to, to + taps * self->width);
    }
    plane->window = plane->ring + first % taps * self->width;
    plane->weights = plane->down->weights + y * taps;
}

/* A block of pixels, in the order that packing undoes. */
typedef struct Block {
    __m256i low, high;
} Block;

INLINED Block filter_down(const Plane *plane, int64_t width, int64_t x, int32_t zero) {
    __m256i low = _mm256_set1_epi32((1 - 2 * zero) * (1 << (DOWN_SHIFT - 1))), high = low;
    for (int64_t tap = 0; tap < plane->down->taps; tap += 2) {
        int32_t pair;
        memcpy(&pair, plane->weights + tap, sizeof pair);
        __m256i weights = _mm256_set1_epi32(pair), upper = load(plane->window + tap * width + x);
        __m256i lower = load(plane->window + (tap + 1) * width + x);
        low =
            _mm256_add_epi32(low, _mm256_madd_epi16(_mm256_unpacklo_epi16(upper, lower), weights));
        high =
            _mm256_add_epi32(high, _mm256_madd_epi16(_mm256_unpackhi_epi16(upper, lower), weights));
    }
    return (Block){_mm256_srai_epi32(low, DOWN_SHIFT), _mm256_srai_epi32(high, DOWN_SHIFT)};
}

INLINED Block add_times(Block sum, Block block, int32_t factor) {
    __m256i factors = _mm256_set1_epi32(factor);
    return (Block){_mm256_add_epi32(sum.low, _mm256_mullo_epi32(block.low, factors)),
                   _mm256_add_epi32(sum.high, _mm256_mullo_epi32(block.high, factors))};
}

INLINED __m256i levels_of(Block block) {
    return _mm256_packs_epi32(_mm256_srai_epi32(block.low, RGB_SHIFT),
                              _mm256_srai_epi32(block.high, RGB_SHIFT));
}

/* Bytes from both vectors, by their places in each half; -1 is none. */
INLINED __m256i pick(__m256i a, __m128i places_in_a, __m256i b, __m128i places_in_b) {
    return _mm256_or_si256(_mm256_shuffle_epi8(a, _mm256_broadcastsi128_si256(places_in_a)),
                           _mm256_shuffle_epi8(b, _mm256_broadcastsi128_si256(places_in_b)));
}

INLINED void store_rgb(uint8_t *to, __m256i red, __m256i green, __m256i blue) {
    __m256i both = _mm256_packus_epi16(red, green), blues = _mm256_packus_epi16(blue, blue);
    __m256i start =
        pick(both, _mm_setr_epi8(0, 8, -1, 1, 9, -1, 2, 10, -1, 3, 11, -1, 4, 12, -1, 5), blues,
             _mm_setr_epi8(-1, -1, 0, -1, -1, 1, -1, -1, 2, -1, -1, 3, -1, -1, 4, -1));
    __m256i end = pick(both, _mm_setr_epi8(13, -1, 6, 14, -1, 7, 15, -1, 0, 0, 0, 0, 0, 0, 0, 0),
                       blues, _mm_setr_epi8(-1, 5, -1, -1, 6, -1, -1, 7, 0, 0, 0, 0, 0, 0, 0, 0));
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(start));
    _mm_storel_epi64((void *)(to + 16), _mm256_castsi256_si128(end));
    _mm_storeu_si128((void *)(to + 24), _mm256_extracti128_si256(start, 1));
    _mm_storel_epi64((void *)(to + 40), _mm256_extracti128_si256(end, 1));
}

AVX2 static void make_row(const Yuv420 *self, uint8_t *restrict to) {
    Colours colours = self->colours;
    __m256i half = _mm256_set1_epi32(1 << (RGB_SHIFT - 1));
    for (int64_t x = 0; x < self->width; x += BLOCK) {
        Block y = filter_down(&self->planes[0], self->width, x, colours.black);
        Block u = filter_down(&self->planes[1], self->width, x, NO_CHROMA);
        Block v = filter_down(&self->planes[2], self->width, x, NO_CHROMA);
        Block grey = add_times((Block){half, half}, y, colours.luma);
        Block green = add_times(add_times(grey, u, colours.green_of_u), v, colours.green_of_v);
        store_rgb(to + 3 * x, levels_of(add_times(grey, v, colours.red_of_v)), levels_of(green),
                  levels_of(add_times(grey, u, colours.blue_of_u)));
    }
}

void yuv420_convert(Yuv420 *self, const AVFrame *frame, uint8_t *rgb, int64_t row_bytes) {
    for (int i = 0; i < PLANES; i++)
        self->planes[i].scaled_rows = 0;
    for (int64_t y = 0; y < self->conversion.to_height; y++) {
        for (int i = 0; i < PLANES; i++)
            move_window(self, &self->planes[i], frame->data[i], frame->linesize[i], y);
        make_row(self, self->row);
        memcpy(rgb + y * row_bytes, self->row, 3 * (size_t)self->conversion.to_width);
    }
}
#else
/* Nothing suits it there. */
void yuv420_convert(Yuv420 *self, const AVFrame *frame, uint8_t *rgb, int64_t row_bytes) {
    (void)self, (void)frame, (void)rgb, (void)row_bytes;
}
#endif
