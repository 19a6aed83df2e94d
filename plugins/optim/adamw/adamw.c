/* Adam with decoupled weight decay, as torch.optim.AdamW. */
#include <trainhost/optimizer.h>

typedef struct AdamW {
    double lr, eps, weight_decay;
    ThFloats betas;
} AdamW;

static const ThOption options[] = {
    TH_FLOAT(AdamW, lr, 1e-3, "Learning rate", .range = TH_NON_NEGATIVE),
    TH_FLOATS(AdamW, betas, "[0.9, 0.999]", "Decay of the mean gradient and of its mean square",
              .range = "[0, 1)", .length = 2),
    TH_FLOAT(AdamW, eps, 1e-8, "Added to the root of the mean square", .range = TH_POSITIVE),
    TH_FLOAT(AdamW, weight_decay, 0.01, "Weights shrink by this times the rate each step",
             .range = TH_NON_NEGATIVE),
};

static void base_rates(const void *self, ThRates *rates) {
    const AdamW *adam = self;
    rates->lr = adam->lr;
    rates->weight_decay = adam->weight_decay;
}

static void update_parameter(const AdamW *adam, const ThParameter *p) {
    double beta1 = adam->betas.items[0], beta2 = adam->betas.items[1], t = (double)p->updates + 1;
    double settings[TH_ADAMW_SETTINGS] = {
        [TH_ADAMW_KEEP] = 1 - p->lr * p->weight_decay,
        [TH_ADAMW_MIX1] = 1 - beta1,
        [TH_ADAMW_MIX2] = 1 - beta2,
        [TH_ADAMW_STEP_SIZE] = p->lr / (1 - pow(beta1, t)),
        [TH_ADAMW_UNBIAS] = 1 / sqrt(1 - pow(beta2, t)),
        [TH_ADAMW_EPSILON] = adam->eps,
        [TH_ADAMW_GRADIENT_SCALE] = p->gradient_scale,
    };
    ThAdamState old = {p->weight, th_state_like(p, "exp_avg"), TH_NONE};
    old.v = th_state_like(p, "exp_avg_sq");
    ThAdamState next =
        th_adamw(old, p->raw_gradient, th_reals(p->scope, TH_SHAPE(TH_ADAMW_SETTINGS), settings));
    th_assign(old.weight, next.weight);
    th_assign(old.m, next.m);
    th_assign(old.v, next.v);
}

static void update(const void *self, const ThParameterGroup *group) {
    for (int64_t i = 0; i < group->count; i++)
        if (th_present(group->parameters[i]->gradient))
            update_parameter(self, group->parameters[i]);
}

TH_OPTIMIZER_PLUGIN("adamw", AdamW, options, .summary = "Adam with decoupled weight decay",
                    .base_rates = base_rates, .update = update)
