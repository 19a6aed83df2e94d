/* Fitting another run's weights: with other heads, or another vocabulary. */
#include "zipformer.h"

/* Everything that a head may own, with whether it has a row for each token. */
static const struct {
    const char *name;
    bool goes_by_token;
} head_tensors[] = {
    {"ctc_output.1.weight", true},         {"ctc_output.1.bias", true},
    {"decoder.embedding.weight", true},    {"decoder.conv.weight", false},
    {"joiner.encoder_proj.weight", false}, {"joiner.encoder_proj.bias", false},
    {"joiner.decoder_proj.weight", false}, {"joiner.decoder_proj.bias", false},
    {"joiner.output_linear.weight", true}, {"joiner.output_linear.bias", true},
    {"simple_am_proj.weight", true},       {"simple_am_proj.bias", true},
    {"simple_lm_proj.weight", true},       {"simple_lm_proj.bias", true},
};

static void fit_heads(ThWeights *weights) {
    th_weights_rename_prefix(weights, "attention_decoder.", NULL);
    for (int64_t i = 0; i < TH_COUNT(head_tensors); i++) {
        const char *name = head_tensors[i].name;
        ThShape has, wanted;
        if (!th_weights_wanted(weights, name, &wanted))
            th_weights_drop(weights, name);
        else if (!th_weights_find(weights, name, &has) ||
                 (head_tensors[i].goes_by_token && has.dims[0] != wanted.dims[0]))
            th_weights_start_afresh(weights, name);
    }
}

static bool is_within(const char *name, const char *module) {
    size_t length = strlen(module);
    return name && !strncmp(name, module, length) && (name[length] == '.' || !name[length]);
}

static ThStatus take_only(ThStrings modules, ThWeights *weights, ThError *error) {
    int64_t count = th_weights_count(weights);
    for (int64_t j = 0; j < modules.count; j++) {
        bool is_found = false;
        for (int64_t i = 0; i < count; i++)
            is_found |= is_within(th_weights_name(weights, i), modules.items[j]);
        if (!is_found)
            return th_refuse(error,
                             "init_modules has \"%s\", but the weights have no such module; name "
                             "one such as encoder_embed or encoder",
                             modules.items[j]);
    }
    for (int64_t i = 0; i < count; i++) {
        const char *name = th_weights_name(weights, i);
        bool is_taken = false;
        for (int64_t j = 0; j < modules.count; j++)
            is_taken |= is_within(name, modules.items[j]);
        if (name && !is_taken)
            th_weights_start_afresh(weights, name);
    }
    return TH_OK;
}

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    const Zipformer *z = self;
    if (weights->starts_training && z->init_modules.count)
        TH_TRY(take_only(z->init_modules, weights, error));
    fit_heads(weights);
    return TH_OK;
}
