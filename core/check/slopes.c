#include "check/slopes.h"

#include <float.h>
#include <trainhost/random.h>

#include "support/memory.h"

enum { STEP_SIZES = 5 };

static double rounded(double value, ThDtype real) {
    return real == TH_F64 ? value : (float)value;
}

/* Of the finite values. */
static double root_mean_square(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += isfinite(values[i]) ? values[i] * values[i] : 0;
    return sqrt(sum / (double)th_max_int(count, 1));
}

void slopes_unsettle(double *values, int64_t count, ThDtype real, uint64_t key) {
    double typical = root_mean_square(values, count);
    for (int64_t i = 0; i < count; i++) {
        double share = th_random_uniform(key, (uint64_t)i);
        values[i] = rounded(values[i] != 0 ? values[i] * (1 - 0.05 * share)
                                           : (typical > 0 ? typical : 0.5) * (0.01 + 0.1 * share),
                            real);
    }
}

typedef struct Line {
    const Surface *surface;
    double *direction, *point;
} Line;

/* The claim is for the points as they were rounded. */
static ThStatus measure(const Line *line, double step, Slopes *slopes, ThError *error) {
    const Surface *surface = line->surface;
    *slopes = (Slopes){SLOPES_UNCLEAR};
    for (int side = -1; side <= 1; side += 2) {
        double height;
        for (int64_t i = 0; i < surface->count; i++) {
            double x = surface->x[i];
            line->point[i] = rounded(x + side * step * line->direction[i], surface->real);
            if (isfinite(x))
                slopes->claimed += side * surface->gradient[i] * (line->point[i] - x) / (2 * step);
        }
        TH_TRY(surface->height(surface->context, line->point, &height, error));
        slopes->measured += side * height / (2 * step);
    }
    return TH_OK;
}

/* A long step meets curvature and kinks, and a short one rounding. So ever shorter ones are tried,
 * and the gradient is wrong only if two in a row agree with each other far better than with it. */
static ThStatus compare_along(const Line *line, double expected, Slopes *slopes, ThError *error) {
    const Surface *surface = line->surface;
    double epsilon = surface->real == TH_F64 ? DBL_EPSILON : FLT_EPSILON;
    double tolerance = surface->real == TH_F64 ? 1e-6 : 2e-3, noise = epsilon * surface->size;
    double scale = fmax(root_mean_square(surface->x, surface->count), 1e-6);
    double step =
        fmin(0.1 * scale, fmax(30 * noise / (tolerance * expected), cbrt(epsilon) * scale));
    Slopes before = {.measured = NAN}, now;
    *slopes = (Slopes){SLOPES_UNCLEAR};
    for (int64_t i = 0; i < STEP_SIZES; i++, step /= 3, before = now) {
        TH_TRY(measure(line, step, &now, error));
        double gap = fabs(now.measured - now.claimed), blur = 8 * noise / step;
        double allowed = tolerance * fmax(expected, fabs(now.measured));
        if (gap <= allowed) {
            *slopes = (Slopes){SLOPES_AGREE, now.claimed, now.measured};
            break;
        }
        if (gap > allowed + blur && gap > 10 * fabs(now.measured - before.measured))
            *slopes = (Slopes){SLOPES_DIFFER, now.claimed, now.measured};
        else if (gap <= blur) /* shorter steps can only be worse */
            break;
    }
    return TH_OK;
}

/* Along the gradient the slope is steepest, and stands clearest of rounding. A random direction
 * also finds what the gradient leaves out. */
static ThStatus compare_both_ways(const Line *line, Slopes *slopes, ThError *error) {
    const Surface *surface = line->surface;
    double count = (double)surface->count,
           size = root_mean_square(surface->gradient, surface->count);
    for (int64_t i = 0; i < surface->count; i++)
        if (!isfinite(surface->gradient[i])) {
            *slopes = (Slopes){SLOPES_DIFFER, surface->gradient[i], NAN};
            return TH_OK;
        }
    for (int64_t i = 0; size > 0 && i < surface->count; i++)
        line->direction[i] = surface->gradient[i] / size;
    if (size > 0)
        TH_TRY(compare_along(line, size * count, slopes, error));
    if (slopes->agreement == SLOPES_DIFFER)
        return TH_OK;
    Slopes other;
    for (int64_t i = 0; i < surface->count; i++)
        line->direction[i] = th_random_normal(1, (uint64_t)i);
    TH_TRY(compare_along(line, size * sqrt(count), &other, error));
    if (other.agreement != SLOPES_UNCLEAR)
        *slopes = other;
    return TH_OK;
}

ThStatus slopes_compare(const Surface *surface, Slopes *slopes, ThError *error) {
    Line line = {surface, NEW(double, surface->count), NEW(double, surface->count)};
    *slopes = (Slopes){SLOPES_UNCLEAR};
    ThStatus status = line.direction && line.point ? compare_both_ways(&line, slopes, error)
                                                   : th_out_of_memory(error);
    memory_free(line.direction);
    memory_free(line.point);
    return status;
}
