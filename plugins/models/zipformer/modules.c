/* The small modules that all others are made of. */
#include <trainhost/random.h>

#include "zipformer.h"

Module root_module(const Zipformer *z, ThScope root) {
    double heard = (double)th_pass(root)->micro_batch * z->batch_duration;
    return (Module){root, z, th_training(root) ? z->regularizers : REGULARIZE_NOTHING,
                    .batch_count =
                        isnan(z->batch_count) ? heard / z->ref_duration : z->batch_count};
}

Module part(Module m, const char *name) {
    m.scope = th_scope(m.scope, name);
    m.draw = th_random_named(m.draw, name);
    return m;
}

ThTensor parameter(Module m, const char *name, ThShape shape, ThInit init) {
    init.draw = th_random_named(m.draw, name);
    return th_param(m.scope, name, shape, init);
}

ThInit uniform_for(int64_t fan_in, double scale) {
    return TH_UNIFORM(scale / sqrt((double)fan_in));
}

static ThTensor affine(Module m, ThTensor x, int64_t out, ThInit of_weight, ThInit of_bias) {
    ThTensor weight = parameter(m, "weight", TH_SHAPE(out, th_dim(x, -1)), of_weight);
    return th_affine(x, weight, parameter(m, "bias", TH_SHAPE(out), of_bias));
}

ThTensor linear(Module m, ThTensor x, int64_t out) {
    ThInit init = uniform_for(th_dim(x, -1), 1);
    return affine(m, x, out, init, init);
}

ThTensor scaled_linear(Module m, ThTensor x, int64_t out, double scale) {
    return affine(m, x, out, uniform_for(th_dim(x, -1), scale), TH_UNIFORM(0.1 * scale));
}

ThTensor convolve(Module m, ThTensor x, ThShape weights, ThWindow window) {
    ThInit init = uniform_for(th_shape_span(&weights, 1, weights.rank), 1);
    ThTensor weight = parameter(m, "weight", weights, init);
    return th_convolve(x, weight, parameter(m, "bias", TH_SHAPE(weights.dims[0]), init), window);
}

/* The bias counts in the length that x is divided by, but is not taken from x. */
ThTensor bias_norm(Module m, ThTensor x) {
    ThTensor log_scale = parameter(m, "log_scale", TH_SCALAR_SHAPE, TH_CONSTANT(1));
    ThTensor bias = parameter(m, "bias", TH_SHAPE(th_dim(x, -1)), TH_NORMAL(1e-4));
    ThTensor length = th_sqrt(th_mean_kept(th_square(th_sub(x, bias)), -1));
    return th_mul(x, th_div(th_exp(limit_parameter(m, log_scale, -1.5, 1.5)), length));
}

ThTensor bypass(Module m, ThTensor before, ThTensor after, ThTensor kept) {
    int64_t width = th_dim(before, -1);
    ThTensor scale = parameter(m, "bypass_scale", TH_SHAPE(width), TH_CONSTANT(0.5));
    scale = limit_parameter(m, scale, scheduled(m, SCHEDULE({0, 0.9}, {20000, 0.2})), 1);
    ThTensor gates = th_reshape(masked(scale, kept), TH_SHAPE(-1, width));
    return th_gated_add(before, gates, th_sub(after, before), TH_NONE);
}

ThTensor trace_swapped(Module m, ThTensor x, int64_t axis, int64_t other_axis) {
    return th_transpose(th_trace(m.scope, th_transpose(x, axis, other_axis)), axis, other_axis);
}
