/* miniFLUX: dual-stream blocks, in which text and video have their own weights, then single-stream
 * blocks. Every norm and gate is modulated by the sample's time and pooled text. */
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

/* ---- Attention ---- */

typedef struct Names {
    const char *norm, *q, *k, *v, *norm_q, *norm_k, *out, *feed_forward;
} Names;

static const Names video_names = {"norm1",  "to_q",   "to_k",     "to_v",
                                  "norm_q", "norm_k", "to_out.0", "ff"};
static const Names text_names = {"norm1_context", "add_q_proj",   "add_k_proj", "add_v_proj",
                                 "norm_added_q",  "norm_added_k", "to_add_out", "ff_context"};

/* Each [tokens, heads, head width]. */
typedef struct Heads {
    ThTensor q, k, v;
} Heads;

static ThTensor project(ThScope s, const Dit *dit, ThTensor x) {
    return th_replace_axis(th_linear(s, x, dit->width), 1,
                           TH_SHAPE(dit->num_attention_heads, dit->attention_head_dim));
}

static Heads make_heads(ThScope s, const Dit *dit, const Names *names, ThTensor x) {
    Heads heads;
    heads.q =
        th_rms_norm(th_scope(s, names->norm_q), project(th_scope(s, names->q), dit, x), EPSILON);
    heads.k =
        th_rms_norm(th_scope(s, names->norm_k), project(th_scope(s, names->k), dit, x), EPSILON);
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
    const Packing *packing = &c->packing;
    Heads v = before_attention(s, c, video), t = before_attention(s, c, text);
    ThTensor joint = attend(packing, (Heads){join(packing, t.q, v.q), join(packing, t.k, v.k),
                                             join(packing, t.v, v.v)});
    after_attention(s, c, text, joint);
    after_attention(s, c, video, joint);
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

/* Its scale comes before its shift, the reverse of the blocks'. */
static ThTensor head(ThScope s, const Context *c, ThTensor joint) {
    ThTensor m = modulation(th_scope(s, "norm_out"), c, 2);
    ThTensor x = th_take(joint, 0, c->packing.target_rows);
    x = modulate(x, th_at(m, 1, 1), th_at(m, 1, 0), c->packing.target_segments);
    return th_linear_with(th_scope(s, "proj_out"), x, c->dit->in_channels, TH_ZEROS);
}

ThTensor velocity(const Dit *dit, ThScope s, const Sample *samples, const Text *prompts,
                  int64_t count) {
    Context c = {dit, pack(dit, s, samples, prompts, count)};
    c.condition = condition(th_scope(s, "time_text_embed"), dit->width,
                            time_features(s, samples, count), prompts->pooled);

    Stream text = {&text_names, .segments = c.packing.text_segments, .rows = c.packing.text_rows};
    Stream video = {&video_names, .segments = c.packing.video_segments,
                    .rows = c.packing.video_rows};
    text.x = th_linear_with(th_scope(s, "context_embedder"), prompts->tokens, dit->width,
                            TH_NORMAL(0.02));
    video.x = th_linear(th_scope(s, "x_embedder"), c.packing.patches, dit->width);
    for (int64_t i = 0; i < dit->num_layers; i++)
        dual_block(th_block(s, "transformer_blocks", i), &c, &text, &video);

    ThTensor joint = join(&c.packing, text.x, video.x);
    for (int64_t i = 0; i < dit->num_single_layers; i++)
        joint = single_block(th_block(s, "single_transformer_blocks", i), &c, joint);
    return head(s, &c, joint);
}
