#include "cubic.h"

#include <stdlib.h>

/* The fixed points of a step between pixels, of a place, of a distance and of the curve's terms. */
#define STEP_ONE ((int64_t)1 << 16)
#define PLACE_ONE ((int64_t)1 << 17)
#define DISTANCE_ONE ((int64_t)1 << 30)
#define TERM_ONE ((int64_t)1 << 24)
#define SHARPNESS ((int64_t)(0.6 * TERM_ONE))
#define NEGLIGIBLE 0.002
#define LEAST_STEP_CHANGE 10

enum { MOST_TAPS = 4 * CUBIC_MOST_SHRINKING + 1 + CUBIC_TAP_GROUP };

/* The weights of one pixel, which may reach past the source's ends. */
typedef struct Window {
    int64_t first;
    int64_t weights[2 * MOST_TAPS]; /* zeros follow them */
    int64_t dropped;                /* at the start */
} Window;

typedef struct Axis {
    int64_t from, to, step, reach;
    int64_t shift; /* of the weights, so that their sum has room */
} Axis;

static int64_t reach_of(int64_t from, int64_t to) {
    return 1 + th_max_int(4, th_ceil_div(4 * from, to));
}

bool cubic_fits(int64_t from, int64_t to) {
    return from <= CUBIC_MOST_SHRINKING * to && reach_of(from, to) + CUBIC_TAP_GROUP <= from;
}

/* Six times Keys's kernel. */
static int64_t curve(int64_t x) {
    if (x >= 2 * DISTANCE_ONE)
        return 0;
    int64_t square = x * x / DISTANCE_ONE, cube = square * x / DISTANCE_ONE;
    if (x >= DISTANCE_ONE)
        return 6 * SHARPNESS * (4 * DISTANCE_ONE - 8 * x + 5 * square - cube);
    return 6 * (TERM_ONE * (DISTANCE_ONE - 3 * square + 2 * cube) + SHARPNESS * (square - cube));
}

static bool is_negligible(const Axis *axis, int64_t weight) {
    return (double)weight <= NEGLIGIBLE * (double)(TERM_ONE * DISTANCE_ONE >> axis->shift);
}

/* Without its negligible start, as long as that does not take it past `next_first`. */
static void open_window(const Axis *axis, int64_t pixel, int64_t next_first, Window *window) {
    memset(window->weights, 0, (size_t)(2 * axis->reach + CUBIC_TAP_GROUP) * sizeof(int64_t));
    window->dropped = 0;
    if (llabs(axis->step - STEP_ONE) < LEAST_STEP_CHANGE) {
        window->first = pixel;
        window->weights[0] = TERM_ONE * DISTANCE_ONE;
        return;
    }
    int64_t centre = (2 * pixel + 1) * axis->step - STEP_ONE;
    window->first = (centre - (axis->reach - 2) * STEP_ONE) / PLACE_ONE;
    for (int64_t tap = 0; tap < axis->reach; tap++) {
        int64_t x = llabs((window->first + tap) * PLACE_ONE - centre) * (DISTANCE_ONE / PLACE_ONE);
        window->weights[tap] =
            curve(axis->step > STEP_ONE ? x * axis->to / axis->from : x) / (1 << axis->shift);
    }
    for (int64_t lost = 0; window->first < next_first &&
                           is_negligible(axis, lost += llabs(window->weights[window->dropped]));) {
        window->first++;
        window->dropped++;
    }
}

/* Of the longest window, without its negligible end. */
static int64_t count_taps(const Axis *axis) {
    Window window = {INT64_MAX};
    int64_t most = 1;
    for (int64_t pixel = axis->to - 1; pixel >= 0; pixel--) {
        open_window(axis, pixel, window.first, &window);
        int64_t end = axis->reach, lost = 0;
        while (is_negligible(axis, lost += llabs(window.weights[end - 1])))
            end--;
        most = th_max_int(most, end - window.dropped);
    }
    return most;
}

/* What lies past an end goes to the pixel there. Each weight's rounding error goes to the next. */
static void round_window(const Axis *axis, const Window *window, int64_t used, int64_t one,
                         const Cubic *cubic, int64_t pixel) {
    int64_t first = th_min_int(th_max_int(window->first, 0), axis->from - cubic->taps);
    int64_t inside[MOST_TAPS] = {0}, total = 0;
    for (int64_t tap = 0; tap < used; tap++) {
        int64_t place = th_min_int(th_max_int(window->first + tap, 0), axis->from - 1);
        inside[place - first] += window->weights[window->dropped + tap];
        total += window->weights[window->dropped + tap];
    }
    cubic->firsts[pixel] = (int32_t)first;
    int64_t unit = (total + one / 2) / one, owed = 0;
    for (int64_t tap = 0; tap < cubic->taps; tap++) {
        owed += inside[tap];
        int64_t units = (owed + (owed < 0 ? -1 : 1) * (unit / 2)) / unit;
        cubic->weights[pixel * cubic->taps + tap] = (int16_t)units;
        owed -= units * unit;
    }
}

bool cubic_make(Cubic *cubic, int64_t from, int64_t to, int64_t one, int64_t group) {
    Axis axis = {from, to, (from * STEP_ONE + to / 2) / to, reach_of(from, to)};
    while (from / to >> (axis.shift + 1))
        axis.shift++;
    int64_t used = count_taps(&axis), taps = th_ceil_div(used, group) * group;
    *cubic = (Cubic){taps, malloc((size_t)to * sizeof(int32_t)),
                     malloc((size_t)(to * taps) * sizeof(int16_t))};
    if (!cubic->firsts || !cubic->weights)
        return false;
    Window window = {INT64_MAX};
    for (int64_t pixel = to - 1; pixel >= 0; pixel--) {
        open_window(&axis, pixel, window.first, &window);
        round_window(&axis, &window, used, one, cubic, pixel);
    }
    return true;
}

void cubic_free(Cubic *cubic) {
    free(cubic->firsts);
    free(cubic->weights);
}
