#include "sweep.h"

static Sweep with_totals(Sweep sweep, int64_t batch) {
    sweep.pixels = batch;
    sweep.taps = 1;
    for (int i = 0; i < TH_SPACE_AXES; i++) {
        sweep.pixels *= sweep.axes[i].targets.count;
        sweep.taps *= sweep.axes[i].taps.count;
    }
    return sweep;
}

static Run run_from(int64_t first, int64_t step, int64_t size) {
    return (Run){th_ceil_div(th_max_int(size - first, 0), step), first, step, size};
}

Sweep sweep_forward(const ThConvolution *c) {
    Sweep sweep = {.groups = c->groups, .depth = c->in, .width = c->out};
    for (int i = 0; i < TH_SPACE_AXES; i++) {
        ThSlide s = c->axes[i];
        sweep.axes[i] = (SweepAxis){run_from(0, 1, s.outputs),
                                    run_from(0, 1, s.taps),
                                    s.inputs,
                                    -s.before,
                                    s.stride,
                                    s.dilation};
    }
    return with_totals(sweep, c->batch);
}

static int64_t phases_of(ThSlide slide) {
    return th_min_int(slide.stride, slide.inputs);
}

int64_t sweep_count_backward(const ThConvolution *c) {
    return phases_of(c->axes[0]) * phases_of(c->axes[1]) * phases_of(c->axes[2]);
}

/* The inputs phase, phase + stride and so on are all read by the same, evenly spaced taps. */
static SweepAxis reverse(ThSlide s, int64_t phase) {
    int64_t first = 0, step = 1;
    while (first < s.taps && (phase + s.before - first * s.dilation) % s.stride)
        first++;
    while (step < s.taps && step * s.dilation % s.stride)
        step++;
    return (SweepAxis){.targets = run_from(phase, s.stride, s.inputs),
                       .taps = run_from(first, step, s.taps),
                       .sources = s.outputs,
                       .offset = (phase + s.before - first * s.dilation) / s.stride,
                       .stride = 1,
                       .dilation = -step * s.dilation / s.stride};
}

Sweep sweep_backward(const ThConvolution *c, int64_t number) {
    Sweep sweep = {.groups = c->groups, .depth = c->out, .width = c->in};
    for (int i = 0; i < TH_SPACE_AXES; i++) {
        sweep.axes[i] = reverse(c->axes[i], number % phases_of(c->axes[i]));
        number /= phases_of(c->axes[i]);
    }
    return with_totals(sweep, c->batch);
}

/* Takes the last digit off a number. Many processors divide far faster in 32 bits. */
static int64_t take_digit(int64_t *number, int64_t base) {
    int64_t whole = *number;
    *number = base == 1                     ? whole
              : (whole | base) <= INT32_MAX ? (int64_t)((uint32_t)whole / (uint32_t)base)
                                            : whole / base;
    return whole - *number * base;
}

static int64_t place_in_whole(const Run runs[TH_SPACE_AXES], int64_t number) {
    int64_t place = 0, span = 1;
    for (int i = LAST_AXIS; i >= 0; i--) {
        place += (runs[i].first + take_digit(&number, runs[i].count) * runs[i].step) * span;
        span *= runs[i].size;
    }
    return place + number * span;
}

int64_t sweep_target(const Sweep *sweep, int64_t pixel) {
    const SweepAxis *a = sweep->axes;
    return place_in_whole((Run[]){a[0].targets, a[1].targets, a[2].targets}, pixel);
}

int64_t sweep_filter_tap(const Sweep *sweep, int64_t tap) {
    const SweepAxis *a = sweep->axes;
    return place_in_whole((Run[]){a[0].taps, a[1].taps, a[2].taps}, tap);
}

int64_t sweep_source_line(const Sweep *sweep, int64_t pixel, int64_t tap) {
    const SweepAxis *last = &sweep->axes[LAST_AXIS];
    int64_t place = 0, span = last->sources;
    take_digit(&pixel, last->targets.count);
    take_digit(&tap, last->taps.count);
    for (const SweepAxis *a = last; a-- > sweep->axes;) {
        int64_t at = a->offset + take_digit(&pixel, a->targets.count) * a->stride +
                     take_digit(&tap, a->taps.count) * a->dilation;
        if (at < 0 || at >= a->sources)
            return -1;
        place += at * span;
        span *= a->sources;
    }
    return place + pixel * span;
}

bool sweep_fills_target(const Sweep *sweep) {
    for (int i = 0; i < TH_SPACE_AXES; i++)
        if (sweep->axes[i].targets.count != sweep->axes[i].targets.size)
            return false;
    return true;
}

bool sweep_is_pointwise(const Sweep *sweep) {
    for (const SweepAxis *a = sweep->axes; a < sweep->axes + TH_SPACE_AXES; a++)
        if (a->offset != 0 || a->stride != 1 || a->sources != a->targets.count)
            return false;
    return sweep->taps == 1;
}

/* Which of `count` positions, from `at` on and a stride apart, lie within the source. */
static Range inside_source(const SweepAxis *axis, int64_t at, int64_t count) {
    int64_t first = 0, end = count;
    while (first < count && at + first * axis->stride < 0)
        first++;
    while (end > first && at + (end - 1) * axis->stride >= axis->sources)
        end--;
    return (Range){first, end - first};
}

/* For pixels and taps that are each in one line. */
static void gather_line(const MatrixKernels *kernels, const Sweep *sweep, const float *line,
                        Range pixels, Range taps, Matrix patches) {
    const SweepAxis *axis = &sweep->axes[LAST_AXIS];
    int64_t depth = sweep->depth, channels = sweep->groups * depth;
    int64_t at = axis->offset + pixels.first * axis->stride + taps.first * axis->dilation;
    int64_t reach = at + (pixels.count - 1) * axis->stride + taps.count;
    bool taps_touch = axis->dilation == 1 && sweep->groups == 1;
    int64_t at_once = taps_touch && at >= 0 && reach <= axis->sources ? taps.count : 1;
    for (int64_t t = 0; t < taps.count; t += at_once, at += axis->dilation) {
        Range real = inside_source(axis, at, pixels.count);
        int64_t end = real.first + real.count;
        if (real.first > 0)
            kernels->copy(matrix_from(patches, 0, t * depth), (Matrix){0}, real.first, depth);
        if (real.count > 0)
            kernels->copy(matrix_from(patches, real.first, t * depth),
                          (Matrix){(float *)line + (at + real.first * axis->stride) * channels,
                                   axis->stride * channels, 1},
                          real.count, at_once * depth);
        if (end < pixels.count)
            kernels->copy(matrix_from(patches, end, t * depth), (Matrix){0}, pixels.count - end,
                          depth);
    }
}

/* What a range has in the line of its member `index`, counted within that line. */
static Range rest_of_line(Range range, int64_t index, int64_t line_length) {
    int64_t number = range.first + index, first = take_digit(&number, line_length);
    return (Range){first, th_min_int(line_length - first, range.count - index)};
}

void sweep_gather(const MatrixKernels *kernels, const Sweep *sweep, const float *source,
                  Range pixels, Range taps, Matrix patches) {
    const SweepAxis *axis = &sweep->axes[LAST_AXIS];
    for (int64_t j = 0; j < pixels.count;) {
        Range some_pixels = rest_of_line(pixels, j, axis->targets.count);
        for (int64_t t = 0; t < taps.count;) {
            Range some_taps = rest_of_line(taps, t, axis->taps.count);
            int64_t line = sweep_source_line(sweep, pixels.first + j, taps.first + t);
            Matrix part = matrix_from(patches, j, t * sweep->depth);
            if (line < 0)
                kernels->copy(part, (Matrix){0}, some_pixels.count, some_taps.count * sweep->depth);
            else
                gather_line(kernels, sweep, source + line * sweep->groups * sweep->depth,
                            some_pixels, some_taps, part);
            t += some_taps.count;
        }
        j += some_pixels.count;
    }
}

void sweep_scatter(const MatrixKernels *kernels, const Sweep *sweep, float *target, Range pixels,
                   Matrix results, int64_t columns) {
    const Run *run = &sweep->axes[LAST_AXIS].targets;
    int64_t channels = sweep->groups * sweep->width;
    for (int64_t j = 0; j < pixels.count;) {
        int64_t count = rest_of_line(pixels, j, run->count).count;
        float *first = target + sweep_target(sweep, pixels.first + j) * channels;
        kernels->copy((Matrix){first, run->step * channels, 1}, matrix_from(results, j, 0), count,
                      columns);
        j += count;
    }
}
