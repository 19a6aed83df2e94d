/* The table of tokens. Id 0 is the blank. Whatever the kind of token, the symbols of a transcript
 * spell it, with WORD_MARK for a space, so the table alone turns tokens back into text. */
#ifndef SPEECH_VOCABULARY_H
#define SPEECH_VOCABULARY_H

#include <jansson.h>

#include <trainhost/plugin.h>

#include "sentence_piece.h"
#include "transcript.h"

#define BLANK_SYMBOL "<blk>"
#define UNKNOWN_SYMBOL "<unk>"
#define NO_TOKEN (-1)
enum { MOST_SYMBOLS = 1 << 22, MOST_SYMBOL_BYTES = 1024 };

enum { TOKENS_AUTO, TOKENS_CHARACTERS, TOKENS_WORDS, TOKENS_PIECES };
#define TOKEN_KINDS "auto|characters|words|pieces"

typedef struct Symbol {
    char *text;
    double score; /* a word is cut into the pieces with the highest sum */
} Symbol;

/* Zero is an empty one. */
typedef struct Vocabulary {
    int64_t kind;
    Symbol *symbols;
    int64_t count, capacity;
    json_t *ids;             /* by symbol */
    int32_t plain_ids[0x80]; /* of the symbols that are one ASCII character, or 0 */
    size_t longest;          /* in bytes */
    int32_t unknown;         /* the id of UNKNOWN_SYMBOL, or 0 */
    bool has_scores;
    SentencePiece *model;
    int32_t model_shift; /* 1 if a blank was put before the model's pieces */
} Vocabulary;

/* ---- vocabulary.c ---- */

void vocabulary_free(Vocabulary *vocabulary);
ThStatus vocabulary_add(Vocabulary *vocabulary, const char *symbol, double score, ThError *error);
/* The id of the first `length` bytes; NO_TOKEN if there is none. */
int32_t vocabulary_find(const Vocabulary *vocabulary, const char *text, size_t length);
/* Of the characters or words of normalised transcripts, in the order of their bytes. */
ThStatus vocabulary_build(Vocabulary *vocabulary, const char *const *texts, int64_t count,
                          ThError *error);
/* Leaves the vocabulary empty if the host has no such facts. */
ThStatus vocabulary_from_facts(Vocabulary *vocabulary, const ThHost *host, ThError *error);
ThStatus vocabulary_set_facts(const Vocabulary *vocabulary, const ThHost *host, ThError *error);
/* The first id at which they differ; NO_TOKEN if there is none. */
int64_t vocabulary_difference(const Vocabulary *a, const Vocabulary *b);

/* ---- token_file.c ---- */

/* tokens.txt, or SentencePiece's .model or .vocab. Settles a `kind` of TOKENS_AUTO. */
ThStatus vocabulary_read(Vocabulary *vocabulary, const ThHost *host, const char *path,
                         ThError *error);

/* ---- encoding.c ---- */

typedef struct Tokens {
    int32_t *ids;
    int64_t count, capacity;
} Tokens;

/* Any thread. Appends those of a normalised transcript. What the table cannot spell becomes
 * `unknown`. */
ThStatus vocabulary_encode(const Vocabulary *vocabulary, const char *text, Tokens *tokens,
                           ThError *error);

#endif
