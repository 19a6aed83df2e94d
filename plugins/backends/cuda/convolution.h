/* What the files of convolution share. Its filters are the weight with the channels last:
 * [groups, out, taps, in], or [taps, channels] for a depthwise one. */
#ifndef CUDA_CONVOLUTION_H
#define CUDA_CONVOLUTION_H

#include <trainhost/convolution.h>

#include "gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Target pixels that each read a window of source pixels: outputs from inputs, or, for the input's
 * gradient, the other way round. Both tensors are dense. */
typedef struct Sweep {
    ThConvolution sizes;
    bool is_backward;
    ThView source;
} Sweep;

/* ---- convolution.c ---- */

/* The weight and its filters, as views of one shape for copy_view. */
ThView weight_by_group(const ThConvolution *c, const ThView *weight);
ThView filters_by_group(const ThConvolution *c, void *data, ThDtype dtype);

/* ---- kernels/convolution.cu ---- */

/* Fills patches [pixels, groups, taps * channels of a group] for the pixels from `first` on. */
void gather_patches(Gpu *gpu, const Sweep *sweep, int64_t first, const ThView *patches);
/* `bias` may be absent. */
void filter_depthwise(Gpu *gpu, const Sweep *sweep, const ThView *filters, const ThView *bias,
                      const ThView *target);
/* Fills sums [parts, taps, channels], float32, each part from an equal share of the pixels. */
void correlate_depthwise(Gpu *gpu, const Sweep *sweep, const ThView *dy, const ThView *sums);
/* Adds up the parts of a filters' gradient, in order, into the weight's. */
void total_parts(Gpu *gpu, const ThView *filters, int64_t parts, const ThView *weight);

#ifdef __cplusplus
}
#endif

#endif
