/* The SentencePiece library, for C. */
#ifndef SPEECH_SENTENCE_PIECE_H
#define SPEECH_SENTENCE_PIECE_H

#include <trainhost/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SentencePiece SentencePiece;

/* Free it also after a failure. */
ThStatus sentence_piece_load(const char *path, SentencePiece **model, ThError *error);
void sentence_piece_free(SentencePiece *model);

/* NULL past the last. */
const char *sentence_piece_symbol(const SentencePiece *model, int64_t id);
/* Any thread. free() the ids after a success. */
ThStatus sentence_piece_encode(const SentencePiece *model, const char *text, int **ids,
                               int64_t *count, ThError *error);

#ifdef __cplusplus
}
#endif

#endif
