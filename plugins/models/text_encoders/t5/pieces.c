/* The pieces, scores and rules of T5's tokenizer, from spiece.model or from tokenizer.json. */
#include <trainhost/weights.h>

#include "sentence_piece.h"
#include "unigram.h"

#define NOT_UNIGRAM "it is not a unigram model without byte fallback, as T5's tokenizer is"

static ThStatus add_piece(void *context, const char *text, double score, ThError *error) {
    Unigram *unigram = context;
    if (!th_grow((void *)&unigram->scores, unigram->count, &unigram->capacity, sizeof(double)) ||
        json_object_set_new_nocheck(unigram->tokenizer.pieces, text, json_integer(unigram->count)))
        return th_out_of_memory(error);
    unigram->scores[unigram->count++] = score;
    unigram->lowest_score = fmin(unigram->lowest_score, score);
    unigram->longest_piece = th_max_int(unigram->longest_piece, (int64_t)strlen(text));
    return TH_OK;
}

/* ---- spiece.model ---- */

enum { MODEL_TRAINER = 2, MODEL_NORMALISER = 3 }; /* the numbers of fields */
enum { TRAINER_MODEL_TYPE = 3, TRAINER_BYTE_FALLBACK = 35, NORMALISER_MAP = 2 };
enum { TYPE_UNIGRAM = 1 };
enum { WIRE_NUMBER = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2 };

static uint64_t next_number(Span *bytes) {
    uint64_t number = 0;
    for (int shift = 0; bytes->at < bytes->end && shift < 64; shift += 7) {
        number |= (uint64_t)(*bytes->at & 0x7f) << shift;
        if (!(*bytes->at++ & 0x80))
            break;
    }
    return number;
}

/* The bytes of a field of a protocol buffer; none if it is absent. */
static Span find_field(Span message, uint64_t field) {
    while (message.at < message.end) {
        uint64_t key = next_number(&message), wire = key % 8;
        uint64_t size = wire == WIRE_BYTES ? next_number(&message) : wire == WIRE_64_BITS ? 8 : 4;
        const char *start = message.at;
        if (wire == WIRE_NUMBER)
            next_number(&message);
        else
            message.at = size < (uint64_t)span_bytes(message) ? start + size : message.end;
        if (key / 8 == field)
            return (Span){start, message.at};
    }
    return message;
}

static ThStatus read_rules(void *context, const char *bytes, int64_t count, ThError *error) {
    Unigram *unigram = context;
    Span model = {bytes, bytes + count}, trainer = find_field(model, MODEL_TRAINER);
    Span normaliser = find_field(model, MODEL_NORMALISER);
    Span type = find_field(trainer, TRAINER_MODEL_TYPE);
    Span byte_fallback = find_field(trainer, TRAINER_BYTE_FALLBACK);
    if (!span_bytes(normaliser)) /* the library takes a file that ends after any piece */
        return th_refuse(error, "it is cut short; fetch it again");
    if (next_number(&type) > TYPE_UNIGRAM || next_number(&byte_fallback))
        return th_refuse(error, NOT_UNIGRAM);
    text_add(&unigram->map.stored, find_field(normaliser, NORMALISER_MAP));
    return character_map_index(&unigram->map, error);
}

/* The sentinels of T5's training follow the pieces, from the highest down. */
static ThStatus add_sentinels(Unigram *unigram, const json_t *config, ThError *error) {
    enum { USUAL = 100, MOST = 10000 };
    const json_t *given = json_object_get(config, "extra_ids");
    int64_t count = given ? id_from_json(given) : USUAL;
    if (count < 0 || count > MOST)
        return th_refuse(error, "tokenizer_config.json: extra_ids must lie in [0, %d]", MOST);
    while (count--) {
        ThName name = th_name("<extra_id_%lld>", (long long)count);
        TH_TRY(add_piece(unigram, name.text, 0, error));
        TH_TRY(tokenizer_add_token(&unigram->tokenizer, name.text, -1, false, error));
    }
    return TH_OK;
}

static ThStatus read_model(Unigram *unigram, const TokenizerFiles *files, ThError *error) {
    char *path = th_text_format("%s/" UNIGRAM_FILE, files->folder);
    if (!path)
        return th_out_of_memory(error);
    ThStatus status =
        sentence_piece_visit(path, &(ModelVisitor){unigram, add_piece, read_rules}, error);
    free(path);
    TH_TRY(th_within(UNIGRAM_FILE, status, error));
    return add_sentinels(unigram, files->config, error);
}

/* ---- tokenizer.json ---- */

static void add_from_base64(Text *bytes, const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0;
    for (int count = 0; text && *text && strchr(digits, *text); text++) {
        bits = (bits & 0xff) << 6 | (uint32_t)(strchr(digits, *text) - digits);
        if ((count += 6) >= 8) {
            char byte = (char)(bits >> (count -= 8));
            text_add(bytes, (Span){&byte, &byte + 1});
        }
    }
}

/* A normaliser is one step or a list of them. Transformers takes only this one from T5's file. */
static const char *find_stored_map(const json_t *normaliser) {
    const json_t *steps = json_object_get(normaliser, "normalizers");
    const char *map = json_string_value(json_object_get(normaliser, "precompiled_charsmap"));
    for (size_t i = 0; !map && i < json_array_size(steps); i++)
        map = find_stored_map(json_array_get(steps, i));
    return map;
}

static ThStatus read_whole(Unigram *unigram, const json_t *whole, ThError *error) {
    const json_t *model = json_object_get(whole, "model"), *list = json_object_get(model, "vocab");
    if (!json_array_size(list) || json_is_true(json_object_get(model, "byte_fallback")))
        return th_refuse(error, NOT_UNIGRAM);
    for (size_t id = 0; id < json_array_size(list); id++) {
        const char *text;
        double score;
        if (json_unpack(json_array_get(list, id), "[sF]", &text, &score) != 0)
            return th_refuse(error, "piece %zu is not a text and a score; fetch it again", id);
        TH_TRY(add_piece(unigram, text, score, error));
    }
    add_from_base64(&unigram->map.stored, find_stored_map(json_object_get(whole, "normalizer")));
    return character_map_index(&unigram->map, error);
}

ThStatus unigram_read(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error) {
    Unigram *unigram = (Unigram *)tokenizer;
    return files->has_own_file
               ? read_model(unigram, files, error)
               : th_within("tokenizer.json", read_whole(unigram, files->whole, error), error);
}
