/* The plugin's options and inputs. The defaults are those of each architecture as published. */
#include "dit.h"

#define SIZE "[1, 1e6]"

static const ThOption options[] = {
    TH_CHOICE(Dit, model_name, "auto",
              "miniFLUX or MMDiT. By default as a pretrained folder says, else miniFLUX",
              .range = "auto|pyramid_flux|pyramid_mmdit", .fixed = true),
    TH_INT(Dit, in_channels, TH_UNSET,
           "Latent channels, times 4 for miniFLUX. By default as the data has them, else for 16",
           .range = SIZE),
    TH_INT(Dit, num_layers, TH_UNSET, "Dual-stream blocks: by default 8, or 24 for MMDiT",
           .range = "[0, 1000]"),
    TH_INT(Dit, num_single_layers, TH_UNSET, "Single-stream blocks: by default 16; MMDiT has none",
           .range = "[0, 1000]"),
    TH_INT(Dit, num_attention_heads, TH_UNSET,
           "By default 30, or 24 for MMDiT. The width is this times attention_head_dim",
           .range = SIZE, .fixed = true),
    TH_INT(Dit, attention_head_dim, 64, "Width of a head", .range = "[2, 1e6]"),
    TH_INTS(Dit, axes_dims_rope, NULL,
            "A head's share for time, row and column; by default about 1/4, 3/8 and 3/8. MMDiT "
            "gives all to time",
            .range = "[0, 1e6]", .length = 3, .fixed = true),
    TH_INT(Dit, joint_attention_dim, TH_UNSET,
           "Width of a text token. By default as the data has it, 64 for captions, else 4096",
           .range = SIZE),
    TH_INT(Dit, pooled_projection_dim, TH_UNSET,
           "Width of the pooled text. By default as the data has it, 64 for captions, else 768, or "
           "2048 for MMDiT",
           .range = SIZE),
    TH_FLAG(Dit, use_temporal_causal, true, "A frame sees no later frame", .fixed = true),
    TH_FLAG(Dit, interp_condition_pos, true,
            "Smaller frames take positions on the target's grid; miniFLUX always does"),
    TH_INT(Dit, pos_embed_max_size, 192, "MMDiT: patches to a side of its table of positions",
           .range = "[4, 4096]"),
    TH_INT(Dit, sample_size, 128, "MMDiT: the latent pixels that a side of a new table counts for",
           .range = "[2, 1e6]"),

    TH_STRING(Dit, _class_name, NULL, "From upstream's config.json: chooses model_name"),
    TH_INT(Dit, patch_size, TH_UNSET, "Likewise: must be 1 for miniFLUX and 2 for MMDiT"),
    TH_INT(Dit, caption_projection_dim, TH_UNSET, "Likewise: must be the width", .range = SIZE),
    TH_CHOICE(Dit, qk_norm, "rms_norm", "Likewise", .range = "rms_norm"),
    TH_CHOICE(Dit, pos_embed_type, "sincos", "Likewise, for MMDiT's positions in space",
              .range = "sincos"),
    TH_CHOICE(Dit, temp_pos_embed_type, "rope", "Likewise: MMDiT always takes rope for time",
              .range = "rope|sincos"),
    TH_FLAG(Dit, add_temp_pos_embed, true, "Likewise: MMDiT always does"),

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

    TH_INTS(Dit, latent_size, NULL,
            "Height and width of the latents, where no data tells them; by default 48 and 80",
            .range = SIZE, .length = 2),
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
    TH_PATH(
        Dit, encoders, NULL,
        "The published folder with the text encoders and the VAE; by default that of pretrained"),
    TH_INT(Dit, vae_tile, TH_UNSET,
           "Pixels to a side of the VAE's tiles, 0 for none; by default 256, but 0 to encode up to "
           "512 x 512",
           .range = "[0, 1e6]"),
};

/* Such weights were trained on latents and text features, whatever the dataset has. */
static bool is_published(const Dit *dit) {
    return dit->_class_name != NULL;
}

/* Where batches differ, the dataset's facts tell of its longest clip. */
static void settle_clip(Dit *dit, ThShape latents) {
    static const char *const facts[] = {"latent_frames", "latent_height", "latent_width"};
    int64_t most = dit->model_name == MODEL_MMDIT
                       ? dit->pos_embed_max_size * PATCH / SIZE_MULTIPLE * SIZE_MULTIPLE
                       : INT64_MAX;
    const int64_t *size = dit->latent_size.items;
    dit->clip =
        TH_SHAPE(dit->max_temporal_length == TH_UNSET_INT ? 16 : dit->max_temporal_length,
                 size ? size[0] : th_min_int(48, most), size ? size[1] : th_min_int(80, most));
    for (int64_t axis = 0; latents.rank == 5 && axis < 3; axis++)
        dit->clip.dims[axis] =
            (int64_t)th_fact_number(dit->host, facts[axis], (double)latents.dims[2 + axis]);
}

static ThStatus settle_vision(Dit *dit, ThError *error) {
    ThShape latents = th_fact_field(dit->host, "latents").shape,
            video = th_fact_field(dit->host, "video").shape;
    if (dit->vision == VISION_AUTO)
        dit->vision =
            video.rank && !latents.rank && !is_published(dit) ? VISION_PIXELS : VISION_LATENTS;
    settle_clip(dit, latents);
    if (dit->vision == VISION_LATENTS) {
        settle(&dit->in_channels, in_channels_for(dit, latents.rank == 5 ? latents.dims[1] : 16));
        return TH_OK;
    }
    double pixels = (double)dit->in_channels / (double)in_channels_for(dit, 3);
    settle(&dit->pixel_patch,
           dit->in_channels == TH_UNSET_INT ? 2 : th_max_int(llround(sqrt(pixels)), 1));
    int64_t side = dit->pixel_patch, values = in_channels_for(dit, side * side * 3);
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
    if (dit->text == TEXT_AUTO && is_published(dit))
        dit->text = TEXT_FEATURES;
    if (dit->text == TEXT_AUTO)
        dit->text =
            !tokens.rank && (th_fact_field(dit->host, "text").dtype || dit->vision == VISION_PIXELS)
                ? TEXT_CAPTIONS
                : TEXT_FEATURES;
    bool has_captions = dit->text == TEXT_CAPTIONS;
    settle(&dit->joint_attention_dim, has_captions ? 64 : tokens.rank == 3 ? tokens.dims[2] : 4096);
    settle(&dit->pooled_projection_dim, has_captions       ? 64
                                        : pooled.rank == 2 ? pooled.dims[1]
                                                           : dit->variant->pooled_projection_dim);
}

static ThStatus settle_rope(Dit *dit, ThError *error) {
    bool has_table = dit->model_name == MODEL_MMDIT; /* for rows and columns */
    int64_t head = dit->attention_head_dim, space = has_table ? 0 : head * 3 / 16 * 2;
    if (!dit->axes_dims_rope.items) {
        memcpy(dit->rope_axes, (int64_t[]){head - 2 * space, space, space}, sizeof dit->rope_axes);
        dit->axes_dims_rope = (ThInts){3, dit->rope_axes};
    }
    const int64_t *axes = dit->axes_dims_rope.items;
    if (has_table && (head % 2 || axes[0] != head || axes[1] || axes[2]))
        return th_refuse(error, "pyramid_mmdit turns a whole head with time, so attention_head_dim "
                                "must be even and axes_dims_rope left out");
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
    TH_TRY(settle_variant(dit, error));
    TH_TRY(settle_vision(dit, error));
    settle_text(dit);
    settle(&dit->max_temporal_length, th_max_int(dit->clip.dims[0], 1));
    if (dit->use_temporal_pyramid) /* later frames are never trained */
        dit->clip.dims[0] = th_min_int(dit->clip.dims[0], dit->max_temporal_length);
    TH_TRY(settle_rope(dit, error));
    TH_TRY(check_stages(dit, error));
    if (dit->in_channels % in_channels_for(dit, 1) != 0)
        return th_refuse(error,
                         "in_channels must be a multiple of 4: a patch has 2x2 latent pixels");
    dit->channels = dit->in_channels / in_channels_for(dit, 1);
    plan_stages(dit);
    return TH_OK;
}

static void expect_features(const Dit *dit, ThInputList *list, int64_t batch) {
    ThShape tokens = TH_SHAPE(batch, 128, dit->joint_attention_dim), mask = TH_SHAPE(batch, 128);
    ThShape pooled = TH_SHAPE(batch, dit->pooled_projection_dim);
    const char *empty =
        "of the empty prompt, which replaces a share cfg_rate of the prompts: name the "
        "empty_prompt.pt that `trainhost prepare` writes as dataset.empty_prompt, or set "
        "model.cfg_rate to 0";
    th_declare_input(list,
                     (ThInput){.name = "prompt_embeds",
                               TH_F32,
                               tokens,
                               "text features [batch, tokens, width], as `trainhost prepare` makes "
                               "them; or, to train from nothing, captions as \"text\""});
    th_declare_input(list, (ThInput){.name = "prompt_attention_mask",
                                     TH_I64,
                                     mask,
                                     "[batch, tokens], 1 for a real token"});
    th_declare_input(list,
                     (ThInput){.name = "pooled_prompt_embeds", TH_F32, pooled, "[batch, width]"});
    th_declare_input(
        list, (ThInput){.name = "null_prompt_embeds", TH_F32, tokens, empty, dit->cfg_rate == 0});
    th_declare_input(
        list,
        (ThInput){.name = "null_prompt_attention_mask", TH_I64, mask, empty, dit->cfg_rate == 0});
    th_declare_input(
        list,
        (ThInput){.name = "null_pooled_prompt_embeds", TH_F32, pooled, empty, dit->cfg_rate == 0});
}

static void inputs(const void *self, ThInputList *list) {
    const Dit *dit = self;
    const int64_t *clip = dit->clip.dims, *ratios = dit->sample_ratios.items;
    int64_t batch = ratios[0] + ratios[1] + ratios[2], side = dit->pixel_patch;
    if (dit->vision == VISION_PIXELS)
        th_declare_input(list,
                         (ThInput){.name = "video",
                                   TH_U8,
                                   TH_SHAPE(batch, clip[0], clip[1] * side, clip[2] * side, 3),
                                   "bytes [batch, frames, height, width, 3]"});
    else
        th_declare_input(
            list,
            (ThInput){.name = "latents",
                      TH_F32,
                      TH_SHAPE(batch, dit->channels, clip[0], clip[1], clip[2]),
                      "[batch, channels, frames, height, width], as `trainhost prepare` makes "
                      "them; or, to train from nothing, raw frames as \"video\""});
    if (dit->text == TEXT_CAPTIONS)
        th_declare_input(list, (ThInput){.name = "text",
                                         TH_U8,
                                         TH_SHAPE(batch, 1),
                                         "a caption for each sample, which may be empty"});
    else
        expect_features(dit, list, batch);
    th_declare_input(list, (ThInput){.name = "units",
                                     TH_I64,
                                     TH_SHAPE(batch),
                                     "[batch]: the target unit, counted from 1",
                                     true});
}

TH_MODEL_PLUGIN("dit", Dit, options,
                .summary = "Video diffusion transformer with pyramidal flow matching",
                .import_weights = import_weights, .export_weights = export_weights,
                .export_formats = "diffusers", .start = start, .inputs = inputs,
                .forward = flow_matching_loss, .predict = predict, .preview = preview,
                .prepare = prepare,
                .pretrained_parts = "diffusion_transformer_384p|diffusion_transformer_768p|"
                                    "diffusion_transformer_image",
                .predict_options = TH_OPTION_TABLE(Sampling, sampling_options))
