#include "tokenizer.h"

int64_t tokenizer_find(const Tokenizer *tokenizer, Span piece) {
    const json_t *id = json_object_getn(tokenizer->pieces, piece.at, (size_t)span_bytes(piece));
    return id ? (int64_t)json_number_value(id) : -1;
}

/* The longest of those that begin earliest. `before` ends where it begins, or with the text. */
static const AddedToken *find_added(const Tokenizer *tokenizer, Span text, bool is_normalised,
                                    Span *before) {
    const AddedToken *found = NULL;
    for (before->at = text.at; text.at < text.end; text.at++) {
        for (int64_t i = 0; i < tokenizer->added_count; i++) {
            const AddedToken *token = &tokenizer->added[i];
            if (token->content[0] == *text.at && token->is_normalised == is_normalised &&
                span_starts_with(text, token->content) &&
                (!found || strlen(token->content) > strlen(found->content)))
                found = token;
        }
        if (found)
            break;
    }
    before->end = text.at;
    return found;
}

static ThStatus add_text(const Tokenizer *tokenizer, Span text, bool is_normalised, Row *row,
                         ThError *error);

static ThStatus add_normalised(const Tokenizer *tokenizer, Span text, Row *row, ThError *error) {
    Text normal = {0};
    tokenizer->speller->normalise(tokenizer, text, &normal);
    return text_close(&normal, add_text(tokenizer, text_span(&normal), true, row, error), error);
}

static ThStatus add_text(const Tokenizer *tokenizer, Span text, bool is_normalised, Row *row,
                         ThError *error) {
    while (text.at < text.end && row->count < row->capacity) {
        Span plain;
        const AddedToken *token = find_added(tokenizer, text, is_normalised, &plain);
        TH_TRY(is_normalised ? tokenizer->speller->spell(tokenizer, plain, row, error)
                             : add_normalised(tokenizer, plain, row, error));
        if (!token)
            break;
        row_add(row, token->id);
        text.at = plain.end + strlen(token->content);
    }
    return TH_OK;
}

ThStatus tokenizer_encode(const Tokenizer *tokenizer, Span prompt, int64_t *ids, int64_t length,
                          int64_t *used, ThError *error) {
    if (!span_is_utf8(prompt))
        return th_refuse(error, "it is not valid UTF-8; convert it to that");
    Row row = {ids, 0, length - 1};
    if (tokenizer->speller->tokens[ROLE_START])
        row_add(&row, tokenizer->ids[ROLE_START]);
    TH_TRY(add_text(tokenizer, prompt, false, &row, error));
    ids[row.count] = tokenizer->ids[ROLE_END];
    *used = row.count + 1;
    for (int64_t i = *used; i < length; i++)
        ids[i] = tokenizer->ids[ROLE_PAD];
    return TH_OK;
}
