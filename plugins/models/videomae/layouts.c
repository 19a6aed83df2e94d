/* Weights in Hugging Face's layout, both ways, and a pre-trained encoder in a classifier. */
#include <jansson.h>

#include "videomae.h"

typedef struct Renaming {
    const char *ours, *theirs;
} Renaming;

#define THEIR_ATTENTION "attention.attention."

/* An encoder's, after "encoder." in our pre-training model and "videomae." in theirs. */
static const Renaming encoder_names[] = {
    {"patch_embed.proj.", "embeddings.patch_embeddings.projection."},
    {"blocks.", "encoder.layer."},
    {"norm.", "layernorm."},
};

static const Renaming block_names[] = {
    {"norm1.", "layernorm_before."},
    {"norm2.", "layernorm_after."},
    {"attn.q_bias", THEIR_ATTENTION "q_bias"},
    {"attn.v_bias", THEIR_ATTENTION "v_bias"},
    {"attn.proj.", "attention.output.dense."},
    {"mlp.fc1.", "intermediate.dense."},
    {"mlp.fc2.", "output.dense."},
};

/* Some releases of Transformers 5 keep the biases in the linear layers. */
static const Renaming other_bias_names[] = {
    {"attn.q_bias", THEIR_ATTENTION "query.bias"},
    {"attn.k_bias", THEIR_ATTENTION "key.bias"},
    {"attn.v_bias", THEIR_ATTENTION "value.bias"},
};

typedef enum Direction { TO_OURS, TO_THEIRS } Direction;

static void rename_part(ThWeights *weights, Direction direction, Renaming parent, Renaming part) {
    ThName ours = th_name("%s%s", parent.ours, part.ours);
    ThName theirs = th_name("%s%s", parent.theirs, part.theirs);
    if (direction == TO_OURS)
        th_weights_rename_prefix(weights, theirs.text, ours.text);
    else
        th_weights_rename_prefix(weights, ours.text, theirs.text);
}

/* The names within a block, whose own name is ours. */
static void convert_block(ThWeights *weights, Direction direction, const char *block) {
    ThName qkv = th_name("%sattn.qkv.weight", block), key_bias = th_name("%sattn.k_bias", block);
    ThName thirds[] = {th_name("%s" THEIR_ATTENTION "query.weight", block),
                       th_name("%s" THEIR_ATTENTION "key.weight", block),
                       th_name("%s" THEIR_ATTENTION "value.weight", block)};
    const char *parts[] = {thirds[0].text, thirds[1].text, thirds[2].text};
    for (int64_t i = 0; i < TH_COUNT(block_names); i++)
        rename_part(weights, direction, (Renaming){block, block}, block_names[i]);
    /* A key bias cannot change a softmax, so it may be dropped or made up. */
    if (direction == TO_THEIRS) {
        th_weights_split(weights, qkv.text, parts, 3);
        th_weights_drop(weights, key_bias.text);
        return;
    }
    th_weights_join(weights, qkv.text, parts, 3);
    for (int64_t i = 0; i < TH_COUNT(other_bias_names); i++)
        rename_part(weights, direction, (Renaming){block, block}, other_bias_names[i]);
    ThShape shape;
    if (!th_weights_wanted(weights, key_bias.text, &shape))
        th_weights_drop(weights, key_bias.text);
    else if (!th_weights_find(weights, key_bias.text, NULL))
        th_weights_derive(weights, key_bias.text, (ThDerivation){.shape = shape});
}

static const char *encoder_prefix(const VideoMae *m) {
    return m->num_classes ? "" : "encoder.";
}

static void convert_blocks(const VideoMae *m, ThWeights *weights, Direction direction) {
    for (long long i = 0; i < m->encoder.depth; i++)
        convert_block(weights, direction, th_name("%sblocks.%lld.", encoder_prefix(m), i).text);
    for (long long i = 0; !m->num_classes && i < m->decoder_depth; i++)
        convert_block(weights, direction, th_name("decoder.blocks.%lld.", i).text);
}

static void convert_modules(const VideoMae *m, ThWeights *weights, Direction direction,
                            const char *their_prefix) {
    Renaming top = {"", ""}, encoder = {encoder_prefix(m), their_prefix};
    for (int64_t i = 0; i < TH_COUNT(encoder_names); i++)
        rename_part(weights, direction, encoder, encoder_names[i]);
    rename_part(weights, direction, top, (Renaming){"decoder.blocks.", "decoder.decoder_layers."});
    rename_part(weights, direction, top, (Renaming){"head.", "classifier."});
}

/* ---- Import ---- */

static void start_layer_afresh(ThWeights *weights, const char *layer) {
    th_weights_start_afresh(weights, th_name("%s.weight", layer).text);
    th_weights_start_afresh(weights, th_name("%s.bias", layer).text);
}

static void fit_to_classifier(ThWeights *weights) {
    const char *unused[] = {"norm.", "decoder.", "encoder_to_decoder.", "mask_token"};
    th_weights_rename_prefix(weights, "backbone.", "");
    th_weights_rename_prefix(weights, "encoder.", "");
    for (int64_t i = 0; i < TH_COUNT(unused); i++)
        th_weights_rename_prefix(weights, unused[i], NULL);
    ThShape has, wanted;
    if (!th_weights_find(weights, "fc_norm.weight", NULL))
        start_layer_afresh(weights, "fc_norm");
    if (!th_weights_find(weights, "head.weight", &has) ||
        !th_weights_wanted(weights, "head.weight", &wanted) || !th_shape_equal(&has, &wanted))
        start_layer_afresh(weights, "head");
}

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    const VideoMae *m = self;
    const char *their_prefixes[] = {"videomae.", ""}; /* with a head, and the bare encoder */
    for (int64_t i = 0; i < TH_COUNT(their_prefixes); i++) {
        ThName sign = th_name("%s%sweight", their_prefixes[i], encoder_names[0].theirs);
        if (th_weights_find(weights, sign.text, NULL)) {
            convert_modules(m, weights, TO_OURS, their_prefixes[i]);
            convert_blocks(m, weights, TO_OURS);
        }
    }
    if (m->num_classes)
        fit_to_classifier(weights);
    bool has_head = th_weights_find(weights, "head.weight", NULL);
    if (!m->num_classes && has_head)
        return th_refuse(error, "it holds a classifier; set model.num_classes");
    if (m->num_classes && !has_head && !weights->starts_training)
        return th_refuse(error, "it holds no classifier; fine-tune one with this file as "
                                "train.init, or remove model.num_classes");
    return TH_OK;
}

/* ---- Export ---- */

static json_t *whole(int64_t number) {
    return json_integer(number);
}

static json_t *hidden_width(const VideoMae *m, int64_t width) {
    return whole((int64_t)((double)width * m->mlp_ratio));
}

static json_t *describe_classifier(const VideoMae *m) {
    json_t *names = json_object(), *numbers = json_object();
    int failed = 0;
    for (long long i = 0; i < m->num_classes; i++) {
        ThName name = class_name(m, i);
        failed |= json_object_set_new(names, th_name("%lld", i).text, json_string(name.text)) |
                  json_object_set_new(numbers, name.text, whole(i));
    }
    json_t *own = json_pack("{s:[s], s:o, s:o}", "architectures", "VideoMAEForVideoClassification",
                            "id2label", names, "label2id", numbers);
    if (failed)
        json_decref(own);
    return failed ? NULL : own;
}

static json_t *describe_decoder(const VideoMae *m) {
    return json_pack("{s:[s], s:o, s:o, s:o, s:o, s:b}", "architectures", "VideoMAEForPreTraining",
                     "decoder_hidden_size", whole(m->decoder_embed_dim),
                     "decoder_num_hidden_layers", whole(m->decoder_depth),
                     "decoder_num_attention_heads", whole(m->decoder_num_heads),
                     "decoder_intermediate_size", hidden_width(m, m->decoder_embed_dim),
                     "norm_pix_loss", m->normlize_target);
}

static json_t *describe_model(const VideoMae *m) {
    json_t *config =
        json_pack("{s:s, s:o, s:o, s:i, s:o, s:o, s:o, s:o, s:o, s:o, s:s, s:f, s:b, s:b}",
                  "model_type", "videomae", "image_size", whole(m->img_size), "patch_size",
                  whole(m->patch_size), "num_channels", 3, "num_frames", whole(m->num_frames),
                  "tubelet_size", whole(m->tubelet_size), "hidden_size", whole(m->encoder.width),
                  "num_hidden_layers", whole(m->encoder.depth), "num_attention_heads",
                  whole(m->encoder.heads), "intermediate_size", hidden_width(m, m->encoder.width),
                  "hidden_act", "gelu", "layer_norm_eps", NORM_EPSILON, "qkv_bias", m->qkv_bias,
                  "use_mean_pooling", m->num_classes > 0);
    json_t *own = m->num_classes ? describe_classifier(m) : describe_decoder(m);
    if (json_object_update_new(config, own) == 0)
        return config;
    json_decref(config);
    return NULL;
}

static json_t *describe_preprocessing(const VideoMae *m) {
    json_int_t side = m->img_size;
    return json_pack("{s:s, s:{s:I}, s:{s:I, s:I}, s:[f,f,f], s:[f,f,f]}", "image_processor_type",
                     "VideoMAEImageProcessor", "size", "shortest_edge", side, "crop_size", "height",
                     side, "width", side, "image_mean", IMAGENET_MEAN, "image_std",
                     IMAGENET_DEVIATION);
}

/* Takes over `json`, which is NULL if memory ran out. */
static ThStatus attach(ThWeights *weights, const char *file_name, json_t *json, ThError *error) {
    size_t flags = JSON_INDENT(2) | JSON_REAL_PRECISION(12);
    size_t length = json_dumpb(json, NULL, 0, flags);
    char *text = length ? calloc(length + 2, 1) : NULL;
    bool is_made = text && json_dumpb(json, text, length, flags) == length;
    if (is_made) {
        text[length] = '\n';
        th_weights_attach(weights, file_name, text);
    }
    free(text);
    json_decref(json);
    return is_made ? TH_OK : th_out_of_memory(error);
}

ThStatus export_weights(const void *self, const char *format, ThWeights *weights, ThError *error) {
    const VideoMae *m = self;
    if (th_weights_find(weights, "encoder_to_decoder.bias", NULL))
        return th_refuse(error,
                         "--format %s has no place for the encoder_to_decoder.bias of a model with "
                         "k_bias; use --format upstream",
                         format);
    convert_blocks(m, weights, TO_THEIRS);
    convert_modules(m, weights, TO_THEIRS, "videomae.");
    TH_TRY(attach(weights, "config.json", describe_model(m), error));
    return attach(weights, "preprocessor_config.json", describe_preprocessing(m), error);
}
