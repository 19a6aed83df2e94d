/* The two published architectures: their sizes, and the keys of their config.json. */
#include "dit.h"

static const Variant variants[] = {
    [MODEL_FLUX] = {"pyramid_flux", "PyramidFluxTransformer", .num_layers = 8,
                    .num_single_layers = 16, .num_attention_heads = 30,
                    .pooled_projection_dim = 768, .patch_size = 1, .qk_epsilon = 1e-6,
                    .image_mean = -0.04, .image_deviation = 1.8726},
    [MODEL_MMDIT] = {"pyramid_mmdit", "PyramidDiffusionMMDiT", .num_layers = 24,
                     .num_single_layers = 0, .num_attention_heads = 24,
                     .pooled_projection_dim = 2048, .patch_size = PATCH, .qk_epsilon = 1e-5,
                     .image_mean = 0.1490, .image_deviation = 1.8415},
};

static ThStatus choose_by_class(Dit *dit, ThError *error) {
    for (int64_t name = MODEL_FLUX; name <= MODEL_MMDIT; name++) {
        if (strcmp(dit->_class_name, variants[name].class_name) != 0)
            continue;
        if (dit->model_name != MODEL_AUTO && dit->model_name != name)
            return th_refuse(error, "model_name is %s, but a %s is a %s; leave model_name out",
                             variants[dit->model_name].name, dit->_class_name, variants[name].name);
        dit->model_name = name;
        return TH_OK;
    }
    return th_refuse(error,
                     "_class_name is %s, but this model is a %s or a %s; name a folder such as "
                     "diffusion_transformer_384p",
                     dit->_class_name, variants[MODEL_FLUX].class_name,
                     variants[MODEL_MMDIT].class_name);
}

/* Upstream's pipeline replaces both keys as it loads a folder, so a config.json may hold anything
 * there. Only the two together stand for another model, with a table of times among its weights. */
static ThStatus settle_time_positions(Dit *dit, ThError *error) {
    bool is_rope = dit->temp_pos_embed_type == TIME_ROPE;
    if (!is_rope && dit->add_temp_pos_embed)
        return th_refuse(error, "temp_pos_embed_type is sincos, but only rope is supported, as in "
                                "the published models");
    if (!dit->add_temp_pos_embed)
        th_message(dit->host, TH_WARNING,
                   "add_temp_pos_embed is false, but frames get rotary positions all the same, as "
                   "in Pyramid-Flow's pipeline");
    dit->temp_pos_embed_type = TIME_ROPE;
    dit->add_temp_pos_embed = true;
    return TH_OK;
}

static ThStatus settle_mmdit(Dit *dit, ThError *error) {
    if (dit->num_single_layers != 0)
        return th_refuse(error, "num_single_layers must be 0: pyramid_mmdit has no such blocks");
    if (dit->width % 4 != 0)
        return th_refuse(error,
                         "num_attention_heads times attention_head_dim is %lld, but the table of "
                         "positions needs a multiple of 4",
                         (long long)dit->width);
    settle(&dit->caption_projection_dim, dit->width);
    return settle_time_positions(dit, error);
}

ThStatus settle_variant(Dit *dit, ThError *error) {
    if (dit->_class_name)
        TH_TRY(choose_by_class(dit, error));
    if (dit->model_name == MODEL_AUTO)
        dit->model_name = MODEL_FLUX;
    const Variant *variant = dit->variant = &variants[dit->model_name];
    settle(&dit->num_layers, variant->num_layers);
    settle(&dit->num_single_layers, variant->num_single_layers);
    settle(&dit->num_attention_heads, variant->num_attention_heads);
    dit->width = dit->num_attention_heads * dit->attention_head_dim;
    if (dit->patch_size != TH_UNSET_INT && dit->patch_size != variant->patch_size)
        return th_refuse(error, "patch_size is %lld, but %s supports only %lld",
                         (long long)dit->patch_size, variant->name, (long long)variant->patch_size);
    if (dit->caption_projection_dim != TH_UNSET_INT && dit->caption_projection_dim != dit->width)
        return th_refuse(error,
                         "caption_projection_dim is %lld, but must be num_attention_heads times "
                         "attention_head_dim, %lld",
                         (long long)dit->caption_projection_dim, (long long)dit->width);
    return dit->model_name == MODEL_MMDIT ? settle_mmdit(dit, error) : TH_OK;
}

int64_t in_channels_for(const Dit *dit, int64_t channels) {
    int64_t folded = PATCH / dit->variant->patch_size;
    return channels * folded * folded;
}
