/* The plugin's options and inputs. The defaults are those of miniFLUX as published. */
#include "dit.h"

#define SIZE "[1, 1e6]"

static const ThOption options[] = {
    TH_CHOICE(Dit, model_name, "pyramid_flux", "The architecture", .range = "pyramid_flux",
              .fixed = true),
    TH_INT(Dit, in_channels, TH_UNSET,
           "Values in a 2x2 patch: 4 for each channel. By default as the data has them, else 64",
           .range = SIZE),
    TH_INT(Dit, num_layers, 8, "Dual-stream blocks", .range = "[0, 1000]"),
    TH_INT(Dit, num_single_layers, 16, "Single-stream blocks", .range = "[0, 1000]"),
    TH_INT(Dit, num_attention_heads, 30, "Heads; the width is this times attention_head_dim",
           .range = SIZE, .fixed = true),
    TH_INT(Dit, attention_head_dim, 64, "Width of a head", .range = "[2, 1e6]"),
    TH_INTS(Dit, axes_dims_rope, NULL,
            "A head's share for time, row and column; by default about 1/4, 3/8 and 3/8",
            .range = "[0, 1e6]", .length = 3, .fixed = true),
    TH_INT(Dit, joint_attention_dim, TH_UNSET,
           "Width of a text token. By default as the data has it, 64 for captions, else 4096",
           .range = SIZE),
    TH_INT(Dit, pooled_projection_dim, TH_UNSET,
           "Width of the pooled text. By default as the data has it, 64 for captions, else 768",
           .range = SIZE),
    TH_FLAG(Dit, use_temporal_causal, true, "A frame sees no later frame", .fixed = true),
    TH_FLAG(Dit, interp_condition_pos, true,
            "Smaller frames take positions on the target's grid; miniFLUX always does"),

    TH_INTS(Dit, stages, "[1, 2, 4]", "Only its length counts", .length = STAGES),
    TH_FLOATS(Dit, stage_range, "[0, 0.3333333333333333, 0.6666666666666666, 1]",
              "Where each stage starts and ends on the way from noise to data",
              .range = TH_FRACTION, .length = STAGES + 1, .fixed = true),
    TH_INTS(Dit, sample_ratios, "[1, 2, 1]",
            "How the samples of a batch are shared among the stages", .range = "[0, 1e6]",
            .length = STAGES),
    TH_FLOAT(Dit, timestep_shift, 1, "Above 1, more of the way is spent at high noise",
             .range = TH_POSITIVE, .fixed = true),
    TH_FLOAT(Dit, scheduler_gamma, 1.0 / 3,
             "How strongly the noise within a 2x2 block is anticorrelated between stages",
             .range = "(0, 1]", .fixed = true),
    TH_FLOAT(Dit, cfg_rate, 0.1, "Share of samples that train with the empty prompt",
             .range = TH_FRACTION),
    TH_FLAG(Dit, use_temporal_pyramid, true,
            "Makes a unit of frames at a time, from smaller copies of the earlier ones"),
    TH_INT(Dit, frame_per_unit, 1, "Frames in each unit after the first", .range = SIZE),
    TH_INT(Dit, max_temporal_length, TH_UNSET,
           "Frames of the longest clip. By default as the data has them, else 16", .range = SIZE),
    TH_INT(Dit, video_sync_group, 8,
           "Micro-batches that together stand for a group of upstream's ranks", .range = SIZE),
    TH_FLOAT(Dit, corrupt_ratio, 1.0 / 3, "The most noise that earlier frames get in training",
             .range = TH_FRACTION),

    TH_INTS(Dit, latent_size, "[48, 80]",
            "Height and width of the latents, where no data tells them", .range = SIZE,
            .length = 2),
    TH_CHOICE(Dit, vision, "auto",
              "Trains on a VAE's \"latents\", or on the raw frames of \"video\"",
              .range = "auto|latents|pixels"),
    TH_INT(Dit, pixel_patch, TH_UNSET,
           "For raw frames: the side of the square of pixels packed into one latent pixel; 2 by "
           "default",
           .range = "[1, 64]"),
    TH_CHOICE(Dit, text, "auto",
              "Takes stored text features, or learns from the captions in \"text\"",
              .range = "auto|features|captions"),
    TH_INT(Dit, caption_layers, 1, "Blocks of the caption encoder", .range = "[0, 1000]"),
    TH_INT(Dit, caption_vocabulary, 2048, "Rows of the table that its words are hashed into",
           .range = "[2, 1e7]"),
    TH_INT(Dit, caption_length, 32, "Words of a caption that count", .range = "[1, 4096]"),
};

static void settle(int64_t *option, int64_t value) {
    if (*option == TH_UNSET_INT)
        *option = value;
}

static ThStatus settle_vision(Dit *dit, ThError *error) {
    ThShape latents = th_fact_field(dit->host, "latents").shape,
            video = th_fact_field(dit->host, "video").shape;
    if (dit->vision == VISION_AUTO)
        dit->vision = video.rank && !latents.rank ? VISION_PIXELS : VISION_LATENTS;
    dit->clip = TH_SHAPE(dit->max_temporal_length == TH_UNSET_INT ? 16 : dit->max_temporal_length,
                         dit->latent_size.items[0], dit->latent_size.items[1]);
    if (latents.rank == 5)
        dit->clip = TH_SHAPE(latents.dims[2], latents.dims[3], latents.dims[4]);
    if (dit->vision == VISION_LATENTS) {
        settle(&dit->in_channels, latents.rank == 5 ? latents.dims[1] * PATCH * PATCH : 64);
        return TH_OK;
    }
    settle(&dit->pixel_patch, dit->in_channels == TH_UNSET_INT
                                  ? 2
                                  : th_max_int(llround(sqrt((double)dit->in_channels / 12)), 1));
    int64_t side = dit->pixel_patch, values = side * side * PATCH * PATCH * 3;
    settle(&dit->in_channels, values);
    if (video.rank == 5)
        dit->clip = TH_SHAPE(video.dims[1], video.dims[2] / side, video.dims[3] / side);
    if (dit->in_channels != values)
        return th_refuse(error,
                         "in_channels is %lld, but raw frames with a pixel_patch of %lld make it "
                         "%lld; leave it out",
                         (long long)dit->in_channels, (long long)side, (long long)values);
    return TH_OK;
}

static void settle_text(Dit *dit) {
    ThShape tokens = th_fact_field(dit->host, "prompt_embeds").shape;
    ThShape pooled = th_fact_field(dit->host, "pooled_prompt_embeds").shape;
    if (dit->text == TEXT_AUTO)
        dit->text =
            !tokens.rank && (th_fact_field(dit->host, "text").dtype || dit->vision == VISION_PIXELS)
                ? TEXT_CAPTIONS
                : TEXT_FEATURES;
    bool has_captions = dit->text == TEXT_CAPTIONS;
    settle(&dit->joint_attention_dim, has_captions ? 64 : tokens.rank == 3 ? tokens.dims[2] : 4096);
    settle(&dit->pooled_projection_dim, has_captions       ? 64
                                        : pooled.rank == 2 ? pooled.dims[1]
                                                           : 768);
}

static ThStatus settle_rope(Dit *dit, ThError *error) {
    int64_t head = dit->attention_head_dim, space = head * 3 / 16 * 2;
    if (!dit->axes_dims_rope.items) {
        memcpy(dit->rope_axes, (int64_t[]){head - 2 * space, space, space}, sizeof dit->rope_axes);
        dit->axes_dims_rope = (ThInts){3, dit->rope_axes};
    }
    const int64_t *axes = dit->axes_dims_rope.items;
    if (axes[0] % 2 || axes[1] % 2 || axes[2] % 2 || axes[0] + axes[1] + axes[2] != head)
        return th_refuse(
            error,
            "axes_dims_rope must be three even numbers that add up to attention_head_dim, %lld",
            (long long)head);
    return TH_OK;
}

static ThStatus check_stages(const Dit *dit, ThError *error) {
    const int64_t *ratios = dit->sample_ratios.items;
    if (ratios[0] + ratios[1] + ratios[2] == 0)
        return th_refuse(error, "sample_ratios gives no stage a sample");
    for (int64_t i = 0; i < STAGES; i++)
        if (floor(1000 * dit->stage_range.items[i]) >= floor(1000 * dit->stage_range.items[i + 1]))
            return th_refuse(error, "stage_range must rise from each number to the next");
    return TH_OK;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Dit *dit = self;
    dit->host = host;
    TH_TRY(settle_vision(dit, error));
    settle_text(dit);
    settle(&dit->max_temporal_length, th_max_int(dit->clip.dims[0], 1));
    TH_TRY(settle_rope(dit, error));
    TH_TRY(check_stages(dit, error));
    if (dit->in_channels % ((int64_t)PATCH * PATCH) != 0)
        return th_refuse(error,
                         "in_channels must be a multiple of 4: a patch has 2x2 latent pixels");
    dit->width = dit->num_attention_heads * dit->attention_head_dim;
    dit->channels = dit->in_channels / PATCH / PATCH;
    plan_stages(dit);
    return TH_OK;
}

static void expect_features(const Dit *dit, ThInputList *list, int64_t batch) {
    ThShape tokens = TH_SHAPE(batch, 128, dit->joint_attention_dim), mask = TH_SHAPE(batch, 128);
    ThShape pooled = TH_SHAPE(batch, dit->pooled_projection_dim);
    const char *empty = "of the empty prompt, which replaces a share cfg_rate of the prompts";
    th_expect(list, (ThInput){.name = "prompt_embeds",
                              TH_F32,
                              tokens,
                              "text features [batch, tokens, width]; or captions as \"text\""});
    th_expect(list, (ThInput){.name = "prompt_attention_mask",
                              TH_I64,
                              mask,
                              "[batch, tokens], 1 for a real token"});
    th_expect(list, (ThInput){.name = "pooled_prompt_embeds", TH_F32, pooled, "[batch, width]"});
    th_expect(list,
              (ThInput){.name = "null_prompt_embeds", TH_F32, tokens, empty, dit->cfg_rate == 0});
    th_expect(
        list,
        (ThInput){.name = "null_prompt_attention_mask", TH_I64, mask, empty, dit->cfg_rate == 0});
    th_expect(
        list,
        (ThInput){.name = "null_pooled_prompt_embeds", TH_F32, pooled, empty, dit->cfg_rate == 0});
}

static void inputs(const void *self, ThInputList *list) {
    const Dit *dit = self;
    const int64_t *clip = dit->clip.dims, *ratios = dit->sample_ratios.items;
    int64_t batch = ratios[0] + ratios[1] + ratios[2], side = dit->pixel_patch;
    if (dit->vision == VISION_PIXELS)
        th_expect(list, (ThInput){.name = "video",
                                  TH_U8,
                                  TH_SHAPE(batch, clip[0], clip[1] * side, clip[2] * side, 3),
                                  "bytes [batch, frames, height, width, 3]"});
    else
        th_expect(
            list,
            (ThInput){.name = "latents",
                      TH_F32,
                      TH_SHAPE(batch, dit->channels, clip[0], clip[1], clip[2]),
                      "[batch, channels, frames, height, width]; or raw frames as \"video\""});
    if (dit->text == TEXT_CAPTIONS)
        th_expect(list, (ThInput){.name = "text",
                                  TH_U8,
                                  TH_SHAPE(batch, 1),
                                  "a caption for each sample, which may be empty"});
    else
        expect_features(dit, list, batch);
    th_expect(list, (ThInput){.name = "units",
                              TH_I64,
                              TH_SHAPE(batch),
                              "[batch]: the target unit, counted from 1",
                              true});
}

TH_MODEL_PLUGIN("dit", Dit, options,
                .summary = "Video diffusion transformer with pyramidal flow matching (miniFLUX)",
                .start = start, .inputs = inputs, .forward = flow_matching_loss, .predict = predict,
                .preview = preview, .predict_options = TH_OPTION_TABLE(Sampling, sampling_options))
