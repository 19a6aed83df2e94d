#include "byte_pairs.h"

#include "cleaning.h"

#define NO_RANK INT64_MAX

/* ---- Merging ---- */

/* The files spell each byte as a visible character: itself, or the next free one from 256 on. */
static int32_t character_of(uint8_t byte) {
    enum { DELETE = 127, NO_BREAK_SPACE = 160, SOFT_HYPHEN = 173 };
    if (byte <= ' ')
        return 256 + byte;
    if (byte >= DELETE && byte <= NO_BREAK_SPACE)
        return 256 + ' ' + 1 + byte - DELETE;
    return byte == SOFT_HYPHEN ? character_of(NO_BREAK_SPACE) + 1 : byte;
}

typedef struct Symbol {
    Span text;
    int64_t rank; /* of merging it with the next; -1 if not looked up yet */
} Symbol;

typedef struct Word {
    Text spelling, key;
    Symbol *symbols;
    int64_t count;
} Word;

static int64_t rank_at(const BytePairs *pairs, Word *word, int64_t index) {
    Symbol *symbol = &word->symbols[index];
    if (symbol->rank < 0) {
        word->key.count = 0;
        text_add(&word->key, symbol[0].text);
        text_add_character(&word->key, ' ');
        text_add(&word->key, symbol[1].text);
        Span key = text_span(&word->key);
        const json_t *rank = json_object_getn(pairs->ranks, key.at, (size_t)span_bytes(key));
        symbol->rank = rank ? json_integer_value(rank) : NO_RANK;
    }
    return symbol->rank;
}

/* Makes the earliest merge that applies, wherever it does. False if there is none. */
static bool merge_best(const BytePairs *pairs, Word *word) {
    int64_t best = NO_RANK, kept = 0;
    for (int64_t i = 0; i + 1 < word->count; i++)
        best = th_min_int(best, rank_at(pairs, word, i));
    if (best == NO_RANK)
        return false;
    for (int64_t i = 0; i < word->count; i++) {
        Symbol symbol = word->symbols[i];
        if (i + 1 < word->count && symbol.rank == best) {
            symbol = (Symbol){{symbol.text.at, word->symbols[++i].text.end}, -1};
            if (kept)
                word->symbols[kept - 1].rank = -1;
        }
        word->symbols[kept++] = symbol;
    }
    word->count = kept;
    return true;
}

static ThStatus spell_word(const BytePairs *pairs, Span bytes, Row *row, ThError *error) {
    Word word = {.count = span_bytes(bytes)};
    if (!(word.symbols = calloc((size_t)word.count + 1, sizeof(Symbol))))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < word.count; i++)
        text_add_character(&word.spelling, character_of((uint8_t)bytes.at[i]));
    text_add(&word.spelling, span_of(WORD_END));
    Span rest = text_span(&word.spelling);
    for (int64_t i = 0; i < word.count; i++) {
        const char *start = rest.at;
        span_next(&rest);
        word.symbols[i] = (Symbol){{start, i + 1 < word.count ? rest.at : rest.end}, -1};
    }
    while (merge_best(pairs, &word))
        continue;
    for (int64_t i = 0; i < word.count; i++) {
        int64_t id = tokenizer_find(&pairs->tokenizer, word.symbols[i].text);
        row_add(row, id < 0 ? pairs->tokenizer.ids[ROLE_UNKNOWN] : id);
    }
    free(word.symbols);
    return text_close(&word.spelling, text_close(&word.key, TH_OK, error), error);
}

/* ---- Words ---- */

typedef enum Kind { GAP, LETTER, DIGIT, SIGN } Kind;

static Kind kind_of(int32_t code) {
    return code < 0 || is_space(code)                                           ? GAP
           : is_in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ? LETTER
           : is_in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) ? DIGIT
                                                                                : SIGN;
}

/* Takes off the first of `starts` that the text has. */
static bool take_any(Span *text, const char *const *starts, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (span_starts_with(*text, starts[i])) {
            text->at += strlen(starts[i]);
            return true;
        }
    return false;
}

/* Takes off an English ending, one digit, or a run of letters, of signs or of white space. */
static Kind take_word(Span *text) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    if (take_any(text, endings, TH_COUNT(endings)))
        return LETTER;
    Kind kind = kind_of(span_next(text));
    for (Span ahead = *text;
         kind != DIGIT && ahead.at < ahead.end && kind_of(span_next(&ahead)) == kind;)
        *text = ahead;
    return kind;
}

static ThStatus spell_words(const BytePairs *pairs, Span text, bool finds_marks, Row *row,
                            ThError *error) {
    static const char *const marks[] = {START_TOKEN, END_TOKEN};
    while (text.at < text.end && row->count < row->capacity) {
        const char *start = text.at;
        if (!finds_marks || !take_any(&text, marks, TH_COUNT(marks))) {
            if (take_word(&text) != GAP)
                TH_TRY(spell_word(pairs, (Span){start, text.at}, row, error));
            continue;
        }
        /* It was written in capitals. Only Transformers 4 takes that for the token. */
        Span mark = {start, text.at};
        if (pairs->fixes_text && tokenizer_find(&pairs->tokenizer, mark) >= 0)
            row_add(row, tokenizer_find(&pairs->tokenizer, mark));
        else
            TH_TRY(spell_words(pairs, mark, false, row, error));
    }
    return TH_OK;
}

static ThStatus spell(const Tokenizer *tokenizer, Span text, Row *row, ThError *error) {
    return spell_words((const BytePairs *)tokenizer, text, true, row, error);
}

static void normalise(const Tokenizer *tokenizer, Span text, Text *normal) {
    clean_text(text, ((const BytePairs *)tokenizer)->fixes_text, normal);
}

ThStatus byte_pairs_open(BytePairs *pairs, const ThHost *host, const char *folder, ThError *error) {
    static const Speller speller = {VOCABULARY_FILE,
                                    {START_TOKEN, END_TOKEN, END_TOKEN, END_TOKEN},
                                    byte_pairs_read,
                                    normalise,
                                    spell};
    return tokenizer_open(&pairs->tokenizer, &speller, host, folder, error);
}

void byte_pairs_close(BytePairs *pairs) {
    tokenizer_close(&pairs->tokenizer);
    json_decref(pairs->ranks);
}
