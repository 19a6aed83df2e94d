/* A sweep computes each of some target pixels from a window of source pixels. A convolution is one
 * sweep. Its input gradient is one for each remainder of a position by the stride, so that no tap
 * is multiplied by a gap. Pixels and taps are numbered in row-major order. */
#ifndef CPU_SWEEP_H
#define CPU_SWEEP_H

#include <trainhost/convolution.h>

#include "simd/kernels.h"

/* first, first + step, and so on: `count` positions of an axis that has `size`. */
typedef struct Run {
    int64_t count, first, step, size;
} Run;

/* Target j reads the sources offset + j * stride + t * dilation, for each t of `taps`. */
typedef struct SweepAxis {
    Run targets, taps;
    int64_t sources, offset, stride, dilation;
} SweepAxis;

typedef struct Sweep {
    SweepAxis axes[TH_SPACE_AXES];
    int64_t pixels, taps; /* `pixels` counts the whole batch's targets */
    int64_t groups;
    int64_t depth, width; /* a group's channels in the source and in the target */
} Sweep;

enum { LAST_AXIS = TH_SPACE_AXES - 1 };

Sweep sweep_forward(const ThConvolution *c);
int64_t sweep_count_backward(const ThConvolution *c);
Sweep sweep_backward(const ThConvolution *c, int64_t number);

/* Where a pixel of the sweep lies among all of the target's, and a tap among all of a filter's. */
int64_t sweep_target(const Sweep *sweep, int64_t pixel);
int64_t sweep_filter_tap(const Sweep *sweep, int64_t tap);
/* The first pixel of the source's line, along the last axis, that a pixel reads with a tap. -1 if
 * that line is padding. */
int64_t sweep_source_line(const Sweep *sweep, int64_t pixel, int64_t tap);

/* Whether it reaches all of the target, and whether each pixel reads only the one at its place. */
bool sweep_fills_target(const Sweep *sweep);
bool sweep_is_pointwise(const Sweep *sweep);

typedef struct Range {
    int64_t first, count;
} Range;

/* Copies what some pixels read with some taps to patches [pixels, taps * depth]. `source` points to
 * a group's first channel. */
void sweep_gather(const MatrixKernels *kernels, const Sweep *sweep, const float *source,
                  Range pixels, Range taps, Matrix patches);
/* Puts results [pixels, columns] in their places. `target` points to the first of those columns. */
void sweep_scatter(const MatrixKernels *kernels, const Sweep *sweep, float *target, Range pixels,
                   Matrix results, int64_t columns);

#endif
