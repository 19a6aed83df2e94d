#include "model/comparison.h"

#include <math.h>

#include "formats/convert.h"

static const double TOLERANCE = 2e-4;

static bool is_of_kind(const char *name, const char *kind) {
    return !strncmp(name, kind, strlen(kind));
}

/* The norm of a - b, or of a alone if b is NULL. */
static double distance(const ThArray *a, const ThArray *b) {
    double sum = 0;
    for (int64_t i = 0; i < th_shape_count(&a->shape); i++)
        sum += pow(
            element_load(a->data, a->dtype, i) - (b ? element_load(b->data, b->dtype, i) : 0), 2);
    return sqrt(sum);
}

typedef struct Finding {
    int64_t compared, differing;
    double worst;
    const char *first, *last; /* of those that differ */
    double first_error, last_error;
} Finding;

static Finding compare_kind(const Batch *ours, const Batch *expected, const char *kind) {
    Finding finding = {0};
    double largest = 0; /* keeps a tensor that should be zero from failing on its rounding noise */
    for (int64_t i = 0; i < expected->fields.count; i++)
        if (is_of_kind(expected->fields.items[i].name, kind))
            largest = fmax(largest, distance(&expected->fields.items[i].array, NULL));
    for (int64_t i = 0; i < ours->fields.count; i++) {
        const Field *field = &ours->fields.items[i];
        const ThArray *theirs = th_batch_find(&expected->handle, field->name);
        if (!is_of_kind(field->name, kind) || !theirs ||
            th_shape_count(&theirs->shape) != th_shape_count(&field->array.shape))
            continue;
        double gap = distance(&field->array, theirs);
        double error = gap == 0 ? 0 : gap / (distance(theirs, NULL) + 1e-5 * largest);
        finding.compared++;
        finding.worst = error <= finding.worst || isnan(finding.worst) ? finding.worst : error;
        if (error < TOLERANCE)
            continue;
        if (!finding.differing++) {
            finding.first = field->name;
            finding.first_error = error;
        }
        finding.last = field->name;
        finding.last_error = error;
    }
    if (finding.compared)
        printf("%-8s %4lld compared, %4lld differ, worst error %.2g\n", kind,
               (long long)finding.compared, (long long)finding.differing, finding.worst);
    return finding;
}

/* Activations are only an aid, and may be missing or laid out in another way. */
static ThStatus check_names(const Batch *ours, const Batch *expected, ThError *error) {
    if (!th_batch_find(&expected->handle, "loss"))
        return th_refuse(error, "the expected results have no \"loss\"");
    for (int64_t i = 0; i < expected->fields.count; i++) {
        const Field *field = &expected->fields.items[i];
        const ThArray *own = th_batch_find(&ours->handle, field->name);
        if (is_of_kind(field->name, "out."))
            continue;
        if (!own)
            return th_fail(error, "%s is expected, but the model has none", field->name);
        if (th_shape_count(&own->shape) != th_shape_count(&field->array.shape))
            return th_fail(error, "%s is %s, but is expected to be %s", field->name,
                           th_shape_text(&own->shape).text,
                           th_shape_text(&field->array.shape).text);
    }
    return TH_OK;
}

ThStatus compare_results(const Batch *ours, const Batch *expected, ThError *error) {
    TH_TRY(check_names(ours, expected, error));
    Finding outputs = compare_kind(ours, expected, "out."),
            loss = compare_kind(ours, expected, "loss");
    Finding metrics = compare_kind(ours, expected, "metric.");
    Finding gradients = compare_kind(ours, expected, "grad.");
    if (!loss.differing && !metrics.differing && !gradients.differing) {
        printf("all match, within %g\n", TOLERANCE);
        return TH_OK;
    }
    if (outputs.differing)
        return th_fail(error, "the first module that differs is %s: its output has the error %.2g",
                       outputs.first + strlen("out."), outputs.first_error);
    if (loss.differing || !gradients.differing)
        return th_fail(error, "no compared module differs, but %s does, with the error %.2g",
                       loss.differing ? loss.first : metrics.first,
                       loss.differing ? loss.first_error : metrics.first_error);
    return th_fail(
        error,
        "the loss agrees; going backward, the first gradient that differs is that of %s, "
        "with the error %.2g",
        gradients.last + strlen("grad."), gradients.last_error);
}
