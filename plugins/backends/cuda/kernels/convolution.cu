/* Depthwise convolution, and what the other kinds need around their products. A thread takes a pack
 * of neighbouring channels. */
#include "../convolution.h"
#include "common.cuh"

/* A target pixel, or a tap, which is always of sample 0. */
struct Point {
    int64_t sample, at[TH_SPACE_AXES];
};

DEVICE int64_t target_size(const Sweep &s, int axis) {
    return s.is_backward ? s.sizes.axes[axis].inputs : s.sizes.axes[axis].outputs;
}

DEVICE int64_t source_size(const Sweep &s, int axis) {
    return s.is_backward ? s.sizes.axes[axis].outputs : s.sizes.axes[axis].inputs;
}

DEVICE Point point_of(const Sweep &s, int64_t number, bool is_tap) {
    Point point;
    UNROLL
    for (int axis = TH_SPACE_AXES - 1; axis >= 0; axis--) {
        int64_t size = is_tap ? s.sizes.axes[axis].taps : target_size(s, axis);
        int64_t rest = size == 1 ? number : number / size;
        point.at[axis] = number - rest * size;
        number = rest;
    }
    point.sample = number;
    return point;
}

/* Extends the number of a source pixel by one axis. It is negative once the tap meets padding, or a
 * gap between strides. */
DEVICE int64_t step_into(const Sweep &s, int64_t outer, int axis, int64_t target, int64_t tap) {
    const ThSlide &slide = s.sizes.axes[axis];
    int64_t shift = tap * slide.dilation - slide.before;
    int64_t at = s.is_backward ? target - shift : target * slide.stride + shift;
    if (s.is_backward && slide.stride > 1)
        at = at % slide.stride ? -1 : at / slide.stride;
    return outer < 0 || at < 0 || at >= source_size(s, axis) ? -1
                                                             : outer * source_size(s, axis) + at;
}

DEVICE int64_t source_pixel(const Sweep &s, const Point &pixel, const Point &tap) {
    int64_t number = pixel.sample;
    UNROLL
    for (int axis = 0; axis < TH_SPACE_AXES; axis++) {
        number = step_into(s, number, axis, pixel.at[axis], tap.at[axis]);
    }
    return number;
}

DEVICE Pack load_source(const Sweep &s, int64_t pixel, int64_t channels, int64_t channel,
                        int count) {
    return pixel < 0
               ? Pack{}
               : load_pack({s.source.data, s.source.dtype}, pixel * channels + channel, count);
}

/* The thread's pack of a tensor [rows, width]. */
struct Share {
    int64_t row, column;
    int count;
};

DEVICE Share find_share(int64_t width) {
    int64_t row = thread_number() / packs_in(width),
            column = (thread_number() - row * packs_in(width)) * PACK;
    return {row, column, pack_size(column, width)};
}

/* ---- Patches ---- */

KERNEL write_patches(IN_PLACE Sweep s, int64_t first, int64_t pixels, Tensor patches) {
    int64_t depth = s.is_backward ? s.sizes.out : s.sizes.in, groups = s.sizes.groups;
    Share share = find_share(depth);
    int64_t tap = share.row % s.sizes.taps, group = share.row / s.sizes.taps % groups;
    int64_t pixel = share.row / s.sizes.taps / groups;
    if (pixel >= pixels)
        return;
    int64_t from = source_pixel(s, point_of(s, first + pixel, false), point_of(s, tap, true));
    store_pack(patches, share.row * depth + share.column,
               load_source(s, from, groups * depth, group * depth + share.column, share.count),
               share.count);
}

void gather_patches(Gpu *gpu, const Sweep *s, int64_t first, const ThView *patches) {
    int64_t packs =
        view_rows(patches) * s->sizes.taps * packs_in(view_width(patches) / s->sizes.taps);
    LAUNCH(gpu, write_patches, blocks_for(packs), *s, first, patches->shape.dims[0],
           tensor_of(patches));
}

/* ---- Depthwise ---- */

KERNEL sweep_channels(IN_PLACE Sweep s, Tensor filters, Tensor bias, Tensor target) {
    int64_t channels = s.sizes.groups;
    Share share = find_share(channels);
    Point pixel = point_of(s, share.row, false);
    if (pixel.sample >= s.sizes.batch)
        return;
    const ThSlide *axes = s.sizes.axes;
    Pack sums = bias.dtype ? load_pack(bias, share.column, share.count) : Pack{};
    int64_t filter = share.column;
    for (int64_t i = 0; i < axes[0].taps; i++)
        for (int64_t j = 0; j < axes[1].taps; j++) {
            int64_t line =
                step_into(s, step_into(s, pixel.sample, 0, pixel.at[0], i), 1, pixel.at[1], j);
            for (int64_t k = 0; k < axes[2].taps; k++, filter += channels) {
                Pack values = load_source(s, step_into(s, line, 2, pixel.at[2], k), channels,
                                          share.column, share.count);
                Pack factors = load_pack(filters, filter, share.count);
                EACH (c)
                    sums.at[c] += factors.at[c] * values.at[c];
            }
        }
    store_pack(target, share.row * channels + share.column, sums, share.count);
}

void filter_depthwise(Gpu *gpu, const Sweep *s, const ThView *filters, const ThView *bias,
                      const ThView *target) {
    LAUNCH(gpu, sweep_channels, blocks_for(view_rows(target) * packs_in(view_width(target))), *s,
           tensor_of(filters), tensor_of(bias), tensor_of(target));
}

DEVICE void advance(const Sweep &s, Point &pixel) {
    UNROLL
    for (int axis = TH_SPACE_AXES - 1; axis >= 0; axis--) {
        if (++pixel.at[axis] < target_size(s, axis))
            return;
        pixel.at[axis] = 0;
    }
    pixel.sample++;
}

KERNEL correlate_channels(IN_PLACE Sweep s, Tensor dy, int64_t parts, float *out) {
    int64_t channels = s.sizes.groups, pixels = s.sizes.batch * s.sizes.outputs;
    Share share = find_share(channels);
    Point tap = point_of(s, share.row, true);
    int64_t part = tap.sample;
    if (part >= parts)
        return;
    int64_t first = part * pixels / parts, end = (part + 1) * pixels / parts;
    Point pixel = point_of(s, first, false);
    Pack sums = {};
    for (int64_t i = first; i < end; i++, advance(s, pixel)) {
        Pack values =
            load_source(s, source_pixel(s, pixel, tap), channels, share.column, share.count);
        Pack factors = load_pack(dy, i * channels + share.column, share.count);
        EACH (c)
            sums.at[c] += factors.at[c] * values.at[c];
    }
    store_floats(out + share.row * channels + share.column, sums, share.count);
}

void correlate_depthwise(Gpu *gpu, const Sweep *s, const ThView *dy, const ThView *sums) {
    LAUNCH(gpu, correlate_channels, blocks_for(view_rows(sums) * packs_in(view_width(sums))), *s,
           tensor_of(dy), sums->shape.dims[0], (float *)sums->data);
}

/* ---- After the products ---- */

KERNEL add_up_parts(IN_PLACE Walk walk, const float *filters, int64_t parts, int64_t part_size,
                    Tensor weight) {
    Spot spot = find_spot<2, 1>(walk);
    float total = 0;
    for (int64_t part = 0; spot.count && part < parts; part++)
        total += filters[part * part_size + spot.offsets[0]];
    if (spot.count)
        store_float(weight, spot.offsets[1], total);
}

void total_parts(Gpu *gpu, const ThView *filters, int64_t parts, const ThView *weight) {
    const ThView *views[] = {filters, weight};
    Walk walk = walk_views(views, 2, filters->shape.rank);
    LAUNCH(gpu, add_up_parts, walk_blocks(walk, 1), walk, (const float *)filters->data, parts,
           view_count(filters), tensor_of(weight));
}
