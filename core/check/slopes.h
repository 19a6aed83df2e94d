/* Holds a gradient against finite differences. */
#ifndef CORE_CHECK_SLOPES_H
#define CORE_CHECK_SLOPES_H

#include <trainhost/base.h>

/* A number that depends on a tensor, around one point. */
typedef struct Surface {
    ThStatus (*height)(void *context, const double *x, double *y, ThError *error);
    void *context;
    const double *x, *gradient;
    int64_t count;
    ThDtype real; /* what x is held and y computed in */
    double size;  /* of y, or of its terms if they cancel: rounding errors go with it */
} Surface;

typedef enum Agreement {
    SLOPES_UNCLEAR, /* rounding or kinks hide the slope */
    SLOPES_AGREE,
    SLOPES_DIFFER
} Agreement;

typedef struct Slopes {
    Agreement agreement;
    double claimed, measured; /* along one direction */
} Slopes;

ThStatus slopes_compare(const Surface *surface, Slopes *slopes, ThError *error);
/* Moves values off zeros, ties and bounds, where a wrong gradient may hide and a right one have a
 * kink. It keeps their signs, and makes none larger but the zeros. */
void slopes_unsettle(double *values, int64_t count, ThDtype real, uint64_t key);

#endif
