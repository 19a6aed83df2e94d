/* Takes the place of sentence_piece.cpp in a build without the library. */
#include "sentence_piece.h"

static ThStatus refuse(ThError *error) {
    return th_refuse(error, "this build cannot read SentencePiece models; give the model's .vocab "
                            "file, or install libsentencepiece-dev and build again");
}

ThStatus sentence_piece_load(const char *path, SentencePiece **model, ThError *error) {
    *model = NULL;
    return th_within(path, refuse(error), error);
}

void sentence_piece_free(SentencePiece *model) {
    (void)model;
}

const char *sentence_piece_symbol(const SentencePiece *model, int64_t id) {
    (void)model;
    (void)id;
    return NULL;
}

ThStatus sentence_piece_encode(const SentencePiece *model, const char *text, int **ids,
                               int64_t *count, ThError *error) {
    (void)model;
    (void)text;
    *ids = NULL;
    *count = 0;
    return refuse(error);
}
