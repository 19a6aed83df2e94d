/* Whether a file is shorter than its own structure says. Most demuxers end there without a word. */
#ifndef VIDEO_TRUNCATION_H
#define VIDEO_TRUNCATION_H

#include <stdbool.h>

#include <libavformat/avformat.h>

/* After the last packet, since it moves the file's position. */
bool truncation_is_evident(const AVFormatContext *format);

#endif
