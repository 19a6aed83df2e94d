/* Stochastic gradient descent with momentum, as torch.optim.SGD. */
#include <trainhost/optimizer.h>

typedef struct Sgd {
    double lr, momentum, dampening, weight_decay;
    bool nesterov;
} Sgd;

static const ThOption options[] = {
    TH_FLOAT(Sgd, lr, 1e-3, "Learning rate", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Sgd, momentum, 0, "Share of the last step's direction that is kept",
             .range = "[0, 1)"),
    TH_FLOAT(Sgd, dampening, 0, "Share of each later gradient left out of the momentum",
             .range = TH_FRACTION),
    TH_FLAG(Sgd, nesterov, false, "Looks one step ahead along the momentum"),
    TH_FLOAT(Sgd, weight_decay, 0, "This times the weight is added to the gradient",
             .range = TH_NON_NEGATIVE),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    const Sgd *sgd = self;
    (void)host;
    if (sgd->nesterov && (sgd->momentum == 0 || sgd->dampening != 0))
        return th_refuse(error, "nesterov needs a momentum above 0 and no dampening");
    return TH_OK;
}

static void base_rates(const void *self, ThRates *rates) {
    const Sgd *sgd = self;
    rates->lr = sgd->lr;
    rates->weight_decay = sgd->weight_decay;
}

static void update_parameter(const Sgd *sgd, const ThParameter *p) {
    ThTensor direction = p->gradient;
    if (p->weight_decay != 0)
        direction = th_add(direction, th_scale(p->weight, p->weight_decay));
    if (sgd->momentum != 0) {
        ThTensor old = th_state_like(p, "momentum_buffer");
        ThTensor fresh = th_scale(direction, p->updates == 0 ? 1 : 1 - sgd->dampening);
        ThTensor velocity = th_add(th_scale(old, sgd->momentum), fresh);
        th_assign(old, velocity);
        direction = sgd->nesterov ? th_add(direction, th_scale(velocity, sgd->momentum)) : velocity;
    }
    th_assign(p->weight, th_sub(p->weight, th_scale(direction, p->lr)));
}

static void update(const void *self, const ThParameterGroup *group) {
    for (int64_t i = 0; i < group->count; i++)
        if (th_present(group->parameters[i]->gradient))
            update_parameter(self, group->parameters[i]);
}

TH_OPTIMIZER_PLUGIN("sgd", Sgd, options, .summary = "Gradient descent with momentum",
                    .start = start, .base_rates = base_rates, .update = update)
