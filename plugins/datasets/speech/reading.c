/* From a sample to its fields. */
#include "speech.h"

/* Seconds by which audio may exceed, or fall short of, what a list or a header said. A lossy
 * codec's header counts its padding too. */
#define MOST_EXCESS 0.1
#define MOST_SHORTFALL 0.5
#define EXAMPLE_SECONDS 20.0
#define EXAMPLE_TOKENS_PER_SECOND 6

static int64_t round_up(int64_t count, int64_t multiple) {
    return th_ceil_div(count, multiple) * multiple;
}

/* Only predictions are made from fewer than the model needs; silence makes them up. */
static int64_t reported_frames(const Speech *speech, int64_t length) {
    return th_max_int(fbank_frame_count(&speech->fbank, length),
                      selection_frames_needed(speech, NULL, 0));
}

static int64_t features_bytes(const Speech *speech, int64_t length) {
    return (int64_t)sizeof(Features) + fbank_frame_count(&speech->fbank, length) *
                                           speech->num_mel_bins * (int64_t)sizeof(float);
}

static ThStatus start_noises(Speech *speech, const ThHost *host, ThError *error) {
    Corpus *noises = &speech->noises;
    speech->noise_source = (CorpusOptions){speech->noise};
    *noises = (Corpus){host, &speech->noise_source};
    TH_TRY(corpus_read(noises, error));
    TH_TRY(corpus_measure(noises, error));
    for (int64_t i = 0; i < noises->count; i++) {
        Utterance each = corpus_utterance(noises, i);
        if (utterance_seconds(noises, &each) == 0)
            return th_refuse(error, "%s cannot be read; `trainhost inspect` tells why", each.name);
    }
    return TH_OK;
}

ThStatus reading_start(Speech *speech, const ThHost *host, ThError *error) {
    if (speech->noise && host->purpose == TH_FOR_TRAINING)
        TH_TRY(th_within("noise", start_noises(speech, host, error), error));
    speech->cache =
        calloc(1, sizeof(Cache) + (size_t)speech->count * sizeof speech->cache->slots[0]);
    if (!speech->cache)
        return th_out_of_memory(error);
    int64_t all = 0;
    for (int64_t i = 0; host->purpose != TH_FOR_PREDICTION && i < speech->count; i++)
        all += features_bytes(speech, speech->samples[i].length);
    speech->cache->room = speech->cache_bytes = th_min_int(all, (int64_t)(speech->cache_mb * 1e6));
    return TH_OK;
}

void reading_stop(Speech *speech) {
    for (int64_t i = 0; speech->cache && i < speech->count; i++)
        free(speech->cache->slots[i]);
    free(speech->cache);
    corpus_free(&speech->noises);
}

static ThStatus check_length(const Speech *speech, const Sample *sample, const Utterance *utterance,
                             const Sound *sound, ThError *error) {
    double rate = (double)speech->sample_rate;
    double excess = (double)(sound->length - sample->length) / rate;
    if (sample->length == 0 && utterance->stretch.start + utterance->stretch.length > 0)
        return th_refuse(error, "the utterance %s passes the end of the recording, at %.2f s",
                         utterance->name, speech->corpus.recordings[utterance->recording].seconds);
    if (sample->length == 0 || sound->length == 0 || excess > MOST_EXCESS ||
        -excess > MOST_SHORTFALL)
        return th_refuse(error, "the utterance %s has %.2f s of audio, but %.2f s were expected",
                         utterance->name, (double)sound->length / rate,
                         (double)sample->length / rate);
    return TH_OK;
}

/* One channel at the dataset's rate, and never longer than the batches were planned for. */
static ThStatus read_sound(const Speech *speech, const Sample *sample, Sound *sound,
                           ThError *error) {
    const Utterance unpacked = corpus_utterance(&speech->corpus, sample->utterance);
    const Utterance *utterance = &unpacked;
    AudioSource source = corpus_source(&speech->corpus, sample->recording);
    TH_TRY(sound_decode(sound, &source, utterance->stretch, error));
    bool has_own_channel = utterance->channel != ALL_CHANNELS || speech->channel == TH_UNSET_INT;
    ThStatus status =
        sound_mix_down(sound, has_own_channel ? utterance->channel : speech->channel, error);
    if (status == TH_OK)
        status = sound_resample(sound, speech->sample_rate,
                                selection_speed(speech, sample, utterance), error);
    if (status == TH_OK)
        status = check_length(speech, sample, utterance, sound, error);
    sound->length = th_min_int(sound->length, sample->length);
    for (int64_t t = 0; utterance->gain != 1 && t < sound->length; t++)
        sound->values[t] *= (float)utterance->gain;
    return within_source(&source, status, error);
}

static ThStatus add_noise(const Speech *speech, uint64_t key, Sound *sound, ThError *error) {
    const Corpus *noises = &speech->noises;
    Utterance chosen = corpus_utterance(noises, th_random_below(key, 1, noises->count));
    AudioSource source = corpus_source(noises, chosen.recording);
    double whole = utterance_seconds(noises, &chosen), taken = fmin(sound_seconds(sound), whole);
    Stretch stretch = {chosen.stretch.start + th_random_uniform(key, 2) * (whole - taken), taken};
    const double *range = speech->noise_snr.items;
    Sound noise = {0};
    ThStatus status = sound_decode(&noise, &source, stretch, error);
    if (status == TH_OK)
        status = sound_mix_down(&noise, chosen.channel, error);
    if (status == TH_OK)
        status = sound_resample(&noise, sound->rate, 1, error);
    if (status == TH_OK)
        sound_add_noise(sound, &noise,
                        range[0] + th_random_uniform(key, 3) * (range[1] - range[0]));
    free(noise.values);
    return th_within("noise", status, error);
}

/* `noise_key` is NULL for none. free() the features, also after a failure. */
static ThStatus compute_features(const Speech *speech, const Sample *sample,
                                 const uint64_t *noise_key, Features **features, ThError *error) {
    Sound sound = {0};
    ThStatus status = read_sound(speech, sample, &sound, error);
    if (status == TH_OK && noise_key)
        status = add_noise(speech, *noise_key, &sound, error);
    if (status == TH_OK && !(*features = malloc((size_t)features_bytes(speech, sound.length))))
        status = th_out_of_memory(error);
    if (status == TH_OK) {
        (*features)->length = sound.length;
        status =
            fbank_compute(&speech->fbank, sound.values, sound.length, (*features)->values, error);
    }
    free(sound.values);
    return status;
}

/* Takes the features over, or frees them. */
static void offer_to_cache(const Speech *speech, int64_t index, Features *features) {
    Cache *cache = speech->cache;
    int64_t bytes = features_bytes(speech, features->length);
    Features *none = NULL;
    if (atomic_fetch_sub(&cache->room, bytes) >= bytes &&
        atomic_compare_exchange_strong(&cache->slots[index], &none, features))
        return;
    cache->room += bytes;
    free(features);
}

static ThStatus add_features(const Speech *speech, const Features *features, ThBatch *sample,
                             ThError *error) {
    int64_t bins = speech->num_mel_bins, frames = reported_frames(speech, features->length);
    int64_t real = fbank_frame_count(&speech->fbank, features->length) * bins;
    ThShape shape = TH_SHAPE(round_up(frames, speech->pad_frames), bins);
    float *values = th_batch_add(sample, "features", TH_F32, shape, error);
    if (!values)
        return TH_FAILED;
    memcpy(values, features->values, (size_t)real * sizeof *values);
    for (int64_t i = real; i < th_shape_count(&shape); i++)
        values[i] = (float)FBANK_PADDING;
    TH_TRY(th_batch_add_int(sample, "feature_lens", frames, error));
    return th_batch_add_number(sample, "seconds",
                               (double)features->length / (double)speech->sample_rate, error);
}

/* NULL, with `error` set, if there is no memory for them. */
static int64_t *add_tokens(const Speech *speech, int64_t count, ThBatch *sample, ThError *error) {
    ThShape shape = TH_SHAPE(round_up(th_max_int(count, 1), speech->pad_tokens));
    int64_t *tokens = th_batch_add(sample, "tokens", TH_I64, shape, error);
    return tokens && th_batch_add_int(sample, "token_lens", count, error) == TH_OK ? tokens : NULL;
}

static ThStatus add_encoded(const Speech *speech, const Utterance *utterance, Tokens encoded,
                            const Features *features, ThBatch *sample, ThError *error) {
    if (reported_frames(speech, features->length) <
        selection_frames_needed(speech, encoded.ids, encoded.count))
        return th_refuse(error, "%s: the audio is too short for its transcript", utterance->name);
    TH_TRY(add_features(speech, features, sample, error));
    int64_t *tokens = add_tokens(speech, encoded.count, sample, error);
    if (!tokens)
        return TH_FAILED;
    for (int64_t i = 0; i < encoded.count; i++)
        tokens[i] = encoded.ids[i];
    TH_TRY(th_batch_add_text(sample, "text", utterance->text ? utterance->text : "", error));
    return th_batch_add_text(sample, "name", utterance->name, error);
}

static ThStatus add_fields(const Speech *speech, const Sample *chosen, const Features *features,
                           ThBatch *sample, ThError *error) {
    Utterance utterance = corpus_utterance(&speech->corpus, chosen->utterance);
    Tokens encoded = {0};
    ThStatus status = chosen->token_count > 0
                          ? vocabulary_encode(&speech->table, utterance.text, &encoded, error)
                          : TH_OK;
    if (status == TH_OK)
        status = add_encoded(speech, &utterance, encoded, features, sample, error);
    free(encoded.ids);
    return status;
}

ThStatus reading_read(const void *self, const ThSampleRequest *request, ThBatch *sample,
                      ThError *error) {
    const Speech *speech = self;
    const Sample *chosen = &speech->samples[request->index];
    bool is_noisy = request->training && speech->noises.count > 0 &&
                    th_random_uniform(request->key, 0) < speech->noise_probability;
    const Features *cached = is_noisy ? NULL : speech->cache->slots[request->index];
    if (cached)
        return add_fields(speech, chosen, cached, sample, error);
    Features *features = NULL;
    ThStatus status =
        compute_features(speech, chosen, is_noisy ? &request->key : NULL, &features, error);
    if (status == TH_OK)
        status = add_fields(speech, chosen, features, sample, error);
    if (status == TH_OK && !is_noisy)
        offer_to_cache(speech, request->index, features);
    else
        free(features);
    return status;
}

void reading_describe(const void *self, int64_t index, ThSampleInfo *info) {
    const Speech *speech = self;
    const Sample *sample = &speech->samples[index];
    info->origin = sample->recording;
    info->seconds = speech->typical_seconds;
    if (sample->length == 0)
        return;
    int64_t frames = round_up(reported_frames(speech, sample->length), speech->pad_frames);
    info->seconds = (double)th_max_int(sample->length, frames * speech->fbank.hop) /
                    (double)speech->sample_rate;
    info->extents[0] = frames;
    info->extents[1] = sample->token_count;
}

ThStatus reading_example(const void *self, ThBatch *sample, ThError *error) {
    const Speech *speech = self;
    double seconds = isnan(speech->max_seconds) ? EXAMPLE_SECONDS : speech->max_seconds;
    int64_t frames = th_max_int(llround(seconds * 100), selection_frames_needed(speech, NULL, 0));
    int64_t count = (int64_t)ceil(seconds * EXAMPLE_TOKENS_PER_SECOND);
    ThShape shape =
        TH_SHAPE(round_up(frames, speech->pad_frames),
                 speech->num_mel_bins == TH_UNSET_INT ? USUAL_MEL_BINS : speech->num_mel_bins);
    int64_t *tokens = add_tokens(speech, count, sample, error);
    if (!tokens || !th_batch_add(sample, "features", TH_F32, shape, error) ||
        (speech->augment.spec_augment == SPEC_AUGMENT_CR_CTC &&
         !th_batch_add(sample, "second_features", TH_F32, shape, error)))
        return TH_FAILED;
    for (int64_t i = 0; i < count; i++)
        tokens[i] = 1;
    TH_TRY(th_batch_add_int(sample, "feature_lens", frames, error));
    return th_batch_add_number(sample, "seconds", seconds, error);
}
