/* The pieces, scores and rules of T5's tokenizer, from spiece.model or from tokenizer.json. */
#include <trainhost/location.h>
#include <trainhost/weights.h>

#include "protobuf.h"
#include "unigram.h"

#define NOT_UNIGRAM "it is not a unigram model without byte fallback, as T5's tokenizer is"
#define DAMAGED "it is cut short, or is no SentencePiece model; fetch it again"

/* Spelling looks this far ahead at each character. SentencePiece makes no longer piece. */
enum { MOST_PIECE_BYTES = 2048 };

static ThStatus add_piece(Unigram *unigram, Span text, double score, ThError *error) {
    int64_t bytes = span_bytes(text);
    if (!bytes || bytes > MOST_PIECE_BYTES || !span_is_utf8(text) || !isfinite(score))
        return th_refuse(error, "piece %lld is damaged; fetch it again", (long long)unigram->count);
    if (!th_grow((void *)&unigram->scores, unigram->count, &unigram->capacity, sizeof(double)) ||
        json_object_setn_new_nocheck(unigram->tokenizer.pieces, text.at, (size_t)bytes,
                                     json_integer(unigram->count)))
        return th_out_of_memory(error);
    unigram->scores[unigram->count++] = score;
    unigram->lowest_score = fmin(unigram->lowest_score, score);
    unigram->longest_piece = th_max_int(unigram->longest_piece, bytes);
    return TH_OK;
}

/* ---- spiece.model ---- */

/* The tags of fields, from SentencePiece's sentencepiece_model.proto. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALISER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2 };
enum { TRAINER_MODEL_TYPE = 3, TRAINER_BYTE_FALLBACK = 35, NORMALISER_MAP = 2 };
enum { TYPE_UNIGRAM = 1 };

static ThStatus read_piece(Unigram *unigram, Span message, ThError *error) {
    Field text, bits;
    if (!protobuf_find(message, PIECE_TEXT, &text) || !protobuf_find(message, PIECE_SCORE, &bits))
        return th_refuse(error, DAMAGED);
    float score;
    memcpy(&score, &(uint32_t){(uint32_t)bits.number}, sizeof score);
    return add_piece(unigram, text.bytes, score, error);
}

static ThStatus read_message(Unigram *unigram, Span model, ThError *error) {
    Field trainer, normaliser, type, byte_fallback, map;
    /* The normaliser comes last, so it is missing from a file that ends between two fields. */
    if (!protobuf_find(model, MODEL_NORMALISER, &normaliser) || !normaliser.tag ||
        !protobuf_find(normaliser.bytes, NORMALISER_MAP, &map) ||
        !protobuf_find(model, MODEL_TRAINER, &trainer) ||
        !protobuf_find(trainer.bytes, TRAINER_MODEL_TYPE, &type) ||
        !protobuf_find(trainer.bytes, TRAINER_BYTE_FALLBACK, &byte_fallback))
        return th_refuse(error, DAMAGED);
    if (type.number > TYPE_UNIGRAM || byte_fallback.number)
        return th_refuse(error, NOT_UNIGRAM);
    for (Field field; protobuf_next(&model, &field);)
        if (field.tag == MODEL_PIECE)
            TH_TRY(read_piece(unigram, field.bytes, error));
    text_add(&unigram->map.stored, map.bytes);
    return character_map_index(&unigram->map, error);
}

static ThStatus read_file(Unigram *unigram, const char *path, ThError *error) {
    int64_t size = 0;
    TH_TRY(th_location_measure(&(ThLocation){path}, &size, error));
    if (size < 1 || size > MOST_TOKENIZER_BYTES)
        return th_refuse(error, size < 1 ? DAMAGED : TOO_LARGE);
    char *bytes = malloc((size_t)size);
    if (!bytes)
        return th_out_of_memory(error);
    FILE *file = fopen(path, "rbe");
    ThStatus status = file && fread(bytes, (size_t)size, 1, file) == 1
                          ? read_message(unigram, (Span){bytes, bytes + size}, error)
                          : th_refuse(error, "it cannot be read: %s", strerror(errno));
    if (file)
        fclose(file);
    free(bytes);
    return status;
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
        TH_TRY(add_piece(unigram, span_of(name.text), 0, error));
        TH_TRY(tokenizer_add_token(&unigram->tokenizer, name.text, -1, false, error));
    }
    return TH_OK;
}

static ThStatus read_model(Unigram *unigram, const TokenizerFiles *files, ThError *error) {
    char *path = th_text_format("%s/" UNIGRAM_FILE, files->folder);
    ThStatus status = path ? read_file(unigram, path, error) : th_out_of_memory(error);
    free(path);
    TH_TRY(th_within(UNIGRAM_FILE, status, error));
    return add_sentinels(unigram, files->config, error);
}

/* ---- tokenizer.json ---- */

/* False if it has other characters. */
static bool add_from_base64(Text *bytes, const char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0;
    for (int count = 0; *text && strchr(digits, *text); text++) {
        bits = (bits & 0xff) << 6 | (uint32_t)(strchr(digits, *text) - digits);
        if ((count += 6) >= 8) {
            char byte = (char)(bits >> (count -= 8));
            text_add(bytes, (Span){&byte, &byte + 1});
        }
    }
    return !text[strspn(text, "=")];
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
        TH_TRY(add_piece(unigram, span_of(text), score, error));
    }
    const char *map = find_stored_map(json_object_get(whole, "normalizer"));
    if (map && !add_from_base64(&unigram->map.stored, map))
        return th_refuse(error, "precompiled_charsmap is not base64; fetch it again");
    return character_map_index(&unigram->map, error);
}

ThStatus unigram_read(Tokenizer *tokenizer, const TokenizerFiles *files, ThError *error) {
    Unigram *unigram = (Unigram *)tokenizer;
    return files->has_own_file
               ? read_model(unigram, files, error)
               : th_within("tokenizer.json", read_whole(unigram, files->whole, error), error);
}
