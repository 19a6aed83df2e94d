/* What the text encoders share: their inputs, and `predict`. */
#ifndef TEXT_ENCODERS_ENCODER_H
#define TEXT_ENCODERS_ENCODER_H

#include <trainhost/model.h>
#include <trainhost/nn.h>

#include "tokenizer.h"

enum { MOST_SIZE = 16777216, MOST_LAYERS = 1000, MOST_LENGTH = 8192 };
#define SIZE "[1, 16777216]"
#define LAYERS "[1, 1000]"
#define LENGTH "[2, 8192]"

typedef struct Prediction {
    int64_t max_length;
} Prediction;

typedef struct Encoder {
    const void *model;
    /* Records the network and its outputs. `mask` may be absent. */
    void (*encode)(const void *model, ThScope s, ThTensor ids, ThTensor mask);
    const Tokenizer *tokenizer;
    int64_t vocab_size, max_length;
    bool masks_padding;         /* of prompts that come as text */
    const char *const *outputs; /* those of `encode`; NULL after the last */
} Encoder;

/* Encodes the batch's "text" or "input_ids", or else the command line's prompts. */
ThStatus encoder_predict(const Encoder *encoder, ThSession *session, ThError *error);

void encoder_expect_ids(ThInputList *list, int64_t length);
/* Records a mistake unless both are [prompts, tokens]. */
bool encoder_check_ids(ThScope s, ThTensor ids, ThTensor mask);
/* To be added to the scores of attention: [prompts, 1, 1, tokens]. */
ThTensor encoder_padding_bias(ThScope s, ThTensor mask);

#endif
