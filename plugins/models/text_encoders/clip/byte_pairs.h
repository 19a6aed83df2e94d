/* CLIP's tokenizer: a word begins as its bytes, and neighbours are merged in a learnt order. */
#ifndef TEXT_ENCODERS_BYTE_PAIRS_H
#define TEXT_ENCODERS_BYTE_PAIRS_H

#include "../tokenizer.h"

#define WORD_END "</w>"
#define START_TOKEN "<|startoftext|>"
#define END_TOKEN "<|endoftext|>"

typedef struct BytePairs {
    Tokenizer tokenizer; /* first, so that a Tokenizer * is a BytePairs * */
    json_t *ranks;       /* an object that gives the place of each "left right" among the merges */
    bool fixes_text;
} BytePairs;

/* As tokenizer_open and tokenizer_close. */
ThStatus byte_pairs_open(BytePairs *pairs, const ThHost *host, const char *folder, ThError *error);
void byte_pairs_close(BytePairs *pairs);

#define VOCABULARY_FILE "vocab.json"
ThStatus byte_pairs_read(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error);

#endif
