#include "videomae.h"

#define SIZE "[1, 65536]"

static const ThOption options[] = {
    TH_INT(VideoMae, img_size, TH_UNSET, "Side of a frame; by default the data's, else 224",
           .range = SIZE),
    TH_INT(VideoMae, patch_size, 16, "Side of a cube", .range = SIZE),
    TH_INT(VideoMae, num_frames, TH_UNSET, "Frames of a clip; by default the data's, else 16",
           .range = SIZE),
    TH_INT(VideoMae, tubelet_size, 2, "Frames of a cube", .range = SIZE),
    TH_INT(VideoMae, encoder_embed_dim, 768, "Width of the encoder", .range = SIZE),
    TH_INT(VideoMae, encoder_depth, 12, "Its blocks", .range = SIZE),
    TH_INT(VideoMae, encoder_num_heads, 12, "Its attention heads", .range = SIZE, .fixed = true),
    TH_INT(VideoMae, decoder_embed_dim, 384, "Width of the decoder", .range = SIZE),
    TH_INT(VideoMae, decoder_depth, 4, "Its blocks", .range = SIZE),
    TH_INT(VideoMae, decoder_num_heads, 6, "Its attention heads", .range = SIZE, .fixed = true),
    TH_FLOAT(VideoMae, mlp_ratio, 4, "Hidden width of a block, over its width",
             .range = "(0, 1024]"),
    TH_FLAG(VideoMae, qkv_bias, true, "Queries and values have a bias"),
    TH_FLAG(VideoMae, k_bias, false, "So have keys and encoder_to_decoder, as in CWM"),
    TH_FLOAT(VideoMae, drop_path_rate, 0, "Stochastic depth of the last block; the first has none",
             .range = "[0, 1)"),
    TH_CHOICE(VideoMae, mask_type, "tube",
              "Hides the same places in all frames, any cubes, or places of the last frame only",
              .range = "tube|random|rotated_table|rotated_table_magvit|rotated_table_maskvit"),
    TH_FLOAT(VideoMae, mask_ratio, 0.9, "Share of the places that are hidden",
             .range = TH_FRACTION),
    TH_FLAG(VideoMae, normlize_target, true,
            "Predicts cubes scaled to mean 0 and deviation 1, not raw pixels", .fixed = true),
    TH_INT(VideoMae, num_classes, 0, "Above 0, builds the classifier", .range = "[0, 16777216]"),
    TH_INT(VideoMae, embed_dim, TH_UNSET, "Width of the classifier; by default encoder_embed_dim",
           .range = SIZE),
    TH_INT(VideoMae, depth, TH_UNSET, "Its blocks; by default encoder_depth", .range = SIZE),
    TH_INT(VideoMae, num_heads, TH_UNSET, "Its attention heads; by default encoder_num_heads",
           .range = SIZE, .fixed = true),
    TH_FLOAT(VideoMae, init_scale, 0.001, "Factor on the initial weights of its head",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(VideoMae, fc_drop_rate, 0, "Dropout before its head", .range = "[0, 1)"),
    TH_FLOAT(VideoMae, smoothing, 0, "Label smoothing", .range = "[0, 1)"),
    TH_FLOAT(VideoMae, mixup, 0, "Above 0, blends clips with a weight from Beta(mixup, mixup)",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(VideoMae, cutmix, 0, "Above 0, swaps a box whose area is from Beta(cutmix, cutmix)",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(VideoMae, mixup_prob, 1, "Chance that a micro-batch is mixed", .range = TH_FRACTION),
    TH_FLOAT(VideoMae, mixup_switch_prob, 0.5, "Chance of cutmix where both are on",
             .range = TH_FRACTION),
    TH_FLOAT(VideoMae, reprob, 0, "Chance that a box of a clip is replaced by noise",
             .range = TH_FRACTION),
};

static void default_to(int64_t *option, int64_t value) {
    if (*option == TH_UNSET_INT)
        *option = value;
}

static ThStatus check_divides(const char *part_name, int64_t part, const char *whole_name,
                              int64_t whole, ThError *error) {
    if (part > 0 && whole > 0 && whole % part == 0)
        return TH_OK;
    return th_refuse(error, "%s, %lld, must be a multiple of %s, %lld", whole_name,
                     (long long)whole, part_name, (long long)part);
}

static ThStatus settle_clip(VideoMae *m, ThError *error) {
    enum { MOST_TOKENS = 1 << 24 };
    ThArray video = th_fact_field(m->host, "video");
    const int64_t *end = video.shape.dims + video.shape.rank;
    bool is_known = video.shape.rank >= 5, is_bytes = video.dtype == TH_U8;
    default_to(&m->num_frames, is_known ? end[is_bytes ? -4 : -3] : 16);
    default_to(&m->img_size, is_known ? end[is_bytes ? -3 : -2] : 224);
    TH_TRY(check_divides("patch_size", m->patch_size, "img_size", m->img_size, error));
    TH_TRY(check_divides("tubelet_size", m->tubelet_size, "num_frames", m->num_frames, error));
    m->grid = m->img_size / m->patch_size;
    m->places = m->grid * m->grid;
    m->slices = m->num_frames / m->tubelet_size;
    m->tokens = m->slices * m->places;
    m->cube_pixels = m->tubelet_size * m->patch_size * m->patch_size;
    if (m->tokens > MOST_TOKENS)
        return th_refuse(error, "a clip would have %lld tokens; raise patch_size",
                         (long long)m->tokens);
    return TH_OK;
}

static ThStatus settle_classifier(VideoMae *m, ThError *error) {
    double classes = th_fact_number(m->host, "classes", 0);
    if (classes > (double)m->num_classes)
        return th_refuse(error, "the data has %.0f classes, but num_classes is %lld", classes,
                         (long long)m->num_classes);
    default_to(&m->embed_dim, m->encoder_embed_dim);
    default_to(&m->depth, m->encoder_depth);
    default_to(&m->num_heads, m->encoder_num_heads);
    m->encoder = (Stack){m->embed_dim, m->depth, m->num_heads};
    return check_divides("num_heads", m->num_heads, "embed_dim", m->embed_dim, error);
}

static ThStatus settle_pretraining(VideoMae *m, ThError *error) {
    const struct {
        const char *name;
        bool is_set;
    } foreign[] = {{"embed_dim", m->embed_dim != TH_UNSET_INT},
                   {"depth", m->depth != TH_UNSET_INT},
                   {"num_heads", m->num_heads != TH_UNSET_INT},
                   {"fc_drop_rate", m->fc_drop_rate > 0},
                   {"smoothing", m->smoothing > 0},
                   {"mixup", m->mixup > 0},
                   {"cutmix", m->cutmix > 0},
                   {"reprob", m->reprob > 0}};
    for (int64_t i = 0; i < TH_COUNT(foreign); i++)
        if (foreign[i].is_set)
            return th_refuse(error, "%s is a key of the classifier; set num_classes, or remove it",
                             foreign[i].name);
    m->encoder = (Stack){m->encoder_embed_dim, m->encoder_depth, m->encoder_num_heads};
    TH_TRY(check_divides("encoder_num_heads", m->encoder_num_heads, "encoder_embed_dim",
                         m->encoder_embed_dim, error));
    TH_TRY(check_divides("decoder_num_heads", m->decoder_num_heads, "decoder_embed_dim",
                         m->decoder_embed_dim, error));
    if (m->normlize_target && m->cube_pixels < 2)
        return th_refuse(error, "a cube of one pixel has no deviation; turn normlize_target off");
    TH_TRY(check_masking(m, error));
    m->decoder_positions = make_positions(m->tokens, m->decoder_embed_dim);
    return m->decoder_positions ? TH_OK : th_out_of_memory(error);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    VideoMae *m = self;
    m->host = host;
    TH_TRY(settle_clip(m, error));
    TH_TRY(m->num_classes ? settle_classifier(m, error) : settle_pretraining(m, error));
    m->encoder_positions = make_positions(m->tokens, m->encoder.width);
    return m->encoder_positions ? TH_OK : th_out_of_memory(error);
}

static void stop(void *self) {
    VideoMae *m = self;
    free(m->encoder_positions);
    free(m->decoder_positions);
}

static void inputs(const void *self, ThInputList *list) {
    const VideoMae *m = self;
    th_declare_input(list,
                     (ThInput){.name = "video",
                               .dtype = TH_U8,
                               .example = TH_SHAPE(1, m->num_frames, m->img_size, m->img_size, 3),
                               .help = "clips, from a dataset such as video or images",
                               .optional_axes = 1});
    if (m->num_classes)
        th_declare_input(list,
                         (ThInput){.name = "label",
                                   .dtype = TH_I64,
                                   .example = TH_SHAPE(1),
                                   .help = "each clip's class, from a list or from folder names"});
}

static void forward(const void *self, ThScope s) {
    const VideoMae *m = self;
    if (m->num_classes)
        finetune(m, s);
    else
        pretrain(m, s);
}

TH_MODEL_PLUGIN("videomae", VideoMae, options,
                .summary = "A masked video autoencoder (VideoMAE, CWM), and its classifier",
                .start = start, .stop = stop, .forward = forward, .inputs = inputs,
                .predict = predict, .preview = preview,
                .predict_options = TH_OPTION_TABLE(PredictOptions, predict_options),
                .import_weights = import_weights, .export_weights = export_weights,
                .export_formats = "hf", .upstream_key = "model")
