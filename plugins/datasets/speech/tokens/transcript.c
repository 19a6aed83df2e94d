#include "transcript.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { WORD_MARK_CODE = 0x2581, BYTE_ORDER_MARK = 0xfeff, CURLY_APOSTROPHE = 0x2019 };
enum { LETTERS = 26 };

static bool is_within(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    return utf8proc_category(code) >= first && utf8proc_category(code) <= last;
}

static bool is_space(int32_t code) {
    return code == WORD_MARK_CODE || is_within(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_CC);
}

static bool is_letter(int32_t code) {
    return is_within(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_MC);
}

static bool is_plain_letter(uint8_t code) {
    return (uint8_t)((code | ('a' - 'A')) - 'a') < LETTERS;
}

/* An apostrophe within a word is spelling, not punctuation. */
static int32_t respell(Spelling spelling, int32_t before, int32_t code, int32_t after) {
    if (spelling.drop_punctuation && is_within(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO)) {
        bool is_apostrophe = code == '\'' || code == CURLY_APOSTROPHE;
        return is_apostrophe && is_letter(before) && is_letter(after) ? '\'' : ' ';
    }
    if (spelling.letter_case == CASE_KEEP)
        return code;
    return spelling.letter_case == CASE_LOWER ? utf8proc_tolower(code) : utf8proc_toupper(code);
}

static void rewrite(const uint8_t *from, Spelling spelling, uint8_t *to) {
    const uint8_t *start = to;
    bool owes_space = false;
    for (int32_t before = ' ', code, after; *from; before = code) {
        from += utf8proc_iterate(from, -1, &code);
        utf8proc_iterate(from, -1, &after);
        int32_t spelt = respell(spelling, before, code, after);
        if (is_space(spelt)) {
            owes_space = to > start;
        } else if (spelt != BYTE_ORDER_MARK) {
            if (owes_space)
                *to++ = ' ';
            owes_space = false;
            to += utf8proc_encode_char(spelt, to);
        }
    }
    *to = '\0';
}

/* What `rewrite` does, many times faster, for ASCII that keeps its punctuation or has none but
 * apostrophes within words. False for any other text. */
static bool rewrite_plain(const uint8_t *from, Spelling spelling, uint8_t *to) {
    uint8_t changed = spelling.letter_case == CASE_LOWER ? 'A' : 'a';
    uint8_t flip = spelling.letter_case == CASE_KEEP ? 0 : 'a' - 'A';
    size_t length = 0;
    for (uint8_t before = ' ', code; (code = *from++); before = code) {
        if (code < ' ' || code > '~')
            return false;
        if (spelling.drop_punctuation && code != ' ' && !is_plain_letter(code) &&
            !(code == '\'' && is_plain_letter(before) && is_plain_letter(*from)))
            return false;
        to[length] = code ^ ((uint8_t)(code - changed) < LETTERS ? flip : 0);
        length += (code != ' ') | (before != ' ');
    }
    to[length - (length > 0 && to[length - 1] == ' ')] = '\0';
    return true;
}

ThStatus transcript_normalise(const char *text, Spelling spelling, char **normal, ThError *error) {
    if (!(*normal = malloc(strlen(text) + 1)))
        return th_out_of_memory(error);
    if (rewrite_plain((const uint8_t *)text, spelling, (uint8_t *)*normal))
        return TH_OK;
    free(*normal);
    *normal = NULL;
    uint8_t *composed;
    utf8proc_ssize_t length = utf8proc_map((const uint8_t *)text, 0, &composed,
                                           UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length < 0)
        return length == UTF8PROC_ERROR_NOMEM ? th_out_of_memory(error)
                                              : th_refuse(error, "its transcript is not UTF-8");
    /* A letter of the other case is at most half as long again. */
    if ((*normal = malloc((size_t)(length + length / 2 + 1))))
        rewrite(composed, spelling, (uint8_t *)*normal);
    free(composed);
    return *normal ? TH_OK : th_out_of_memory(error);
}
