/* CLIP's pieces and merges, from vocab.json and merges.txt or from tokenizer.json. */
#include <trainhost/text.h>
#include <trainhost/weights.h>

#include "byte_pairs.h"

#define MERGES_FILE "merges.txt"
static ThStatus take_pieces(BytePairs *pairs, json_t *vocabulary, ThError *error) {
    const char *piece;
    json_t *id;
    if (!json_object_size(vocabulary))
        return th_refuse(error, "it is not a vocabulary of byte pairs, as CLIP's tokenizer has");
    json_object_foreach(vocabulary, piece, id) {
        if (id_from_json(id) < 0)
            return th_refuse(error, "the piece \"%s\" has no id; fetch it again", piece);
    }
    json_decref(pairs->tokenizer.pieces);
    pairs->tokenizer.pieces = json_incref(vocabulary);
    return TH_OK;
}

/* `merge` is "left right". */
static ThStatus add_merge(BytePairs *pairs, const char *merge, int64_t rank, ThError *error) {
    const Tokenizer *tokenizer = &pairs->tokenizer;
    const char *gap = strchr(merge, ' ');
    if (!gap || strchr(gap + 1, ' '))
        return th_refuse(error, "\"%.80s\" is not two pieces; fetch it again", merge);
    Span left = {merge, gap}, right = span_of(gap + 1);
    Text both = {0};
    text_add(&both, left);
    text_add(&both, right);
    bool is_known = tokenizer_find(tokenizer, left) >= 0 && tokenizer_find(tokenizer, right) >= 0 &&
                    tokenizer_find(tokenizer, text_span(&both)) >= 0;
    TH_TRY(text_close(&both, TH_OK, error));
    if (!is_known)
        return th_refuse(error,
                         "the vocabulary lacks the pieces of the merge \"%.80s\"; take all of the "
                         "tokenizer's files from one model",
                         merge);
    return json_object_set_new_nocheck(pairs->ranks, merge, json_integer(rank)) == 0
               ? TH_OK
               : th_out_of_memory(error);
}

static ThStatus add_lines(BytePairs *pairs, char *text, ThError *error) {
    const char *line;
    for (long long number = 1; (line = th_next_line(&text)); number++) {
        if (!line[0] || (number == 1 && th_starts_with(line, "#version")))
            continue;
        ThStatus status = add_merge(pairs, line, number, error);
        if (status != TH_OK)
            return th_within(th_name(MERGES_FILE ", line %lld", number).text, status, error);
    }
    return TH_OK;
}

static ThStatus read_merges(BytePairs *pairs, const TokenizerFiles *files, ThError *error) {
    char *path = th_text_format("%s/" MERGES_FILE, files->folder), *text;
    if (!path)
        return th_out_of_memory(error);
    ThStatus status = files->host->read_text(files->host, path, MOST_TOKENIZER_BYTES, &text, error);
    free(path);
    TH_TRY(status);
    status = add_lines(pairs, text, error);
    files->host->free_text(files->host, text);
    return status;
}

/* Every piece but a byte or a token such as <unk> is made by a merge. Transformers takes a list
 * that lacks some, so this only warns. */
static void warn_if_cut_short(const BytePairs *pairs, const TokenizerFiles *files) {
    int64_t made = 0, merges = (int64_t)json_object_size(pairs->ranks);
    const char *piece;
    json_t *id;
    json_object_foreach(pairs->tokenizer.pieces, piece, id) {
        Span rest = span_of(piece);
        made += span_next(&rest) != '<' && rest.at[0] && strcmp(rest.at, WORD_END) != 0;
    }
    if (merges < made)
        th_message(files->host, TH_WARNING,
                   "%s/" MERGES_FILE " has %lld merges, but " VOCABULARY_FILE " has %lld pieces "
                   "that need one; if it is cut short, fetch it again",
                   files->folder, (long long)merges, (long long)made);
}

static ThStatus read_own_files(BytePairs *pairs, const TokenizerFiles *files, ThError *error) {
    json_t *vocabulary;
    ThStatus status = read_json_object(files->folder, VOCABULARY_FILE, &vocabulary, error);
    if (status == TH_OK)
        status = th_within(VOCABULARY_FILE, take_pieces(pairs, vocabulary, error), error);
    json_decref(vocabulary);
    TH_TRY(status);
    TH_TRY(read_merges(pairs, files, error));
    warn_if_cut_short(pairs, files);
    return TH_OK;
}

/* A merge is "left right", or a list of the two. */
static ThStatus read_whole(BytePairs *pairs, const json_t *model, ThError *error) {
    const json_t *merges = json_object_get(model, "merges");
    TH_TRY(take_pieces(pairs, json_object_get(model, "vocab"), error));
    if (!json_is_array(merges))
        return th_refuse(error, "it has no list of merges, as CLIP's tokenizer has");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        json_t *entry = json_array_get(merges, i);
        const char *merge = json_string_value(entry), *left, *right;
        if (!merge && json_unpack(entry, "[ss!]", &left, &right) != 0)
            return th_refuse(error, "merge %zu is not two pieces; fetch it again", i);
        TH_TRY(add_merge(pairs, merge ? merge : th_name("%s %s", left, right).text, (int64_t)i,
                         error));
    }
    return TH_OK;
}

ThStatus byte_pairs_read(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error) {
    BytePairs *pairs = (BytePairs *)tokenizer;
    if (!(pairs->ranks = json_object()))
        return th_out_of_memory(error);
    if (files->has_own_file)
        return read_own_files(pairs, files, error);
    return th_within("tokenizer.json",
                     read_whole(pairs, json_object_get(files->whole, "model"), error), error);
}
