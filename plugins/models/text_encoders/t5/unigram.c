#include "unigram.h"

enum { WORD_MARK = 0x2581 }; /* stands for the space before a word */
enum { UNKNOWN_PENALTY = 10 };

/* The best spelling of a word up to some byte, by its last piece. */
typedef struct Spelling {
    double score;
    int64_t id, bytes; /* no bytes: none has been found */
} Spelling;

static void offer(Spelling *best, Spelling other) {
    if (!best->bytes || other.score > best->score)
        *best = other;
}

static void offer_pieces(const Unigram *unigram, Span rest, Spelling *from) {
    const char *start = rest.at;
    for (bool is_first = true; rest.at - start <= unigram->longest_piece && span_next(&rest) >= 0;
         is_first = false) {
        int64_t bytes = rest.at - start;
        int64_t id = tokenizer_find(&unigram->tokenizer, (Span){start, rest.at});
        if (id >= 0)
            offer(from + bytes, (Spelling){from->score + unigram->scores[id], id, bytes});
        else if (is_first)
            offer(from + bytes, (Spelling){from->score + (unigram->lowest_score - UNKNOWN_PENALTY),
                                           unigram->tokenizer.ids[ROLE_UNKNOWN], bytes});
    }
}

static ThStatus spell_word(const Unigram *unigram, Span word, Row *row, ThError *error) {
    int64_t bytes = span_bytes(word), count = 0, unknown = unigram->tokenizer.ids[ROLE_UNKNOWN];
    Spelling *best = calloc((size_t)bytes + 1, sizeof *best);
    int64_t *backwards = calloc((size_t)bytes + 1, sizeof *backwards);
    bool has_memory = best && backwards;
    for (Span rest = word; has_memory && rest.at < rest.end; span_next(&rest))
        offer_pieces(unigram, rest, best + (rest.at - word.at));
    for (int64_t at = bytes; has_memory && at > 0; at -= best[at].bytes)
        if (best[at].id != unknown || !count || backwards[count - 1] != unknown)
            backwards[count++] = best[at].id;
    while (count)
        row_add(row, backwards[--count]);
    free(best);
    free(backwards);
    return has_memory ? TH_OK : th_out_of_memory(error);
}

static ThStatus spell(const Tokenizer *tokenizer, Span text, Row *row, ThError *error) {
    Text word = {0};
    ThStatus status = TH_OK;
    for (int32_t code = 0; code >= 0 && status == TH_OK && row->count < row->capacity;) {
        code = span_next(&text);
        bool is_gap = code < 0 || is_space(code);
        if (word.count && (is_gap || code == WORD_MARK)) {
            status = spell_word((const Unigram *)tokenizer, text_span(&word), row, error);
            word.count = 0;
        }
        if (!is_gap && !word.count && code != WORD_MARK)
            text_add_character(&word, WORD_MARK);
        if (!is_gap)
            text_add_character(&word, code);
    }
    return text_close(&word, status, error);
}

static void normalise(const Tokenizer *tokenizer, Span text, Text *normal) {
    character_map_apply(&((const Unigram *)tokenizer)->map, text, normal);
}

ThStatus unigram_open(Unigram *unigram, const ThHost *host, const char *folder, ThError *error) {
    static const Speller speller = {
        UNIGRAM_FILE, {NULL, "</s>", "<pad>", "<unk>"}, unigram_read, normalise, spell};
    return tokenizer_open(&unigram->tokenizer, &speller, host, folder, error);
}

void unigram_close(Unigram *unigram) {
    tokenizer_close(&unigram->tokenizer);
    character_map_free(&unigram->map);
    free(unigram->scores);
}
