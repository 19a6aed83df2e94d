/* Which utterances become samples. */
#include "speech.h"

typedef enum Verdict {
    KEPT,
    NO_TRANSCRIPT,
    UNSPELLABLE,
    OUT_OF_RANGE,
    TOO_SHORT,
    TOO_SHORT_AT_SPEED,
    VERDICTS
} Verdict;

static const char *const reasons[VERDICTS] = {
    [NO_TRANSCRIPT] = "the transcript is missing",
    [UNSPELLABLE] = "the vocabulary cannot spell the transcript, and has no <unk>",
    [OUT_OF_RANGE] = "the length is outside min_seconds and max_seconds",
    [TOO_SHORT] = "the audio is too short for its transcript",
    [TOO_SHORT_AT_SPEED] = "at a higher speed only, the audio is too short for its transcript",
};

typedef struct Tally {
    int64_t counts[VERDICTS];
    const char *examples[VERDICTS];
    int64_t tokens, unknown_tokens;
    const char *first_unknown;
    Tokens latest; /* of the utterance being judged */
} Tally;

int64_t selection_frames_needed(const Speech *speech, const int32_t *ids, int64_t count) {
    int64_t outputs = th_max_int(count, 1);
    for (int64_t i = 1; i < count; i++)
        outputs += ids[i] == ids[i - 1];
    return speech->lost_frames + speech->subsampling * outputs;
}

double selection_speed(const Speech *speech, const Sample *sample, const Utterance *utterance) {
    return (sample->speed == OWN_SPEED ? 1 : speech->speeds.items[sample->speed]) *
           utterance->speed;
}

static Sample at_speed(const Speech *speech, const Utterance *utterance, Sample sample,
                       int32_t speed) {
    sample.speed = speed;
    sample.length =
        llround(utterance_seconds(&speech->corpus, utterance) * (double)speech->sample_rate /
                selection_speed(speech, &sample, utterance));
    return sample;
}

/* What cannot be read stays, so that it is reported as a bad sample. */
static bool is_too_short(const Speech *speech, Sample sample, int64_t frames_needed) {
    return sample.length > 0 && fbank_frame_count(&speech->fbank, sample.length) < frames_needed;
}

static ThStatus add_sample(Speech *speech, Sample sample, ThError *error) {
    if (!th_grow(&speech->samples, speech->count, &speech->capacity, sizeof sample))
        return th_out_of_memory(error);
    speech->samples[speech->count++] = sample;
    return TH_OK;
}

static void note(Tally *tally, Verdict verdict, const Utterance *utterance) {
    if (tally->counts[verdict]++ == 0)
        tally->examples[verdict] = utterance->name;
}

/* Alike for training and validation, so that a held-out fraction is the same on both sides. */
static ThStatus judge(const Speech *speech, const Utterance *utterance, Sample *sample,
                      Tally *tally, Verdict *verdict, ThError *error) {
    Tokens *tokens = &tally->latest;
    *verdict = NO_TRANSCRIPT;
    if (!utterance->text)
        return TH_OK;
    tokens->count = 0;
    TH_TRY(th_within(utterance->name,
                     vocabulary_encode(&speech->table, utterance->text, tokens, error), error));
    sample->token_count = (int32_t)tokens->count;
    tally->tokens += tokens->count;
    int64_t unknown = 0;
    for (int64_t i = 0; i < tokens->count; i++)
        unknown += tokens->ids[i] == speech->table.unknown;
    if (unknown > 0 && tally->unknown_tokens == 0)
        tally->first_unknown = utterance->text;
    tally->unknown_tokens += unknown;
    double seconds = (double)sample->length / (double)speech->sample_rate;
    if (unknown > 0 && !speech->table.unknown)
        *verdict = UNSPELLABLE;
    else if (seconds > 0 && (seconds < speech->min_seconds || seconds > speech->max_seconds))
        *verdict = OUT_OF_RANGE;
    else
        *verdict = KEPT;
    return TH_OK;
}

static ThStatus take(Speech *speech, ThPurpose purpose, int32_t number, Tally *tally,
                     ThError *error) {
    const Utterance unpacked = corpus_utterance(&speech->corpus, number), *utterance = &unpacked;
    Sample plain =
        at_speed(speech, utterance, (Sample){0, number, (int32_t)utterance->recording}, OWN_SPEED);
    Verdict verdict = KEPT;
    int64_t needed = 0;
    if (purpose != TH_FOR_PREDICTION) {
        TH_TRY(judge(speech, utterance, &plain, tally, &verdict, error));
        needed = selection_frames_needed(speech, tally->latest.ids, plain.token_count);
    }
    if (verdict == KEPT && is_too_short(speech, plain, needed))
        verdict = TOO_SHORT;
    note(tally, verdict, utterance);
    if (verdict != KEPT && verdict != OUT_OF_RANGE)
        th_note_omission(speech->corpus.host, TH_UNUSABLE, "%s: %s: %s", speech->source.path,
                         utterance->name, reasons[verdict]);
    if (verdict != KEPT)
        return TH_OK;
    int64_t before = speech->count;
    for (int32_t i = 0; purpose == TH_FOR_TRAINING && i < speech->speeds.count; i++) {
        Sample sample = at_speed(speech, utterance, plain, i);
        if (is_too_short(speech, sample, needed))
            note(tally, TOO_SHORT_AT_SPEED, utterance);
        else
            TH_TRY(add_sample(speech, sample, error));
    }
    return speech->count == before ? add_sample(speech, plain, error) : TH_OK;
}

static ThStatus report(const Speech *speech, const ThHost *host, const Tally *tally,
                       ThError *error) {
    const char *path = speech->source.path;
    /* With pieces, an unknown word is two tokens: the mark of its start, and the unknown. */
    if (host->purpose == TH_FOR_TRAINING && 3 * tally->unknown_tokens > tally->tokens)
        return th_refuse(error,
                         "%s: the vocabulary cannot spell much of the transcripts, such as "
                         "\"%.80s\"; check it, and letter_case",
                         path, tally->first_unknown);
    Verdict commonest = NO_TRANSCRIPT;
    for (Verdict verdict = NO_TRANSCRIPT; verdict < VERDICTS; verdict++) {
        commonest = tally->counts[verdict] > tally->counts[commonest] ? verdict : commonest;
        if (speech->count > 0 && tally->counts[verdict] > 0)
            th_message(host, verdict == OUT_OF_RANGE ? TH_INFO : TH_WARNING,
                       "%s: %lld of %lld utterances left out, such as %s: %s", path,
                       (long long)tally->counts[verdict], (long long)speech->corpus.count,
                       tally->examples[verdict], reasons[verdict]);
    }
    if (speech->count == 0)
        return th_refuse(error, "the dataset is empty: all of %s is left out, such as %s: %s%s",
                         path, tally->examples[commonest], reasons[commonest],
                         commonest == NO_TRANSCRIPT
                             ? "; give a manifest with \"text\", or put a.txt beside a.wav"
                             : "");
    if (tally->unknown_tokens > 0 && speech->table.unknown)
        th_message(
            host, TH_WARNING, "%s: %lld of %lld tokens are " UNKNOWN_SYMBOL ", as in \"%.80s\"",
            path, (long long)tally->unknown_tokens, (long long)tally->tokens, tally->first_unknown);
    return TH_OK;
}

ThStatus selection_make(Speech *speech, const ThHost *host, ThError *error) {
    Tally tally = {0};
    ThStatus status = TH_OK;
    for (int32_t i = 0; status == TH_OK && i < speech->corpus.count; i++)
        status = take(speech, host->purpose, i, &tally, error);
    free(tally.latest.ids);
    TH_TRY(status);
    int64_t total = 0, readable = 0;
    for (int64_t i = 0; i < speech->count; i++) {
        total += speech->samples[i].length;
        readable += speech->samples[i].length > 0;
    }
    speech->typical_seconds =
        readable ? (double)total / (double)(readable * speech->sample_rate) : 1;
    return report(speech, host, &tally, error);
}
