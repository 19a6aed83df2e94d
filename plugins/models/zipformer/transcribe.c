#include "transcribe.h"

#include <unistd.h>

#include "edits.h"
#include "transducer.h"

enum { PROGRESS_EVERY = 500 }; /* utterances */

typedef struct Job {
    const Zipformer *z;
    const Decoding *decoding;
    ThSession *session;
    Symbols symbols;
    Text heard, lines;
} Job;

static ThStatus end_job(Job *job, ThStatus status, ThError *error) {
    bool is_incomplete = job->heard.is_incomplete || job->lines.is_incomplete;
    free(job->symbols.items);
    free(job->heard.bytes);
    free(job->lines.bytes);
    return status == TH_OK && is_incomplete ? th_out_of_memory(error) : status;
}

/* NULL unless the batch has such a field, with a closed string for each utterance. */
static const char *text_field(ThSession *session, const char *name, int64_t utterance) {
    const ThArray *field = th_batch_field(session, name);
    if (!field || field->dtype != TH_U8 || field->shape.rank != 2 ||
        utterance >= field->shape.dims[0])
        return NULL;
    const char *text = (const char *)field->data + utterance * field->shape.dims[1];
    return memchr(text, '\0', (size_t)field->shape.dims[1]) ? text : NULL;
}

/* Begins a line with the utterance's name, which must stay in its column. */
static void add_name(Job *job, int64_t utterance) {
    for (const char *at = text_field(job->session, "name", utterance); at && *at; at++)
        text_add(&job->lines, strchr("\t\r\n", *at) ? " " : at, 1);
    text_append(&job->lines, "\t");
}

/* Searches the batch, and calls `use` with each utterance spelt out in `heard`. */
static ThStatus hear_each(Job *job, ThStatus (*use)(Job *, int64_t, void *, ThError *),
                          void *context, ThError *error) {
    Recognised result;
    ThStatus status =
        recognise(job->z, job->decoding, job->symbols.unknown, job->session, &result, error);
    for (int64_t i = 0; status == TH_OK && i < result.utterances; i++) {
        spell(&job->symbols, result.tokens + i * result.room, result.lengths[i], &job->heard);
        status = use(job, i, context, error);
    }
    recognised_free(&result);
    return status;
}

/* ---- Error rates ---- */

static void add_errors(Job *job, int64_t utterance, Edits words, const char *alignment) {
    add_name(job, utterance);
    text_append(&job->lines, th_name("%lld\t%lld\t%lld\t%lld\t", (long long)words.units,
                                     (long long)words.substitutions, (long long)words.deletions,
                                     (long long)words.insertions)
                                 .text);
    text_append(&job->lines, alignment);
    text_append(&job->lines, "\n");
}

static ThStatus score_utterance(Job *job, int64_t utterance, void *context, ThError *error) {
    ThScorecard *card = context;
    const char *said = text_field(job->session, "text", utterance);
    const char *heard = text_string(&job->heard);
    if (!said)
        return th_refuse(error, "the batch's \"text\" must be uint8 [batch, bytes], zero-ended");
    Edits words = {0}, characters = {0};
    Text alignment = {0};
    TH_TRY(find_edits(said, heard, CHARACTERS, &characters, NULL, error));
    ThStatus status =
        find_edits(said, heard, WORDS, &words, card->report ? &alignment : NULL, error);
    card->add(card, SCORE_WER, (double)edit_count(words), (double)words.units);
    card->add(card, SCORE_CER, (double)edit_count(characters), (double)characters.units);
    if (card->report)
        add_errors(job, utterance, words, text_string(&alignment));
    free(alignment.bytes);
    return status;
}

ThStatus score(const void *self, const void *options, ThSession *session, ThScorecard *card,
               ThError *error) {
    Job job = {self, options, session};
    const char *symbols = th_sample_fact(session, "tokens");
    if (!symbols || !th_batch_field(session, "text"))
        return card->report ? th_refuse(error, "the data has no transcripts as text to compare "
                                               "with; leave out --output")
                            : TH_OK;
    ThStatus status = symbols_read(&job.symbols, symbols, error);
    if (status == TH_OK)
        status = hear_each(&job, score_utterance, card, error);
    if (status == TH_OK && card->report)
        status = card->report(card, text_string(&job.lines), error);
    return end_job(&job, status, error);
}

/* ---- Transcripts ---- */

/* Leaves in the session what `forward` would, for the one head. */
static ThStatus listen_to_batch(const Job *job, ThError *error) {
    int64_t head;
    TH_TRY(choose_head(job->z, job->decoding, &head, error));
    Module root = root_module(job->z, th_begin(job->session));
    ThTensor features = th_input(root.scope, "features");
    Encoded encoded = encode(root, features, th_input(root.scope, "feature_lens"));
    if (!th_failed(root.scope))
        th_output(root.scope, ENCODED_LENGTHS, encoded.lengths);
    if (head == HEAD_CTC) {
        ctc_log_probs(root, encoded.frames);
    } else {
        project_frames(root, encoded.frames);
        transducer_parameters(root);
    }
    return th_run(job->session, error);
}

static ThStatus add_transcript(Job *job, int64_t utterance, void *context, ThError *error) {
    (void)context, (void)error;
    add_name(job, utterance);
    text_append(&job->lines, text_string(&job->heard));
    text_append(&job->lines, "\n");
    return TH_OK;
}

static ThStatus transcribe_input(Job *job, const char *path, ThError *error) {
    int64_t count, step = job->decoding->batch_size;
    TH_TRY(th_open_samples(job->session, path, &count, error));
    const char *symbols = th_sample_fact(job->session, "tokens");
    if (!symbols)
        return th_refuse(error, "the weights do not say what their tokens spell; set "
                                "dataset.vocabulary to their tokens.txt or SentencePiece model");
    free(job->symbols.items);
    TH_TRY(symbols_read(&job->symbols, symbols, error));
    for (int64_t first = 0; first < count; first += step) {
        TH_TRY(th_read_samples(job->session, first, th_min_int(step, count - first), error));
        TH_TRY(listen_to_batch(job, error));
        TH_TRY(hear_each(job, add_transcript, NULL, error));
        if ((first + step) / PROGRESS_EVERY > first / PROGRESS_EVERY && first + step < count)
            th_message(job->z->host, TH_PROGRESS, "%s: %lld of %lld", path, (long long)first + step,
                       (long long)count);
    }
    return TH_OK;
}

static ThStatus keep_tokens(ThSession *session, const Recognised *result, ThError *error) {
    ThScope s = th_begin(session);
    th_output(s, "tokens",
              th_constant(s, TH_I64, TH_SHAPE(result->utterances, result->room), result->tokens));
    th_output(s, "token_lens",
              th_constant(s, TH_I64, TH_SHAPE(result->utterances), result->lengths));
    TH_TRY(th_run(session, error));
    TH_TRY(th_keep(session, "tokens", error));
    return th_keep(session, "token_lens", error);
}

static ThStatus transcribe_batch(Job *job, ThError *error) {
    int64_t head;
    const char *symbols = th_sample_fact(job->session, "tokens");
    TH_TRY(symbols_read(&job->symbols, symbols ? symbols : "", error));
    TH_TRY(choose_head(job->z, job->decoding, &head, error));
    TH_TRY(listen_to_batch(job, error));
    TH_TRY(th_keep(job->session, head == HEAD_CTC ? CTC_LOG_PROBS : JOINER_FRAMES, error));
    TH_TRY(th_keep(job->session, ENCODED_LENGTHS, error));
    Recognised result;
    ThStatus status =
        recognise(job->z, job->decoding, job->symbols.unknown, job->session, &result, error);
    if (status == TH_OK)
        status = keep_tokens(job->session, &result, error);
    recognised_free(&result);
    return status;
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    if (session->has_batch == (session->argument_count > 0))
        return th_refuse(error, "give either recordings, after the options, or --batch");
    if (session->has_batch)
        return end_job(&job, transcribe_batch(&job, error), error);
    /* The dataset refuses a mistyped input now, and not after the work on those before it. */
    for (int64_t i = 0, count; i < session->argument_count; i++)
        if (access(session->arguments[i], R_OK) != 0)
            TH_TRY(th_open_samples(session, session->arguments[i], &count, error));
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && i < session->argument_count; i++)
        status = transcribe_input(&job, session->arguments[i], error);
    if (status == TH_OK && !job.lines.is_incomplete && !job.heard.is_incomplete)
        status = th_write_text(session, "transcripts.tsv", text_string(&job.lines), error);
    return end_job(&job, status, error);
}

/* ---- During training ---- */

static ThStatus add_comparison(Job *job, int64_t utterance, void *context, ThError *error) {
    (void)context, (void)error;
    const char *said = text_field(job->session, "text", utterance);
    text_append(&job->lines, utterance ? "\n\nsaid:  " : "said:  ");
    text_append(&job->lines, said ? said : "");
    text_append(&job->lines, "\nheard: ");
    text_append(&job->lines, text_string(&job->heard));
    return TH_OK;
}

ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error) {
    Job job = {self, options, session};
    const char *symbols = th_sample_fact(session, "tokens");
    if (!symbols)
        return TH_OK;
    ThStatus status = symbols_read(&job.symbols, symbols, error);
    if (status == TH_OK)
        status = listen_to_batch(&job, error);
    if (status == TH_OK)
        status = hear_each(&job, add_comparison, NULL, error);
    if (status == TH_OK)
        th_log_text(session, "transcripts", text_string(&job.lines));
    return end_job(&job, status, error);
}
