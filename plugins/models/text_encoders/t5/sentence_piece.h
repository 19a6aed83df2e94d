/* Reading a model with the SentencePiece library, for C. */
#ifndef TEXT_ENCODERS_SENTENCE_PIECE_H
#define TEXT_ENCODERS_SENTENCE_PIECE_H

#include <trainhost/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ModelVisitor {
    void *context;
    /* For each piece, in the order of their ids. */
    ThStatus (*piece)(void *context, const char *text, double score, ThError *error);
    /* Then the whole model, as a protocol buffer, for what the library does not tell. */
    ThStatus (*message)(void *context, const char *bytes, int64_t count, ThError *error);
} ModelVisitor;

ThStatus sentence_piece_visit(const char *path, const ModelVisitor *visitor, ThError *error);

#ifdef __cplusplus
}
#endif

#endif
