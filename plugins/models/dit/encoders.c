#include "encoders.h"

#include <trainhost/random.h>
#include <unistd.h>

ThName encoders_folder(const Dit *dit) {
    const char *own = dit->host->fact(dit->host, "pretrained");
    const char *slash = own ? strrchr(own, '/') : NULL;
    return dit->encoders ? th_name("%s", dit->encoders)
           : slash       ? th_name("%.*s", (int)(slash - own), own)
                         : th_name("%s", "");
}

static ThStatus open_part(const Dit *dit, const char *plugin, const char *part, ThStrings settings,
                          ThFrozen **model, ThError *error) {
    ThName root = encoders_folder(dit), folder = th_name("%s/%s", root.text, part);
    if (!root.text[0])
        return th_refuse(error, "the text encoders and the VAE are needed: name their folder as "
                                "model.pretrained, or as model.encoders");
    if (access(folder.text, F_OK) != 0)
        return th_refuse(error,
                         "there is no %s; name the published folder that has %s as model.encoders",
                         folder.text, part);
    return th_frozen_open(dit->host, (ThFrozenSource){.plugin = plugin, folder.text, settings},
                          model, error);
}

static ThStatus find_result(const ThFrozen *model, const char *name, ThArray *array,
                            ThError *error) {
    const ThArray *found = th_batch_find(model->results, name);
    if (!found)
        return th_refuse(error, "an encoder gives no \"%s\", so it belongs to another model", name);
    *array = *found;
    return TH_OK;
}

/* ---- Text ---- */

static ThStatus open_text_encoder(const Dit *dit, const char *plugin, int number, ThFrozen **model,
                                  ThError *error) {
    ThName suffix = number > 1 ? th_name("_%d", number) : th_name("%s", "");
    ThName tokenizer =
        th_name("model.tokenizer=%s/tokenizer%s", encoders_folder(dit).text, suffix.text);
    return open_part(dit, plugin, th_name("text_encoder%s", suffix.text).text,
                     (ThStrings){1, (const char *[]){tokenizer.text}}, model, error);
}

ThStatus text_encoders_open(TextEncoders *encoders, const Dit *dit, ThError *error) {
    int clips = dit->model_name == MODEL_MMDIT ? 2 : 1;
    *encoders = (TextEncoders){0};
    for (int i = 0; i < clips; i++)
        TH_TRY(open_text_encoder(dit, "clip", i + 1, &encoders->clips[i], error));
    return open_text_encoder(dit, "t5", clips + 1, &encoders->t5, error);
}

void text_encoders_close(TextEncoders *encoders) {
    th_frozen_close(&encoders->t5);
    th_frozen_close(&encoders->clips[0]);
    th_frozen_close(&encoders->clips[1]);
}

static ThStatus read_prompts(ThFrozen *encoder, ThStrings prompts, ThError *error) {
    int64_t longest = 0;
    for (int64_t i = 0; i < prompts.count; i++)
        longest = th_max_int(longest, (int64_t)strlen(prompts.items[i]));
    char *text =
        th_batch_add(encoder->inputs, "text", TH_U8, TH_SHAPE(prompts.count, longest + 1), error);
    for (int64_t i = 0; text && i < prompts.count; i++)
        memcpy(text + i * (longest + 1), prompts.items[i], strlen(prompts.items[i]));
    return text ? encoder->predict(encoder, error) : TH_FAILED;
}

/* miniFLUX takes CLIP's state at the end token. MMDiT joins two CLIPs' projections of it. */
static ThStatus add_pooled(const TextEncoders *encoders, ThStrings prompts, const char *name,
                           ThBatch *features, ThError *error) {
    ThArray parts[2] = {0};
    int64_t count = encoders->clips[1] ? 2 : 1;
    for (int64_t i = 0; i < count; i++) {
        TH_TRY(read_prompts(encoders->clips[i], prompts, error));
        TH_TRY(find_result(encoders->clips[i], count == 2 ? "text_embeds" : "pooler_output",
                           &parts[i], error));
    }
    ThShape shape = TH_SHAPE(prompts.count, parts[0].shape.dims[1] + parts[1].shape.dims[1]);
    char *to = th_batch_add(features, name, TH_F32, shape, error);
    for (int64_t i = 0; to && i < prompts.count * count; i++) {
        ThArray row = th_array_row(&parts[i % count], i / count);
        memcpy(to, row.data, (size_t)th_array_bytes(&row));
        to += th_array_bytes(&row);
    }
    return to ? TH_OK : TH_FAILED;
}

ThStatus text_encoders_run(const TextEncoders *encoders, const Dit *dit, ThStrings prompts,
                           FeatureNames names, ThBatch *features, ThError *error) {
    ThArray tokens, mask;
    TH_TRY(read_prompts(encoders->t5, prompts, error));
    TH_TRY(find_result(encoders->t5, "last_hidden_state", &tokens, error));
    TH_TRY(find_result(encoders->t5, "attention_mask", &mask, error));
    TH_TRY(th_batch_add_copy(features, names.tokens, tokens, tokens.shape, error));
    TH_TRY(th_batch_add_copy(features, names.mask, mask, mask.shape, error));
    TH_TRY(add_pooled(encoders, prompts, names.pooled, features, error));
    int64_t pooled = th_batch_find(features, names.pooled)->shape.dims[1];
    if (tokens.shape.dims[2] != dit->joint_attention_dim || pooled != dit->pooled_projection_dim)
        return th_refuse(error,
                         "the text encoders in %s give widths of %lld and %lld, but "
                         "joint_attention_dim is %lld and pooled_projection_dim %lld",
                         encoders_folder(dit).text, (long long)tokens.shape.dims[2],
                         (long long)pooled, (long long)dit->joint_attention_dim,
                         (long long)dit->pooled_projection_dim);
    return TH_OK;
}

/* ---- Frames ---- */

ThStatus vae_open(const Dit *dit, const char *part, ThFrozen **vae, ThError *error) {
    int64_t multiple = (int64_t)4 * VAE_SCALE; /* tiles overlap by a quarter */
    if (dit->vae_tile != TH_UNSET_INT && dit->vae_tile % multiple != 0)
        return th_refuse(error, "model.vae_tile must be a multiple of %lld", (long long)multiple);
    ThName parts = th_name("model.parts=%s", part);
    ThName tile = th_name("predict.tile_size=%lld", (long long)dit->vae_tile);
    const char *settings[] = {parts.text, dit->vae_tile == TH_UNSET_INT ? NULL : tile.text};
    return open_part(dit, "video_vae", "causal_video_vae",
                     (ThStrings){TH_COUNT(settings), settings}, vae, error);
}

ThStatus vae_encode(ThFrozen *vae, ThArray clip, uint64_t key, const char *name, ThBatch *latents,
                    ThError *error) {
    int64_t *sizes = clip.shape.dims;
    sizes[0] -= (sizes[0] - 1) % VAE_SCALE;
    TH_TRY(th_batch_add_copy(vae->inputs, "video", clip,
                             TH_SHAPE(1, sizes[0], sizes[1], sizes[2], 3), error));
    TH_TRY(vae->predict(vae, error));
    ThArray mean, log_variance;
    TH_TRY(find_result(vae, "mean", &mean, error));
    TH_TRY(find_result(vae, "log_variance", &log_variance, error));
    const float *means = mean.data, *logs = log_variance.data;
    float *drawn = th_batch_add(latents, name, TH_F32, mean.shape, error);
    for (int64_t i = 0, count = th_shape_count(&mean.shape); drawn && i < count; i++) {
        drawn[i] = (float)(means[i] + exp(0.5 * logs[i]) * th_random_normal(key, (uint64_t)i));
        if (!isfinite(drawn[i]))
            return th_fail(error,
                           "the VAE gave a value that is not finite; its weights may be damaged");
    }
    return drawn ? TH_OK : TH_FAILED;
}

ThStatus vae_decode(ThFrozen *vae, ThArray latents, ThArray *clips, ThError *error) {
    TH_TRY(th_batch_add_copy(vae->inputs, "latents", latents, latents.shape, error));
    TH_TRY(vae->predict(vae, error));
    return find_result(vae, "video", clips, error);
}
