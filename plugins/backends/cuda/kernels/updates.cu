/* The gradient's norm, AdamW and averages, for many tensors at once. */
#include "../updates.h"
#include "teams.cuh"

DEVICE Update find_update(const UpdateTable &table) {
    int low = 0, high = table.count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (table.updates[middle].first_block <= (int)blockIdx.x)
            low = middle;
        else
            high = middle - 1;
    }
    return table.updates[low];
}

DEVICE Tensor input_of(const Update &update, int input) {
    return {update.inputs[input], update.input_types[input]};
}

/* Calls `visit` with the start and the size of each of this thread's runs of at most RUN. */
template <int RUN, class Visit> DEVICE void visit_runs(const Update &update, Visit visit) {
    int64_t thread = (int64_t)(blockIdx.x - update.first_block) * BLOCK + threadIdx.x;
    for (int64_t at = thread * RUN; at < update.count; at += (int64_t)update.blocks * BLOCK * RUN)
        visit(at, (int)th_min_int(update.count - at, RUN));
}

KERNEL sum_squares(UpdateTable table) {
    Update update = find_update(table);
    double sum = 0;
    visit_runs<PACK>(update, [&](int64_t at, int count) {
        Pack x = load_pack(input_of(update, 0), at, count);
        EACH (i)
            sum += (double)x.at[i] * x.at[i];
    });
    sum = fold_team(sum, BLOCK, Add());
    if (threadIdx.x == 0)
        table.block_sums[blockIdx.x] = sum;
}

KERNEL add_block_sums(UpdateTable table) {
    Team team = join_team(table.count, 1, WARP);
    const Update &update = table.updates[team.row];
    double sum = 0;
    for (int i = team.lane; i < update.blocks; i += WARP)
        sum += table.block_sums[update.first_block + i];
    sum = fold_team(sum, WARP, Add());
    if (team.width && team.lane == 0)
        *(double *)update.outputs[0] = sum;
}

KERNEL lerp(UpdateTable table) {
    Update update = find_update(table);
    Tensor from = input_of(update, 0), to = input_of(update, 1);
    double t = load_double(input_of(update, 2), 0);
    if (from.dtype == TH_F64) {
        visit_runs<1>(update, [&](int64_t at, int) {
            double a = ((const double *)from.data)[at];
            ((double *)update.outputs[0])[at] = a + t * (load_double(to, at) - a);
        });
        return;
    }
    visit_runs<PACK>(update, [&](int64_t at, int count) {
        Pack a = load_pack(from, at, count), b = load_pack(to, at, count);
        EACH (i)
            a.at[i] += (float)t * (b.at[i] - a.at[i]);
        store_floats((float *)update.outputs[0] + at, a, count);
    });
}

KERNEL adamw(UpdateTable table) {
    enum { WEIGHT, M, V, GRADIENT, SETTINGS };
    Update update = find_update(table);
    Pack settings = load_pack(input_of(update, SETTINGS), 0, TH_ADAMW_SETTINGS);
    static_assert(TH_ADAMW_SETTINGS <= PACK);
    const float *s = settings.at;
    visit_runs<PACK>(update, [&](int64_t at, int count) {
        Pack weight = load_pack(input_of(update, WEIGHT), at, count);
        Pack m = load_pack(input_of(update, M), at, count),
             v = load_pack(input_of(update, V), at, count);
        Pack gradient = load_pack(input_of(update, GRADIENT), at, count);
        EACH (i) {
            float g = gradient.at[i] * s[TH_ADAMW_GRADIENT_SCALE];
            m.at[i] += s[TH_ADAMW_MIX1] * (g - m.at[i]);
            v.at[i] += s[TH_ADAMW_MIX2] * (g * g - v.at[i]);
            float size = s[TH_ADAMW_UNBIAS] * sqrtf(v.at[i]) + s[TH_ADAMW_EPSILON];
            weight.at[i] =
                s[TH_ADAMW_KEEP] * weight.at[i] - s[TH_ADAMW_STEP_SIZE] * (m.at[i] / size);
        }
        store_floats((float *)update.outputs[WEIGHT] + at, weight, count);
        store_floats((float *)update.outputs[M] + at, m, count);
        store_floats((float *)update.outputs[V] + at, v, count);
    });
}

void update_kernels_start(Gpu *gpu, ThOpCode op, UpdateTable table) {
    if (op == TH_OP_ADAMW) {
        LAUNCH(gpu, adamw, table.blocks, table);
    } else if (op == TH_OP_LERP) {
        LAUNCH(gpu, lerp, table.blocks, table);
    } else {
        LAUNCH(gpu, sum_squares, table.blocks, table);
        LAUNCH(gpu, add_block_sums, blocks_for((int64_t)table.count * WARP), table);
    }
}
