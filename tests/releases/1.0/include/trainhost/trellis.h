/* For back ends: TH_OP_TRELLIS at one state. A kernel goes through the steps twice. Backwards,
 * th_trellis_split sums the paths from each state to the end, and leaves in the second output how
 * they divide among its arcs. Forwards, th_trellis_visit weighs those shares by the chance of being
 * in the state. Within a step the states are independent. */
#ifndef TRAINHOST_TRELLIS_H
#define TRAINHOST_TRELLIS_H

#include <math.h>

#include "kernel.h"

/* One sequence of a call whose inputs are dense. */
typedef struct ThTrellis {
    const float *arcs;
    const int32_t *length, *end;
    float *total, *uses;
    /* The workspace: [2, states]. Sums of thousands of logarithms need doubles. */
    double *to_end;
    int64_t steps, states, moves;
} ThTrellis;

static inline int64_t th_trellis_workspace_bytes(const ThCall *call) {
    const int64_t *dims = call->inputs[0].shape.dims;
    return dims[0] * 2 * dims[2] * (int64_t)sizeof(double);
}

static inline ThTrellis th_trellis_first(const ThCall *call) {
    const ThView *in = call->inputs, *out = call->outputs;
    const int64_t *dims = in[0].shape.dims;
    ThTrellis first = {(const float *)in[0].data,
                       (const int32_t *)in[1].data,
                       (const int32_t *)in[2].data,
                       (float *)out[0].data,
                       (float *)out[1].data,
                       (double *)call->workspace,
                       dims[1],
                       dims[2],
                       dims[3]};
    return first;
}

TH_ANYWHERE static inline ThTrellis th_trellis_at(ThTrellis x, int64_t sequence) {
    int64_t arcs = sequence * x.steps * x.states * x.moves;
    x.arcs += arcs, x.uses += arcs;
    x.length += sequence, x.end += sequence, x.total += sequence;
    x.to_end += sequence * 2 * x.states;
    return x;
}

TH_ANYWHERE static inline int64_t th_trellis_length(const ThTrellis *x) {
    return th_min_int(th_max_int(*x->length, 0), x->steps);
}

TH_ANYWHERE static inline double *th_trellis_row(const ThTrellis *x, int64_t step) {
    return x->to_end + step % 2 * x->states;
}

/* Comes first: the paths that have no step left, and the arcs beyond them. */
TH_ANYWHERE static inline void th_trellis_begin(const ThTrellis *x, int64_t state) {
    int64_t length = th_trellis_length(x);
    th_trellis_row(x, length)[state] = state == *x->end ? 0 : -INFINITY;
    for (int64_t step = length; step < x->steps; step++)
        for (int64_t move = 0; move < x->moves; move++)
            x->uses[(step * x->states + state) * x->moves + move] = 0;
}

/* Smaller chances become 0, so that no product of two is subnormal, and slow. */
#define TH_TRELLIS_LEAST 1e-18f
#define TH_TRELLIS_LOG_LEAST (-41.0f)

TH_ANYWHERE static inline void th_trellis_split(const ThTrellis *x, int64_t step, int64_t state) {
    int64_t first = (step * x->states + state) * x->moves;
    int64_t open = th_min_int(x->moves, x->states - state);
    const double *later = th_trellis_row(x, step + 1) + state;
    double top = -INFINITY;
    for (int64_t move = 0; move < open; move++) {
        double way = x->arcs[first + move] + later[move];
        top = way > top || isnan(way) ? way : top;
    }
    float *shares = x->uses + first, sum = 0;
    for (int64_t move = 0; move < x->moves; move++) {
        bool is_open = move < open && top != -INFINITY;
        float below = is_open ? (float)(x->arcs[first + move] + later[move] - top) : -INFINITY;
        sum += shares[move] = below < TH_TRELLIS_LOG_LEAST ? 0 : below == 0 ? 1 : expf(below);
    }
    for (int64_t move = 0; sum != 0 && move < x->moves; move++)
        shares[move] /= sum;
    th_trellis_row(x, step)[state] = sum == 0 ? top : top + logf(sum);
}

TH_ANYWHERE static inline void th_trellis_visit(const ThTrellis *x, int64_t step, int64_t state) {
    float *shares = x->uses + (step * x->states + state) * x->moves;
    float chance = step == 0 && state == 0 ? 1 : 0;
    for (int64_t move = 0; step > 0 && move < x->moves && move <= state; move++)
        chance += shares[move - (x->states + move) * x->moves];
    for (int64_t move = 0; move < x->moves; move++)
        shares[move] = chance < TH_TRELLIS_LEAST ? 0 : chance * shares[move];
}

#endif
