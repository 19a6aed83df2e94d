/* Random choices, each a function of a key and a name. */
#ifndef VIDEO_DRAWS_H
#define VIDEO_DRAWS_H

#include <trainhost/random.h>

#include "picture.h"

static inline int64_t draw_below(uint64_t key, const char *name, int64_t bound) {
    return th_random_below(th_random_named(key, name), 0, bound);
}

static inline double draw_between(uint64_t key, const char *name, double least, double most) {
    return least + (most - least) * th_random_uniform(th_random_named(key, name), 0);
}

/* With a uniform share of the area and a log-uniform width over height. It may not fit. */
static inline Size draw_part(uint64_t key, Size whole, const double shares[2],
                             const double aspects[2]) {
    double area =
        (double)(whole.height * whole.width) * draw_between(key, "area", shares[0], shares[1]);
    double aspect = exp(draw_between(key, "aspect", log(aspects[0]), log(aspects[1])));
    return (Size){llrint(sqrt(area / aspect)), llrint(sqrt(area * aspect))};
}

static inline Box draw_place(uint64_t key, Size part, Size whole) {
    double top = draw_between(key, "top", 0, (double)(whole.height - part.height + 1));
    double left = draw_between(key, "left", 0, (double)(whole.width - part.width + 1));
    return (Box){part, (int64_t)top, (int64_t)left};
}

#endif
