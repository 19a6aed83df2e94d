/* The devices that leave the forward pass alone and add to, or turn, a gradient. Their statistics
 * cover all positions of a micro-batch, its padding too. */
#include <trainhost/custom_op.h>

#include "zipformer.h"

static const double TINY = 1e-20;

double scheduled(Module m, Schedule schedule) {
    double value = schedule.points[0].value;
    for (int64_t i = 1; i < TH_COUNT(schedule.points) && schedule.points[i].count > 0; i++) {
        double from = schedule.points[i - 1].count, to = schedule.points[i].count;
        double done = fmin((m.batch_count - from) / (to - from), 1);
        if (done > 0)
            value = (1 - done) * value + done * schedule.points[i].value;
    }
    return value;
}

static bool acts(Module m, double probability) {
    return m.regularizers == REGULARIZE_GRADIENTS || happens(m, "coin", probability);
}

/* Each such hook has its flag for a second input. The branch is in the backward pass alone, so that
 * the forward pass copies nothing. */
#define OCCASIONAL_HOOK(name, change)                                                              \
    static void name##_gradient(const ThNode *node, const ThTensor *of_outputs,                    \
                                ThTensor *of_inputs) {                                             \
        th_when(node->inputs[1]);                                                                  \
        of_inputs[0] = th_otherwise(change(node, of_outputs[0]), of_outputs[0]);                   \
    }                                                                                              \
    static const ThOp name = TH_GRADIENT_HOOK(#name, name##_gradient);

/* `inputs` has TH_NONE in the place of the flag. An idle hook stays in the graph so that one plan
 * serves every draw, unless each batch needs a plan anyway: the hooks are most of that work. */
static ThTensor attach(Module m, const ThOp *hook, bool is_active, ThTensor *inputs,
                       int64_t count) {
    if (!is_active && m.z->has_many_shapes && !th_declaring(m.scope))
        return inputs[0];
    inputs[1] = th_flag(m.scope, is_active);
    return th_custom(hook, inputs, count);
}

/* 1 above the range, -1 below it, and 0 within. */
static ThTensor side_of(ThTensor x, ThTensor low, ThTensor high) {
    return th_sub(th_cast(th_less(high, x), TH_F32), th_cast(th_less(x, low), TH_F32));
}

/* ---- Balancer ---- */

enum { LOW_RATIO, HIGH_RATIO, LOW_RMS, HIGH_RMS, BALANCER_LIMITS };

/* About the ratio of mean to deviation at which a normal variable is positive that often. */
static double ratio_for(double positive_share) {
    return 0.8139535143 / 2 * log((2 * positive_share + 1e-10) / (2 - 2 * positive_share + 1e-10));
}

static double rms_for(double mean_magnitude) {
    return 1.25331413732 * mean_magnitude;
}

/* The slope of (ratio_side * mean / deviation + rms_side * log rms) is, in each channel and up to a
 * positive factor, level + tilt * (x - mean) / deviation. Being centred, that cancels nothing in
 * float32, and its mean square needs no further pass over x. */
static ThTensor balanced(const ThNode *node, ThTensor gradient) {
    ThTensor limits = node->inputs[2], floor = th_scalar(node->scope, TINY);
    ThTensor x = th_reshape(node->inputs[0], TH_SHAPE(-1, th_dim(node->inputs[0], -1)));
    ThTensor mean = th_mean_kept(x, 0), centred = th_sub(x, mean);
    ThTensor variance = th_mean_kept(th_square(centred), 0);
    ThTensor power = th_add(variance, th_square(mean));
    ThTensor deviation = th_sqrt(th_maximum(variance, floor)), ratio = th_div(mean, deviation);

    ThTensor ratio_side = side_of(ratio, th_at(limits, 0, LOW_RATIO), th_at(limits, 0, HIGH_RATIO));
    ThTensor rms_side =
        side_of(th_sqrt(power), th_at(limits, 0, LOW_RMS), th_at(limits, 0, HIGH_RMS));
    /* A statistic that is held at its floor has no slope. */
    ThTensor zero = th_scalar(node->scope, 0), varies = th_less(floor, variance);
    ThTensor pull =
        th_select(th_less(floor, power), th_div(th_mul(rms_side, deviation), power), zero);
    ThTensor level = th_add(ratio_side, th_mul(pull, mean));
    ThTensor tilt =
        th_sub(th_mul(pull, deviation), th_select(varies, th_mul(ratio_side, ratio), zero));
    ThTensor rms = th_sqrt(th_add(th_square(level), th_select(varies, th_square(tilt), zero)));
    ThTensor gain = th_div(th_scalar(node->scope, 0.04), th_maximum(rms, floor));

    ThTensor push =
        th_add(th_mul(gain, level), th_mul(th_div(th_mul(gain, tilt), deviation), centred));
    return th_add(gradient, th_mul(th_abs(gradient), th_reshape(push, th_shape(gradient))));
}

OCCASIONAL_HOOK(balancer, balanced)

ThTensor balance(Module m, ThTensor x, Balancer limits) {
    if (m.regularizers == REGULARIZE_NOTHING)
        return x;
    double bounds[BALANCER_LIMITS] = {
        [LOW_RATIO] = ratio_for(limits.min_positive),
        [HIGH_RATIO] = ratio_for(limits.max_positive),
        [LOW_RMS] = rms_for(limits.min_abs),
        [HIGH_RMS] = rms_for(limits.max_abs),
    };
    double usual = scheduled(m, SCHEDULE({0, 0.5}, {8000, 0.125}));
    bool is_active = acts(m, limits.probability > 0 ? limits.probability : usual);
    return attach(m, &balancer, is_active,
                  TH_TENSORS(x, TH_NONE, th_reals(m.scope, TH_SHAPE(BALANCER_LIMITS), bounds)));
}

/* ---- Whiten ---- */

static ThTensor norm_of(ThTensor x) {
    return th_cast(th_sqrt(th_sum_squares(x)), TH_F32);
}

/* The metric is the mean square of the covariance's eigenvalues over their squared mean: 1 if they
 * are all alike. Inputs: x [..., groups, channels], the flag, the limit, the strength, and [the
 * memory]. */
static ThTensor whitened(const ThNode *node, ThTensor gradient) {
    ThTensor x = node->inputs[0], limit = node->inputs[2], strength = node->inputs[3];
    ThTensor memory = node->inputs[4];
    int64_t groups = th_dim(x, -2), width = th_dim(x, -1);
    double per_channel = 1 / (double)(groups * width);
    x = th_reshape(x, TH_SHAPE(-1, groups * width));
    x = th_reshape(th_sub(x, th_mean_kept(x, 0)), TH_SHAPE(-1, groups, width));
    ThTensor mean_eigenvalue = th_cast(th_scale(th_sum_squares(x), per_channel), TH_F32);
    x = th_transpose(x, 0, 1);
    ThTensor covariance = th_div(th_precise_matmul(th_transpose(x, 1, 2), x),
                                 th_maximum(mean_eigenvalue, th_scalar(node->scope, sqrt(TINY))));
    ThTensor metric = th_cast(th_scale(th_sum_squares(covariance), per_channel), TH_F32);
    ThTensor is_white = th_less(metric, limit);
    if (th_present(memory))
        th_update(memory, 0, is_white);

    ThTensor slope = th_sub(th_precise_matmul(x, covariance), th_mul(x, metric));
    ThTensor gain = th_div(th_mul(strength, norm_of(gradient)), th_offset(norm_of(slope), TINY));
    gain = th_select(is_white, th_scalar(node->scope, 0), gain);
    ThTensor push = th_mul(gain, th_transpose(slope, 0, 1));
    return th_add(gradient, th_reshape(push, th_shape(gradient)));
}

OCCASIONAL_HOOK(whitener, whitened)

/* A site that was within its limit when it last looked, looks a tenth as often. */
static bool looks(Module m, ThTensor was_white) {
    if (!is_random(m))
        return true;
    double draw = th_value(th_uniform(m.scope, "coin", TH_SCALAR_SHAPE), 0);
    return draw < 0.025 || (draw < 0.25 && th_value(was_white, 0) == 0);
}

ThTensor whiten(Module m, ThTensor x, Whitening whitening) {
    if (m.regularizers == REGULARIZE_NOTHING)
        return x;
    ThTensor was_white =
        is_random(m) ? th_training_buffer(m.scope, "was_white", TH_I32, TH_SCALAR_SHAPE, TH_ZEROS)
                     : TH_NONE;
    if (th_present(was_white) && th_declaring(m.scope))
        th_update(was_white, 0, was_white);
    double limit =
        scheduled(m, SCHEDULE({0, whitening.first_limit}, {20000, whitening.last_limit}));
    double strength = whitening.strength > 0 ? whitening.strength : 0.01;
    ThTensor grouped = th_replace_axis(x, -1, TH_SHAPE(th_max_int(whitening.groups, 1), -1));
    bool is_active = looks(m, was_white);
    grouped = attach(m, &whitener, is_active,
                     TH_TENSORS(grouped, TH_NONE, th_scalar(m.scope, limit),
                                th_scalar(m.scope, strength), was_white));
    return th_reshape(grouped, th_shape(x));
}

/* ---- The others ---- */

static void damped_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = th_mul(of_outputs[0], node->inputs[1]);
}

ThTensor damp_gradient(Module m, ThTensor x, double factor) {
    static const ThOp hook = TH_GRADIENT_HOOK("damping", damped_gradient);
    if (m.regularizers == REGULARIZE_NOTHING)
        return x;
    return th_custom(&hook, TH_TENSORS(x, th_scalar(m.scope, factor)));
}

static ThTensor penalized(const ThNode *node, ThTensor gradient) {
    ThTensor scores = node->inputs[0], loss_scale = node->inputs[2];
    ThTensor side = side_of(scores, th_scalar(node->scope, -25), th_scalar(node->scope, 25));
    return th_add(gradient, th_mul(side, th_scale(loss_scale, 1e-4)));
}

OCCASIONAL_HOOK(score_penalty, penalized)

ThTensor penalize_large_scores(Module m, ThTensor scores) {
    if (m.regularizers == REGULARIZE_NOTHING)
        return scores;
    bool is_active = acts(m, 0.1);
    return attach(m, &score_penalty, is_active,
                  TH_TENSORS(scores, TH_NONE, th_loss_scale(m.scope)));
}

static ThTensor limited(const ThNode *node, ThTensor gradient) {
    ThTensor values = node->inputs[0], low = node->inputs[2], high = node->inputs[3];
    ThTensor downward = th_abs(gradient);
    return th_select(th_less(values, low), th_neg(downward),
                     th_select(th_less(high, values), downward, gradient));
}

OCCASIONAL_HOOK(parameter_limit, limited)

ThTensor limit_parameter(Module m, ThTensor values, double low, double high) {
    if (m.regularizers == REGULARIZE_NOTHING)
        return values;
    bool is_active = acts(m, 0.6);
    return attach(m, &parameter_limit, is_active,
                  TH_TENSORS(values, TH_NONE, th_scalar(m.scope, low), th_scalar(m.scope, high)));
}
