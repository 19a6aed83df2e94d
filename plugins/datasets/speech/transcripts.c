/* Where the table of tokens comes from: a file, the facts of training, or the data. */
#include "speech.h"

ThStatus transcripts_normalise(Speech *speech, ThError *error) {
    Corpus *corpus = &speech->corpus;
    for (int64_t i = 0; i < corpus->count; i++) {
        Utterance each = corpus_utterance(corpus, i);
        char *normal;
        if (!each.text)
            continue;
        TH_TRY(th_within(each.name,
                         transcript_normalise(each.text, speech->spelling, &normal, error), error));
        ThStatus status = corpus_replace_text(corpus, i, normal, error);
        free(normal);
        TH_TRY(status);
    }
    return TH_OK;
}

static ThStatus build_from_data(Speech *speech, const ThHost *host, ThError *error) {
    const Corpus *corpus = &speech->corpus;
    if (host->purpose == TH_FOR_VALIDATION)
        th_message(host, TH_WARNING,
                   "no tokens are stored with the weights, so they are built from %s; set "
                   "dataset.vocabulary to those that the weights were trained with",
                   speech->source.path);
    const char **texts = (const char **)calloc((size_t)corpus->count, sizeof *texts);
    if (!texts)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < corpus->count; i++)
        texts[i] = corpus_utterance(corpus, i).text;
    ThStatus status = vocabulary_build(&speech->table, texts, corpus->count, error);
    free((void *)texts);
    return status;
}

static ThStatus read_file(Speech *speech, const ThHost *host, const Vocabulary *trained,
                          ThError *error) {
    Vocabulary *table = &speech->table;
    TH_TRY(vocabulary_read(table, host, speech->vocabulary, error));
    int64_t difference = vocabulary_difference(table, trained);
    if (trained->count > 0 && difference != NO_TOKEN)
        return th_refuse(error,
                         "%s differs from the tokens of training, from id %lld on; give that "
                         "vocabulary, or none",
                         speech->vocabulary, (long long)difference);
    if (table->kind == TOKENS_PIECES && !table->has_scores && host->purpose == TH_FOR_TRAINING)
        th_message(host, TH_WARNING,
                   "%s has no scores, so each word is cut into the fewest pieces; for "
                   "SentencePiece's own cuts, give its .model",
                   speech->vocabulary);
    return TH_OK;
}

static ThStatus settle_table(Speech *speech, const ThHost *host, Vocabulary *trained,
                             ThError *error) {
    if (host->purpose != TH_FOR_TRAINING)
        TH_TRY(vocabulary_from_facts(trained, host, error));
    speech->table.kind = speech->tokens;
    if (speech->vocabulary && (host->purpose != TH_FOR_PREDICTION || trained->count == 0))
        return read_file(speech, host, trained, error);
    if (trained->count == 0 && host->purpose != TH_FOR_PREDICTION)
        return build_from_data(speech, host, error);
    speech->table = *trained;
    *trained = (Vocabulary){0};
    return TH_OK;
}

ThStatus transcripts_prepare(Speech *speech, const ThHost *host, ThError *error) {
    TH_TRY(transcripts_normalise(speech, error));
    Vocabulary trained = {0};
    ThStatus status = settle_table(speech, host, &trained, error);
    vocabulary_free(&trained);
    TH_TRY(status);
    return speech->table.count > 0 ? vocabulary_set_facts(&speech->table, host, error) : TH_OK;
}
