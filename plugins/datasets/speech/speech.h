/* The speech dataset's state, and the steps from a corpus to samples. */
#ifndef SPEECH_SPEECH_H
#define SPEECH_SPEECH_H

#include <stdatomic.h>

#include "fbank.h"
#include "listing/corpus.h"
#include "spec_augment.h"
#include "tokens/vocabulary.h"

enum { USUAL_SAMPLE_RATE = 16000, USUAL_MEL_BINS = 80 };

enum { OWN_SPEED = -1 };

/* An utterance at one speed. */
typedef struct Sample {
    int64_t length; /* in audio samples at the dataset's rate; 0 if it cannot be read */
    int32_t utterance, recording;
    int32_t speed;       /* its place in `speeds`, or OWN_SPEED */
    int32_t token_count; /* the tokens themselves would take more room than all else */
} Sample;

typedef struct Features {
    int64_t length; /* of the audio, in samples */
    float values[];
} Features;

/* It fills up and then stays as it is: under shuffling, evicting would gain nothing. */
typedef struct Cache {
    _Atomic int64_t room;
    _Atomic(Features *) slots[]; /* one for each sample */
} Cache;

typedef struct Speech {
    CorpusOptions source;
    int64_t channel, sample_rate, num_mel_bins;
    int64_t tokens;
    const char *vocabulary;
    Spelling spelling;
    double min_seconds, max_seconds;
    int64_t subsampling, lost_frames;
    int64_t pad_frames, pad_tokens;
    ThFloats speeds;
    const char *noise;
    double noise_probability;
    ThFloats noise_snr;
    SpecAugment augment;
    double cache_mb;

    Corpus corpus, noises;
    CorpusOptions noise_source;
    Vocabulary table;
    Fbank fbank;
    Sample *samples;
    int64_t count, capacity;
    double typical_seconds; /* stands for the length of what cannot be read */
    Cache *cache;
    int64_t cache_bytes;
} Speech;

/* ---- transcripts.c ---- */

/* Normalises the corpus's transcripts, and settles the table of tokens and its facts. */
ThStatus transcripts_prepare(Speech *speech, const ThHost *host, ThError *error);
ThStatus transcripts_normalise(Speech *speech, ThError *error);

/* ---- selection.c ---- */

/* Makes samples of the utterances that serve the host's purpose, and tells of the rest. */
ThStatus selection_make(Speech *speech, const ThHost *host, ThError *error);
double selection_speed(const Speech *speech, const Sample *sample, const Utterance *utterance);
/* The fewest frames from which the model gets an output for each token, and a blank between equal
 * ones. */
int64_t selection_frames_needed(const Speech *speech, const int32_t *ids, int64_t count);

/* ---- reading.c ---- */

ThStatus reading_start(Speech *speech, const ThHost *host, ThError *error);
void reading_stop(Speech *speech);
ThStatus reading_read(const void *self, const ThSampleRequest *request, ThBatch *sample,
                      ThError *error);
void reading_describe(const void *self, int64_t index, ThSampleInfo *info);
ThStatus reading_example(const void *self, ThBatch *sample, ThError *error);

/* ---- inspect.c ---- */

ThStatus speech_inspect(Speech *speech, const ThInspection *inspection, ThError *error);
ThStatus speech_survey(const void *self, int64_t index, ThBatch *figures, ThError *error);

#endif
