/* Makes clips one unit at a time, each through the three stages. The session holds "x", the unit
 * under way, and "frames", the finished ones. */
#include "dit.h"

typedef struct Position {
    int64_t unit, stage;
} Position;

/* The unit's part of a draw for the whole clip, at 1 / 2^halvings of the full size. */
static ThTensor noise_for(const Request *request, ThScope s, const char *name, int64_t unit,
                          int64_t halvings) {
    ThShape shape = request->shape;
    Unit frames = unit_frames(request->dit, unit, shape.dims[2]);
    shape.dims[3] >>= halvings;
    shape.dims[4] >>= halvings;
    return th_slice(channels_last(th_normal(th_scope(s, request->draws), name, shape)), 1,
                    frames.first, frames.count);
}

/* Enlarging copies the old noise into 2x2 blocks. New noise with the covariance -gamma within each
 * block makes the sum white again. */
static ThTensor enter_stage(const Request *request, ThScope s, Position at) {
    if (at.stage == 0)
        return th_scale(shrink(noise_for(request, s, "noise", at.unit, 0), STAGES - 1),
                        1 << (STAGES - 1));
    const Stage *stage = &request->dit->stage[at.stage];
    double gamma = request->dit->scheduler_gamma;
    ThTensor white = noise_for(request, s, at.stage == 1 ? "renoise1" : "renoise2", at.unit,
                               STAGES - 1 - at.stage);
    ThTensor mean = enlarge(shrink(white, 1));
    ThTensor noise = th_add(th_scale(th_sub(white, mean), sqrt(1 + gamma)),
                            th_scale(mean, sqrt(fmax(1 - 3 * gamma, 0))));
    return th_add(th_scale(enlarge(th_input(s, "x")), stage->alpha), th_scale(noise, stage->beta));
}

/* The prompts, and after them as many negative ones if `rows` asks for that. */
static Text encode_prompts(const Request *request, ThScope s, int64_t rows) {
    int64_t count = request->shape.dims[0], *numbers = TH_SCRATCH(s, int64_t, rows);
    const char **captions = TH_SCRATCH(s, const char *, rows);
    bool has_captions = request->dit->text == TEXT_CAPTIONS;
    bool shares_negative =
        !has_captions && rows > count && th_dim(th_input(s, "negative_prompt_embeds"), 0) == 1;
    for (int64_t i = 0; numbers && captions && i < rows; i++) {
        numbers[i] = shares_negative ? th_min_int(i, count) : i;
        captions[i] =
            has_captions && i < count ? request->prompts[i] : request->settings->negative_prompt;
    }
    return has_captions ? text_from_captions(request->dit, s, captions, rows)
                        : text_from_features(request->dit, s, rows > count ? "negative_" : NULL,
                                             numbers, rows);
}

static double guidance_for(const Sampling *settings, int64_t unit) {
    if (settings->use_linear_guidance)
        return fmax(settings->guidance_scale - settings->alpha * (double)unit,
                    settings->min_guidance_scale);
    return unit == 0 ? settings->guidance_scale : settings->video_guidance_scale;
}

static ThTensor guided_velocity(const Request *request, ThScope s, Position at, ThTensor x,
                                double progress) {
    const Dit *dit = request->dit;
    int64_t count = request->shape.dims[0],
            rows = request->settings->guidance_scale > 0 ? 2 * count : count;
    ThTensor done = at.unit > 0 ? th_input(s, "frames") : x;
    Sample *samples = TH_SCRATCH(s, Sample, rows);
    if (!samples)
        return x;
    for (int64_t i = 0; i < count; i++) {
        Sample sample = history_of(dit, th_at(done, 0, i), at.unit, at.stage);
        sample.runs[sample.run_count++] = th_at(x, 0, i);
        sample.time = stage_time(&dit->stage[at.stage], progress);
        samples[i] = samples[rows - count + i] = sample;
    }
    Text text = encode_prompts(request, s, rows);
    ThTensor v = velocity(dit, s, samples, &text, rows);
    if (rows > count)
        v = th_lerp(th_chunk(v, 0, 2, 1), th_chunk(v, 0, 2, 0),
                    guidance_for(request->settings, at.unit));
    return th_failed(s) ? x : from_patches(v, th_shape(x));
}

/* Upstream's grid: its last step covers only the last thousandth of the stage. */
static double progress_at(int64_t step, int64_t steps) {
    return step == steps ? 1 : 0.999 * (double)step / (double)th_max_int(steps - 1, 1);
}

static ThStatus run_stage(const Request *request, ThSession *session, Position at, ThError *error) {
    const Sampling *settings = request->settings;
    int64_t steps =
        (at.unit == 0 ? settings->num_inference_steps : settings->video_num_inference_steps)
            .items[at.stage];
    ThScope s = th_begin(session);
    th_output(s, "x", enter_stage(request, s, at));
    TH_TRY(th_run(session, error));
    for (int64_t step = 0; step < steps; step++) {
        double progress = progress_at(step, steps);
        s = th_begin(session);
        ThTensor x = th_input(s, "x"), v = guided_velocity(request, s, at, x, progress);
        th_output(s, "x", th_sub(x, th_scale(v, progress_at(step + 1, steps) - progress)));
        TH_TRY(th_run(session, error));
    }
    return TH_OK;
}

ThStatus sample_clips(const Request *request, ThSession *session, ThError *error) {
    int64_t units = units_in(request->dit, request->shape.dims[2]);
    for (int64_t unit = request->has_first_frame ? 1 : 0; unit < units; unit++) {
        if (request->dit->vision == VISION_LATENTS) /* at those sizes a clip takes minutes */
            th_message(request->dit->host, TH_PROGRESS, "sampling unit %lld of %lld",
                       (long long)unit + 1, (long long)units);
        for (int64_t stage = 0; stage < STAGES; stage++)
            TH_TRY(run_stage(request, session, (Position){unit, stage}, error));
        ThScope s = th_begin(session);
        ThTensor x = th_input(s, "x");
        th_output(s, "frames", unit == 0 ? x : th_concat(1, TH_TENSORS(th_input(s, "frames"), x)));
        TH_TRY(th_run(session, error));
    }
    return TH_OK;
}
