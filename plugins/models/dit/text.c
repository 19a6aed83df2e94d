/* The prompts: features from a frozen text model, or a small encoder learned from nothing. */
#include <trainhost/random.h>

#include "dit.h"

/* ---- Stored features ---- */

typedef struct Features {
    ThTensor tokens, mask, pooled;
} Features;

static Features read_features(const Dit *dit, ThScope s, const char *prefix) {
    char names[3][64];
    snprintf(names[0], sizeof names[0], "%sprompt_embeds", prefix);
    snprintf(names[1], sizeof names[1], "%sprompt_attention_mask", prefix);
    snprintf(names[2], sizeof names[2], "%spooled_prompt_embeds", prefix);
    Features f;
    f.tokens = th_input(s, names[0]);
    f.mask = th_input(s, names[1]);
    f.pooled = th_input(s, names[2]);
    ThShape tokens = th_shape(f.tokens), mask = th_shape(f.mask), pooled = th_shape(f.pooled);
    int64_t batch = tokens.dims[0], length = tokens.dims[1];
    th_require(s,
               th_shape_equal(&tokens, &TH_SHAPE(batch, length, dit->joint_attention_dim)) &&
                   th_shape_equal(&mask, &TH_SHAPE(batch, length)) &&
                   th_shape_equal(&pooled, &TH_SHAPE(batch, dit->pooled_projection_dim)),
               "%s %s, its mask %s and %s %s do not fit a joint_attention_dim of %lld and a "
               "pooled_projection_dim of %lld",
               names[0], th_shape_text(&tokens).text, th_shape_text(&mask).text, names[2],
               th_shape_text(&pooled).text, (long long)dit->joint_attention_dim,
               (long long)dit->pooled_projection_dim);
    return f;
}

/* Padding never reaches the loss, so its tokens are dropped here instead of being masked later. */
Text text_from_features(const Dit *dit, ThScope s, const char *other, const int64_t *rows,
                        int64_t count) {
    Features sets[2];
    sets[0] = read_features(dit, s, "");
    sets[1] = other ? read_features(dit, s, other) : sets[0];
    int64_t batch = th_dim(sets[0].mask, 0), real = 0;
    int64_t *lengths = TH_SCRATCH(s, int64_t, count);
    int64_t *picks = TH_SCRATCH(
        s, int64_t, count * th_max_int(th_dim(sets[0].mask, 1), th_dim(sets[1].mask, 1)));
    for (int64_t i = 0; lengths && picks && i < count; i++) {
        bool is_other = rows[i] >= batch;
        ThTensor mask = sets[is_other].mask;
        int64_t length = th_dim(mask, 1), first = (rows[i] - is_other * batch) * length;
        for (int64_t at = first; at < first + length; at++)
            if (th_value(mask, at) != 0 || th_declaring(s)) {
                picks[real++] = is_other * th_count(sets[0].mask) + at;
                lengths[i]++;
            }
    }
    ThShape flat = TH_SHAPE(-1, dit->joint_attention_dim);
    ThTensor tokens[] = {th_reshape(sets[0].tokens, flat), th_reshape(sets[1].tokens, flat)};
    ThTensor pooled[] = {sets[0].pooled, sets[1].pooled};
    int64_t set_count = other ? 2 : 1;
    return (Text){
        th_take(th_concat(0, tokens, set_count), 0, th_constant(s, TH_I64, TH_SHAPE(real), picks)),
        th_take(th_concat(0, pooled, set_count), 0, th_constant(s, TH_I64, TH_SHAPE(count), rows)),
        lengths};
}

/* ---- Captions ---- */

/* A word is the sum of this many rows, so that two words seldom share them all. */
enum { HASHES = 2 };

static bool is_letter(unsigned char c) {
    return c >= 0x80 || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* Hashes the next word, whatever its case, and moves past it. False at the end. */
static bool next_word(const char **text, uint64_t *hash) {
    while (**text && !is_letter((unsigned char)**text))
        ++*text;
    const char *start = *text;
    for (*hash = 0; is_letter((unsigned char)**text); ++*text)
        *hash = th_random_bits(
            *hash, (unsigned char)(**text >= 'A' && **text <= 'Z' ? **text | 0x20 : **text));
    return *text > start;
}

typedef struct Words {
    int64_t *rows, *positions, *lengths, count;
    int32_t *segments;
} Words;

/* An empty caption is the one word that hashes to 0. */
static void add_caption(const Dit *dit, ThScope s, Words *words, int64_t index, const char *text) {
    uint64_t hash;
    for (int64_t at = 0; at < dit->caption_length; at++) {
        if (!next_word(&text, &hash) && at > 0 && !th_declaring(s))
            break;
        for (uint64_t i = 0; i < HASHES; i++)
            words->rows[words->count * HASHES + (int64_t)i] =
                th_random_below(hash, i, dit->caption_vocabulary);
        words->positions[words->count++] = words->lengths[index]++;
    }
    words->segments[index + 1] = (int32_t)words->count;
}

static ThTensor encoder_block(ThScope s, ThTensor x, ThTensor segments) {
    int64_t width = th_dim(x, -1), heads = width % 32 == 0 ? width / 32 : 1;
    ThTensor h = th_layer_norm(th_scope(s, "norm1"), x, 1e-6);
    x = th_add(x, th_self_attention(th_scope(s, "attn"), h, heads, (ThMask){.segments = segments}));
    h = th_layer_norm(th_scope(s, "norm2"), x, 1e-6);
    return th_add(x, th_mlp(th_scope(s, "mlp"), h, 2 * width));
}

/* The mean of each caption's tokens. */
static ThTensor pool(ThScope s, ThTensor tokens, const Words *words, int64_t count) {
    double *shares = TH_SCRATCH(s, double, count * words->count);
    for (int64_t i = 0; shares && i < count; i++)
        for (int64_t at = words->segments[i]; at < words->segments[i + 1]; at++)
            shares[i * words->count + at] = 1 / (double)words->lengths[i];
    return th_matmul(th_reals(s, TH_SHAPE(count, words->count), shares), tokens);
}

Text text_from_captions(const Dit *dit, ThScope root, const char *const *captions, int64_t count) {
    ThScope s = th_scope(root, "caption_encoder");
    int64_t most = count * dit->caption_length, width = dit->joint_attention_dim;
    Words words = {TH_SCRATCH(s, int64_t, most * HASHES), TH_SCRATCH(s, int64_t, most),
                   TH_SCRATCH(s, int64_t, count), 0, TH_SCRATCH(s, int32_t, count + 1)};
    for (int64_t i = 0; i < count && !th_failed(s); i++)
        add_caption(dit, s, &words, i, captions[i]);

    ThTensor rows = th_constant(s, TH_I64, TH_SHAPE(1, words.count, HASHES), words.rows);
    ThTensor positions = th_constant(s, TH_I64, TH_SHAPE(1, words.count), words.positions);
    ThTensor segments = th_constant(s, TH_I32, TH_SHAPE(count + 1), words.segments);
    ThTensor x = th_sum(
        th_embedding(th_scope(s, "words"), rows, dit->caption_vocabulary, width, TH_NORMAL(1)), 2);
    x = th_add(x, th_embedding(th_scope(s, "positions"), positions, dit->caption_length, width,
                               TH_NORMAL(0.1)));
    for (int64_t i = 0; i < dit->caption_layers; i++)
        x = encoder_block(th_block(s, "blocks", i), x, segments);
    x = th_squeeze(th_layer_norm(th_scope(s, "norm"), x, 1e-6), 0);
    return (Text){
        x, th_linear(th_scope(s, "pooler"), pool(s, x, &words, count), dit->pooled_projection_dim),
        words.lengths};
}
