#include "check/check.h"
#include "check/gradients.h"
#include "check/slopes.h"

static const double KERNEL_TOLERANCE = 1e-3;

typedef struct Trial {
    const OpUse *use;
    Experiment experiment;
    int64_t moved;                       /* the input that finite differences change */
    int64_t kernels, gradients, unclear; /* tried so far */
    Pool pool;
} Trial;

static void record_use(const void *context, const ThTensor *inputs, ThTensor *outputs) {
    const OpUse *use = context;
    th_record_custom(use->op, inputs, use->input_count, use->attributes, outputs);
    for (int i = 1; i < TH_MAX_OUTPUTS; i++)
        outputs[i] = use->scored >> i & 1 ? outputs[i] : TH_NONE;
}

/* ---- The kernel ---- */

static ThStatus compare_runs(const Experiment *a, const Experiment *b, double tolerance,
                             bool *agree, ThError *finding) {
    Results first, second = {0};
    ThStatus status = experiment_run(a, &first, finding);
    if (status == TH_OK)
        status = experiment_run(b, &second, finding);
    *agree = status != TH_OK || results_agree(&first, &second, tolerance, finding);
    pool_free(&first.pool);
    pool_free(&second.pool);
    return status;
}

/* An op has its kernels by the device's name, so under another name it is all definitions. */
static ThStatus test_kernel(Trial *trial, ThError *finding) {
    const ThOp *op = trial->use->op;
    Device nameless = *trial->experiment.device;
    Experiment kernel = trial->experiment, definition = kernel;
    bool agree;
    nameless.name = "without kernels";
    definition.device = &nameless;
    kernel.varied = definition.varied = 0;
    TH_TRY(compare_runs(&kernel, &kernel, 0, &agree, finding));
    if (!agree)
        return th_fail(finding,
                       "run again, %s; a kernel must write every element, and keep nothing",
                       finding->message);
    if (!op->define || !op->kernel || !op->kernel(kernel.device->name))
        return TH_OK;
    trial->kernels++;
    TH_TRY(compare_runs(&kernel, &definition, KERNEL_TOLERANCE, &agree, finding));
    kernel.varied = definition.varied = op->gradient ? trial->use->varied : 0;
    /* It is no fault if the gradient is an op that has only kernels. */
    if (agree && kernel.varied)
        compare_runs(&kernel, &definition, KERNEL_TOLERANCE, &agree, finding);
    return agree ? TH_OK
                 : th_fail(finding,
                           "by its kernel for %s, %s as by its definition; mend the one that is "
                           "wrong",
                           kernel.device->name, finding->message);
}

/* ---- The gradient ---- */

static ThStatus score_at(void *context, const double *x, double *y, ThError *error) {
    const Trial *trial = context;
    Experiment moved = trial->experiment;
    Results results;
    moved.inputs[trial->moved].values = (double *)x;
    moved.varied = 0;
    ThStatus status = experiment_run(&moved, &results, error);
    *y = results.score;
    pool_free(&results.pool);
    return status;
}

static ThStatus test_input(Trial *trial, const Results *results, ThError *finding) {
    const Numbers *input = &trial->experiment.inputs[trial->moved];
    Surface surface = {score_at,
                       trial,
                       input->values,
                       results->gradients[trial->moved].values,
                       th_shape_count(&input->type.shape),
                       trial->experiment.device->backend->real,
                       results->score_size};
    Slopes slopes;
    TH_TRY(slopes_compare(&surface, &slopes, finding));
    trial->gradients += slopes.agreement == SLOPES_AGREE;
    trial->unclear += slopes.agreement == SLOPES_UNCLEAR;
    if (slopes.agreement != SLOPES_DIFFER)
        return TH_OK;
    return th_fail(finding,
                   "for input %lld %s, its gradient gives a slope of %.6g where finite differences "
                   "give %.6g; mend of_inputs[%lld] in `gradient`, or if that is meant, move the "
                   "difference into a TH_GRADIENT_HOOK",
                   (long long)trial->moved, th_shape_text(&input->type.shape).text, slopes.claimed,
                   slopes.measured, (long long)trial->moved);
}

static ThStatus test_gradient(Trial *trial, ThError *finding) {
    Results results;
    ThStatus status = experiment_run(&trial->experiment, &results, finding);
    for (trial->moved = 0; status == TH_OK && trial->moved < MOST_OPERANDS; trial->moved++)
        if (trial->use->varied >> trial->moved & 1)
            status = test_input(trial, &results, finding);
    pool_free(&results.pool);
    return status;
}

static ThStatus test_use(Trial *trial, const Device *device, ThError *finding) {
    const OpUse *use = trial->use;
    trial->experiment = (Experiment){device, record_use, use, .varied = use->varied};
    for (int64_t i = 0; i < use->input_count; i++) {
        Numbers *input = &trial->experiment.inputs[i];
        if (use->inputs[i])
            TH_TRY(numbers_read(input, device, use->inputs[i], &trial->pool, finding));
        if (use->varied >> i & 1)
            slopes_unsettle(input->values, th_shape_count(&input->type.shape),
                            device->backend->real, (uint64_t)i);
    }
    TH_TRY(test_kernel(trial, finding));
    return use->op->gradient && use->varied ? test_gradient(trial, finding) : TH_OK;
}

ThStatus test_own_ops(const Observer *observer, ThError *finding) {
    Trial trial = {0};
    if (!observer->uses.count)
        return rule_skipped(finding, "it has none with a kernel or a gradient");
    for (int64_t i = 0; i < observer->uses.count; i++) {
        trial.use = &observer->uses.items[i];
        Path place = path_format("the op \"%s\"%s%s", trial.use->op->name,
                                 trial.use->module[0] ? " in " : "", trial.use->module);
        ThStatus status = test_use(&trial, &observer->model->device, finding);
        pool_free(&trial.pool);
        TH_TRY(th_within(place.text, status, finding));
    }
    return rule_holds(finding,
                      "in %lld uses, %lld kernels give their definitions' results, and %lld of "
                      "%lld gradients could be measured and match finite differences",
                      (long long)observer->uses.count, (long long)trial.kernels,
                      (long long)trial.gradients, (long long)(trial.gradients + trial.unclear));
}
