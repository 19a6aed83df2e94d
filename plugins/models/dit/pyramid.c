/* The two pyramids: three stages of rising size, and a history that shrinks with age. */
#include "dit.h"

/* The noise level at a share of the way from noise to data, on upstream's grid of 1000 steps. */
static double noise_level(const Dit *dit, double share, double last_step) {
    double w = 1 - fmin(floor(1000 * share), last_step) / 1000, shift = dit->timestep_shift;
    return shift * w / (1 + (shift - 1) * w);
}

void plan_stages(Dit *dit) {
    double gamma = dit->scheduler_gamma, length = 0, covered = 0;
    for (int64_t i = 0; i < STAGES; i++) {
        Stage *stage = &dit->stage[i];
        double level = noise_level(dit, dit->stage_range.items[i], 1000);
        stage->alpha = 1 / (sqrt(1 + 1 / gamma) * level + 1 - level);
        stage->beta = stage->alpha * level / sqrt(gamma);
        stage->start_noise = i == 0 ? level : 1 - stage->alpha * (1 - level);
        stage->end_noise = noise_level(dit, dit->stage_range.items[i + 1], 1000);
        length += stage->start_noise - stage->end_noise;
    }
    /* Each stage has a share of the model's clock in proportion to its length. */
    for (Stage *stage = dit->stage; stage < dit->stage + STAGES; stage++) {
        stage->start_time = 1000 * noise_level(dit, covered / length, 999);
        covered += stage->start_noise - stage->end_noise;
        stage->end_time = 1000 * noise_level(dit, covered / length, 999);
    }
}

double stage_time(const Stage *stage, double progress) {
    return stage->start_time + progress * (stage->end_time - stage->start_time);
}

ThTensor shrink(ThTensor frames, int64_t times) {
    if (times <= 0)
        return frames;
    int64_t side = (int64_t)1 << times;
    ThShape window = th_rank(frames) == 4 ? TH_SHAPE(side, side) : TH_SHAPE(1, side, side);
    return th_avg_pool(frames, window, (ThPooling){0});
}

ThTensor enlarge(ThTensor frames) {
    return th_repeat(th_repeat(frames, -2, 2), -3, 2);
}

ThTensor channels_last(ThTensor latents) {
    return th_permute(latents, TH_SHAPE(0, 2, 3, 4, 1));
}

ThTensor channels_first(ThTensor frames) {
    return th_permute(frames, TH_SHAPE(0, 4, 1, 2, 3));
}

Unit unit_frames(const Dit *dit, int64_t unit, int64_t clip_frames) {
    if (unit == 0)
        return (Unit){0, dit->use_temporal_pyramid ? 1 : clip_frames};
    return (Unit){1 + (unit - 1) * dit->frame_per_unit, dit->frame_per_unit};
}

int64_t units_in(const Dit *dit, int64_t clip_frames) {
    return dit->use_temporal_pyramid ? 1 + (clip_frames - 1) / dit->frame_per_unit : 1;
}

Sample history_of(const Dit *dit, ThTensor clip, int64_t unit, int64_t stage) {
    Sample sample = {.run_count = 0};
    /* The unit before the target has the target's level, the one before that the next lower, and
     * all the older ones level 0. */
    for (int64_t level = 0, first = 0; level <= stage; level++) {
        int64_t next_unit = unit - (stage - level);
        if (next_unit <= 0)
            continue;
        int64_t end = unit_frames(dit, next_unit, 0).first;
        sample.runs[sample.run_count++] =
            shrink(th_slice(clip, 0, first, end - first), STAGES - 1 - level);
        first = end;
    }
    return sample;
}
