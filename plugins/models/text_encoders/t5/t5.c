/* The encoder of T5 and of T5 v1.1, frozen: text features for other models. */
#include "../encoder.h"
#include "unigram.h"

enum { USUAL_LENGTH = 128 };
enum { PLAIN_RELU, GATED_GELU };
enum { ACTIVATION_AUTO, ACTIVATION_RELU, ACTIVATION_GELU_TANH, ACTIVATION_GELU };

typedef struct T5 {
    int64_t model_type, vocab_size, d_model, d_kv, d_ff, num_layers, num_heads;
    int64_t relative_attention_num_buckets, relative_attention_max_distance;
    int64_t feed_forward_proj, dense_act_fn;
    double layer_norm_epsilon;
    const char *tokenizer;
    Unigram unigram;
} T5;

static const ThOption options[] = {
    TH_CHOICE(T5, model_type, "t5", "As in config.json; another kind is refused", .range = "t5"),
    TH_INT(T5, vocab_size, 32128, "Rows of the embedding", .range = SIZE),
    TH_INT(T5, d_model, 512, "Width of the features", .range = SIZE),
    TH_INT(T5, d_kv, 64, "Width of a head", .range = SIZE),
    TH_INT(T5, d_ff, 2048, "Width inside a feed-forward layer", .range = SIZE),
    TH_INT(T5, num_layers, 6, "Number of blocks", .range = LAYERS),
    TH_INT(T5, num_heads, 8, "Number of heads", .range = SIZE),
    TH_INT(T5, relative_attention_num_buckets, 32, "Kinds of distance between two tokens",
           .range = "[4, 65536]"),
    TH_INT(T5, relative_attention_max_distance, 128, "Longer distances all count alike",
           .range = SIZE),
    TH_CHOICE(T5, feed_forward_proj, "relu", "relu for T5, gated-gelu for v1.1 and FLAN",
              .range = "relu|gated-gelu"),
    TH_CHOICE(T5, dense_act_fn, "auto", "The activation, if not the one of feed_forward_proj",
              .range = "auto|relu|gelu_new|gelu"),
    TH_FLOAT(T5, layer_norm_epsilon, 1e-6, "Of the norms", .range = TH_POSITIVE),
    TH_PATH(T5, tokenizer, NULL, "The folder with spiece.model; by default the pretrained one"),
};

static const ThOption predict_options[] = {
    TH_INT(Prediction, max_length, USUAL_LENGTH, "Text is cut or padded to this many tokens",
           .range = LENGTH),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    T5 *t5 = self;
    if (t5->relative_attention_max_distance <= t5->relative_attention_num_buckets / 4)
        return th_refuse(error, "relative_attention_max_distance must be above a quarter of "
                                "relative_attention_num_buckets");
    if (t5->dense_act_fn == ACTIVATION_AUTO)
        t5->dense_act_fn =
            t5->feed_forward_proj == GATED_GELU ? ACTIVATION_GELU_TANH : ACTIVATION_RELU;
    return unigram_open(&t5->unigram, host, t5->tokenizer, error);
}

static void stop(void *self) {
    unigram_close(&((T5 *)self)->unigram);
}

/* Half of the buckets are for keys after the query. Of each half, half have one distance each, and
 * the rest grow geometrically. Borders fall on whole distances, so float32 matters. */
static int64_t bucket_of(const T5 *t5, int64_t offset) {
    int64_t half = t5->relative_attention_num_buckets / 2, exact = half / 2;
    int64_t first = offset > 0 ? half : 0, distance = llabs(offset);
    if (distance < exact)
        return first + distance;
    float share = logf((float)distance / (float)exact) /
                  (float)log((double)t5->relative_attention_max_distance / (double)exact);
    return first + th_min_int(exact + (int64_t)(share * (float)(half - exact)), half - 1);
}

/* [heads, queries, keys] */
static ThTensor position_bias(const T5 *t5, ThScope s, int64_t length) {
    int64_t *buckets = TH_SCRATCH(s, int64_t, length * length);
    for (int64_t i = 0; buckets && i < length * length; i++)
        buckets[i] = bucket_of(t5, i % length - i / length);
    ThTensor table = th_param(
        s, "weight", TH_SHAPE(t5->relative_attention_num_buckets, t5->num_heads), TH_NORMAL(1));
    return th_take(th_transpose(table, 0, 1), 1,
                   th_constant(s, TH_I64, TH_SHAPE(length, length), buckets));
}

static ThTensor attention(const T5 *t5, ThScope s, ThTensor x, ThTensor bias) {
    ThTensor qkv[3];
    for (int i = 0; i < 3; i++) {
        ThScope layer = th_scope(s, (const char *[]){"q", "k", "v"}[i]);
        qkv[i] = th_replace_axis(th_linear_without_bias(layer, x, t5->num_heads * t5->d_kv), -1,
                                 TH_SHAPE(t5->num_heads, t5->d_kv));
    }
    ThTensor mixed = th_scaled_attention(qkv[0], qkv[1], qkv[2], (ThMask){.bias = bias}, 1);
    return th_linear_without_bias(th_scope(s, "o"), th_flatten(mixed, 2), t5->d_model);
}

static ThTensor feed_forward(const T5 *t5, ThScope s, ThTensor x) {
    bool is_gated = t5->feed_forward_proj == GATED_GELU;
    ThTensor h = th_linear_without_bias(th_scope(s, is_gated ? "wi_0" : "wi"), x, t5->d_ff);
    h = t5->dense_act_fn == ACTIVATION_RELU   ? th_relu(h)
        : t5->dense_act_fn == ACTIVATION_GELU ? th_gelu(h)
                                              : th_gelu_tanh(h);
    if (is_gated)
        h = th_mul(h, th_linear_without_bias(th_scope(s, "wi_1"), x, t5->d_ff));
    return th_linear_without_bias(th_scope(s, "wo"), h, t5->d_model);
}

static void encode(const void *self, ThScope s, ThTensor ids, ThTensor mask) {
    const T5 *t5 = self;
    if (!encoder_check_ids(s, ids, mask))
        return;
    if (!th_present(mask))
        mask = th_broadcast(th_scalar_as(s, TH_I64, 1), th_shape(ids));
    ThScope stack = th_scope(s, "encoder");
    ThTensor x =
        th_embedding(th_scope(s, "shared"), ids, t5->vocab_size, t5->d_model, TH_NORMAL(1));
    ThTensor bias = encoder_padding_bias(s, mask);
    for (int64_t i = 0; i < t5->num_layers; i++) {
        ThScope block = th_block(stack, "block", i);
        ThScope first = th_scope(block, "layer.0"), second = th_scope(block, "layer.1");
        ThScope attends = th_scope(first, "SelfAttention");
        if (i == 0) /* all blocks use the first one's table */
            bias = th_add(bias, position_bias(t5, th_scope(attends, "relative_attention_bias"),
                                              th_dim(ids, 1)));
        ThTensor h = th_rms_norm(th_scope(first, "layer_norm"), x, t5->layer_norm_epsilon);
        x = th_add(x, attention(t5, attends, h, bias));
        h = th_rms_norm(th_scope(second, "layer_norm"), x, t5->layer_norm_epsilon);
        x = th_add(x, feed_forward(t5, th_scope(second, "DenseReluDense"), h));
    }
    th_output(s, "last_hidden_state",
              th_rms_norm(th_scope(stack, "final_layer_norm"), x, t5->layer_norm_epsilon));
    th_output(s, "attention_mask", th_cast(mask, TH_I64));
}

static void forward(const void *self, ThScope s) {
    encode(self, s, th_input(s, "input_ids"), th_optional_input(s, "attention_mask"));
}

static void inputs(const void *self, ThInputList *list) {
    (void)self;
    encoder_expect_ids(list, USUAL_LENGTH);
}

/* A file may have the decoder too, and the embedding under either or both of its names. */
static ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)self;
    (void)error;
    th_weights_rename_prefix(weights, "decoder.", NULL);
    th_weights_rename_prefix(weights, "lm_head.", NULL);
    th_weights_rename_prefix(weights, "encoder.embed_tokens.",
                             th_weights_find(weights, "shared.weight", NULL) ? NULL : "shared.");
    return TH_OK;
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    const T5 *t5 = self;
    Encoder encoder = {.model = t5,
                       .encode = encode,
                       .tokenizer = &t5->unigram.tokenizer,
                       .vocab_size = t5->vocab_size,
                       .max_length = ((const Prediction *)settings)->max_length,
                       .masks_padding = true,
                       .outputs = (const char *[]){"attention_mask", "last_hidden_state", NULL}};
    return encoder_predict(&encoder, session, error);
}

TH_MODEL_PLUGIN("t5", T5, options, .summary = "Text features from a frozen T5 encoder",
                .start = start, .stop = stop, .forward = forward, .inputs = inputs,
                .import_weights = import_weights, .predict = predict,
                .predict_options = TH_OPTION_TABLE(Prediction, predict_options))
