/* MMDiT's table of positions in space. Each frame takes a window from the middle of it. */
#include <trainhost/transformer.h>

#include "dit.h"

/* A cell holds the sines and the cosines of its column, then those of its row. */
static double table_value(const void *context, int64_t index) {
    const Dit *dit = context;
    int64_t side = dit->pos_embed_max_size, quarter = dit->width / 4, cell = index / dit->width;
    int64_t part = index % dit->width / quarter, place = part < 2 ? cell % side : cell / side;
    int64_t span = dit->sample_size / PATCH; /* what the whole side counts for */
    double angle = th_position_angle(place * span, index % quarter, 2 * quarter) / (double)side;
    return part % 2 ? cos(angle) : sin(angle);
}

/* [rows, columns, width], a cell for each patch of these frames. */
static ThTensor window_for(ThTensor table, ThTensor frames) {
    for (int64_t axis = 0; axis < 2; axis++) {
        int64_t size = th_dim(frames, 1 + axis) / PATCH;
        table = th_slice(table, axis, (th_dim(table, axis) - size) / 2, size);
    }
    return table;
}

static ThTensor run_positions(const Dit *dit, ThTensor table, ThTensor run, ThTensor target) {
    int64_t rows = th_dim(run, 1) / PATCH, columns = th_dim(run, 2) / PATCH;
    ThTensor window = window_for(table, dit->interp_condition_pos ? target : run);
    ThTensor cells = th_interpolate(th_unsqueeze(window, 0), TH_SHAPE(rows, columns), TH_LINEAR);
    ThShape all = TH_SHAPE(th_dim(run, 0), rows, columns, dit->width);
    return th_reshape(th_broadcast(cells, all), TH_SHAPE(-1, dit->width));
}

ThTensor table_positions(const Dit *dit, ThScope s, const Sample *samples, int64_t count) {
    int64_t side = dit->pos_embed_max_size, part_count = 0;
    ThTensor table = th_buffer(s, "pos_embed", TH_F32, TH_SHAPE(1, side * side, dit->width),
                               (ThInit){TH_INIT_TABLE, .table = table_value, .context = dit});
    table = th_reshape(table, TH_SHAPE(side, side, dit->width));
    ThTensor *parts = TH_SCRATCH(s, ThTensor, count * (STAGES + 1));
    for (const Sample *sample = samples; parts && sample < samples + count; sample++) {
        ThTensor target = sample->runs[sample->run_count - 1];
        th_require(s, th_max_int(th_dim(target, 1), th_dim(target, 2)) <= side * PATCH,
                   "latents of %lldx%lld are too large: a pos_embed_max_size of %lld allows sides "
                   "of up to %lld",
                   (long long)th_dim(target, 1), (long long)th_dim(target, 2), (long long)side,
                   (long long)side * PATCH);
        for (int64_t run = 0; run < sample->run_count; run++)
            parts[part_count++] = run_positions(dit, table, sample->runs[run], target);
    }
    return parts ? th_concat(0, parts, part_count) : table;
}
