/* A media plugin encodes pictures and clips for the host, which links no codec itself. */
#ifndef TRAINHOST_MEDIA_H
#define TRAINHOST_MEDIA_H

#include "plugin.h"

typedef struct ThMedia {
    TH_TABLE_HEAD;

    /* `frames` is uint8 RGB [frames, height, width, 3]. The ending of `path` chooses the format:
     * .gif, .mp4, or .png for a single frame. On failure no file is left at `path`. */
    ThStatus (*write_clip)(void *self, const char *path, const ThArray *frames,
                           double frames_per_second, ThError *error);
} ThMedia;

#define TH_MEDIA_PLUGIN(name, Type, options, ...)                                                  \
    TH_PLUGIN(TH_KIND_MEDIA, ThMedia, name, Type, options, __VA_ARGS__)

#endif
