#include "sentence_piece.h"

#include <exception>

#include <sentencepiece_processor.h>

ThStatus sentence_piece_visit(const char *path, const ModelVisitor *visitor, ThError *error) try {
    sentencepiece::SentencePieceProcessor model;
    if (!model.Load(path).ok())
        return th_refuse(error, "it cannot be read as a SentencePiece model; fetch it again");
    for (int id = 0; id < model.GetPieceSize(); id++)
        TH_TRY(visitor->piece(visitor->context, model.IdToPiece(id).c_str(), model.GetScore(id),
                              error));
    const std::string message = model.serialized_model_proto();
    return visitor->message(visitor->context, message.data(), static_cast<int64_t>(message.size()),
                            error);
} catch (const std::exception &problem) {
    return th_fail(error, "SentencePiece: %s", problem.what());
}
