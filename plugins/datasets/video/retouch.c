#include "retouch.h"

#include <trainhost/random.h>

enum { LEVELS = 256, MID_GREY = 128 };

static uint8_t clamped(double level) {
    return (uint8_t)(level <= 0 ? 0 : level >= UINT8_MAX ? UINT8_MAX : level);
}

/* ---- Levels ---- */

static void map_channel(const Picture *from, int channel, const uint8_t *table, Picture *to) {
    for (int64_t i = channel, end = rgb_bytes(from->size); i < end; i += 3)
        to->pixels[i] = table[from->pixels[i]];
}

static void map_levels(const Picture *from, int (*change)(int level, int amount), double amount,
                       Picture *to) {
    uint8_t table[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        table[level] = clamped(change(level, (int)amount));
    for (int channel = 0; channel < 3; channel++)
        map_channel(from, channel, table, to);
}

static int solarized(int level, int threshold) {
    return level < threshold ? level : UINT8_MAX - level;
}

static int posterized(int level, int bits) {
    return level >> (8 - bits) << (8 - bits);
}

static int raised_if_dark(int level, int amount) {
    return level < MID_GREY ? level + amount : level;
}

void retouch_invert(const Picture *from, double amount, Picture *to) {
    (void)amount;
    map_levels(from, solarized, 0, to);
}

void retouch_posterize(const Picture *from, double amount, Picture *to) {
    map_levels(from, posterized, amount, to);
}

void retouch_solarize(const Picture *from, double amount, Picture *to) {
    map_levels(from, solarized, amount, to);
}

void retouch_solarize_add(const Picture *from, double amount, Picture *to) {
    map_levels(from, raised_if_dark, amount, to);
}

typedef struct Histogram {
    int64_t counts[LEVELS], total;
    int lowest, highest;
} Histogram;

static void map_by_histogram(const Picture *from, void (*fill)(const Histogram *, uint8_t *table),
                             Picture *to) {
    for (int channel = 0; channel < 3; channel++) {
        Histogram histogram = {.total = from->size.height * from->size.width, 0, LEVELS - 1};
        for (int64_t i = 0; i < histogram.total; i++)
            histogram.counts[from->pixels[i * 3 + channel]]++;
        while (histogram.lowest < LEVELS - 1 && !histogram.counts[histogram.lowest])
            histogram.lowest++;
        while (histogram.highest > 0 && !histogram.counts[histogram.highest])
            histogram.highest--;
        uint8_t table[LEVELS];
        fill(&histogram, table);
        map_channel(from, channel, table, to);
    }
}

static void stretch(const Histogram *histogram, uint8_t *table) {
    int range = histogram->highest - histogram->lowest;
    double scale = range > 0 ? (double)UINT8_MAX / range : 1;
    double offset = range > 0 ? -histogram->lowest * scale : 0;
    for (int level = 0; level < LEVELS; level++)
        table[level] = clamped(level * scale + offset);
}

static void flatten(const Histogram *histogram, uint8_t *table) {
    int64_t step = (histogram->total - histogram->counts[histogram->highest]) / UINT8_MAX;
    int64_t below = step / 2;
    for (int level = 0; level < LEVELS; below += histogram->counts[level++])
        table[level] = (uint8_t)(step > 0 ? th_min_int(below / step, UINT8_MAX) : level);
}

void retouch_auto_contrast(const Picture *from, double amount, Picture *to) {
    (void)amount;
    map_by_histogram(from, stretch, to);
}

void retouch_equalize(const Picture *from, double amount, Picture *to) {
    (void)amount;
    map_by_histogram(from, flatten, to);
}

/* ---- Enhancing: each makes a dull picture, and moves from that towards the original ---- */

static void blend_towards(const Picture *original, double amount, Picture *dull) {
    for (int64_t i = 0, end = rgb_bytes(dull->size); i < end; i++) {
        float level = dull->pixels[i];
        dull->pixels[i] = clamped(level + (float)amount * ((float)original->pixels[i] - level));
    }
}

static int luma(const uint8_t *pixel) {
    return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
}

void retouch_color(const Picture *from, double amount, Picture *to) {
    for (int64_t i = 0, end = rgb_bytes(from->size); i < end; i += 3)
        memset(to->pixels + i, luma(from->pixels + i), 3);
    blend_towards(from, amount, to);
}

void retouch_contrast(const Picture *from, double amount, Picture *to) {
    int64_t area = from->size.height * from->size.width, total = 0;
    for (int64_t i = 0; i < area; i++)
        total += luma(from->pixels + i * 3);
    memset(to->pixels, (int)lround((double)total / (double)area), (size_t)area * 3);
    blend_towards(from, amount, to);
}

void retouch_brightness(const Picture *from, double amount, Picture *to) {
    memset(to->pixels, 0, (size_t)rgb_bytes(to->size));
    blend_towards(from, amount, to);
}

void retouch_sharpness(const Picture *from, double amount, Picture *to) {
    int64_t row = from->size.width * 3;
    memcpy(to->pixels, from->pixels, (size_t)rgb_bytes(to->size));
    for (int64_t y = 1; y < from->size.height - 1; y++)
        for (int64_t i = y * row + 3; i < (y + 1) * row - 3; i++) {
            int total = 4 * from->pixels[i];
            for (int64_t at = i - row; at <= i + row; at += row)
                total += from->pixels[at - 3] + from->pixels[at] + from->pixels[at + 3];
            to->pixels[i] = (uint8_t)((total + 6) / 13);
        }
    blend_towards(from, amount, to);
}

/* ---- Moving ---- */

/* At `t` between the middle two of four values. */
static double cubic(const double *v, double t) {
    double square = 2 * (v[0] - v[1]) + v[2] - v[3], cube = v[1] - v[0] - v[2] + v[3];
    return v[1] + t * (v[2] - v[0] + t * (square + t * cube));
}

static void sample_at(const Picture *from, double y, double x, uint8_t *pixel) {
    Size size = from->size;
    int64_t top = (int64_t)floor(y), left = (int64_t)floor(x), rows[4], columns[4];
    for (int i = 0; i < 4; i++) {
        rows[i] = th_min_int(th_max_int(top + i - 1, 0), size.height - 1) * size.width * 3;
        columns[i] = th_min_int(th_max_int(left + i - 1, 0), size.width - 1) * 3;
    }
    for (int channel = 0; channel < 3; channel++) {
        double down[4], across[4];
        for (int i = 0; i < 4; i++) {
            for (int j = 0; j < 4; j++)
                across[j] = from->pixels[rows[i] + columns[j] + channel];
            down[i] = cubic(across, x - (double)left);
        }
        pixel[channel] = clamped(cubic(down, y - (double)top));
    }
}

/* `map`, 2 by 3, takes a place (x, y, 1) of the result to its place in the source. */
static void warp(const Picture *from, const double *map, Picture *to) {
    Size size = from->size;
    uint8_t *pixel = to->pixels;
    for (int64_t row = 0; row < size.height; row++)
        for (int64_t column = 0; column < size.width; column++, pixel += 3) {
            double across = (double)column + 0.5, down = (double)row + 0.5;
            double x = map[0] * across + map[1] * down + map[2];
            double y = map[3] * across + map[4] * down + map[5];
            if (x < 0 || x >= (double)size.width || y < 0 || y >= (double)size.height)
                memset(pixel, MID_GREY, 3);
            else
                sample_at(from, y - 0.5, x - 0.5, pixel);
        }
}

void retouch_rotate(const Picture *from, double amount, Picture *to) {
    double sine = sin(amount * TH_PI / 180), cosine = cos(amount * TH_PI / 180);
    double x = (double)from->size.width / 2, y = (double)from->size.height / 2;
    double left = sine * y - cosine * x + x, top = -sine * x - cosine * y + y;
    warp(from, (double[]){cosine, -sine, left, sine, cosine, top}, to);
}

void retouch_shear_x(const Picture *from, double amount, Picture *to) {
    warp(from, (double[]){1, amount, 0, 0, 1, 0}, to);
}

void retouch_shear_y(const Picture *from, double amount, Picture *to) {
    warp(from, (double[]){1, 0, 0, amount, 1, 0}, to);
}

void retouch_translate_x(const Picture *from, double amount, Picture *to) {
    warp(from, (double[]){1, 0, amount * (double)from->size.width, 0, 1, 0}, to);
}

void retouch_translate_y(const Picture *from, double amount, Picture *to) {
    warp(from, (double[]){1, 0, 0, 0, 1, amount * (double)from->size.height}, to);
}
