/* Weights from upstream's checkpoints, and as a Diffusers folder. The tensors' names are ours. */
#include <jansson.h>

#include "dit.h"

/* A checkpoint of upstream's whole pipeline has the frozen models too. */
ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)self;
    (void)error;
    th_weights_rename_prefix(weights, "vae.", NULL);
    th_weights_rename_prefix(weights, "text_encoder.", NULL);
    th_weights_rename_prefix(weights, "dit.", "");
    return TH_OK;
}

/* A key of config.json, and the option of that name. */
#define WHOLE(option) #option, (json_int_t)dit->option
#define FLAG(option) #option, dit->option

static json_t *describe_flux(const Dit *dit) {
    const int64_t *axes = dit->axes_dims_rope.items;
    return json_pack("{s:I, s:[I,I,I]}", WHOLE(num_single_layers), "axes_dims_rope",
                     (json_int_t)axes[0], (json_int_t)axes[1], (json_int_t)axes[2]);
}

static json_t *describe_mmdit(const Dit *dit) {
    return json_pack("{s:I, s:I, s:I, s:s, s:s, s:s, s:b}", WHOLE(caption_projection_dim),
                     WHOLE(sample_size), WHOLE(pos_embed_max_size), "qk_norm", "rms_norm",
                     "pos_embed_type", "sincos", "temp_pos_embed_type", "rope",
                     FLAG(add_temp_pos_embed));
}

/* NULL without memory. */
static json_t *describe(const Dit *dit) {
    json_t *config = json_pack(
        "{s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:b, s:b, s:b}", "_class_name",
        dit->variant->class_name, "patch_size", (json_int_t)dit->variant->patch_size,
        WHOLE(in_channels), WHOLE(num_layers), WHOLE(num_attention_heads),
        WHOLE(attention_head_dim), WHOLE(joint_attention_dim), WHOLE(pooled_projection_dim),
        FLAG(use_temporal_causal), FLAG(interp_condition_pos), "use_flash_attn", false);
    json_t *own = dit->model_name == MODEL_FLUX ? describe_flux(dit) : describe_mmdit(dit);
    if (json_object_update_new(config, own) == 0)
        return config;
    json_decref(config);
    return NULL;
}

/* The transformer's class reads these from config.json, but the pipeline passes its own. */
static void warn_of_pipeline(const Dit *dit) {
    static const int64_t usual_axes[] = {16, 24, 24};
    if (dit->model_name == MODEL_FLUX &&
        memcmp(dit->axes_dims_rope.items, usual_axes, sizeof usual_axes) != 0)
        th_message(dit->host, TH_WARNING,
                   "Pyramid-Flow's pipeline always takes axes_dims_rope as [16, 24, 24]; load this "
                   "folder with %s.from_pretrained instead",
                   dit->variant->class_name);
    if (!dit->use_temporal_causal || (dit->model_name == MODEL_MMDIT && !dit->interp_condition_pos))
        th_message(dit->host, TH_WARNING,
                   "Pyramid-Flow's pipeline does not read use_temporal_causal and "
                   "interp_condition_pos from config.json; pass them to it as they are there");
}

ThStatus export_weights(const void *self, const char *format, ThWeights *weights, ThError *error) {
    const Dit *dit = self;
    if (dit->text == TEXT_CAPTIONS)
        return th_refuse(error,
                         "--format %s has no place for the caption encoder that this model "
                         "learned; use --format upstream",
                         format);
    char text[2048] = "";
    json_t *config = describe(dit);
    size_t length = json_dumpb(config, text, sizeof text - 2, JSON_INDENT(2) | JSON_SORT_KEYS);
    json_decref(config);
    if (length == 0 || length > sizeof text - 2)
        return th_out_of_memory(error);
    text[length] = '\n';
    th_weights_attach(weights, "config.json", text);
    warn_of_pipeline(dit);
    return TH_OK;
}
