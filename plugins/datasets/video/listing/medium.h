/* What tells videos from images, and both from the archives that hold them. */
#ifndef VIDEO_MEDIUM_H
#define VIDEO_MEDIUM_H

#include <trainhost/endings.h>

typedef struct Medium {
    const char *noun;           /* also the key of its path in a manifest */
    const char *const *endings; /* ends with NULL */
    const char *implied_ending; /* of a listed path that has none; or NULL */
    bool takes_idx;
} Medium;

ThSuitability medium_suits(const Medium *medium, const char *path);

/* Whether it is one video or image, and no folder, list or archive of them. */
bool medium_is_one_file(const Medium *medium, const char *path);

/* Of an IDX file of images, such as train-images-idx3-ubyte.gz. */
bool is_idx_name(const char *path);

#endif
