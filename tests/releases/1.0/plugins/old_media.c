/* A media plugin encodes the pictures and clips that a run makes. This one needs no library, as it
 * writes GIF and PNG without compressing them. */
#include <errno.h>
#include <trainhost/media.h>

typedef struct Media {
    char unused;
} Media;

static const ThOption options[] = {TH_NO_OPTIONS};

typedef struct Clip {
    const uint8_t *rgb;
    int64_t frames, height, width;
} Clip;

/* ---- GIF: 128 fixed colours, so that each code is one byte ---- */

enum { COLOURS = 128, CLEAR = 128, END = 129, RUN = 126 };

static void put_little(FILE *out, int64_t value) {
    fputc((int)(value & 255), out);
    fputc((int)(value >> 8 & 255), out);
}

static void put_gif_frame(FILE *out, Clip clip, const uint8_t *rgb, double seconds) {
    fwrite("\x21\xf9\x04\0", 1, 4, out);
    put_little(out, (int64_t)fmin(fmax(round(100 * seconds), 2), 65535));
    fwrite("\0\0\x2c\0\0\0\0", 1, 7, out);
    put_little(out, clip.width);
    put_little(out, clip.height);
    fwrite("\0\x07", 1, 2, out);
    for (int64_t left = clip.height * clip.width; left > 0; left -= RUN) {
        fputc((int)th_min_int(left, RUN) + 1, out);
        fputc(CLEAR, out); /* before the decoder's codes would grow longer */
        for (int64_t i = 0; i < th_min_int(left, RUN); i++, rgb += 3)
            fputc(rgb[0] / 64 * 32 + rgb[1] / 32 * 4 + rgb[2] / 64, out);
    }
    fwrite((uint8_t[]){1, END, 0}, 1, 3, out);
}

static void put_gif(FILE *out, Clip clip, double frames_per_second) {
    fputs("GIF89a", out);
    put_little(out, clip.width);
    put_little(out, clip.height);
    fwrite("\xf6\0\0", 1, 3, out);
    for (int i = 0; i < COLOURS; i++)
        fwrite((uint8_t[]){i / 32 * 85, i / 4 % 8 * 255 / 7, i % 4 * 85}, 1, 3, out);
    fwrite("\x21\xff\x0bNETSCAPE2.0\x03\x01\0\0\0", 1, 19, out); /* it loops */
    for (int64_t i = 0; i < clip.frames; i++)
        put_gif_frame(out, clip, clip.rgb + i * clip.height * clip.width * 3,
                      1 / frames_per_second);
    fputc(';', out);
}

/* ---- PNG: each row is one stored block ---- */

typedef struct Png {
    FILE *out;
    uint32_t crc, sum, sum_of_sums;
} Png;

/* The last `count` bytes of `value`, highest first. */
static void put(Png *png, uint64_t value, int count) {
    while (count--) {
        uint8_t byte = (uint8_t)(value >> 8 * count);
        fputc(byte, png->out);
        png->crc ^= byte;
        for (int bit = 0; bit < 8; bit++)
            png->crc = png->crc >> 1 ^ (png->crc & 1 ? 0xedb88320 : 0);
    }
}

static void begin_chunk(Png *png, const char *name, int64_t bytes) {
    put(png, (uint64_t)bytes, 4);
    png->crc = UINT32_MAX;
    while (*name)
        put(png, (uint8_t)*name++, 1);
}

static void put_png(FILE *out, Clip clip) {
    Png png = {.out = out, .sum = 1};
    uint16_t row = (uint16_t)(1 + 3 * clip.width), swapped = (uint16_t)(row << 8 | row >> 8);
    fputs("\x89PNG\r\n\x1a\n", out);
    begin_chunk(&png, "IHDR", 13);
    put(&png, (uint64_t)(clip.width << 32 | clip.height), 8);
    put(&png, 0x0802000000, 5); /* 8-bit RGB */
    put(&png, ~png.crc, 4);
    begin_chunk(&png, "IDAT", 2 + clip.height * (5 + row) + 4);
    put(&png, 0x7801, 2);
    for (int64_t y = 0; y < clip.height; y++) {
        put(&png, y == clip.height - 1, 1);
        put(&png, (uint64_t)swapped << 16 | (uint16_t)~swapped, 4);
        for (int64_t i = 0; i < row; i++) {
            uint8_t byte = i ? *clip.rgb++ : 0;
            put(&png, byte, 1);
            png.sum = (png.sum + byte) % 65521;
            png.sum_of_sums = (png.sum_of_sums + png.sum) % 65521;
        }
    }
    put(&png, png.sum_of_sums << 16 | png.sum, 4);
    put(&png, ~png.crc, 4);
    begin_chunk(&png, "IEND", 0);
    put(&png, ~png.crc, 4);
}

/* ---- The plugin ---- */

static ThStatus write_clip(void *self, const char *path, const ThArray *frames,
                           double frames_per_second, ThError *error) {
    (void)self;
    Clip clip = {frames->data, frames->shape.dims[0], frames->shape.dims[1], frames->shape.dims[2]};
    const char *ending = strrchr(path, '.');
    bool is_gif = ending && !strcmp(ending, ".gif"), is_png = ending && !strcmp(ending, ".png");
    if (!is_gif && !(is_png && clip.frames == 1))
        return th_refuse(error, "%s: old_media writes only .gif, and .png of one frame", path);
    if (clip.height > 16384 || clip.width > 16384)
        return th_refuse(error, "%s: a side may have at most 16384 pixels", path);

    FILE *out = fopen(path, "wb");
    if (!out)
        return th_fail(error, "cannot write %s: %s", path, strerror(errno));
    if (is_gif)
        put_gif(out, clip, frames_per_second);
    else
        put_png(out, clip);
    bool has_failed = ferror(out);
    if (fclose(out) == 0 && !has_failed)
        return TH_OK;
    th_set_error(error, "cannot write %s: %s", path, strerror(errno));
    remove(path); /* half a file would pass for a whole one */
    return TH_FAILED;
}

TH_MEDIA_PLUGIN("old_media", Media, options, .summary = "Writes GIF and PNG without compression",
                .write_clip = write_clip)
