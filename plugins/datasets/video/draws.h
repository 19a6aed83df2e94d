/* Random choices, each a function of a key and a name. */
#ifndef VIDEO_DRAWS_H
#define VIDEO_DRAWS_H

#include <trainhost/random.h>

static inline int64_t draw_below(uint64_t key, const char *name, int64_t bound) {
    return th_random_below(th_random_named(key, name), 0, bound);
}

static inline double draw_between(uint64_t key, const char *name, double least, double most) {
    return least + (most - least) * th_random_uniform(th_random_named(key, name), 0);
}

#endif
