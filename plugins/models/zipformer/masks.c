/* The devices that drop things at random. */
#include "zipformer.h"

bool is_random(Module m) {
    return m.regularizers == REGULARIZE_ALL;
}

bool happens(Module m, const char *name, double probability) {
    return is_random(m) && th_value(th_uniform(m.scope, name, TH_SCALAR_SHAPE), 0) < probability;
}

/* Made on the host: a few numbers are cheaper to send than to compute. */
ThTensor keep_utterances(Module m, const char *name, int64_t utterances, double rate) {
    if (!is_random(m) || rate == 0)
        return TH_NONE;
    ThTensor draws = th_uniform(m.scope, name, TH_SHAPE(utterances));
    float *kept = TH_SCRATCH(m.scope, float, utterances);
    for (int64_t i = 0; kept && i < utterances; i++)
        kept[i] = th_value(draws, i) < rate ? 0 : 1;
    return th_constant(m.scope, TH_F32, TH_SHAPE(utterances, 1, 1), kept);
}

ThTensor masked(ThTensor x, ThTensor kept) {
    return th_present(kept) ? th_mul(x, kept) : x;
}

ThTensor add_masked(ThTensor stream, ThTensor x, ThTensor kept) {
    if (!th_present(kept))
        return th_add(stream, x);
    ThTensor gates = th_broadcast(th_flatten(kept, 1), TH_SHAPE(th_dim(x, 0), th_dim(x, -1)));
    return th_gated_add(stream, gates, x, TH_NONE);
}

ThTensor drop_elements(Module m, ThTensor x, double rate) {
    return is_random(m) ? th_dropout(m.scope, x, rate) : x;
}

ThTensor drop_channels(Module m, ThTensor x) {
    if (!is_random(m))
        return x;
    ThTensor ones = th_broadcast(th_scalar(m.scope, 1), TH_SHAPE(th_dim(x, 0), 1, th_dim(x, -1)));
    return th_mul(x, th_dropout(m.scope, ones, scheduled(m, SCHEDULE({0, 0.3}, {20000, 0.1}))));
}
