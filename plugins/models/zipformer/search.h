/* From what the encoder has left in a session to the likeliest tokens. */
#ifndef ZIPFORMER_SEARCH_H
#define ZIPFORMER_SEARCH_H

#include "zipformer.h"

enum { HEAD_AUTO, HEAD_CTC, HEAD_TRANSDUCER };
enum { SEARCH_GREEDY, SEARCH_BEAM };

/* The config's "predict" section, which validation and `eval` follow too. */
typedef struct Decoding {
    int64_t head, search, beam;
    double blank_penalty;
    int64_t batch_size;
} Decoding;

/* Of a batch. */
typedef struct Recognised {
    int64_t utterances, room;
    int64_t *tokens; /* [utterances, room], padded with the blank */
    int64_t *lengths;
} Recognised;

/* Refuses a head that the model lacks. */
ThStatus choose_head(const Zipformer *z, const Decoding *decoding, int64_t *head, ThError *error);

/* The transducer never emits the token `unknown`, which may be -1. Call recognised_free whatever
 * the result. */
ThStatus recognise(const Zipformer *z, const Decoding *decoding, int64_t unknown,
                   ThSession *session, Recognised *result, ThError *error);
void recognised_free(Recognised *result);

#endif
