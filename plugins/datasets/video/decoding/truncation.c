#include "truncation.h"

#include <trainhost/text.h>

enum { EBML_HEADER = 0x1a45dfa3, EBML_SEGMENT = 0x18538067, GIF_TRAILER = 0x3b };

/* Only boxes of frames count: phones append data of their own that is no box at all. */
static bool last_box_is_cut(AVIOContext *file, int64_t size) {
    for (int64_t at = 0; at + 8 <= size && avio_seek(file, at, SEEK_SET) >= 0;) {
        uint64_t length = avio_rb32(file);
        uint32_t type = avio_rl32(file);
        length = length == 1 ? avio_rb64(file) : length;
        if (length > (uint64_t)(size - at))
            return type == MKTAG('m', 'd', 'a', 't') || type == MKTAG('m', 'o', 'o', 'f');
        if (length < 8)
            break;
        at += (int64_t)length;
    }
    return false;
}

/* Of the next element's content. -1 for another element, or a live stream's unknown length. */
static int64_t element_length(AVIOContext *file, uint32_t id) {
    int first = avio_rb32(file) == id ? avio_r8(file) : 0, followers = 0;
    if (first == 0)
        return -1;
    while (!(first & 0x80 >> followers))
        followers++;
    int64_t length = first & 0x7f >> followers;
    for (int i = 0; i < followers; i++)
        length = length << 8 | avio_r8(file);
    return length == ((int64_t)1 << 7 * (followers + 1)) - 1 ? -1 : length;
}

static bool segment_is_cut(AVIOContext *file, int64_t size) {
    int64_t header = avio_seek(file, 0, SEEK_SET) < 0 ? -1 : element_length(file, EBML_HEADER);
    if (header < 0 || header > size || avio_skip(file, header) < 0)
        return false;
    int64_t segment = element_length(file, EBML_SEGMENT);
    return segment > size - avio_tell(file);
}

bool truncation_is_evident(const AVFormatContext *format) {
    const char *name = format->iformat->name;
    AVIOContext *file = format->pb;
    int64_t size = avio_size(file);
    if (th_starts_with(name, "mov,"))
        return last_box_is_cut(file, size);
    if (th_starts_with(name, "matroska,"))
        return segment_is_cut(file, size);
    return !strcmp(name, "gif") && avio_seek(file, size - 1, SEEK_SET) >= 0 &&
           avio_r8(file) != GIF_TRAILER;
}
