/* icefall's ScaledAdam: Adam's step in proportion to each tensor's size, which is itself learned.
 * What is one number for each tensor is worked out for the whole group at once, as a column. */
#include <trainhost/optimizer.h>

typedef struct ScaledAdam {
    double lr, clipping_scale;
    ThFloats betas;
    double eps, scalar_lr_scale, param_min_rms, param_max_rms, scalar_max;
    int64_t size_update_period, clipping_update_period;
} ScaledAdam;

static const ThOption options[] = {
    TH_FLOAT(ScaledAdam, lr, 0.03, "Learning rate", .range = TH_NON_NEGATIVE),
    TH_FLOAT(ScaledAdam, clipping_scale, TH_UNSET,
             "Clips gradients to this many times their recent median", .range = TH_POSITIVE),
    TH_FLOATS(ScaledAdam, betas, "[0.9, 0.98]", "Decay of the momentum and of the mean square",
              .range = "[0, 1)", .length = 2),
    TH_FLOAT(ScaledAdam, eps, 1e-8, "Added to the root of the mean square", .range = TH_POSITIVE),
    TH_FLOAT(ScaledAdam, scalar_lr_scale, 0.1,
             "Factor on the rate for sizes, and for tensors of one element",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(ScaledAdam, param_min_rms, 1e-5,
             "A smaller tensor takes the steps of one of this size", .range = TH_POSITIVE),
    TH_FLOAT(ScaledAdam, param_max_rms, 3, "A larger tensor is shrunk", .range = TH_POSITIVE),
    TH_FLOAT(ScaledAdam, scalar_max, 10, "Bound on tensors of one element", .range = TH_POSITIVE),
    TH_INT(ScaledAdam, size_update_period, 4, "Steps between updates of the sizes",
           .range = "[1, 1000]", .fixed = true),
    TH_INT(ScaledAdam, clipping_update_period, 100, "Steps between updates of the median",
           .range = "[1, 100000]", .fixed = true),
};

/* A tensor's "size" state: these, then the recent gradients of its size. */
enum { RMS, SIZE_MEAN_SQUARE, SIZE_GRADIENTS };

/* One update of one group. Columns are [tensors, 1]. */
typedef struct Update {
    const ScaledAdam *adam;
    const ThParameterGroup *group;
    ThScope s;
    int64_t t;
    bool ends_period, measures_rms;
    ThTensor zeros; /* as long as the longest tensor */
    ThTensor is_scalar, elements;
    ThTensor rms, size_mean_square, size_gradients;
} Update;

static void base_rates(const void *self, ThRates *rates) {
    rates->lr = ((const ScaledAdam *)self)->lr;
}

static bool is_scalar(const ThParameter *p) {
    return th_shape_count(&p->whole_shape) == 1;
}

static ThTensor zeros_like(const Update *u, const ThParameter *p) {
    return th_slice(u->zeros, 0, 0, th_count(p->weight));
}

/* Before the host's factor. A missing gradient counts as zero. */
static ThTensor gradient_of(const Update *u, const ThParameter *p) {
    return th_present(p->raw_gradient) ? p->raw_gradient : zeros_like(u, p);
}

static ThTensor size_state(const Update *u, const ThParameter *p) {
    return th_state(p->scope, "size", TH_F32,
                    TH_SHAPE(1, SIZE_GRADIENTS + u->adam->size_update_period));
}

static ThTensor stack(const Update *u, ThTensor (*of_tensor)(const Update *, const ThParameter *)) {
    ThTensor *rows = TH_SCRATCH(u->s, ThTensor, u->group->count);
    if (!rows)
        return u->zeros;
    for (int64_t i = 0; i < u->group->count; i++) {
        rows[i] = of_tensor(u, u->group->parameters[i]);
        rows[i] = th_reshape(rows[i], TH_SHAPE(1, th_count(rows[i])));
    }
    return th_concat(0, rows, u->group->count);
}

static ThTensor gradient_squares(const Update *u, const ThParameter *p) {
    return th_sum_squares(gradient_of(u, p));
}

static ThTensor weight_squares(const Update *u, const ThParameter *p) {
    (void)u;
    return th_sum_squares(p->weight);
}

static ThTensor size_gradient(const Update *u, const ThParameter *p) {
    return th_sum_all(th_mul(p->weight, gradient_of(u, p)));
}

static ThTensor whole_sums(const Update *u,
                           ThTensor (*of_shard)(const Update *, const ThParameter *)) {
    return th_across_shards(stack(u, of_shard));
}

/* `values` with `value` at one place of the last axis. */
static ThTensor with_slot(ThTensor values, int64_t slot, ThTensor value) {
    ThScope s = th_scope_of(values);
    return th_select(th_equal(th_arange(s, th_dim(values, -1)), th_scalar(s, (double)slot)), value,
                     values);
}

/* The factor on all gradients. The threshold is estimated early, and twice as high, after 10, 20
 * and 40 updates. */
static ThTensor clip(const Update *u, ThTensor squares) {
    int64_t t = u->t, period = u->adam->clipping_update_period;
    ThTensor norms = th_state(u->s, "norms", TH_F32, TH_SHAPE(period));
    ThTensor kept = th_state(u->s, "threshold", TH_F32, TH_SCALAR_SHAPE), threshold = kept;
    if (isnan(u->adam->clipping_scale) || t == 0)
        return th_scalar(u->s, 1);
    ThTensor weights = th_select(u->is_scalar, th_scalar(u->s, u->adam->scalar_lr_scale), u->rms);
    ThTensor norm = th_cast(th_sqrt(th_sum_all(th_mul(th_square(weights), squares))), TH_F32);
    ThTensor recent = with_slot(norms, t % period, norm);
    th_assign(norms, recent);
    bool is_early = t < period && (t == 10 || t == 20 || t == 40);
    if (is_early || t % period == 0) {
        ThTensor sorted = th_sort(is_early ? th_slice(recent, 0, 1, t) : recent);
        threshold = th_scale(th_at(sorted, 0, th_count(sorted) / 4 * 2),
                             u->adam->clipping_scale * (is_early ? 2 : 1));
        th_assign(kept, threshold);
    }
    ThTensor one = th_like(norm, 1),
             factor = th_minimum(one, th_div(threshold, th_offset(norm, 1e-20)));
    return th_select(th_less(th_like(norm, 0), threshold), factor, one);
}

/* By what share of itself each tensor grows. */
static ThTensor learn_sizes(Update *u, double lr) {
    const ScaledAdam *adam = u->adam;
    double beta2 = adam->betas.items[1], kept = pow(beta2, (double)adam->size_update_period);
    u->size_mean_square = th_add(th_scale(u->size_mean_square, kept),
                                 th_scale(th_mean_kept(th_square(u->size_gradients), 1), 1 - kept));
    ThTensor direction = th_div(th_reduce(TH_OP_SUM, u->size_gradients, 1, 1),
                                th_offset(th_sqrt(u->size_mean_square), adam->eps));
    ThTensor growth =
        th_scale(direction, -lr * adam->scalar_lr_scale * sqrt(1 - pow(beta2, (double)u->t + 1)));
    growth = th_select(th_less(u->rms, th_like(u->rms, adam->param_min_rms)), th_like(growth, 0),
                       th_clamp(growth, -0.1, 0.1));
    return th_minimum(growth, th_div(th_sub(th_like(u->rms, adam->param_max_rms), u->rms), u->rms));
}

/* With no momentum of its own, and ours in the place of its weight, one step of AdamW is
 *     momentum = beta1 * momentum - (1 - beta1) * rate * g / (sqrt(v / c) + eps) */
static ThTensor adam_settings(const Update *u, ThTensor rates, ThTensor gradient_scale) {
    double beta1 = u->adam->betas.items[0], beta2 = u->adam->betas.items[1];
    double correction = 1 - pow(beta2, (double)u->t + 1);
    double common[TH_ADAMW_SETTINGS] = {[TH_ADAMW_KEEP] = beta1,
                                        [TH_ADAMW_MIX1] = 1,
                                        [TH_ADAMW_MIX2] = 1 - beta2,
                                        [TH_ADAMW_UNBIAS] =
                                            correction < 0.99 ? 1 / sqrt(correction) : 1,
                                        [TH_ADAMW_EPSILON] = u->adam->eps};
    ThTensor settings = th_reals(u->s, TH_SHAPE(TH_ADAMW_SETTINGS), common);
    settings = with_slot(settings, TH_ADAMW_GRADIENT_SCALE, gradient_scale);
    return with_slot(settings, TH_ADAMW_STEP_SIZE, th_scale(rates, 1 - beta1));
}

/* `growth` may be absent. */
static void move(const Update *u, const ThParameter *p, ThTensor settings, ThTensor growth) {
    ThAdamState old = {th_state_like(p, "delta"), zeros_like(u, p), TH_NONE};
    old.v = th_state_like(p, "exp_avg_sq");
    ThAdamState next = th_adamw(old, gradient_of(u, p), settings);
    ThTensor momentum = next.weight;
    if (th_present(growth) && !is_scalar(p))
        momentum = th_add(momentum, th_mul(growth, p->weight));
    ThTensor weight = th_add(p->weight, momentum);
    th_assign(old.weight, momentum);
    th_assign(old.v, next.v);
    th_assign(p->weight,
              is_scalar(p) ? th_clamp(weight, -u->adam->scalar_max, u->adam->scalar_max) : weight);
}

static Update begin(const ScaledAdam *adam, const ThParameterGroup *group) {
    ThScope s = group->scope;
    int64_t period = adam->size_update_period, longest = 1;
    /* The declaration takes every branch. */
    Update u = {adam, group, s, th_declaring(s) ? 2 * period - 1 : group->updates};
    u.ends_period = u.t % period == period - 1;
    u.measures_rms = u.ends_period || u.t == 0;
    double *elements = TH_SCRATCH(s, double, group->count);
    for (int64_t i = 0; elements && i < group->count; i++) {
        elements[i] = (double)th_shape_count(&group->parameters[i]->whole_shape);
        longest = th_max_int(longest, th_count(group->parameters[i]->weight));
    }
    u.zeros = th_abs(th_zeros(s, TH_F32, TH_SHAPE(longest))); /* an op, so that they are dense */
    u.elements = elements ? th_reals(s, TH_SHAPE(group->count, 1), elements) : u.zeros;
    u.is_scalar = th_less_equal(u.elements, th_scalar(s, 1));
    ThTensor sizes = stack(&u, size_state);
    u.rms = th_slice(sizes, 1, RMS, 1);
    u.size_mean_square = th_slice(sizes, 1, SIZE_MEAN_SQUARE, 1);
    u.size_gradients = th_slice(sizes, 1, SIZE_GRADIENTS, period);
    return u;
}

static void update(const void *self, const ThParameterGroup *group) {
    const ScaledAdam *adam = self;
    Update u = begin(adam, group);
    double lr = group->parameters[0]->lr, host_scale = group->parameters[0]->gradient_scale;
    ThTensor squares = whole_sums(&u, gradient_squares),
             along_weights = whole_sums(&u, size_gradient);
    ThTensor masses = u.measures_rms ? whole_sums(&u, weight_squares) : TH_NONE;

    ThTensor gradient_scale =
        th_scale(clip(&u, th_scale(squares, host_scale * host_scale)), host_scale);
    u.size_gradients = with_slot(u.size_gradients, u.t % adam->size_update_period,
                                 th_mul(along_weights, gradient_scale));
    if (u.measures_rms)
        u.rms = th_cast(th_sqrt(th_div(masses, th_maximum(u.elements, th_like(u.elements, 1)))),
                        TH_F32);
    ThTensor growth = u.ends_period && u.t > 0
                          ? th_scale(learn_sizes(&u, lr), 1 - adam->betas.items[0])
                          : TH_NONE;
    ThTensor reach = th_select(u.is_scalar, th_like(u.rms, adam->scalar_lr_scale),
                               th_maximum(u.rms, th_like(u.rms, adam->param_min_rms)));
    ThTensor settings = adam_settings(&u, th_scale(reach, lr), gradient_scale);
    ThTensor sizes = th_concat(1, TH_TENSORS(u.rms, u.size_mean_square, u.size_gradients));

    for (int64_t i = 0; i < group->count; i++) {
        const ThParameter *p = group->parameters[i];
        move(&u, p, th_at(settings, 0, i), th_present(growth) ? th_at(growth, 0, i) : TH_NONE);
        th_assign(size_state(&u, p), th_slice(sizes, 0, i, 1));
    }
}

TH_OPTIMIZER_PLUGIN("scaled_adam", ScaledAdam, options,
                    .summary = "Adam in proportion to each tensor's learned size",
                    .base_rates = base_rates, .update = update)
