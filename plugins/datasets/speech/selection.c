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
    int64_t unknown_tokens;
    const char *first_unknown;
} Tally;

int64_t selection_frames_needed(const Speech *speech, const int32_t *ids, int64_t count) {
    int64_t outputs = th_max_int(count, 1);
    for (int64_t i = 1; i < count; i++)
        outputs += ids[i] == ids[i - 1];
    return speech->lost_frames + speech->subsampling * outputs;
}

static Sample at_speed(const Speech *speech, Sample sample, double speed) {
    const Utterance *utterance = &speech->corpus.utterances[sample.utterance];
    sample.speed = speed * utterance->speed;
    sample.length = llround(utterance_seconds(&speech->corpus, utterance) *
                            (double)speech->sample_rate / sample.speed);
    return sample;
}

/* What cannot be read stays, so that it is reported as a bad sample. */
static bool is_too_short(const Speech *speech, Sample sample) {
    return sample.length > 0 &&
           fbank_frame_count(&speech->fbank, sample.length) <
               selection_frames_needed(speech, speech->token_ids.ids + sample.first_token,
                                       sample.token_count);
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
static ThStatus judge(Speech *speech, Sample *sample, Tally *tally, Verdict *verdict,
                      ThError *error) {
    const Utterance *utterance = &speech->corpus.utterances[sample->utterance];
    Tokens *all = &speech->token_ids;
    *verdict = NO_TRANSCRIPT;
    if (!utterance->text)
        return TH_OK;
    sample->first_token = all->count;
    TH_TRY(th_within(utterance->name,
                     vocabulary_encode(&speech->table, utterance->text, all, error), error));
    sample->token_count = all->count - sample->first_token;
    int64_t unknown = 0;
    for (int64_t i = sample->first_token; i < all->count; i++)
        unknown += all->ids[i] == speech->table.unknown;
    if (unknown > 0 && tally->unknown_tokens == 0)
        tally->first_unknown = utterance->text;
    tally->unknown_tokens += unknown;
    double seconds = (double)sample->length / (double)speech->sample_rate;
    if (unknown > 0 && !speech->table.unknown)
        *verdict = UNSPELLABLE;
    else if (seconds > 0 && (seconds < speech->min_seconds || seconds > speech->max_seconds))
        *verdict = OUT_OF_RANGE;
    else
        *verdict = is_too_short(speech, *sample) ? TOO_SHORT : KEPT;
    return TH_OK;
}

static ThStatus take(Speech *speech, ThPurpose purpose, int64_t number, Tally *tally,
                     ThError *error) {
    const Utterance *utterance = &speech->corpus.utterances[number];
    Sample plain = at_speed(speech, (Sample){number}, 1);
    Verdict verdict = KEPT;
    if (purpose != TH_FOR_PREDICTION)
        TH_TRY(judge(speech, &plain, tally, &verdict, error));
    note(tally, verdict, utterance);
    if (verdict != KEPT)
        return TH_OK;
    int64_t before = speech->count;
    for (int64_t i = 0; purpose == TH_FOR_TRAINING && i < speech->speeds.count; i++) {
        Sample sample = at_speed(speech, plain, speech->speeds.items[i]);
        if (is_too_short(speech, sample))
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
    if (host->purpose == TH_FOR_TRAINING && 3 * tally->unknown_tokens > speech->token_ids.count)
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
        th_message(host, TH_WARNING,
                   "%s: %lld of %lld tokens are " UNKNOWN_SYMBOL ", as in \"%.80s\"", path,
                   (long long)tally->unknown_tokens, (long long)speech->token_ids.count,
                   tally->first_unknown);
    return TH_OK;
}

ThStatus selection_make(Speech *speech, const ThHost *host, ThError *error) {
    Tally tally = {0};
    if (!th_grow(&speech->token_ids.ids, 0, &speech->token_ids.capacity, sizeof(int32_t)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < speech->corpus.count; i++)
        TH_TRY(take(speech, host->purpose, i, &tally, error));
    int64_t total = 0, readable = 0;
    for (int64_t i = 0; i < speech->count; i++) {
        total += speech->samples[i].length;
        readable += speech->samples[i].length > 0;
    }
    speech->typical_seconds =
        readable ? (double)total / (double)(readable * speech->sample_rate) : 1;
    return report(speech, host, &tally, error);
}
