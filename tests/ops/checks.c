#include "checks.h"

#include <float.h>

#include <trainhost/random.h>

/* ---- Comparing tensors ---- */

double typical_size(const Numbers *numbers) {
    double squares = 0;
    for (int64_t i = 0; i < numbers->count; i++)
        squares += isfinite(numbers->values[i]) ? numbers->values[i] * numbers->values[i] : 0;
    return fmax(1, sqrt(squares / (double)th_max_int(numbers->count, 1)));
}

static double allowed_error(ThDtype dtype, Accuracy accuracy, double expected, double typical) {
    if (!th_dtype_is_float(dtype) || accuracy == EXACT)
        return 0;
    if (accuracy == FEW_ULPS)
        return 4 * FLT_EPSILON * fabs(expected) + FLT_MIN;
    return 1e-5 * (fabs(expected) + typical);
}

static ThStatus compare(const Numbers *actual, const Numbers *expected, Accuracy accuracy,
                        ThError *error) {
    bool is_narrower = actual->dtype == TH_F32 && expected->dtype == TH_F64;
    if ((actual->dtype != expected->dtype && !is_narrower) ||
        !th_shape_equal(&actual->shape, &expected->shape))
        return th_fail(error, "%s %s should be %s %s", th_dtype_name(actual->dtype),
                       th_shape_text(&actual->shape).text, th_dtype_name(expected->dtype),
                       th_shape_text(&expected->shape).text);
    double typical = typical_size(expected);
    for (int64_t i = 0; i < expected->count; i++) {
        double got = actual->values[i];
        double wanted = is_narrower ? (float)expected->values[i] : expected->values[i];
        bool agrees = isfinite(wanted) ? fabs(got - wanted) <=
                                             allowed_error(actual->dtype, accuracy, wanted, typical)
                                       : got == wanted || (isnan(got) && isnan(wanted));
        if (!agrees)
            return th_fail(error, "element %lld is %.9g, not %.9g", (long long)i, got, wanted);
    }
    return TH_OK;
}

static ThStatus compare_bits(const Numbers *a, const Numbers *b, ThError *error) {
    bool same = a->count == b->count &&
                (!a->count || !memcmp(a->values, b->values, (size_t)a->count * sizeof(double)));
    return same ? TH_OK : th_fail(error, "its bits depend on the number or the order of threads");
}

static ThStatus within(const char *what, int number, ThStatus status, ThError *error) {
    char place[32];
    snprintf(place, sizeof place, "%s %d", what, number);
    return th_within(place, status, error);
}

/* ---- Stated results ---- */

static ThStatus expect_refusal(Trial *trial, Rig *rig, ThError *error) {
    ThError reason = {"nothing"};
    if (trial_run(trial, rig, false, &reason) == TH_BAD_INPUT &&
        strstr(reason.message, trial->test->refusal))
        return TH_OK;
    return th_fail(error, "it should be refused for \"%s\", but the message is: %s",
                   trial->test->refusal, reason.message);
}

static ThStatus expect_worked_values(Trial *trial, Rig *rig, ThError *error) {
    Values worked = trial->test->expected;
    TH_TRY(trial_run(trial, rig, false, error));
    const Numbers *output = trial->outputs;
    if (output->count == 0 || output->count % worked.count != 0)
        return th_fail(error, "the output has %lld elements", (long long)output->count);
    for (int64_t i = 0; i < output->count; i++) {
        double wanted = worked.items[i % worked.count];
        /* Inputs are rounded to float32. */
        if (output->values[i] != wanted && !(fabs(output->values[i] - wanted) <= 1e-6))
            return th_fail(error, "element %lld is %.9g, not %.9g", (long long)i, output->values[i],
                           wanted);
    }
    return TH_OK;
}

ThStatus check_stated_result(const Case *test, Rigs *rigs, ThError *error) {
    Trial trial;
    ThStatus status = trial_prepare(&trial, test, error);
    /* Only kernels check segments; a definition takes any. */
    if (status == TH_OK && test->refusal && test->op < TH_OP_LINEAR)
        status = expect_refusal(&trial, &rigs->reference, error);
    if (status == TH_OK && test->expected.count)
        status = expect_worked_values(&trial, &rigs->reference, error);
    trial_free(&trial);
    return status;
}

/* ---- Finite differences ---- */

static const double STEP = 1e-6;

/* The first output, with an input moved by `step` along a fixed random direction. */
static ThStatus run_moved(Trial *trial, Rig *rig, int input, double step, Numbers *moved,
                          Numbers *output, ThError *error) {
    Numbers original = *moved = trial->inputs[input];
    if (!(moved->values = POOL_NEW(&trial->pool, double, original.count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < original.count; i++)
        moved->values[i] = original.values[i] + step * th_random_normal(1, (uint64_t)i);
    trial->inputs[input] = *moved;
    ThStatus status = trial_run(trial, rig, false, error);
    trial->inputs[input] = original;
    *output = trial->outputs[0];
    return status;
}

/* Any wrong element of the gradient shows in the slope along a random direction. */
static ThStatus check_slope(Trial *trial, Rig *rig, int input, ThError *error) {
    Numbers ahead, behind, output_ahead, output_behind;
    TH_TRY(run_moved(trial, rig, input, STEP, &ahead, &output_ahead, error));
    TH_TRY(run_moved(trial, rig, input, -STEP, &behind, &output_behind, error));
    double measured = 0, predicted = 0, squares = 0;
    for (int64_t i = 0; i < output_ahead.count; i++)
        measured += trial->upstream.values[i] * (output_ahead.values[i] - output_behind.values[i]);
    for (int64_t i = 0; i < ahead.count; i++) {
        double term = trial->gradients[input].values[i] * (ahead.values[i] - behind.values[i]);
        predicted += term;
        squares += term * term;
    }
    if (fabs(measured - predicted) <= 1e-6 * (sqrt(squares) + STEP))
        return TH_OK;
    return th_fail(error, "it gives the slope %.9g, but finite differences %.9g",
                   predicted / (2 * STEP), measured / (2 * STEP));
}

ThStatus check_finite_differences(const Case *test, Rigs *rigs, ThError *error) {
    if (test->forward_only || test->refusal)
        return TH_OK;
    Trial trial;
    ThStatus status = trial_prepare(&trial, test, error);
    if (status == TH_OK)
        status = trial_run(&trial, &rigs->reference, true, error);
    for (int i = 0; status == TH_OK && i < MAX_CASE_INPUTS; i++)
        if (trial.gradients[i].dtype)
            status = within("gradient", i, check_slope(&trial, &rigs->reference, i, error), error);
    trial_free(&trial);
    return status;
}

/* ---- A back end against the reference ---- */

static ThStatus compare_trials(const Trial *actual, const Trial *expected, ThError *error) {
    for (int i = 0; i < TH_MAX_OUTPUTS; i++)
        TH_TRY(within(
            "output", i,
            compare(&actual->outputs[i], &expected->outputs[i], actual->test->accuracy, error),
            error));
    for (int i = 0; i < MAX_CASE_INPUTS; i++)
        TH_TRY(within("gradient", i,
                      compare(&actual->gradients[i], &expected->gradients[i], CLOSE, error),
                      error));
    return TH_OK;
}

static ThStatus compare_trial_bits(const Trial *a, const Trial *b, ThError *error) {
    for (int i = 0; i < TH_MAX_OUTPUTS; i++)
        TH_TRY(within("output", i, compare_bits(&a->outputs[i], &b->outputs[i], error), error));
    for (int i = 0; i < MAX_CASE_INPUTS; i++)
        TH_TRY(
            within("gradient", i, compare_bits(&a->gradients[i], &b->gradients[i], error), error));
    return TH_OK;
}

/* Every run makes new arrays in the trial's pool, so a copy of the trial keeps its results. */
static ThStatus run_everywhere(Trial *trial, Rigs *rigs, ThError *error) {
    TH_TRY(trial_run(trial, &rigs->reference, true, error));
    Trial expected = *trial;
    TH_TRY(trial_run(trial, &rigs->tested[0], true, error));
    TH_TRY(compare_trials(trial, &expected, error));
    Trial single_threaded = *trial;
    for (int i = 1; i < rigs->count; i++) {
        TH_TRY(trial_run(trial, &rigs->tested[i], true, error));
        TH_TRY(compare_trial_bits(trial, &single_threaded, error));
    }
    return TH_OK;
}

ThStatus check_against_reference(const Case *test, Rigs *rigs, ThError *error) {
    Trial trial;
    ThStatus status = trial_prepare(&trial, test, error);
    if (status == TH_OK)
        status = test->refusal ? expect_refusal(&trial, &rigs->tested[1], error)
                               : run_everywhere(&trial, rigs, error);
    trial_free(&trial);
    return status;
}
