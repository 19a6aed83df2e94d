/* The parts of an encoder layer. H is the number of heads. */
#ifndef ZIPFORMER_LAYER_H
#define ZIPFORMER_LAYER_H

#include "zipformer.h"

/* What the layers of a stack share: its sizes, and its frames at its own rate. */
typedef struct Frames {
    const Stack *stack;
    int64_t chunk;      /* the frames of a chunk; all of them if there are no chunks */
    ThTensor is_real;   /* [B, T, 1]: 0 for padding, else 1 */
    ThTensor is_hidden; /* bool [B, 1, 1 or T queries, T keys] */
    ThTensor offsets;   /* [2 T - 1, pos_dim]: the code of each offset from 1 - T on */
} Frames;

/* ---- attention.c ---- */

ThTensor encode_offsets(Module m, int64_t frames);
/* [B, H, T queries, T keys] */
ThTensor attention_weights(Module m, const Frames *frames, ThTensor x);
ThTensor self_attention(Module m, const Stack *stack, ThTensor x, ThTensor weights);
ThTensor nonlinear_attention(Module m, ThTensor x, ThTensor weights);

/* ---- convolution.c, layer.c ---- */

ThTensor convolution_module(Module m, const Frames *frames, ThTensor x);
/* For a share `skip_rate` of the utterances, the layer hands its input on. */
ThTensor encoder_layer(Module m, const Frames *frames, ThTensor input, double skip_rate);

#endif
