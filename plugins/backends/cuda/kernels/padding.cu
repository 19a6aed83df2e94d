/* The kernels around cuDNN's attention: see cudnn/padding.h. */
#include "../cudnn/padding.h"
#include "rows.cuh"

/* Finite, since a row of minus infinity would give NaN, and exact in both 16-bit types. */
constexpr float HIDDEN = -61440;
/* A row whose biases are all lower is raised, so that its keys still outweigh the hidden ones. */
constexpr float LOWEST_TOP = -1024;

/* Where a sequence lies in the call's tensors. */
struct Sequence {
    int64_t row, token;
    int64_t queries, keys;
    int64_t seen_keys; /* `keys`, or fewer if it has a length */
};

DEVICE int64_t clamped(int64_t value, int64_t most) {
    return th_min_int(th_max_int(value, 0), most);
}

DEVICE int64_t int_at(const ThView &view, int64_t offset) {
    return ((const int32_t *)view.data)[offset];
}

/* Bad segments are reported, but must not lead out of the tensors meanwhile. */
DEVICE Sequence find_sequence(const PaddedBatch &p, int64_t sample) {
    int64_t number = p.first + sample;
    if (number >= p.sequences)
        return {};
    if (p.segments.dtype) {
        int64_t start = clamped(int_at(p.segments, number * p.segments.strides[0]), p.queries);
        int64_t end = clamped(int_at(p.segments, (number + 1) * p.segments.strides[0]), p.queries);
        int64_t length = clamped(end - start, p.padded_queries);
        return {0, start, length, length, length};
    }
    int64_t length =
        limits_are_lengths(&p) ? int_at(p.visible, number * p.visible.strides[0]) : p.keys;
    return {number, 0, p.queries, p.keys, clamped(length, p.keys)};
}

/* ---- The mask ---- */

DEVICE int64_t visible_keys(const PaddedBatch &p, const Sequence &s, int64_t query) {
    if (query >= s.queries)
        return 0;
    if (!p.visible.dtype)
        return s.keys;
    int64_t at = s.row * p.visible.strides[0] + (s.token + query) * p.visible.strides[1];
    return clamped(int_at(p.visible, at) - s.token, s.keys);
}

/* One query's bias, which is minus infinity for the keys that it does not see. */
struct BiasRow {
    Tensor bias;
    int64_t offset, stride, visible;
};

DEVICE Pack load_bias(const BiasRow &row, int64_t key) {
    int count = (int)clamped(row.visible - key, PACK);
    Pack values = {};
    if (row.bias.dtype && count)
        values = load_pack(row.bias, row.offset + key * row.stride, count, row.stride);
    EACH (i)
        values.at[i] = i < count ? values.at[i] : -INFINITY;
    return values;
}

/* By a whole warp. */
DEVICE float find_shift(const BiasRow &row, int lane) {
    if (!row.bias.dtype || !row.visible)
        return row.visible ? 0 : -INFINITY;
    float top = -INFINITY;
    for (int64_t key = lane * PACK; key < row.visible; key += WARP * PACK) {
        Pack values = load_bias(row, key);
        EACH (i)
            top = fmaxf(top, values.at[i] < LOWEST_TOP ? values.at[i] : 0);
    }
    for (int other = 1; other < WARP; other *= 2)
        top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, other));
    return top;
}

/* A warp for each row. */
KERNEL write_mask(IN_PLACE PaddedBatch p, Segments segments) {
    check_segments(segments);
    int64_t row = thread_number() / WARP, query = row % p.padded_queries;
    int64_t head = row / p.padded_queries % p.mask_heads,
            sample = row / p.padded_queries / p.mask_heads;
    int lane = threadIdx.x % WARP;
    if (sample >= p.batch)
        return;
    Sequence s = find_sequence(p, sample);
    const int64_t *strides = p.bias.strides;
    int64_t offset = s.row * strides[0] + head * strides[1] + (s.token + query) * strides[2] +
                     s.token * strides[3];
    BiasRow bias = {{p.bias.data, p.bias.dtype}, offset, strides[3], visible_keys(p, s, query)};
    float shift = find_shift(bias, lane);
    for (int64_t key = lane * PACK; p.mask.dtype && key < p.padded_keys; key += WARP * PACK) {
        Pack values = load_bias(bias, key);
        EACH (i) {
            float raised = values.at[i] - shift;
            values.at[i] = shift == -INFINITY || raised < HIDDEN ? HIDDEN : raised;
        }
        store_pack({p.mask.data, p.mask.dtype}, row * p.padded_keys + key, values, PACK);
    }
    if (lane == 0)
        p.shifts[row] = shift;
    if (lane == 0 && query == 0 && head == 0) { /* cuDNN is spared empty sequences */
        p.query_counts[sample] = (int32_t)th_max_int(s.queries, 1);
        p.key_counts[sample] = (int32_t)th_max_int(s.seen_keys, 1);
    }
}

void padding_make_mask(Gpu *gpu, const PaddedBatch *p) {
    LAUNCH(gpu, write_mask, blocks_for(p->batch * p->mask_heads * p->padded_queries * WARP), *p,
           segments_of(gpu, &p->segments, p->queries, 1));
}

/* ---- Copies ---- */

/* A thread's pack of the padded tensor. */
struct Place {
    int64_t own, padded; /* offsets */
    int own_count, padded_count;
    bool is_seen;
    float shift; /* of the log-sums */
};

DEVICE Place find_place(const PaddedBatch &p, const PaddedPair &pair) {
    const int64_t *dims = pair.padded.shape.dims, *own = pair.own.strides,
                  *padded = pair.padded.strides;
    int64_t rest = thread_number() / packs_in(dims[3]),
            column = (thread_number() - rest * packs_in(dims[3])) * PACK;
    int64_t head = rest % dims[2], token = rest / dims[2] % dims[1],
            sample = rest / dims[2] / dims[1];
    if (sample >= p.batch)
        return {};
    Sequence s = find_sequence(p, sample);
    int64_t mask_row =
        (sample * p.mask_heads + (p.mask_heads > 1 ? head : 0)) * p.padded_queries + token;
    float shift = pair.has_keys ? 0 : p.shifts[mask_row];
    bool exists = token < (pair.has_keys ? s.keys : s.queries);
    return {s.row * own[0] + (s.token + token) * own[1] + head * own[2] + column * own[3],
            sample * padded[0] + token * padded[1] + head * padded[2] + column,
            exists ? (int)clamped(pair.own.shape.dims[3] - column, PACK) : 0,
            pack_size(column, dims[3]),
            pair.has_keys ? token < s.seen_keys : shift != -INFINITY,
            shift};
}

KERNEL copy_to_padded(IN_PLACE PaddedBatch p, IN_PLACE PaddedPair pair) {
    Place at = find_place(p, pair);
    Pack values = {};
    if (at.is_seen && at.own_count)
        values =
            load_pack({pair.own.data, pair.own.dtype}, at.own, at.own_count, pair.own.strides[3]);
    if (at.is_seen && pair.is_log_sums)
        values.at[0] -= at.shift;
    store_pack({pair.padded.data, pair.padded.dtype}, at.padded, values, at.padded_count);
}

KERNEL copy_from_padded(IN_PLACE PaddedBatch p, IN_PLACE PaddedPair pair) {
    Place at = find_place(p, pair);
    Pack values = {};
    if (at.is_seen && at.own_count)
        values = load_pack({pair.padded.data, pair.padded.dtype}, at.padded, at.padded_count);
    if (pair.is_log_sums) /* infinity is what the other kernel gives a query that sees no key */
        values.at[0] = at.is_seen ? values.at[0] + at.shift : INFINITY;
    store_pack({pair.own.data, pair.own.dtype}, at.own, values, at.own_count);
}

static int64_t blocks_to_copy(const PaddedPair *pair) {
    return blocks_for(view_rows(&pair->padded) * packs_in(view_width(&pair->padded)));
}

void padding_copy_in(Gpu *gpu, const PaddedBatch *batch, const PaddedPair *pair) {
    LAUNCH(gpu, copy_to_padded, blocks_to_copy(pair), *batch, *pair);
}

void padding_copy_out(Gpu *gpu, const PaddedBatch *batch, const PaddedPair *pair) {
    LAUNCH(gpu, copy_from_padded, blocks_to_copy(pair), *batch, *pair);
}
