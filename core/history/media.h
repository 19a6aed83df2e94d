/* The pictures of a run's history: files in media/step-<step>/. */
#ifndef CORE_HISTORY_MEDIA_H
#define CORE_HISTORY_MEDIA_H

#include <trainhost/logger.h>

#include "support/files.h"

static inline bool is_picture(const ThAttachment *attachment) {
    return attachment->kind == TH_IMAGE || attachment->kind == TH_CLIP;
}

/* An unused name within the run's folder, whose own folder it makes. */
ThStatus media_new_file(const char *folder, int64_t step, const ThAttachment *picture, Path *file,
                        ThError *error);
/* Sets the picture's data. False if its file cannot be read. */
bool media_load(const char *folder, ThAttachment *picture, Pool *pool);
/* Leaves `folder` with the pictures of `earlier` up to `step`; the arguments of history_begin. */
ThStatus media_begin(const char *folder, const char *earlier, int64_t step, ThError *error);

#endif
