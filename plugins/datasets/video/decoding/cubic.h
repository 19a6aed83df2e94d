/* The weights of bicubic scaling along one axis, rounded as libswscale rounds them. */
#ifndef VIDEO_CUBIC_H
#define VIDEO_CUBIC_H

#include <trainhost/base.h>

enum { CUBIC_TAP_GROUP = 4, CUBIC_MOST_SHRINKING = 16 };

typedef struct Cubic {
    int64_t taps;     /* for each pixel; spare ones weigh nothing */
    int32_t *firsts;  /* [pixels], never falling, and with all taps inside the source */
    int16_t *weights; /* [pixels, taps] */
} Cubic;

/* Whether the source is wider than the filter's reach, and not shrunk too much. */
bool cubic_fits(int64_t from, int64_t to);
/* A pixel's weights add up to `one`, and their number is a multiple of `group`, which is at most
 * CUBIC_TAP_GROUP. False if there is no memory for it; free it all the same. */
bool cubic_make(Cubic *cubic, int64_t from, int64_t to, int64_t one, int64_t group);
void cubic_free(Cubic *cubic);

#endif
