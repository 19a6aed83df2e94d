/* Lays the samples' tokens end to end, and works out each token's position and what it may see. */
#include "dit.h"

ThTensor to_patches(ThTensor frames) {
    int64_t channels = th_dim(frames, -1);
    ThTensor split =
        th_reshape(frames, TH_SHAPE(-1, PATCH, th_dim(frames, -2) / PATCH, PATCH * channels));
    return th_reshape(th_transpose(split, 1, 2), TH_SHAPE(-1, PATCH * channels * PATCH));
}

ThTensor from_patches(ThTensor patches, ThShape shape) {
    int64_t width = shape.dims[shape.rank - 2], channels = shape.dims[shape.rank - 1];
    ThTensor split = th_reshape(patches, TH_SHAPE(-1, width / PATCH, PATCH, PATCH * channels));
    return th_reshape(th_transpose(split, 1, 2), shape);
}

/* A list of token numbers, or of where samples start. */
typedef struct Numbers {
    int32_t *items;
    int64_t count;
} Numbers;

static void append(Numbers *numbers, int64_t value) {
    numbers->items[numbers->count++] = (int32_t)value;
}

static ThTensor as_tensor(ThScope s, Numbers numbers) {
    return th_constant(s, TH_I32, TH_SHAPE(numbers.count), numbers.items);
}

typedef struct Layout {
    int64_t text_total;
    Numbers to_joint, visible, text_rows, video_rows, target_rows;
    Numbers segments, text_segments, video_segments, target_segments;
    double (*positions)[3]; /* time, row, column; all 0 for text */
} Layout;

static void end_sample(Layout *layout) {
    append(&layout->segments, layout->to_joint.count);
    append(&layout->text_segments, layout->text_rows.count);
    append(&layout->video_segments, layout->video_rows.count);
    append(&layout->target_segments, layout->target_rows.count);
}

/* A smaller frame's patches lie at the centres of the target's patches that they cover. */
static void add_frame(Layout *layout, ThTensor run, ThTensor target, int64_t time, bool is_target) {
    int64_t rows = th_dim(run, 1) / PATCH, columns = th_dim(run, 2) / PATCH;
    double ratio = (double)th_dim(target, 1) / (double)th_dim(run, 1);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            int64_t joint = layout->to_joint.count;
            layout->positions[joint][0] = (double)time;
            layout->positions[joint][1] = ((double)row + 0.5) * ratio - 0.5;
            layout->positions[joint][2] = ((double)column + 0.5) * ratio - 0.5;
            append(&layout->to_joint, layout->text_total + layout->video_rows.count);
            append(&layout->video_rows, joint);
            if (is_target)
                append(&layout->target_rows, joint);
        }
    /* The text, which has time 0, ends with frame 0. */
    while (layout->visible.count < layout->to_joint.count)
        append(&layout->visible, layout->to_joint.count);
}

static void add_sample(Layout *layout, const Sample *sample, int64_t text_length) {
    for (int64_t i = 0; i < text_length; i++) {
        append(&layout->text_rows, layout->to_joint.count);
        append(&layout->to_joint, layout->text_rows.count - 1);
    }
    int64_t last = sample->run_count - 1, time = 0;
    for (int64_t run = 0; run <= last; run++)
        for (int64_t frame = 0; frame < th_dim(sample->runs[run], 0); frame++)
            add_frame(layout, sample->runs[run], sample->runs[last], time++, run == last);
    end_sample(layout);
}

static Layout lay_out(ThScope s, const Sample *samples, const Text *text, int64_t count,
                      int64_t video_total) {
    Layout layout = {.text_total = th_dim(text->tokens, 0)};
    int64_t room = layout.text_total + video_total + count + 1;
    Numbers *lists[] = {&layout.to_joint,      &layout.visible,        &layout.text_rows,
                        &layout.video_rows,    &layout.target_rows,    &layout.segments,
                        &layout.text_segments, &layout.video_segments, &layout.target_segments};
    th_require(s, room <= INT32_MAX, "a micro-batch of %lld tokens is too long", (long long)room);
    for (int64_t i = 0; i < TH_COUNT(lists); i++)
        lists[i]->items = TH_SCRATCH(s, int32_t, room);
    layout.positions = (double(*)[3])TH_SCRATCH(s, double, 3 * room);
    if (th_failed(s))
        return layout;
    end_sample(&layout); /* the zeros that the segments start with */
    for (int64_t i = 0; i < count; i++)
        add_sample(&layout, &samples[i], text->lengths[i]);
    return layout;
}

/* [3, head / 2]: each pair of a head's values turns with one of the three axes. */
static ThTensor rope_frequencies(const Dit *dit, ThScope s) {
    int64_t pairs = dit->attention_head_dim / 2;
    double *frequencies = TH_SCRATCH(s, double, 3 * pairs);
    for (int64_t axis = 0, pair = 0; frequencies && axis < 3; axis++)
        for (int64_t k = 0, size = dit->axes_dims_rope.items[axis]; k < size; k += 2)
            frequencies[axis * pairs + pair++] = pow(10000, -(double)k / (double)size);
    return th_reals(s, TH_SHAPE(3, pairs), frequencies);
}

static ThTensor all_patches(ThScope s, const Sample *samples, int64_t count) {
    ThTensor *parts = TH_SCRATCH(s, ThTensor, count * (STAGES + 1));
    int64_t part_count = 0;
    for (int64_t i = 0; parts && i < count; i++)
        for (int64_t run = 0; run < samples[i].run_count; run++)
            parts[part_count++] = to_patches(samples[i].runs[run]);
    return parts ? th_concat(0, parts, part_count) : th_scalar(s, 0);
}

Packing pack(const Dit *dit, ThScope s, const Sample *samples, const Text *text, int64_t count) {
    ThTensor patches = all_patches(s, samples, count);
    Layout layout = lay_out(s, samples, text, count, th_dim(patches, 0));
    ThTensor positions =
        th_reals(s, TH_SHAPE(layout.to_joint.count, 3), (double *)layout.positions);
    ThTensor angles = th_matmul(positions, rope_frequencies(dit, s));
    return (Packing){
        .patches = patches,
        .text_segments = as_tensor(s, layout.text_segments),
        .video_segments = as_tensor(s, layout.video_segments),
        .target_segments = as_tensor(s, layout.target_segments),
        .to_joint = as_tensor(s, layout.to_joint),
        .text_rows = as_tensor(s, layout.text_rows),
        .video_rows = as_tensor(s, layout.video_rows),
        .target_rows = as_tensor(s, layout.target_rows),
        .mask = {as_tensor(s, layout.segments),
                 dit->use_temporal_causal ? as_tensor(s, layout.visible) : TH_NONE},
        .cos = th_cos(angles),
        .sin = th_sin(angles),
    };
}
