#include "check/gradients.h"

#include "check/check.h"
#include "check/slopes.h"

/* A parameter takes four passes or more, so a large model has only some of its own tried. */
enum { FEWEST_TRIED = 2, MOST_TRIED = 48 };
static const double MOST_OPERATIONS = 1e10;

typedef struct Probing {
    Observer *observer;
    const Batch *batch;
    const Variable *parameter;
    double loss;
    Pool pool;
} Probing;

static ThStatus loss_at(void *context, const double *x, double *y, ThError *error) {
    const Probing *probing = context;
    TH_TRY(variable_write(&probing->observer->model->device, probing->parameter, TH_F64, x, error));
    return observer_loss(probing->observer, probing->batch, y, error);
}

static ThStatus test_parameter(Probing *probing, Slopes *slopes, ThError *error) {
    const Device *device = &probing->observer->model->device;
    const Variable *parameter = probing->parameter;
    Numbers x, gradient;
    TH_TRY(numbers_read(&x, device, parameter, &probing->pool, error));
    TH_TRY(numbers_read(&gradient, device, parameter->gradient, &probing->pool, error));
    /* A loss near 0 is often the difference of terms near 1. */
    Surface surface = {loss_at,
                       probing,
                       x.values,
                       gradient.values,
                       variable_count(parameter),
                       device->backend->real,
                       fmax(fabs(probing->loss), 1)};
    TH_TRY(slopes_compare(&surface, slopes, error));
    return variable_write(device, parameter, TH_F64, x.values, error);
}

ThStatus test_gradients(Observer *observer, const Batch *batch, double operations,
                        ThError *finding) {
    const Model *model = observer->model;
    Probing probing = {observer, batch};
    TH_TRY(observer_loss(observer, batch, &probing.loss, finding));
    int64_t count = model->gradients.variables.count, seen = 0, tried = 0, agreeing = 0;
    int64_t wanted = (int64_t)fmax(fmin(MOST_OPERATIONS / operations, MOST_TRIED), FEWEST_TRIED);
    /* From the last, as a wrong gradient spoils all that come before it. */
    for (int64_t i = model->store.variables.count - 1; i >= 0; i--) {
        probing.parameter = model->store.variables.items[i];
        seen += probing.parameter->gradient != NULL;
        if (!probing.parameter->gradient || seen * wanted / count == (seen - 1) * wanted / count)
            continue;
        Slopes slopes;
        ThStatus status = test_parameter(&probing, &slopes, finding);
        pool_free(&probing.pool);
        TH_TRY(status);
        if (slopes.agreement == SLOPES_DIFFER)
            return th_fail(finding,
                           "the gradient of \"%s\" gives a slope of %.6g where finite differences "
                           "give %.6g; between it and the loss, look for an op of your own or a "
                           "th_value, which has no gradient",
                           probing.parameter->name, slopes.claimed, slopes.measured);
        tried++;
        agreeing += slopes.agreement == SLOPES_AGREE;
    }
    const char *cure = "; `--set device=reference` has less rounding";
    if (!agreeing)
        return rule_skipped(finding, "no slope could be measured%s", cure);
    return rule_holds(finding,
                      "%lld of %lld parameters were measured, and match finite differences%s%s",
                      (long long)agreeing, (long long)count,
                      observer->has_seen_hooks ? " with the hooks left out" : "",
                      agreeing < tried && model->device.backend->real != TH_F64 ? cure : "");
}
