/* EXIF's orientation in PNG, WebP and TIFF files, which FFmpeg passes on only for JPEG. */
#ifndef VIDEO_EXIF_H
#define VIDEO_EXIF_H

#include <libavcodec/avcodec.h>

/* The nine numbers of a display matrix, or NULL. */
const int32_t *exif_display_matrix(const AVPacket *file, enum AVCodecID format);

#endif
