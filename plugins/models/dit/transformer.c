/* Dual-stream blocks, in which text and video have their own weights, then in miniFLUX
 * single-stream blocks. Every norm and gate is modulated by the sample's time and pooled text. */
#include "dit.h"

static const double EPSILON = 1e-6;

/* What all the blocks of a pass share. */
typedef struct Context {
    const Dit *dit;
    Packing packing;
    ThTensor condition; /* [samples, width] */
} Context;

/* ---- Conditioning ---- */

static ThTensor embedder(ThScope s, ThTensor x, int64_t width) {
    x = th_silu(th_linear_with(th_scope(s, "linear_1"), x, width, TH_NORMAL(0.02)));
    return th_linear_with(th_scope(s, "linear_2"), x, width, TH_NORMAL(0.02));
}

static ThTensor time_features(ThScope s, const Sample *samples, int64_t count) {
    enum { FREQUENCIES = 128 };
    /* Angles reach 1000, so they are rounded to float32 just as upstream's are. */
    float *angles = TH_SCRATCH(s, float, count *FREQUENCIES);
    for (int64_t k = 0; angles && k < FREQUENCIES; k++) {
        float frequency = expf(-logf(10000) * (float)k / FREQUENCIES);
        for (int64_t i = 0; i < count; i++)
            angles[i * FREQUENCIES + k] = (float)samples[i].time * frequency;
    }
    ThTensor table = th_constant(s, TH_F32, TH_SHAPE(count, FREQUENCIES), angles);
    return th_concat(1, TH_TENSORS(th_cos(table), th_sin(table)));
}

static ThTensor condition(ThScope s, int64_t width, ThTensor times, ThTensor pooled) {
    ThTensor time = embedder(th_scope(s, "timestep_embedder"), times, width);
    ThTensor text = embedder(th_scope(s, "text_embedder"), pooled, width);
    return th_silu(th_trace(s, th_add(time, text)));
}

/* [samples, count, width]. It starts at zero, so that each block starts as the identity. */
static ThTensor modulation(ThScope s, const Context *c, int64_t count) {
    ThTensor all =
        th_linear_with(th_scope(s, "linear"), c->condition, count * c->dit->width, TH_ZEROS);
    return th_replace_axis(all, 1, TH_SHAPE(count, c->dit->width));
}

static ThTensor modulate(ThTensor x, ThTensor shift, ThTensor scale, ThTensor segments) {
    return th_normalize(
        x, (ThNorm){EPSILON, .scale = th_offset(scale, 1), .shift = shift, .segments = segments});
}

/* Where no gate follows. Its scale comes before its shift, the reverse of the blocks'. */
static ThTensor final_norm(ThScope s, const Context *c, ThTensor x, ThTensor segments) {
    ThTensor m = modulation(s, c, 2);
    return modulate(x, th_at(m, 1, 1), th_at(m, 1, 0), segments);
}

/* ---- Attention ---- */

typedef struct Names {
    const char *norm, *q, *k, *v, *norm_q, *norm_k, *out, *feed_forward;
} Names;

static const Names video_names = {"norm1",  "to_q",   "to_k",     "to_v",
                                  "norm_q", "norm_k", "to_out.0", "ff"};
static const Names text_names[] = {
    [MODEL_FLUX] = {"norm1_context", "add_q_proj", "add_k_proj", "add_v_proj", "norm_added_q",
                    "norm_added_k", "to_add_out", "ff_context"},
    [MODEL_MMDIT] = {"norm1_context", "add_q_proj", "add_k_proj", "add_v_proj", "norm_add_q",
                     "norm_add_k", "to_add_out", "ff_context"},
};

/* Each [tokens, heads, head width]. */
typedef struct Heads {
    ThTensor q, k, v;
} Heads;

static ThTensor project(ThScope s, const Dit *dit, ThTensor x) {
    return th_replace_axis(th_linear(s, x, dit->width), 1,
                           TH_SHAPE(dit->num_attention_heads, dit->attention_head_dim));
}

static Heads make_heads(ThScope s, const Dit *dit, const Names *names, ThTensor x) {
    double epsilon = dit->variant->qk_epsilon;
    Heads heads;
    heads.q =
        th_rms_norm(th_scope(s, names->norm_q), project(th_scope(s, names->q), dit, x), epsilon);
    heads.k =
        th_rms_norm(th_scope(s, names->norm_k), project(th_scope(s, names->k), dit, x), epsilon);
    heads.v = project(th_scope(s, names->v), dit, x);
    return heads;
}

static ThTensor attend(const Packing *packing, Heads heads) {
    ThTensor q = th_rope(th_unsqueeze(heads.q, 0), packing->cos, packing->sin);
    ThTensor k = th_rope(th_unsqueeze(heads.k, 0), packing->cos, packing->sin);
    return th_flatten(th_squeeze(th_attention(q, k, th_unsqueeze(heads.v, 0), packing->mask), 0),
                      1);
}

static ThTensor join(const Packing *packing, ThTensor text, ThTensor video) {
    return th_take(th_concat(0, TH_TENSORS(text, video)), 0, packing->to_joint);
}

static ThTensor attend_jointly(const Packing *packing, Heads text, Heads video) {
    return attend(packing, (Heads){join(packing, text.q, video.q), join(packing, text.k, video.k),
                                   join(packing, text.v, video.v)});
}

/* ---- Blocks ---- */

enum { SHIFT, SCALE, GATE, FF_SHIFT, FF_SCALE, FF_GATE };

typedef struct Stream {
    const Names *names;
    ThTensor x, segments, rows;
    ThTensor modulation; /* of the block under way */
} Stream;

static Heads before_attention(ThScope s, const Context *c, Stream *stream) {
    ThTensor m = stream->modulation = modulation(th_scope(s, stream->names->norm), c, 6);
    ThTensor h = modulate(stream->x, th_at(m, 1, SHIFT), th_at(m, 1, SCALE), stream->segments);
    return make_heads(th_scope(s, "attn"), c->dit, stream->names, h);
}

static void after_attention(ThScope s, const Context *c, Stream *stream, ThTensor joint) {
    ThScope out = th_scope(th_scope(s, "attn"), stream->names->out),
            ff = th_scope(s, stream->names->feed_forward);
    ThTensor m = stream->modulation;
    ThTensor h = th_linear(out, th_take(joint, 0, stream->rows), c->dit->width);
    ThTensor x = th_gated_add(stream->x, th_at(m, 1, GATE), h, stream->segments);

    h = modulate(x, th_at(m, 1, FF_SHIFT), th_at(m, 1, FF_SCALE), stream->segments);
    h = th_gelu_tanh(th_linear(th_scope(ff, "net.0.proj"), h, 4 * c->dit->width));
    h = th_linear(th_scope(ff, "net.2"), h, c->dit->width);
    stream->x = th_gated_add(x, th_at(m, 1, FF_GATE), h, stream->segments);
}

static void dual_block(ThScope s, const Context *c, Stream *text, Stream *video) {
    Heads v = before_attention(s, c, video), t = before_attention(s, c, text);
    ThTensor joint = attend_jointly(&c->packing, t, v);
    after_attention(s, c, text, joint);
    after_attention(s, c, video, joint);
    th_trace(s, video->x);
}

/* In MMDiT's last block the text is only read. It still makes queries, as upstream's does, so their
 * weights get a gradient of zero, and decay. */
static void closing_block(ThScope s, const Context *c, const Stream *text, Stream *video) {
    Heads v = before_attention(s, c, video);
    ThTensor h = final_norm(th_scope(s, text->names->norm), c, text->x, text->segments);
    Heads t = make_heads(th_scope(s, "attn"), c->dit, text->names, h);
    after_attention(s, c, video, attend_jointly(&c->packing, t, v));
    th_trace(s, video->x);
}

static ThTensor single_block(ThScope s, const Context *c, ThTensor x) {
    ThTensor m = modulation(th_scope(s, "norm"), c, 3), segments = c->packing.mask.segments;
    ThTensor h = modulate(x, th_at(m, 1, SHIFT), th_at(m, 1, SCALE), segments);
    ThTensor mixed = attend(&c->packing, make_heads(th_scope(s, "attn"), c->dit, &video_names, h));
    ThTensor hidden = th_gelu_tanh(th_linear(th_scope(s, "proj_mlp"), h, 4 * c->dit->width));
    h = th_linear(th_scope(s, "proj_out"), th_concat(1, TH_TENSORS(mixed, hidden)), c->dit->width);
    return th_trace(s, th_gated_add(x, th_at(m, 1, GATE), h, segments));
}

/* ---- The whole ---- */

/* MMDiT's is a convolution, which reads a patch channel by channel; then each gets its position. */
static ThTensor embed_with_table(ThScope s, const Context *c, const Sample *samples,
                                 int64_t count) {
    ThScope proj = th_scope(s, "proj");
    int64_t width = c->dit->width, channels = c->dit->channels;
    ThTensor weight = th_param(proj, "weight", TH_SHAPE(width, channels, PATCH, PATCH),
                               th_xavier(channels * PATCH * PATCH, width));
    ThTensor bias = th_param(proj, "bias", TH_SHAPE(width), TH_ZEROS);
    ThTensor x = th_transpose(th_replace_axis(c->packing.patches, 1, TH_SHAPE(-1, channels)), 1, 2);
    x = th_affine(th_flatten(x, 1), th_flatten(weight, 1), bias);
    return th_trace(s, th_add(x, table_positions(c->dit, s, samples, count)));
}

static ThTensor head(ThScope s, const Context *c, ThTensor joint) {
    ThTensor x = th_take(joint, 0, c->packing.target_rows);
    x = final_norm(th_scope(s, "norm_out"), c, x, c->packing.target_segments);
    return th_linear_with(th_scope(s, "proj_out"), x, c->dit->channels * PATCH * PATCH, TH_ZEROS);
}

ThTensor velocity(const Dit *dit, ThScope s, const Sample *samples, const Text *prompts,
                  int64_t count) {
    bool is_mmdit = dit->model_name == MODEL_MMDIT;
    Context c = {dit, pack(dit, s, samples, prompts, count)};
    c.condition = condition(th_scope(s, "time_text_embed"), dit->width,
                            time_features(s, samples, count), prompts->pooled);

    Stream text = {&text_names[dit->model_name], .segments = c.packing.text_segments,
                   .rows = c.packing.text_rows};
    Stream video = {&video_names, .segments = c.packing.video_segments,
                    .rows = c.packing.video_rows};
    text.x = th_linear_with(th_scope(s, "context_embedder"), prompts->tokens, dit->width,
                            TH_NORMAL(0.02));
    video.x = is_mmdit ? embed_with_table(th_scope(s, "pos_embed"), &c, samples, count)
                       : th_linear(th_scope(s, "x_embedder"), c.packing.patches, dit->width);
    for (int64_t i = 0; i < dit->num_layers; i++) {
        ThScope block = th_block(s, "transformer_blocks", i);
        if (is_mmdit && i == dit->num_layers - 1)
            closing_block(block, &c, &text, &video);
        else
            dual_block(block, &c, &text, &video);
    }

    ThTensor joint = join(&c.packing, text.x, video.x);
    for (int64_t i = 0; i < dit->num_single_layers; i++)
        joint = single_block(th_block(s, "single_transformer_blocks", i), &c, joint);
    return head(s, &c, joint);
}
