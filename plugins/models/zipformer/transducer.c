#include "transducer.h"

#define EMBEDDING "decoder.embedding.weight"
#define CONTEXT "decoder.conv.weight"
#define PROJECTION "joiner.decoder_proj."
#define OUTPUT "joiner.output_linear."

static ThTensor handed_on(Module root, const char *name, ThShape shape, ThInit init) {
    ThTensor x = parameter(root, name, shape, init);
    th_output(root.scope, name, x);
    return x;
}

Transducer transducer_parameters(Module root) {
    const Zipformer *z = root.z;
    int64_t width = z->decoder_dim, joined = z->joiner_dim, tokens = z->vocab_size;
    Transducer weights = {handed_on(root, EMBEDDING, TH_SHAPE(tokens, width), TH_NORMAL(1))};
    if (z->context_size > 1)
        weights.context = handed_on(root, CONTEXT, TH_SHAPE(width, DECODER_GROUP, z->context_size),
                                    uniform_for(DECODER_GROUP * z->context_size, 1));
    weights.projection = handed_on(root, PROJECTION "weight", TH_SHAPE(joined, width),
                                   uniform_for(width, PROJECTION_SCALE));
    weights.projection_bias =
        handed_on(root, PROJECTION "bias", TH_SHAPE(joined), TH_UNIFORM(0.1 * PROJECTION_SCALE));
    weights.output =
        handed_on(root, OUTPUT "weight", TH_SHAPE(tokens, joined), uniform_for(joined, 1));
    weights.output_bias = handed_on(root, OUTPUT "bias", TH_SHAPE(tokens), uniform_for(joined, 1));
    return weights;
}

Transducer transducer_handed_on(Module root) {
    ThScope s = root.scope;
    Transducer weights = {th_input(s, EMBEDDING)};
    if (root.z->context_size > 1)
        weights.context = th_input(s, CONTEXT);
    weights.projection = th_input(s, PROJECTION "weight");
    weights.projection_bias = th_input(s, PROJECTION "bias");
    weights.output = th_input(s, OUTPUT "weight");
    weights.output_bias = th_input(s, OUTPUT "bias");
    return weights;
}

ThTensor decode(Module root, Transducer weights, ThTensor tokens, int64_t padding) {
    const Balancer limits = {0, 1, 0.5, 1, 0.05};
    Module m = part(root, "decoder");
    ThTensor blank = th_like(tokens, 0);
    ThTensor x = th_take(weights.embedding, 0, th_maximum(tokens, blank));
    x = th_mul(x, th_unsqueeze(th_less_equal(blank, tokens), -1));
    x = balance(part(m, "balancer"), x, limits);
    if (th_present(weights.context)) {
        ThWindow window = {.before = {(int32_t)padding},
                           .groups = (int32_t)(m.z->decoder_dim / DECODER_GROUP)};
        x = th_relu(th_convolve(x, weights.context, TH_NONE, window));
        x = balance(part(m, "balancer2"), x, limits);
    }
    return th_trace(m.scope, x);
}

ThTensor project_frames(Module root, ThTensor frames) {
    Module m = part(part(root, "joiner"), "encoder_proj");
    ThTensor x = scaled_linear(m, frames, m.z->joiner_dim, PROJECTION_SCALE);
    th_output(m.scope, JOINER_FRAMES, x);
    return x;
}

ThTensor project_decoded(Transducer weights, ThTensor decoded) {
    return th_affine(decoded, weights.projection, weights.projection_bias);
}

ThTensor join(Transducer weights, ThTensor frames, ThTensor decoded) {
    return th_affine(th_tanh(th_add(frames, decoded)), weights.output, weights.output_bias);
}
