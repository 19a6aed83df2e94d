/* Training: each sample learns the velocity at one point of one stage's flow, for one unit. */
#include "dit.h"

/* ---- The batch ---- */

static ThTensor read_clips(const Dit *dit, ThScope s) {
    if (dit->vision == VISION_PIXELS)
        return pack_pixels(dit, th_input(s, "video"));
    ThTensor latents = th_input(s, "latents");
    ThShape shape = th_shape(latents);
    th_require(s,
               th_dim(latents, 1) == dit->channels && th_dim(latents, 3) % SIZE_MULTIPLE == 0 &&
                   th_dim(latents, 4) % SIZE_MULTIPLE == 0,
               "\"latents\" is %s, but needs in_channels%s = %lld channels, and a height and "
               "width that are multiples of %d",
               th_shape_text(&shape).text, dit->model_name == MODEL_FLUX ? " / 4" : "",
               (long long)dit->channels, SIZE_MULTIPLE);
    return normalise_latents(dit, channels_last(latents));
}

static const char *read_caption(ThScope s, ThTensor text, int64_t sample) {
    int64_t length = th_dim(text, 1);
    char *caption = TH_SCRATCH(s, char, length + 1);
    for (int64_t i = 0; caption && i < length; i++)
        caption[i] = (char)(int)th_value(text, sample * length + i);
    return caption;
}

/* Some samples get the empty prompt, which guidance later steers away from. */
static Text read_prompts(const Dit *dit, ThScope s, int64_t count) {
    ThTensor draws = th_uniform(s, "text_drop", TH_SHAPE(count));
    ThTensor text = th_input(s, dit->text == TEXT_CAPTIONS ? "text" : "prompt_embeds");
    int64_t *rows = TH_SCRATCH(s, int64_t, count);
    const char **captions = TH_SCRATCH(s, const char *, count);
    th_require(s, th_dim(text, 0) == count, "there are %lld clips, but %lld prompts",
               (long long)count, (long long)th_dim(text, 0));
    for (int64_t i = 0; i < count && !th_failed(s); i++) {
        bool is_dropped = dit->cfg_rate > 0 && th_value(draws, i) <= dit->cfg_rate;
        rows[i] = is_dropped ? count + i : i;
        captions[i] = is_dropped || dit->text != TEXT_CAPTIONS ? "" : read_caption(s, text, i);
    }
    return dit->text == TEXT_CAPTIONS
               ? text_from_captions(dit, s, captions, count)
               : text_from_features(dit, s, dit->cfg_rate > 0 ? "null_" : NULL, rows, count);
}

/* ---- What each sample trains ---- */

typedef struct Task {
    int64_t stage, unit;
} Task;

/* Samples take the stages in turn, counted across the run, so that any batch size covers them all.
 * Micro-batch j takes the units that upstream's rank j mod video_sync_group would: the largest
 * stage walks forward through the clip while the others walk back, which evens out the work. */
static Task task_of(const Dit *dit, ThScope s, int64_t sample, int64_t count, int64_t frames) {
    const int64_t *ratios = dit->sample_ratios.items;
    int64_t columns = ratios[0] + ratios[1] + ratios[2], micro_batch = th_pass(s)->micro_batch;
    int64_t number = micro_batch * count + sample, column = number % columns;
    Task task = {column < ratios[0] ? 0 : column < ratios[0] + ratios[1] ? 1 : 2, 0};

    int64_t turn = count < columns ? number / columns : micro_batch;
    int64_t units = units_in(dit, dit->max_temporal_length), last = units_in(dit, frames) - 1;
    int64_t forward = (turn + dit->video_sync_group) % units;
    task.unit = th_min_int(task.stage == STAGES - 1 ? forward : units - 1 - forward, last);
    if (th_declaring(s)) /* a batch's own "units" may go past max_temporal_length */
        return (Task){count % columns ? STAGES - 1 : task.stage,
                      th_present(th_optional_input(s, "units")) ? last
                                                                : th_min_int(units - 1, last)};
    return task;
}

static int64_t given_unit(const Dit *dit, ThScope s, ThTensor units, int64_t sample,
                          int64_t frames) {
    double given = th_value(units, sample);
    int64_t most = units_in(dit, frames);
    return th_require(s, given >= 1 && given <= (double)most,
                      "\"units\" holds %g, but clips of %lld frames have 1 to %lld", given,
                      (long long)frames, (long long)most)
               ? (int64_t)given - 1
               : 0;
}

/* ---- The flow ---- */

typedef struct Draws {
    ThTensor progress, noise, history_level, history_noise;
} Draws;

static Draws draw(const Dit *dit, ThScope s, ThTensor clips) {
    ThShape each = TH_SHAPE(th_dim(clips, 0)), whole = th_shape(channels_first(clips));
    Draws draws = {th_uniform(s, "timestep", each), channels_last(th_normal(s, "noise", whole))};
    if (dit->use_temporal_pyramid) {
        draws.history_level = th_uniform(s, "history_sigma", each);
        draws.history_noise = channels_last(th_normal(s, "history_noise", whole));
    }
    return draws;
}

/* The history is made noisy, so that the sampler's own mistakes will not build up. */
static void corrupt_history(Sample *sample, ThTensor noise, double level) {
    for (int64_t run = 0, first = 0; run < sample->run_count; run++) {
        ThTensor frames = sample->runs[run], corner = th_slice(noise, 0, first, th_dim(frames, 0));
        corner = th_slice(th_slice(corner, 1, 0, th_dim(frames, 1)), 2, 0, th_dim(frames, 2));
        sample->runs[run] = th_lerp(frames, corner, level);
        first += th_dim(frames, 0);
    }
}

/* Fills in the model's input, and gives the velocity that it should predict. */
static ThTensor make_sample(const Dit *dit, ThTensor clips, const Draws *draws, int64_t index,
                            Task task, Sample *sample) {
    const Stage *stage = &dit->stage[task.stage];
    ThTensor clip = th_at(clips, 0, index);
    Unit unit = unit_frames(dit, task.unit, th_dim(clip, 0));
    int64_t halvings = STAGES - 1 - task.stage;

    ThTensor clean = shrink(th_slice(clip, 0, unit.first, unit.count), halvings);
    ThTensor noise = th_slice(th_at(draws->noise, 0, index), 0, unit.first, unit.count);
    noise = th_scale(shrink(noise, halvings), 1 << halvings); /* back to unit variance */
    ThTensor start =
        task.stage == 0 ? noise : th_lerp(enlarge(shrink(clean, 1)), noise, stage->start_noise);
    ThTensor end = th_lerp(clean, noise, stage->end_noise);
    double progress = fmin(floor(1000 * th_value(draws->progress, index)), 999) / 1000;

    *sample = history_of(dit, clip, task.unit, task.stage);
    if (sample->run_count > 0)
        corrupt_history(sample, th_at(draws->history_noise, 0, index),
                        dit->corrupt_ratio * th_value(draws->history_level, index));
    sample->runs[sample->run_count++] = th_lerp(start, end, progress);
    sample->time = stage_time(stage, progress);
    return to_patches(th_sub(start, end));
}

void flow_matching_loss(const void *self, ThScope s) {
    const Dit *dit = self;
    ThTensor clips = read_clips(dit, s);
    ThTensor units =
        dit->use_temporal_pyramid && !th_declaring(s) ? th_optional_input(s, "units") : TH_NONE;
    int64_t count = th_dim(clips, 0), frames = th_dim(clips, 1);
    Sample *samples = TH_SCRATCH(s, Sample, count);
    ThTensor *targets = TH_SCRATCH(s, ThTensor, count), *weights = TH_SCRATCH(s, ThTensor, count);
    if (!th_require(s, th_count(clips) > 0, "the batch has no frames"))
        return;

    Draws draws = draw(dit, s, clips);
    for (int64_t i = 0; i < count; i++) {
        Task task = task_of(dit, s, i, count, frames);
        if (th_present(units))
            task.unit = given_unit(dit, s, units, i, frames);
        targets[i] = make_sample(dit, clips, &draws, i, task, &samples[i]);
        /* Every sample counts alike, however few tokens it has. */
        weights[i] = th_broadcast(th_scalar(s, 1 / (double)th_count(targets[i])),
                                  TH_SHAPE(th_dim(targets[i], 0)));
    }
    Text text = read_prompts(dit, s, count);
    ThTensor error = th_sub(velocity(dit, s, samples, &text, count), th_concat(0, targets, count));
    ThTensor weighted = th_mul(th_sum(th_square(error), 1), th_concat(0, weights, count));
    th_loss_term(s, NULL, th_sum_all(weighted), (double)count, 1);
}
