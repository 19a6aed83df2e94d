/* Snake (arXiv 2006.08195), an activation with a frequency for each channel: x + sin²(a x) / a. */
#ifndef SNAKE_H
#define SNAKE_H

#include <math.h>
#include <trainhost/kernel.h>

TH_ANYWHERE static inline float snake_of(float x, float a) {
    float wave = sinf(a * x);
    return x + wave * wave / a;
}

#ifdef __cplusplus
extern "C" {
#endif

/* Its inputs are x [..., channels] and a [channels]. */
extern const struct ThOp snake_op;
ThStatus snake_on_cuda(const ThCall *call, ThError *error);

#ifdef __cplusplus
}
#endif

#endif
