/* The transducer's head: a decoder that sees the last few tokens, and a joiner. */
#ifndef ZIPFORMER_TRANSDUCER_H
#define ZIPFORMER_TRANSDUCER_H

#include "zipformer.h"

/* How much smaller than usual the four projections start. */
#define PROJECTION_SCALE 0.25

/* The weights that a search needs at every frame. */
typedef struct Transducer {
    ThTensor embedding;
    ThTensor context; /* absent if the context is one token */
    ThTensor projection, projection_bias;
    ThTensor output, output_bias;
} Transducer;

/* The parameters, which it also hands on to the graphs that follow in a session. */
Transducer transducer_parameters(Module root);
Transducer transducer_handed_on(Module root);

/* From tokens [B, n] to [B, n + padding - context_size + 1, decoder_dim]. The padding in front, and
 * a token of -1, stand for nothing. */
ThTensor decode(Module root, Transducer weights, ThTensor tokens, int64_t padding);

/* The joiner's two inputs, [B, ..., joiner_dim]. The first is handed on as JOINER_FRAMES. */
ThTensor project_frames(Module root, ThTensor frames);
ThTensor project_decoded(Transducer weights, ThTensor decoded);
/* The logits of the next token or the blank. */
ThTensor join(Transducer weights, ThTensor frames, ThTensor decoded);

void add_transducer_losses(Module root, Encoded encoded, Transcripts text, Shares shares);

#endif
