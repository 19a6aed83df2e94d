/* Between a VAE's latents and the frames that the flow works on, which have about unit variance. */
#include "dit.h"

static const double VIDEO_MEAN = -0.2343, VIDEO_DEVIATION = 3.0986;

/* The VAE's first frame is an image, and has statistics of its own. */
static ThTensor for_each_frame(ThTensor frames, double first, double later) {
    ThScope s = th_scope_of(frames);
    int64_t count = th_dim(frames, 1);
    double *values = TH_SCRATCH(s, double, count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = i == 0 ? first : later;
    return th_reals(s, TH_SHAPE(count, 1, 1, 1), values);
}

ThTensor normalise_latents(const Dit *dit, ThTensor frames) {
    ThTensor means = for_each_frame(frames, dit->variant->image_mean, VIDEO_MEAN);
    ThTensor deviations = for_each_frame(frames, dit->variant->image_deviation, VIDEO_DEVIATION);
    return th_div(th_sub(frames, means), deviations);
}

ThTensor denormalise_latents(const Dit *dit, ThTensor frames) {
    ThTensor means = for_each_frame(frames, dit->variant->image_mean, VIDEO_MEAN);
    ThTensor deviations = for_each_frame(frames, dit->variant->image_deviation, VIDEO_DEVIATION);
    return th_add(th_mul(frames, deviations), means);
}
