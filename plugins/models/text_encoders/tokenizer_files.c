/* A tokenizer's folder, as Transformers writes it: settings, and added and special tokens. */
#include <trainhost/location.h>
#include <unistd.h>

#include "tokenizer.h"

#define CONFIG "tokenizer_config.json"
#define WHOLE "tokenizer.json"
#define SPECIAL "special_tokens_map.json"
#define ADDED "added_tokens.json"

static bool has_file(const char *folder, const char *name) {
    char *path = th_text_format("%s/%s", folder, name);
    bool is_absent = path && access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
    free(path);
    return !is_absent;
}

ThStatus read_json_object(const char *folder, const char *name, json_t **object, ThError *error) {
    *object = NULL;
    if (!has_file(folder, name))
        return TH_OK;
    json_error_t problem;
    char *path = th_text_format("%s/%s", folder, name);
    if (!path)
        return th_out_of_memory(error);
    int64_t size = 0;
    ThStatus status = th_location_measure(&(ThLocation){path}, &size, error);
    if (size > MOST_TOKENIZER_BYTES)
        status = th_refuse(error, TOO_LARGE);
    if (status == TH_OK)
        *object = json_load_file(path, JSON_DECODE_INT_AS_REAL, &problem);
    free(path);
    TH_TRY(th_within(name, status, error));
    if (!*object && json_error_code(&problem) == json_error_cannot_open_file)
        return th_refuse(error, "%s", problem.text);
    if (!*object)
        return th_refuse(error, "%s is damaged at line %d (%s); fetch it again", name, problem.line,
                         problem.text);
    return json_is_object(*object)
               ? TH_OK
               : th_refuse(error, "%s is not a JSON object; fetch it again", name);
}

int64_t id_from_json(const json_t *value) {
    double id = json_number_value(value);
    return json_is_number(value) && id >= 0 && id <= INT32_MAX && id == floor(id) ? (int64_t)id
                                                                                  : -1;
}

/* ---- Added tokens ---- */

static int64_t added_id(const Tokenizer *tokenizer, const char *content) {
    for (int64_t i = 0; i < tokenizer->added_count; i++)
        if (!strcmp(tokenizer->added[i].content, content))
            return tokenizer->added[i].id;
    return -1;
}

ThStatus tokenizer_add_token(Tokenizer *tokenizer, const char *content, int64_t id,
                             bool is_normalised, ThError *error) {
    if (added_id(tokenizer, content) >= 0)
        return TH_OK;
    if (id < 0 && (id = tokenizer_find(tokenizer, span_of(content))) < 0)
        return th_refuse(error,
                         "the token \"%s\" is not in the vocabulary; take all of the tokenizer's "
                         "files from one model",
                         content);
    if (!th_grow((void *)&tokenizer->added, tokenizer->added_count, &tokenizer->added_capacity,
                 sizeof(AddedToken)))
        return th_out_of_memory(error);
    AddedToken token = {strdup(content), id, is_normalised};
    if (!token.content)
        return th_out_of_memory(error);
    tokenizer->added[tokenizer->added_count++] = token;
    return TH_OK;
}

/* An entry is a token's text, or an object that has it. */
static const char *content_of(const json_t *entry) {
    return json_string_value(json_is_object(entry) ? json_object_get(entry, "content") : entry);
}

static ThStatus add_entry(Tokenizer *tokenizer, const json_t *entry, int64_t id, ThError *error) {
    const char *content = content_of(entry);
    if (!content || !content[0])
        return th_refuse(error, "a token has no text; fetch the file again");
    if (json_is_true(json_object_get(entry, "single_word")))
        return th_refuse(error, "the token \"%s\" has \"single_word\", which is not supported",
                         content);
    return tokenizer_add_token(tokenizer, content, id,
                               json_is_true(json_object_get(entry, "normalized")), error);
}

static ThStatus add_numbered_entries(Tokenizer *tokenizer, json_t *decoder, ThError *error) {
    const char *key;
    json_t *entry;
    json_object_foreach(decoder, key, entry) {
        char *end;
        int64_t id = strtoll(key, &end, 10);
        if (*end || end == key || id < 0)
            return th_refuse(error, "\"%s\" is not a token's id; fetch the file again", key);
        TH_TRY(add_entry(tokenizer, entry, id, error));
    }
    return TH_OK;
}

static ThStatus add_listed_entries(Tokenizer *tokenizer, const json_t *list, ThError *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        TH_TRY(add_entry(tokenizer, entry, id_from_json(json_object_get(entry, "id")), error));
    }
    return TH_OK;
}

static ThStatus add_named_ids(Tokenizer *tokenizer, json_t *ids, ThError *error) {
    const char *content;
    json_t *id;
    json_object_foreach(ids, content, id) {
        if (id_from_json(id) < 0)
            return th_refuse(error, "the token \"%s\" has no id; fetch the file again", content);
        TH_TRY(tokenizer_add_token(tokenizer, content, id_from_json(id), true, error));
    }
    return TH_OK;
}

static ThStatus add_special_tokens(Tokenizer *tokenizer, const json_t *config, ThError *error) {
    static const char *const keys[ROLES] = {"bos_token", "eos_token", "pad_token", "unk_token"};
    for (int role = 0; role < ROLES; role++) {
        const json_t *entry = json_object_get(config, keys[role]);
        const char *content = tokenizer->speller->tokens[role];
        if (!content)
            continue;
        TH_TRY(th_within(keys[role],
                         entry ? add_entry(tokenizer, entry, -1, error)
                               : tokenizer_add_token(tokenizer, content, -1, false, error),
                         error));
        tokenizer->ids[role] = added_id(tokenizer, entry ? content_of(entry) : content);
    }
    static const char *const lists[] = {"additional_special_tokens", "extra_special_tokens"};
    for (int64_t i = 0; i < TH_COUNT(lists); i++)
        TH_TRY(th_within(lists[i],
                         add_listed_entries(tokenizer, json_object_get(config, lists[i]), error),
                         error));
    return TH_OK;
}

/* Transformers reads these two files only if the config does not list the added tokens. */
static ThStatus read_older_files(Tokenizer *tokenizer, TokenizerFiles *files, ThError *error) {
    json_t *added = NULL, *special = NULL;
    ThStatus status = read_json_object(files->folder, ADDED, &added, error);
    if (status == TH_OK)
        status = th_within(ADDED, add_named_ids(tokenizer, added, error), error);
    if (status == TH_OK)
        status = read_json_object(files->folder, SPECIAL, &special, error);
    if (status == TH_OK && special && json_object_update(files->config, special) != 0)
        status = th_out_of_memory(error);
    json_decref(added);
    json_decref(special);
    return status;
}

static ThStatus normalise_added_tokens(Tokenizer *tokenizer, ThError *error) {
    for (int64_t i = 0; i < tokenizer->added_count; i++) {
        AddedToken *token = &tokenizer->added[i];
        if (!token->is_normalised)
            continue;
        Text normal = {0};
        tokenizer->speller->normalise(tokenizer, span_of(token->content), &normal);
        text_add_character(&normal, 0);
        if (normal.is_cut)
            return text_close(&normal, TH_OK, error);
        free(token->content);
        token->content = normal.bytes;
    }
    return TH_OK;
}

/* ---- The folder ---- */

/* Jansson reads a value of another type as empty, which would drop tokens without a word. */
static ThStatus check_type(const json_t *object, const char *key, json_type type, ThError *error) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list", [JSON_STRING] = "a string"};
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_null(value) && json_typeof(value) != type)
        return th_refuse(error, "%s must be %s; fetch the file again", key, names[type]);
    return TH_OK;
}

static ThStatus check_settings(const json_t *config, ThError *error) {
    TH_TRY(check_type(config, "added_tokens_decoder", JSON_OBJECT, error));
    TH_TRY(check_type(config, "additional_special_tokens", JSON_ARRAY, error));
    static const char *const sides[] = {"padding_side", "truncation_side"};
    for (int64_t i = 0; i < TH_COUNT(sides); i++) {
        TH_TRY(check_type(config, sides[i], JSON_STRING, error));
        const char *side = json_string_value(json_object_get(config, sides[i]));
        if (side && strcmp(side, "right") != 0)
            return th_refuse(error, "%s is \"%s\", but only \"right\" is supported", sides[i],
                             side);
    }
    if (json_is_true(json_object_get(config, "split_special_tokens")))
        return th_refuse(error, "split_special_tokens is true, but only false is supported");
    return TH_OK;
}

static ThStatus read_files(Tokenizer *tokenizer, TokenizerFiles *files, ThError *error) {
    TH_TRY(read_json_object(files->folder, CONFIG, &files->config, error));
    if (!files->config && !(files->config = json_object()))
        return th_out_of_memory(error);
    TH_TRY(th_within(CONFIG, check_settings(files->config, error), error));
    TH_TRY(read_json_object(files->folder, WHOLE, &files->whole, error));
    TH_TRY(th_within(WHOLE, check_type(files->whole, "added_tokens", JSON_ARRAY, error), error));

    json_t *decoder = json_object_get(files->config, "added_tokens_decoder");
    const json_t *listed = json_object_get(files->whole, "added_tokens");
    TH_TRY(tokenizer->speller->read(tokenizer, files, error));
    TH_TRY(th_within(CONFIG, add_numbered_entries(tokenizer, decoder, error), error));
    TH_TRY(th_within(WHOLE, add_listed_entries(tokenizer, listed, error), error));
    if (!json_is_object(decoder))
        TH_TRY(read_older_files(tokenizer, files, error));
    bool has_map = !json_is_object(decoder) && has_file(files->folder, SPECIAL);
    TH_TRY(th_within(has_map ? SPECIAL " or " CONFIG : CONFIG,
                     add_special_tokens(tokenizer, files->config, error), error));
    return normalise_added_tokens(tokenizer, error);
}

ThStatus tokenizer_open(Tokenizer *tokenizer, const Speller *speller, const ThHost *host,
                        const char *option, ThError *error) {
    const char *folder = option ? option : host->fact(host, "pretrained");
    *tokenizer = (Tokenizer){.speller = speller};
    TokenizerFiles files = {host, folder,
                            .has_own_file = folder && has_file(folder, speller->own_file)};
    if (!folder || (!files.has_own_file && !has_file(folder, WHOLE)))
        return option ? th_refuse(error,
                                  "tokenizer: there is neither %s nor " WHOLE " in %s; give the "
                                  "folder that has one",
                                  speller->own_file, option)
                      : TH_OK;
    if (!(tokenizer->pieces = json_object()))
        return th_out_of_memory(error);
    ThStatus status = th_within(folder, read_files(tokenizer, &files, error), error);
    json_decref(files.config);
    json_decref(files.whole);
    return status;
}

void tokenizer_close(Tokenizer *tokenizer) {
    for (int64_t i = 0; i < tokenizer->added_count; i++)
        free(tokenizer->added[i].content);
    free(tokenizer->added);
    json_decref(tokenizer->pieces);
}
