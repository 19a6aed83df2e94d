/* A small GPT over bytes: causal transformer blocks between tied embeddings. */
#include <trainhost/model.h>
#include <trainhost/random.h>
#include <trainhost/transformer.h>

enum { VOCABULARY = 256, MOST_BYTES = 8192 };

typedef struct Gpt {
    int64_t width, depth, heads, context;
    uint64_t seed;
} Gpt;

static const ThOption options[] = {
    TH_INT(Gpt, width, 96, "Width of the residual stream", .range = TH_POSITIVE),
    TH_INT(Gpt, depth, 3, "Number of blocks", .range = TH_POSITIVE),
    TH_INT(Gpt, heads, 3, "Attention heads", .range = TH_POSITIVE),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Gpt *gpt = self;
    gpt->context = (int64_t)th_fact_number(host, "context", 64);
    gpt->seed = host->seed;
    return gpt->width % gpt->heads ? th_refuse(error, "heads must divide width") : TH_OK;
}

/* [batch, length] to [batch, length, VOCABULARY]. */
static ThTensor logits(const Gpt *gpt, ThScope s, ThTensor tokens) {
    int64_t length = th_dim(tokens, 1);
    ThInit init = TH_NORMAL(0.02);
    ThTensor table = th_param(th_scope(s, "wte"), "weight", TH_SHAPE(VOCABULARY, gpt->width), init);
    ThTensor positions =
        th_embedding(th_scope(s, "wpe"), th_arange(s, length), gpt->context, gpt->width, init);
    ThTransformer blocks = {
        .heads = gpt->heads, .mlp_ratio = 4, .epsilon = 1e-5, .deviation = 0.02};
    blocks.mask = th_mask_causal(s, length, 1);

    ThTensor x = th_add(th_take(table, 0, tokens), positions);
    x = th_transformer_blocks(s, "blocks", gpt->depth, blocks, x);
    return th_affine(th_layer_norm(th_scope(s, "norm"), x, 1e-5), table, TH_NONE);
}

static void forward(const void *self, ThScope s) {
    ThTensor scores = logits(self, s, th_input(s, "tokens"));
    th_mean_loss(s, th_cross_entropy(scores, th_input(s, "targets")));
}

/* ---- Going on from a prompt ---- */

typedef struct Sampling {
    int64_t length;
    double temperature;
} Sampling;

static const ThOption sampling_options[] = {
    TH_INT(Sampling, length, 400, "Bytes to write, with the prompt", .range = "[1, 8192]"),
    TH_FLOAT(Sampling, temperature, 0.7, "Lower is more predictable", .range = TH_POSITIVE),
};

static ThStatus add_byte(const Gpt *gpt, const Sampling *sampling, ThSession *session,
                         uint8_t *text, int64_t length, ThError *error) {
    int64_t seen = th_min_int(length, gpt->context);
    ThScope s = th_begin(session);
    ThTensor tokens = th_constant(s, TH_U8, TH_SHAPE(1, seen), text + length - seen);
    ThTensor scores = th_at(logits(gpt, s, th_cast(tokens, TH_I64)), 1, seen - 1);
    th_output(s, "chances", th_softmax(th_scale(scores, 1 / sampling->temperature)));
    TH_TRY(th_run(session, error));

    ThArray chances;
    TH_TRY(th_fetch(session, "chances", &chances, error));
    double left = th_random_uniform(gpt->seed, (uint64_t)length);
    text[length] = 1; /* a zero would end the text */
    while (text[length] < VOCABULARY - 1 && (left -= ((float *)chances.data)[text[length]]) > 0)
        text[length]++;
    return TH_OK;
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    const Sampling *sampling = settings;
    char text[MOST_BYTES + 1] = "";
    if (session->argument_count != 1 || !session->arguments[0][0])
        return th_refuse(error, "give one prompt");
    snprintf(text, sizeof text, "%s", session->arguments[0]);
    for (int64_t length = (int64_t)strlen(text); length < sampling->length; length++)
        TH_TRY(add_byte(self, sampling, session, (uint8_t *)text, length, error));
    return th_write_text(session, "sample.txt", text, error);
}

TH_MODEL_PLUGIN("old_model", Gpt, options, .summary = "A small GPT over bytes", .start = start,
                .forward = forward, .predict = predict,
                .predict_options = TH_OPTION_TABLE(Sampling, sampling_options))
