/* From a transcript to its tokens. */
#include <trainhost/text.h>

#include "vocabulary.h"

#define UNKNOWN_SCORE (-1e4)

static bool push(Tokens *tokens, int32_t id) {
    if (tokens->count == tokens->capacity &&
        !th_grow(&tokens->ids, tokens->count, &tokens->capacity, sizeof id))
        return false;
    tokens->ids[tokens->count++] = id;
    return true;
}

static int32_t find_or_unknown(const Vocabulary *vocabulary, const char *text, size_t length) {
    int32_t id = vocabulary_find(vocabulary, text, length);
    return id == NO_TOKEN ? vocabulary->unknown : id;
}

/* A table with no symbol for a space, as for Chinese, drops spaces. */
static bool encode_characters(const Vocabulary *vocabulary, const char *text, Tokens *tokens) {
    int32_t space = vocabulary_find(vocabulary, WORD_MARK, strlen(WORD_MARK));
    for (size_t length; *text; text += length) {
        int32_t id = *text & 0x80 ? 0 : vocabulary->plain_ids[(uint8_t)*text];
        id = *text == ' ' ? space : id;
        length = id ? 1 : character_length(text);
        if (!id)
            id = find_or_unknown(vocabulary, text, length);
        if (id != NO_TOKEN && !push(tokens, id))
            return false;
    }
    return true;
}

/* The best way to spell a word from one of its bytes on: its first piece, and the total. */
typedef struct Step {
    double score;
    int32_t id;
    size_t length;
} Step;

static Step best_step(const Vocabulary *vocabulary, const char *rest, const Step *steps) {
    size_t first = character_length(rest);
    Step best = {UNKNOWN_SCORE + steps[first].score, vocabulary->unknown, first};
    for (size_t length = first; length <= vocabulary->longest;
         length += character_length(rest + length)) {
        int32_t id = vocabulary_find(vocabulary, rest, length);
        if (id != NO_TOKEN && vocabulary->symbols[id].score + steps[length].score >= best.score)
            best = (Step){vocabulary->symbols[id].score + steps[length].score, id, length};
        if (!rest[length])
            break;
    }
    return best;
}

/* The unigram model's search. Unknown characters in a row are one token, as in SentencePiece. */
static bool encode_pieces(const Vocabulary *vocabulary, const char *word, Tokens *tokens) {
    size_t length = strlen(word);
    Step *steps = calloc(length + 1, sizeof *steps);
    bool is_whole = steps != NULL;
    for (size_t at = length; is_whole && at-- > 0;)
        steps[at] = best_step(vocabulary, word + at, steps + at);
    int32_t last = NO_TOKEN;
    for (size_t at = 0; is_whole && at < length; last = steps[at].id, at += steps[at].length)
        if (steps[at].id != vocabulary->unknown || last != vocabulary->unknown)
            is_whole = push(tokens, steps[at].id);
    free(steps);
    return is_whole;
}

static bool encode_words(const Vocabulary *vocabulary, const char *text, Tokens *tokens) {
    char *word = malloc(strlen(WORD_MARK) + strlen(text) + 1);
    bool is_whole = word != NULL;
    for (size_t length; is_whole && *(text += *text == ' '); text += length) {
        length = strcspn(text, " ");
        *(char *)mempcpy(stpcpy(word, WORD_MARK), text, length) = '\0';
        is_whole = vocabulary->kind == TOKENS_PIECES
                       ? encode_pieces(vocabulary, word, tokens)
                       : push(tokens, find_or_unknown(vocabulary, word, strlen(word)));
    }
    free(word);
    return is_whole;
}

ThStatus vocabulary_encode(const Vocabulary *vocabulary, const char *text, Tokens *tokens,
                           ThError *error) {
    bool is_whole = true;
    if (vocabulary->model) {
        int *ids;
        int64_t count;
        TH_TRY(sentence_piece_encode(vocabulary->model, text, &ids, &count, error));
        for (int64_t i = 0; is_whole && i < count; i++)
            is_whole = push(tokens, ids[i] + vocabulary->model_shift);
        free(ids);
    } else if (vocabulary->kind == TOKENS_CHARACTERS) {
        is_whole = encode_characters(vocabulary, text, tokens);
    } else {
        is_whole = encode_words(vocabulary, text, tokens);
    }
    return is_whole ? TH_OK : th_out_of_memory(error);
}
