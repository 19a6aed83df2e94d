#include "exif.h"

#include <stdbool.h>
#include <string.h>

enum { ORIENTATION_TAG = 0x0112, TAG_BYTES = 12 };

typedef struct Bytes {
    const uint8_t *data;
    int64_t size;
    bool is_big_endian;
} Bytes;

/* 0 past the end. */
static int64_t number_at(Bytes bytes, int64_t offset, int length) {
    int64_t number = 0;
    for (int i = 0; i < length && offset + length <= bytes.size; i++)
        number = number << 8 | bytes.data[offset + (bytes.is_big_endian ? i : length - 1 - i)];
    return number;
}

static bool has_text(Bytes bytes, int64_t offset, const char *text) {
    size_t length = strlen(text);
    return offset + (int64_t)length <= bytes.size && !memcmp(bytes.data + offset, text, length);
}

/* Empty if there is none. A chunk of either format has its name and length in its first 8 bytes. */
static Bytes find_chunk(const AVPacket *packet, bool is_png) {
    Bytes file = {packet->data, packet->size, is_png};
    for (int64_t at = is_png ? 8 : 12; at + 8 <= file.size;) {
        int64_t size = number_at(file, is_png ? at : at + 4, 4);
        if (is_png ? has_text(file, at + 4, "eXIf") : has_text(file, at, "EXIF"))
            return (Bytes){file.data + at + 8, FFMIN(size, file.size - at - 8)};
        at += 8 + size + (is_png ? 4 : size % 2);
    }
    return (Bytes){0};
}

static int64_t find_orientation(Bytes exif) {
    if (exif.size > 6 && has_text(exif, 0, "Exif"))
        exif = (Bytes){exif.data + 6, exif.size - 6};
    exif.is_big_endian = has_text(exif, 0, "MM");
    int64_t directory = number_at(exif, 4, 4), count = number_at(exif, directory, 2);
    for (int64_t at = directory + 2; count > 0; count--, at += TAG_BYTES)
        if (number_at(exif, at, 2) == ORIENTATION_TAG)
            return number_at(exif, at + 8, 2);
    return 0;
}

const int32_t *exif_display_matrix(const AVPacket *file, enum AVCodecID format) {
    static const int32_t matrices[][9] = {
        [2] = {-1, 0, 0, 0, 1}, [3] = {-1, 0, 0, 0, -1}, [4] = {1, 0, 0, 0, -1},
        [5] = {0, 1, 0, 1, 0},  [6] = {0, 1, 0, -1, 0},  [7] = {0, -1, 0, -1, 0},
        [8] = {0, -1, 0, 1, 0},
    };
    if (format != AV_CODEC_ID_PNG && format != AV_CODEC_ID_WEBP && format != AV_CODEC_ID_TIFF)
        return NULL;
    int64_t orientation =
        find_orientation(format == AV_CODEC_ID_TIFF ? (Bytes){file->data, file->size}
                                                    : find_chunk(file, format == AV_CODEC_ID_PNG));
    return orientation >= 2 && orientation <= 8 ? matrices[orientation] : NULL;
}
