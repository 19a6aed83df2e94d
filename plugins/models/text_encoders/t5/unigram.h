/* T5's tokenizer: each word is spelt in the pieces whose scores have the highest sum.
 *
 * The SentencePiece library would not do: it sums in float32 and normalises by the longest rule,
 * and so differs from Transformers on some text. */
#ifndef TEXT_ENCODERS_UNIGRAM_H
#define TEXT_ENCODERS_UNIGRAM_H

#include "../tokenizer.h"
#include "character_map.h"

typedef struct Unigram {
    Tokenizer tokenizer; /* first, so that a Tokenizer * is a Unigram * */
    CharacterMap map;
    double *scores, lowest_score;
    int64_t count, capacity, longest_piece; /* in bytes */
} Unigram;

/* As tokenizer_open and tokenizer_close. */
ThStatus unigram_open(Unigram *unigram, const ThHost *host, const char *folder, ThError *error);
void unigram_close(Unigram *unigram);

#define UNIGRAM_FILE "spiece.model"
ThStatus unigram_read(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error);

#endif
