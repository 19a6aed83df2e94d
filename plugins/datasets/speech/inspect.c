/* What `trainhost inspect` and `data --check` tell of audio files and of lists of them. */
#include "speech.h"

/* A file's name need not be UTF-8, but JSON must. */
static json_t *json_name(const char *name) {
    json_t *string = json_string(name);
    char *plain = string ? NULL : strdup(name);
    for (char *letter = plain; plain && *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    string = plain ? json_string(plain) : string;
    free(plain);
    return string;
}

/* Takes over the findings. */
static ThStatus report(const ThInspection *inspection, json_t *findings, ThError *error) {
    size_t flags = JSON_REAL_PRECISION(9), length = json_dumpb(findings, NULL, 0, flags);
    char *text = length ? calloc(length + 1, 1) : NULL;
    ThStatus status = text && json_dumpb(findings, text, length, flags)
                          ? inspection->report(inspection, text, error)
                          : th_out_of_memory(error);
    free(text);
    json_decref(findings);
    return status;
}

static ThStatus add_audio(const Sound *sound, ThBatch *tensors, ThError *error) {
    float *audio =
        th_batch_add(tensors, "audio", TH_F32, TH_SHAPE(sound->channels, sound->length), error);
    if (!audio)
        return TH_FAILED;
    for (int64_t channel = 0; channel < sound->channels; channel++)
        for (int64_t t = 0; t < sound->length; t++)
            audio[channel * sound->length + t] = sound->values[t * sound->channels + channel];
    return TH_OK;
}

static ThStatus describe_file(const Speech *speech, const ThInspection *inspection,
                              const Sound *sound, ThError *error) {
    int64_t length = llround(sound_seconds(sound) * (double)speech->sample_rate);
    int64_t frames = fbank_frame_count(&speech->fbank, length);
    if (frames < selection_frames_needed(speech, NULL, 0))
        th_message(
            inspection->host, TH_WARNING,
            "%s: its %lld frames are too short for any transcript, so training leaves it out",
            inspection->path, (long long)frames);
    if (inspection->tensors)
        TH_TRY(add_audio(sound, inspection->tensors, error));
    return report(inspection,
                  json_pack("{s:s, s:I, s:I, s:I, s:f, s:I, s:s*}", "codec", sound->codec,
                            "rate_hz", (json_int_t)sound->rate, "channels",
                            (json_int_t)sound->channels, "samples", (json_int_t)sound->length,
                            "seconds", sound_seconds(sound), "frames", (json_int_t)frames, "text",
                            corpus_utterance(&speech->corpus, 0).text),
                  error);
}

static json_t *describe_entry(const Corpus *corpus, const Utterance *utterance) {
    const Recording *recording = &corpus->recordings[utterance->recording];
    AudioSource source = corpus_source(corpus, utterance->recording);
    const char *place = source.location.member ? "member" : source.command ? "command" : "path";
    double seconds = utterance_seconds(corpus, utterance);
    int64_t samples = llround(seconds * (double)recording->rate);
    return json_pack("{s:o, s:o, s:s*, s:o*, s:o*, s:o*}", "key", json_name(utterance->name), place,
                     json_name(corpus_listed(corpus, utterance->recording)), "text",
                     utterance->text, "start",
                     utterance->stretch.start > 0 ? json_real(utterance->stretch.start) : NULL,
                     "seconds", seconds > 0 ? json_real(seconds / utterance->speed) : json_null(),
                     "samples", samples > 0 ? json_integer(samples) : NULL);
}

/* Where some have a transcript, those without are left out, as in training. */
static ThStatus describe_list(Corpus *corpus, const ThInspection *inspection, ThError *error) {
    TH_TRY(corpus_measure(corpus, error));
    int64_t transcribed = 0, left_out = 0;
    for (int64_t i = 0; i < corpus->count; i++)
        transcribed += corpus_utterance(corpus, i).text != NULL;
    json_t *entries = json_array();
    for (int64_t i = 0; entries && i < corpus->count; i++) {
        const Utterance unpacked = corpus_utterance(corpus, i), *utterance = &unpacked;
        if (transcribed > 0 && !utterance->text) {
            if (++left_out <= MOST_NAMED)
                th_message(corpus->host, TH_WARNING,
                           "%s: the transcript of %s is missing, so it is left out",
                           inspection->path, utterance->name);
        } else if (json_array_append_new(entries, describe_entry(corpus, utterance)) != 0) {
            json_decref(entries);
            entries = NULL;
        }
    }
    return report(inspection,
                  json_pack("{s:I, s:I, s:o}", "count", (json_int_t)(corpus->count - left_out),
                            "left_out", (json_int_t)left_out, "entries", entries),
                  error);
}

ThStatus speech_inspect(Speech *speech, const ThInspection *inspection, ThError *error) {
    Corpus *corpus = &speech->corpus;
    speech->source.path = inspection->path;
    *corpus = (Corpus){inspection->host, &speech->source};
    TH_TRY(corpus_read(corpus, error));
    TH_TRY(transcripts_normalise(speech, error));
    AudioSource first = corpus_source(corpus, 0);
    if (first.command || first.location.member ||
        strcmp(first.location.path, inspection->path) != 0)
        return describe_list(corpus, inspection, error);
    Sound sound = {0};
    ThStatus status = sound_decode(&sound, &first, (Stretch){0, TO_THE_END}, error);
    if (sound.is_partial)
        th_message(inspection->host, TH_WARNING, "%s; in training it is a bad sample",
                   error->message);
    if (status == TH_OK || sound.is_partial)
        status = describe_file(speech, inspection, &sound, error);
    free(sound.values);
    return status;
}

/* The header alone: `read` decodes each utterance, and a whole recording may not fit in memory. */
ThStatus speech_survey(const void *self, int64_t index, ThBatch *figures, ThError *error) {
    const Speech *speech = self;
    AudioSource source = corpus_source(&speech->corpus, speech->samples[index].recording);
    Sound sound;
    int64_t bytes = 0;
    TH_TRY(sound_measure(&sound, &source, error));
    if (!source.command)
        TH_TRY(within_source(&source, th_location_measure(&source.location, &bytes, error), error));
    TH_TRY(th_batch_add_number(figures, "seconds", sound_seconds(&sound), error));
    TH_TRY(th_batch_add_int(figures, "rate_hz", sound.rate, error));
    TH_TRY(th_batch_add_int(figures, "channels", sound.channels, error));
    return th_batch_add_int(figures, "bytes", bytes, error);
}
