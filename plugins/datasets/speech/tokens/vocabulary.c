#include "vocabulary.h"

#include <trainhost/text.h>

static const char *const kind_names[] = {"auto", "characters", "words", "pieces"};

void vocabulary_free(Vocabulary *vocabulary) {
    for (int64_t i = 0; i < vocabulary->count; i++)
        free(vocabulary->symbols[i].text);
    free(vocabulary->symbols);
    json_decref(vocabulary->ids);
    sentence_piece_free(vocabulary->model);
    *vocabulary = (Vocabulary){0};
}

ThStatus vocabulary_add(Vocabulary *vocabulary, const char *symbol, double score, ThError *error) {
    size_t length = strlen(symbol);
    if (length == 0 || length > MOST_SYMBOL_BYTES || strchr(symbol, '\n'))
        return th_refuse(error, "a token must have 1 to %d bytes and no line end, unlike \"%.40s\"",
                         MOST_SYMBOL_BYTES, symbol);
    if (vocabulary->count == MOST_SYMBOLS)
        return th_refuse(error, "there are more than the limit of %d tokens", MOST_SYMBOLS);
    if (json_object_get(vocabulary->ids, symbol))
        return th_refuse(error, "the token \"%s\" is listed twice", symbol);
    if (!vocabulary->ids)
        vocabulary->ids = json_object();
    char *copy = strdup(symbol);
    if (!copy ||
        !th_grow(&vocabulary->symbols, vocabulary->count, &vocabulary->capacity, sizeof(Symbol)) ||
        json_object_set_new_nocheck(vocabulary->ids, symbol, json_integer(vocabulary->count))) {
        free(copy);
        return th_out_of_memory(error);
    }
    if (!strcmp(symbol, UNKNOWN_SYMBOL))
        vocabulary->unknown = (int32_t)vocabulary->count;
    if (length == 1 && !(symbol[0] & 0x80))
        vocabulary->plain_ids[(uint8_t)symbol[0]] = (int32_t)vocabulary->count;
    vocabulary->symbols[vocabulary->count++] = (Symbol){copy, score};
    vocabulary->longest = length > vocabulary->longest ? length : vocabulary->longest;
    return TH_OK;
}

int32_t vocabulary_find(const Vocabulary *vocabulary, const char *text, size_t length) {
    json_int_t id = json_integer_value(json_object_getn(vocabulary->ids, text, length));
    return id > 0 ? (int32_t)id : NO_TOKEN; /* no text spells the blank */
}

/* A word too long to be a token is left to be unknown. `is_known` marks the bytes that are passed
 * over: the space, and ASCII characters that were seen. */
static bool collect(json_t *seen, bool is_known[UINT8_MAX + 1], int64_t kind, const char *text) {
    for (size_t length; *text; text += length) {
        length = 1;
        if (is_known[(uint8_t)*text])
            continue;
        is_known[(uint8_t)*text] = kind != TOKENS_WORDS && !(*text & 0x80);
        length = kind == TOKENS_WORDS ? strcspn(text, " ") : character_length(text);
        if (length + strlen(WORD_MARK) <= MOST_SYMBOL_BYTES &&
            !json_object_getn(seen, text, length) &&
            json_object_setn_nocheck(seen, text, length, json_null()) != 0)
            return false;
    }
    return true;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static ThStatus add_sorted(Vocabulary *vocabulary, json_t *seen, const char **units,
                           ThError *error) {
    size_t count = 0;
    for (void *at = json_object_iter(seen); at; at = json_object_iter_next(seen, at))
        units[count++] = json_object_iter_key(at);
    qsort((void *)units, count, sizeof *units, by_bytes);
    bool are_words = vocabulary->kind == TOKENS_WORDS;
    TH_TRY(vocabulary_add(vocabulary, BLANK_SYMBOL, 0, error));
    TH_TRY(vocabulary_add(vocabulary, UNKNOWN_SYMBOL, 0, error));
    if (!are_words)
        TH_TRY(vocabulary_add(vocabulary, WORD_MARK, 0, error));
    for (size_t i = 0; i < count; i++) {
        char symbol[MOST_SYMBOL_BYTES + 1];
        snprintf(symbol, sizeof symbol, "%s%s", are_words ? WORD_MARK : "", units[i]);
        TH_TRY(vocabulary_add(vocabulary, symbol, 0, error));
    }
    return TH_OK;
}

ThStatus vocabulary_build(Vocabulary *vocabulary, const char *const *texts, int64_t count,
                          ThError *error) {
    if (vocabulary->kind == TOKENS_PIECES)
        return th_refuse(error, "tokens \"pieces\" need a vocabulary: a SentencePiece model, or "
                                "its .vocab or tokens.txt");
    if (vocabulary->kind == TOKENS_AUTO)
        vocabulary->kind = TOKENS_CHARACTERS;
    json_t *seen = json_object();
    bool is_whole = seen != NULL, is_known[UINT8_MAX + 1] = {[' '] = true};
    for (int64_t i = 0; is_whole && i < count; i++)
        is_whole = !texts[i] || collect(seen, is_known, vocabulary->kind, texts[i]);
    const char **units = (const char **)calloc(json_object_size(seen) + 1, sizeof *units);
    ThStatus status =
        is_whole && units ? add_sorted(vocabulary, seen, units, error) : th_out_of_memory(error);
    free((void *)units);
    json_decref(seen);
    return status;
}

ThStatus vocabulary_from_facts(Vocabulary *vocabulary, const ThHost *host, ThError *error) {
    const char *table = host->fact(host, "tokens"), *kind = host->fact(host, "token_kind");
    if (!table)
        return TH_OK;
    vocabulary->kind = TOKENS_PIECES;
    while (kind && vocabulary->kind > TOKENS_CHARACTERS &&
           strcmp(kind, kind_names[vocabulary->kind]) != 0)
        vocabulary->kind--;
    char *copy = strdup(table);
    ThStatus status = copy ? TH_OK : th_out_of_memory(error);
    for (char *cursor = copy, *line; status == TH_OK && (line = th_next_line(&cursor));)
        status = vocabulary_add(vocabulary, line, -1, error);
    free(copy);
    return th_within("the tokens stored with the weights", status, error);
}

ThStatus vocabulary_set_facts(const Vocabulary *vocabulary, const ThHost *host, ThError *error) {
    size_t bytes = 1;
    for (int64_t i = 0; i < vocabulary->count; i++)
        bytes += strlen(vocabulary->symbols[i].text) + 1;
    char *table = calloc(bytes, 1), *end = table;
    if (!table)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < vocabulary->count; i++)
        end = stpcpy(stpcpy(end, i ? "\n" : ""), vocabulary->symbols[i].text);
    ThStatus status = host->set_fact(host, "tokens", table, error);
    free(table);
    TH_TRY(status);
    TH_TRY(host->set_fact(host, "token_kind", kind_names[vocabulary->kind], error));
    return th_set_fact_number(host, "vocab_size", (double)vocabulary->count, error);
}

int64_t vocabulary_difference(const Vocabulary *a, const Vocabulary *b) {
    int64_t shared = th_min_int(a->count, b->count);
    for (int64_t id = 0; id < shared; id++)
        if (strcmp(a->symbols[id].text, b->symbols[id].text) != 0)
            return id;
    return a->count == b->count ? NO_TOKEN : shared;
}
