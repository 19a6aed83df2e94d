#include "sentence_piece.h"

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <vector>

#include <sentencepiece_processor.h>

struct SentencePiece {
    sentencepiece::SentencePieceProcessor processor;
};

ThStatus sentence_piece_load(const char *path, SentencePiece **model, ThError *error) try {
    *model = new SentencePiece;
    if (!(*model)->processor.Load(path).ok())
        return th_refuse(error, "%s is not a SentencePiece model, or is damaged", path);
    return TH_OK;
} catch (const std::exception &problem) {
    return th_fail(error, "%s: %s", path, problem.what());
}

void sentence_piece_free(SentencePiece *model) {
    delete model;
}

const char *sentence_piece_symbol(const SentencePiece *model, int64_t id) {
    return id < model->processor.GetPieceSize()
               ? model->processor.IdToPiece(static_cast<int>(id)).c_str()
               : nullptr;
}

ThStatus sentence_piece_encode(const SentencePiece *model, const char *text, int **ids,
                               int64_t *count, ThError *error) try {
    std::vector<int> found;
    const auto status = model->processor.Encode(text, &found);
    if (!status.ok())
        return th_refuse(error, "SentencePiece: %s", status.error_message());
    *ids = static_cast<int *>(std::calloc(found.size() + 1, sizeof(int)));
    if (!*ids)
        return th_out_of_memory(error);
    std::copy(found.begin(), found.end(), *ids);
    *count = static_cast<int64_t>(found.size());
    return TH_OK;
} catch (const std::exception &problem) {
    return th_fail(error, "SentencePiece: %s", problem.what());
}
