/* Utterances as log mel filter banks, with their transcripts as tokens. */
#include "speech.h"

#define WITHIN(part, field, kind, ...)                                                             \
    { #field, TH_OPTION_##kind, offsetof(Speech, part.field), .help = __VA_ARGS__ }

static const ThOption options[] = {
    WITHIN(source, path, PATH,
           "A JSON Lines manifest, lhotse cuts, a Kaldi directory, a tar, a folder or one file",
           .required = true),
    WITHIN(source, root, PATH,
           "Where listed paths start; by default at or above the list's folder"),
    WITHIN(source, include, STRINGS,
           "Takes only utterances or files whose names match one of these", .text = "[]"),
    WITHIN(source, exclude, STRINGS, "Leaves out those whose names match one of these",
           .text = "[]"),
    WITHIN(source, skip_missing, BOOL, "Leaves out listed files that do not exist, with a warning"),
    WITHIN(source, run_commands, BOOL,
           "Allows the shell commands of wav.scp and lhotse cuts to run"),
    WITHIN(source, trust_durations, BOOL,
           "Takes lengths from the manifest or reco2dur, and opens no audio at the start"),
    TH_INT(Speech, channel, TH_UNSET, "The channel to take, from 0; by default the mean of all",
           .range = "[0, 63]"),
    TH_INT(Speech, sample_rate, TH_UNSET,
           "The rate that all audio is brought to; by default the weights', else 16000",
           .range = "[2000, 192000]", .fixed = true),
    TH_INT(Speech, num_mel_bins, TH_UNSET, "Filters; by default as the weights have, else 80",
           .range = "[1, 512]", .fixed = true),
    TH_CHOICE(Speech, tokens, "auto", "Their kind; auto is the vocabulary's, else characters",
              .range = TOKEN_KINDS, .fixed = true),
    TH_PATH(Speech, vocabulary, NULL,
            "tokens.txt, or SentencePiece's .model or .vocab; by default built from the data"),
    WITHIN(spelling, letter_case, CHOICE, "Of the transcripts", .text = "keep",
           .range = "keep|lower|upper", .fixed = true),
    WITHIN(spelling, drop_punctuation, BOOL, "Drops all but the apostrophes within words",
           .fixed = true),
    TH_FLOAT(Speech, min_seconds, 0, "Leaves out shorter utterances", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Speech, max_seconds, TH_UNSET, "Leaves out longer ones", .range = "(0, 1e5]"),
    TH_INT(Speech, subsampling, 4,
           "The model has (frames - lost_frames) / subsampling outputs, which must hold the tokens",
           .range = "[1, 1024]"),
    TH_INT(Speech, lost_frames, 5, "See subsampling", .range = "[0, 1024]"),
    TH_INT(Speech, pad_frames, 1, "Pads the frames to a multiple of this, for fewer shapes",
           .range = "[1, 1e6]"),
    TH_INT(Speech, pad_tokens, 1, "Pads the tokens likewise", .range = "[1, 1e6]"),
    TH_FLOATS(Speech, speeds, "[1]", "Training takes each utterance at each of these speeds",
              .range = "[0.5, 2]"),
    TH_PATH(Speech, noise, NULL, "Recordings to mix into training, in any form that `path` takes"),
    TH_FLOAT(Speech, noise_probability, 0.5, "Share of the utterances that get noise",
             .range = TH_FRACTION),
    TH_FLOATS(Speech, noise_snr, "[10, 20]", "The least and most signal-to-noise ratio, in dB",
              .range = "[-100, 100]", .length = 2),
    WITHIN(augment, spec_augment, CHOICE, "SpecAugment in training; cr_ctc makes two views",
           .text = "standard", .range = "none|standard|cr_ctc"),
    WITHIN(augment, spec_augment_probability, FLOAT, "Of the warp, and of the masks", .number = 0.9,
           .range = TH_FRACTION),
    WITHIN(augment, time_warp, INT, "The most frames that the warp moves; 0 for none", .number = 80,
           .range = "[0, 1e6]"),
    WITHIN(augment, frequency_masks, INT, "How many", .number = 2, .range = "[0, 1000]"),
    WITHIN(augment, frequency_mask_width, INT, "Each is narrower than this, in bins", .number = 27,
           .range = "[1, 512]"),
    WITHIN(augment, time_masks, INT, "At most so many", .number = 10, .range = "[0, 1000]"),
    WITHIN(augment, time_mask_width, INT, "Each is shorter than this, in frames", .number = 100,
           .range = "[1, 1e6]"),
    WITHIN(augment, time_mask_share, FLOAT, "Together they cover at most this share of the frames",
           .number = 0.15, .range = TH_FRACTION),
    TH_FLOAT(Speech, cache_mb, 256, "Megabytes of features that are kept in memory",
             .range = "[0, 1e9]"),
};

/* Features of another kind than a model was trained on would give nonsense. */
static ThStatus settle(const ThHost *host, const char *key, const char *fact, int64_t usual,
                       int64_t *value, ThError *error) {
    double trained = host->purpose == TH_FOR_TRAINING ? 0 : th_fact_number(host, fact, 0);
    bool is_known = trained >= 1 && trained <= 192000;
    if (*value == TH_UNSET_INT)
        *value = is_known ? (int64_t)trained : usual;
    if (is_known && (double)*value != trained)
        return th_refuse(error, "%s is %lld, but was %.0f in training; leave it out", key,
                         (long long)*value, trained);
    return th_set_fact_number(host, fact, (double)*value, error);
}

static ThStatus prepare_features(Speech *speech, const ThHost *host, ThError *error) {
    decoder_silence_library();
    TH_TRY(
        settle(host, "sample_rate", "sample_rate", USUAL_SAMPLE_RATE, &speech->sample_rate, error));
    TH_TRY(
        settle(host, "num_mel_bins", "feature_dim", USUAL_MEL_BINS, &speech->num_mel_bins, error));
    return fbank_make(&speech->fbank, speech->sample_rate, speech->num_mel_bins, error);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Speech *speech = self;
    if (speech->min_seconds > speech->max_seconds)
        return th_refuse(error, "min_seconds is above max_seconds");
    TH_TRY(prepare_features(speech, host, error));
    speech->corpus = (Corpus){host, &speech->source};
    TH_TRY(corpus_read(&speech->corpus, error));
    TH_TRY(transcripts_prepare(speech, host, error));
    TH_TRY(corpus_measure(&speech->corpus, error));
    TH_TRY(selection_make(speech, host, error));
    return reading_start(speech, host, error);
}

static void stop(void *self) {
    Speech *speech = self;
    reading_stop(speech);
    free(speech->samples);
    vocabulary_free(&speech->table);
    corpus_free(&speech->corpus);
    fbank_free(&speech->fbank);
}

static int64_t count(const void *self) {
    return ((const Speech *)self)->count;
}

static double pad_value(const void *self, const char *field) {
    (void)self;
    return strcmp(field, "features") == 0 ? FBANK_PADDING : 0;
}

static ThStatus transform(const void *self, uint64_t key, ThBatch *batch, ThError *error) {
    return spec_augment(&((const Speech *)self)->augment, key, batch, error);
}

static int64_t most_bytes(const void *self) {
    return ((const Speech *)self)->cache_bytes;
}

static ThStatus inspect(void *self, const ThInspection *inspection, ThError *error) {
    TH_TRY(prepare_features(self, inspection->host, error));
    return speech_inspect(self, inspection, error);
}

static ThSuitability suits(const char *path) {
    char *table = th_text_format("%s/wav.scp", path);
    struct stat info;
    bool is_kaldi = th_ends_in(path, "wav.scp") || (table && stat(table, &info) == 0);
    free(table);
    if (is_kaldi)
        return TH_IS_MINE;
    return th_ends_in(path, ".jsonl.gz") ? TH_MAY_SUIT : th_suits_by_endings(audio_endings, path);
}

TH_DATASET_PLUGIN("speech", Speech, options,
                  .summary = "Utterances as filter banks, with their transcripts as tokens",
                  .start = start, .stop = stop, .count = count, .read = reading_read,
                  .describe = reading_describe, .pad_value = pad_value, .transform = transform,
                  .example = reading_example, .most_bytes = most_bytes, .inspect = inspect,
                  .suits = suits, .survey = speech_survey)
