/* Pictures in memory, and cutting and resizing them with the arithmetic of Pillow's bilinear
 * filter, so that the bytes are the same as its. */
#ifndef VIDEO_PICTURE_H
#define VIDEO_PICTURE_H

#include <trainhost/base.h>

typedef struct Size {
    int64_t height, width;
} Size;

typedef struct Picture {
    Size size;
    uint8_t pixels[]; /* RGB [height, width, 3] */
} Picture;

typedef struct Box {
    Size size;
    int64_t top, left;
    bool is_flipped;
} Box;

/* The size at which decoded pictures are kept. Zero leaves them as they are. */
typedef struct Cover {
    Size size;          /* they are scaled to cover this, keeping their shape */
    int64_t short_side; /* and to be no shorter than this */
    bool stretches;     /* to exactly `size` */
    bool rounds;        /* the other side to the nearest pixel, and not down */
} Cover;

/* How each pixel along one axis is made from the source's. */
typedef struct Filter {
    int64_t taps;
    int32_t *firsts;  /* [pixels] */
    int32_t *weights; /* [pixels, taps] */
} Filter;

typedef int32_t Pair __attribute__((vector_size(32), aligned(4)));

/* Starts as {size, antialias}. It keeps its filters for as long as the boxes keep their size. */
typedef struct Resizer {
    Size to;
    bool antialias;
    Size from;
    Filter across, down;
    Pair *pairs;      /* [from.width] */
    int32_t *between; /* [from.height, to.width * 3 + 1] */
    int32_t *sums;    /* [to.width, 3] */
} Resizer;

static inline bool size_equal(Size a, Size b) {
    return a.height == b.height && a.width == b.width;
}

static inline int64_t rgb_bytes(Size size) {
    return size.height * size.width * 3;
}

/* NULL if there is no memory for it. Free it with free. */
Picture *picture_create(Size size);
/* For a picture that is shown at this height and width. */
ThStatus cover_size(const Cover *cover, double height, double width, Size *size, ThError *error);
/* Replaces the picture with one of this size. After a failure it is NULL. */
ThStatus picture_resize(Picture **picture, Size size, ThError *error);

/* Fills `to` with what the box holds, at the resizer's size. */
ThStatus resizer_cut(Resizer *resizer, const Picture *picture, Box box, uint8_t *to,
                     ThError *error);
void resizer_free(Resizer *resizer);

#endif
