/* An optimizer that reduces over whole tensors. Each parameter moves by the rate times its own
 * norm, and a decayed sum of all those norms, kept for the group, slows them all. */
#include <trainhost/optimizer.h>

typedef struct Trust {
    double lr;
} Trust;

static const ThOption options[] = {
    TH_FLOAT(Trust, lr, 0.01, "Share of its norm that a tensor moves")};

static void base_rates(const void *self, ThRates *rates) {
    rates->lr = ((const Trust *)self)->lr;
}

static ThTensor whole_norm(ThTensor x) {
    return th_sqrt(th_offset(th_whole_sum(th_square(x)), 1e-4));
}

static void update(const void *self, const ThParameterGroup *group) {
    ThTensor history = th_state(group->scope, "history", TH_F32, TH_SCALAR_SHAPE);
    ThTensor total = th_scale(history, 0.5), brake = th_offset(th_scale(history, 1e-3), 1);
    (void)self;
    for (int64_t i = 0; i < group->count; i++) {
        const ThParameter *p = group->parameters[i];
        if (!th_present(p->gradient))
            continue;
        ThTensor momentum = th_state_like(p, "momentum");
        ThTensor direction = th_add(th_scale(momentum, 0.5), p->gradient);
        ThTensor size = whole_norm(p->weight);
        ThTensor rate = th_div(th_scale(size, p->lr), th_mul(whole_norm(direction), brake));
        th_assign(momentum, direction);
        th_assign(p->weight, th_sub(p->weight, th_mul(rate, direction)));
        total = th_add(total, size);
    }
    th_assign(history, total);
}

TH_OPTIMIZER_PLUGIN("trust", Trust, options, .base_rates = base_rates, .update = update)
