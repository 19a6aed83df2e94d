/* From a prompt to a row of ids, by the steps of Transformers' tokenizers: added tokens are cut
 * out, the text between them is normalised and spelt in pieces, and the row framed and padded. */
#ifndef TEXT_ENCODERS_TOKENIZER_H
#define TEXT_ENCODERS_TOKENIZER_H

#include <jansson.h>
#include <trainhost/plugin.h>

#include "unicode.h"

enum { MOST_TOKENIZER_BYTES = 256 << 20 }; /* of each file */
#define TOO_LARGE "it is larger than the limit of 256 MiB"

typedef enum Role { ROLE_START, ROLE_END, ROLE_PAD, ROLE_UNKNOWN, ROLES } Role;

/* A text, such as "</s>", that is one token wherever it stands. */
typedef struct AddedToken {
    char *content;
    int64_t id;
    bool is_normalised; /* it is looked for after normalising, not before */
} AddedToken;

/* Ids past the capacity are dropped, which is how a long prompt is truncated. */
typedef struct Row {
    int64_t *ids, count, capacity;
} Row;

static inline void row_add(Row *row, int64_t id) {
    if (row->count < row->capacity)
        row->ids[row->count++] = id;
}

/* What is open while a tokenizer is read. A file that the folder lacks is NULL. */
typedef struct TokenizerFiles {
    const ThHost *host;
    const char *folder;
    json_t *config, *whole; /* tokenizer_config.json and tokenizer.json */
    bool has_own_file;      /* the speller's */
} TokenizerFiles;

typedef struct Tokenizer Tokenizer;

/* The part that depends on the model. Its state follows the Tokenizer in a larger struct. */
typedef struct Speller {
    const char *own_file;      /* without it, the pieces are those of tokenizer.json */
    const char *tokens[ROLES]; /* unless the files name others; NULL for a role that is not used */
    /* Fills `pieces` and its own state. */
    ThStatus (*read)(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error);
    void (*normalise)(const Tokenizer *tokenizer, Span text, Text *normal);
    ThStatus (*spell)(const Tokenizer *tokenizer, Span normal, Row *row, ThError *error);
} Speller;

struct Tokenizer {
    const Speller *speller;
    json_t *pieces; /* an object that gives the id of each; NULL if there is no tokenizer */
    AddedToken *added;
    int64_t added_count, added_capacity;
    int64_t ids[ROLES];
};

/* Reads the folder `option`. If that is NULL it reads the pretrained folder, unless that has no
 * tokenizer. Close it also after a failure. */
ThStatus tokenizer_open(Tokenizer *tokenizer, const Speller *speller, const ThHost *host,
                        const char *option, ThError *error);
void tokenizer_close(Tokenizer *tokenizer);

/* Fills `length` ids, at least 2, and tells how many of them are not padding. */
ThStatus tokenizer_encode(const Tokenizer *tokenizer, Span prompt, int64_t *ids, int64_t length,
                          int64_t *used, ThError *error);

/* ---- For spellers ---- */

/* -1 if there is no such piece. */
int64_t tokenizer_find(const Tokenizer *tokenizer, Span piece);
/* Does nothing if it is there already. With an `id` of -1 it must be one of the pieces. */
ThStatus tokenizer_add_token(Tokenizer *tokenizer, const char *content, int64_t id,
                             bool is_normalised, ThError *error);
/* -1 unless it is a whole number that can be an id. */
int64_t id_from_json(const json_t *value);
/* The JSON object in a file; NULL if there is no such file. */
ThStatus read_json_object(const char *folder, const char *name, json_t **object, ThError *error);

#endif
