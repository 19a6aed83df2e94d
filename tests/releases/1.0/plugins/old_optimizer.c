/* An optimizer records its update in ops, so it runs on every device and on any shard of the
 * weights. This one is RMSprop with decoupled weight decay. */
#include <trainhost/optimizer.h>

typedef struct Optimizer {
    double lr, weight_decay, alpha, eps;
} Optimizer;

/* The keys of the config's "optimizer" section. */
static const ThOption options[] = {
    TH_FLOAT(Optimizer, lr, 1e-3, "Learning rate", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Optimizer, weight_decay, 0, "Each step shrinks a weight by lr times this",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(Optimizer, alpha, 0.99, "Share of the mean square that is kept", .range = "[0, 1)"),
    TH_FLOAT(Optimizer, eps, 1e-8, "Added to the divisor", .range = TH_POSITIVE),
};

/* The scheduler changes these, and `update` finds the results in each parameter. */
static void base_rates(const void *self, ThRates *rates) {
    const Optimizer *optimizer = self;
    rates->lr = optimizer->lr;
    rates->weight_decay = optimizer->weight_decay;
}

/* What lasts from step to step is a th_state: the host saves, restores and shards it. */
static void update_parameter(const Optimizer *optimizer, const ThParameter *p) {
    ThTensor old = th_state_like(p, "square_avg");
    ThTensor mean_square = th_lerp(old, th_square(p->gradient), 1 - optimizer->alpha);
    ThTensor direction = th_div(p->gradient, th_offset(th_sqrt(mean_square), optimizer->eps));
    ThTensor decayed = th_scale(p->weight, 1 - p->lr * p->weight_decay);
    th_assign(old, mean_square);
    th_assign(p->weight, th_sub(decayed, th_scale(direction, p->lr)));
}

static void update(const void *self, const ThParameterGroup *group) {
    for (int64_t i = 0; i < group->count; i++)
        if (th_present(group->parameters[i]->gradient)) /* else this step did not use it */
            update_parameter(self, group->parameters[i]);
}

TH_OPTIMIZER_PLUGIN("old_optimizer", Optimizer, options, .summary = "RMSprop", .base_rates = base_rates,
                    .update = update)
