/* CLIP's text encoder, frozen: text features for other models. */
#include "../encoder.h"
#include "byte_pairs.h"

/* Older configs name this id, which is not the end token's. */
enum { LEGACY_END_ID = 2 };
enum { ACTIVATION_AUTO, ACTIVATION_QUICK_GELU, ACTIVATION_GELU };

typedef struct Clip {
    int64_t vocab_size, hidden_size, intermediate_size, num_hidden_layers, num_attention_heads;
    int64_t max_position_embeddings, projection_dim, eos_token_id, hidden_act;
    double layer_norm_eps;
    ThStrings architectures;
    const char *tokenizer;
    bool fix_text;

    const ThHost *host;
    bool has_projection;
    BytePairs pairs;
} Clip;

/* The sizes have no default here, so that a whole CLIP's "text_config" can give them. */
static const ThOption options[] = {
    TH_STRINGS(
        Clip, architectures, "[\"CLIPTextModel\"]",
        "CLIPTextModel; or CLIPTextModelWithProjection or CLIPModel, which have a projection",
        .length = 1),
    TH_INT(Clip, vocab_size, TH_UNSET, "Rows of the embedding; by default 49408", .range = SIZE),
    TH_INT(Clip, hidden_size, TH_UNSET, "Width of the features; by default 512", .range = SIZE),
    TH_INT(Clip, intermediate_size, TH_UNSET, "Width inside an MLP; by default 2048",
           .range = SIZE),
    TH_INT(Clip, num_hidden_layers, TH_UNSET, "Number of blocks; by default 12", .range = LAYERS),
    TH_INT(Clip, num_attention_heads, TH_UNSET, "Number of heads; by default 8", .range = SIZE),
    TH_INT(Clip, max_position_embeddings, TH_UNSET, "The most tokens; by default 77",
           .range = LENGTH),
    TH_INT(Clip, projection_dim, 512, "Width of text_embeds", .range = SIZE),
    TH_INT(Clip, eos_token_id, TH_UNSET,
           "Pools at the first such id, or if 2 at the highest; by default 49407",
           .range = "[0, 16777216]"),
    TH_CHOICE(Clip, hidden_act, "auto", "The activation; by default quick_gelu",
              .range = "auto|quick_gelu|gelu"),
    TH_FLOAT(Clip, layer_norm_eps, TH_UNSET, "Of the norms; by default 1e-5", .range = TH_POSITIVE),
    TH_PATH(Clip, tokenizer, NULL,
            "The folder with vocab.json and merges.txt; by default the pretrained one"),
    TH_FLAG(
        Clip, fix_text, false,
        "Straightens quotes and the like first, as Transformers 4 does where ftfy is installed"),
};

static const ThOption predict_options[] = {
    TH_INT(Prediction, max_length, TH_UNSET,
           "Text is cut or padded to this many tokens; by default max_position_embeddings",
           .range = LENGTH),
};

/* ---- Starting ---- */

static ThStatus settle_sizes(Clip *clip, const json_t *nested, ThError *error) {
    const struct {
        const char *key;
        int64_t *value, usual, least, most;
    } sizes[] = {{"vocab_size", &clip->vocab_size, 49408, 1, MOST_SIZE},
                 {"hidden_size", &clip->hidden_size, 512, 1, MOST_SIZE},
                 {"intermediate_size", &clip->intermediate_size, 2048, 1, MOST_SIZE},
                 {"num_hidden_layers", &clip->num_hidden_layers, 12, 1, MOST_LAYERS},
                 {"num_attention_heads", &clip->num_attention_heads, 8, 1, MOST_SIZE},
                 {"max_position_embeddings", &clip->max_position_embeddings, 77, 2, MOST_LENGTH},
                 {"eos_token_id", &clip->eos_token_id, 49407, 0, MOST_SIZE}};
    for (int64_t i = 0; i < TH_COUNT(sizes); i++) {
        const json_t *given = json_object_get(nested, sizes[i].key);
        if (*sizes[i].value == TH_UNSET_INT)
            *sizes[i].value = given && !json_is_null(given) ? id_from_json(given) : sizes[i].usual;
        if (*sizes[i].value < sizes[i].least || *sizes[i].value > sizes[i].most)
            return th_refuse(error, "%s must be a whole number in [%lld, %lld]", sizes[i].key,
                             (long long)sizes[i].least, (long long)sizes[i].most);
    }
    return TH_OK;
}

/* Gives each option that was left out its value in `nested`, or else Transformers' default. */
static ThStatus settle_options(Clip *clip, const json_t *nested, ThError *error) {
    const json_t *epsilon = json_object_get(nested, "layer_norm_eps");
    const json_t *named = json_object_get(nested, "hidden_act");
    const char *activation = json_is_string(named) ? json_string_value(named) : "not a string";
    if (nested && !json_is_null(nested) && !json_is_object(nested))
        return th_refuse(error, "expected an object, {...}");
    if (isnan(clip->layer_norm_eps))
        clip->layer_norm_eps = epsilon ? json_number_value(epsilon) : 1e-5;
    if (clip->layer_norm_eps <= 0)
        return th_refuse(error, "layer_norm_eps must be a number above 0");
    if (clip->hidden_act == ACTIVATION_AUTO) {
        bool is_quick = !named || !strcmp(activation, "quick_gelu");
        if (!is_quick && strcmp(activation, "gelu") != 0)
            return th_refuse(error, "hidden_act must be quick_gelu or gelu, but is %s", activation);
        clip->hidden_act = is_quick ? ACTIVATION_QUICK_GELU : ACTIVATION_GELU;
    }
    return settle_sizes(clip, nested, error);
}

static ThStatus read_nested_config(Clip *clip, const char *folder, ThError *error) {
    json_t *config = NULL;
    ThStatus status = folder ? read_json_object(folder, "config.json", &config, error) : TH_OK;
    const json_t *older = json_object_get(config, "text_config_dict"); /* it overrides the other */
    const json_t *nested = json_is_object(older) ? older : json_object_get(config, "text_config");
    if (status == TH_OK)
        status = th_within("config.json: text_config", settle_options(clip, nested, error), error);
    json_decref(config);
    return th_within(folder ? folder : "", status, error);
}

/* Transformers takes such a pair too, and says nothing. */
static void warn_of_other_end_token(const Clip *clip) {
    const Tokenizer *tokenizer = &clip->pairs.tokenizer;
    if (tokenizer->pieces && clip->eos_token_id != LEGACY_END_ID &&
        clip->eos_token_id != tokenizer->ids[ROLE_END])
        th_message(clip->host, TH_WARNING,
                   "clip: eos_token_id is %lld, but the tokenizer ends a prompt with %lld, so the "
                   "pooled features miss the prompt; correct one of them",
                   (long long)clip->eos_token_id, (long long)tokenizer->ids[ROLE_END]);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Clip *clip = self;
    const char *architecture = clip->architectures.items[0];
    clip->host = host;
    clip->has_projection = strcmp(architecture, "CLIPTextModel") != 0;
    if (clip->has_projection && strcmp(architecture, "CLIPTextModelWithProjection") != 0 &&
        strcmp(architecture, "CLIPModel") != 0)
        return th_refuse(error,
                         "architectures must be CLIPTextModel, CLIPTextModelWithProjection or "
                         "CLIPModel, but is %s",
                         architecture);
    TH_TRY(read_nested_config(clip, host->fact(host, "pretrained"), error));
    if (clip->hidden_size % clip->num_attention_heads != 0)
        return th_refuse(error,
                         "hidden_size, %lld, must be a multiple of num_attention_heads, %lld",
                         (long long)clip->hidden_size, (long long)clip->num_attention_heads);
    clip->pairs.fixes_text = clip->fix_text;
    TH_TRY(byte_pairs_open(&clip->pairs, host, clip->tokenizer, error));
    warn_of_other_end_token(clip);
    return TH_OK;
}

static void stop(void *self) {
    byte_pairs_close(&((Clip *)self)->pairs);
}

/* ---- The network ---- */

static ThTensor attention(const Clip *clip, ThScope s, ThTensor x, ThMask mask) {
    ThTensor qkv[3];
    for (int i = 0; i < 3; i++) {
        ThScope layer = th_scope(s, (const char *[]){"q_proj", "k_proj", "v_proj"}[i]);
        qkv[i] = th_replace_axis(th_linear(layer, x, clip->hidden_size), -1,
                                 TH_SHAPE(clip->num_attention_heads, -1));
    }
    ThTensor mixed = th_flatten(th_attention(qkv[0], qkv[1], qkv[2], mask), 2);
    return th_linear(th_scope(s, "out_proj"), mixed, clip->hidden_size);
}

static ThTensor block(const Clip *clip, ThScope s, ThTensor x, ThMask mask) {
    ThTensor h = th_layer_norm(th_scope(s, "layer_norm1"), x, clip->layer_norm_eps);
    x = th_add(x, attention(clip, th_scope(s, "self_attn"), h, mask));
    h = th_layer_norm(th_scope(s, "layer_norm2"), x, clip->layer_norm_eps);
    h = th_linear(th_scope(s, "mlp.fc1"), h, clip->intermediate_size);
    h = clip->hidden_act == ACTIVATION_GELU ? th_gelu(h)
                                            : th_mul(h, th_sigmoid(th_scale(h, 1.702)));
    return th_add(x, th_linear(th_scope(s, "mlp.fc2"), h, clip->hidden_size));
}

/* The state at each prompt's end token, the first to have seen all of it. */
static ThTensor pool(const Clip *clip, ThTensor states, ThTensor ids) {
    ThTensor marks = clip->eos_token_id == LEGACY_END_ID
                         ? ids
                         : th_equal(ids, th_like(ids, (double)clip->eos_token_id));
    ThTensor ends = th_argmax(th_cast(marks, TH_F32), 1);
    return th_squeeze(th_gather(states, 1, th_reshape(ends, TH_SHAPE(-1, 1, 1))), 1);
}

static void encode(const void *self, ThScope root, ThTensor ids, ThTensor padding) {
    const Clip *clip = self;
    if (!encoder_check_ids(root, ids, padding))
        return;
    int64_t length = th_dim(ids, 1), width = clip->hidden_size;
    if (!th_require(root, length <= clip->max_position_embeddings,
                    "%lld tokens are more than max_position_embeddings, %lld; lower "
                    "predict.max_length, or cut \"input_ids\"",
                    (long long)length, (long long)clip->max_position_embeddings))
        return;
    ThScope s = th_scope(root, "text_model");
    ThTensor x = th_embedding(th_scope(s, "embeddings.token_embedding"), ids, clip->vocab_size,
                              width, TH_NORMAL(0.02));
    x = th_add(x, th_embedding(th_scope(s, "embeddings.position_embedding"), th_arange(s, length),
                               clip->max_position_embeddings, width, TH_NORMAL(0.02)));
    ThMask mask = th_mask_causal(s, length, 1);
    if (th_present(padding))
        mask.bias = encoder_padding_bias(s, padding);
    for (int64_t i = 0; i < clip->num_hidden_layers; i++)
        x = block(clip, th_block(s, "encoder.layers", i), x, mask);
    x = th_layer_norm(th_scope(s, "final_layer_norm"), x, clip->layer_norm_eps);
    ThTensor pooled = pool(clip, x, ids);
    th_output(root, "last_hidden_state", x);
    th_output(root, "pooler_output", pooled);
    if (clip->has_projection)
        th_output(root, "text_embeds",
                  th_linear_without_bias(th_scope(root, "text_projection"), pooled,
                                         clip->projection_dim));
}

static void forward(const void *self, ThScope s) {
    encode(self, s, th_input(s, "input_ids"), th_optional_input(s, "attention_mask"));
}

static void inputs(const void *self, ThInputList *list) {
    encoder_expect_ids(list, ((const Clip *)self)->max_position_embeddings);
}

/* ---- Use ---- */

static ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)error;
    const Clip *clip = self;
    /* Transformers 5 saves a CLIPTextModel without the prefix. */
    static const char *const parts[] = {"embeddings.", "encoder.", "final_layer_norm."};
    static const char *const unused[] = {"vision_model.", "visual_projection.", "logit_scale",
                                         "text_model.embeddings.position_ids"};
    for (int64_t i = 0; i < TH_COUNT(parts); i++)
        th_weights_rename_prefix(weights, parts[i], th_name("text_model.%s", parts[i]).text);
    for (int64_t i = 0; i < TH_COUNT(unused); i++)
        th_weights_rename_prefix(weights, unused[i], NULL);
    if (!clip->has_projection && th_weights_find(weights, "text_projection.weight", NULL)) {
        th_message(clip->host, TH_INFO,
                   "clip: passing over the projection; for text_embeds, set model.architectures to "
                   "CLIPTextModelWithProjection");
        th_weights_drop(weights, "text_projection.weight");
    }
    return TH_OK;
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    const Clip *clip = self;
    int64_t length = ((const Prediction *)settings)->max_length;
    const char *outputs[] = {"last_hidden_state", "pooler_output",
                             clip->has_projection ? "text_embeds" : NULL, NULL};
    Encoder encoder = {.model = clip,
                       .encode = encode,
                       .tokenizer = &clip->pairs.tokenizer,
                       .vocab_size = clip->vocab_size,
                       .max_length =
                           length == TH_UNSET_INT ? clip->max_position_embeddings : length,
                       .outputs = outputs};
    return encoder_predict(&encoder, session, error);
}

TH_MODEL_PLUGIN("clip", Clip, options, .summary = "Text features from a frozen CLIP text encoder",
                .start = start, .stop = stop, .forward = forward, .inputs = inputs,
                .import_weights = import_weights, .predict = predict,
                .predict_options = TH_OPTION_TABLE(Prediction, predict_options))
