/* Counter-based random numbers: draw i of a key is a pure function of both, so any draw can be
 * made again, in any order, on any thread or device. The stream of a key is SplitMix64's. */
#ifndef TRAINHOST_RANDOM_H
#define TRAINHOST_RANDOM_H

#include <math.h>

#include "base.h"

#define TH_PI 3.14159265358979323846

TH_ANYWHERE static inline uint64_t th_random_bits(uint64_t key, uint64_t index) {
    uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

/* An independent key for each number, or each name. */
static inline uint64_t th_random_fork(uint64_t key, uint64_t number) {
    return th_random_bits(th_random_bits(key, UINT64_MAX - 1), number);
}

static inline uint64_t th_random_named(uint64_t key, const char *name) {
    for (; *name; name++)
        key = th_random_bits(key, (unsigned char)*name);
    return th_random_fork(key, 0);
}

/* In [0, 1), with 24 bits, so that float32 holds it exactly. */
TH_ANYWHERE static inline double th_random_uniform(uint64_t key, uint64_t index) {
    return (double)(th_random_bits(key, index) >> 40) / 16777216.0;
}

/* Standard normal, by Box and Muller from the top and the bottom 24 bits. */
TH_ANYWHERE static inline double th_random_normal(uint64_t key, uint64_t index) {
    uint64_t bits = th_random_bits(key, index);
    double radius = sqrt(-2 * log((double)((bits >> 40) + 1) / 16777216.0));
    return radius * cos(2 * TH_PI * (double)(bits & 0xffffff) / 16777216.0);
}

/* In 0 .. bound - 1. */
static inline int64_t th_random_below(uint64_t key, uint64_t index, int64_t bound) {
    return (int64_t)(th_random_bits(key, index) % (uint64_t)bound);
}

#endif
