#include "sound.h"

#include <math.h>
#include <pthread.h>
#include <soxr.h>

/* libsoxr sets up its shared tables on first use, without a lock. */
static pthread_mutex_t creation = PTHREAD_MUTEX_INITIALIZER;

ThStatus sound_mix_down(Sound *sound, int64_t channel, ThError *error) {
    if (channel >= sound->channels)
        return th_refuse(error, "it has no channel %lld, only %lld (counted from 0)",
                         (long long)channel, (long long)sound->channels);
    int64_t first = th_max_int(channel, 0), count = channel == ALL_CHANNELS ? sound->channels : 1;
    for (int64_t t = 0; sound->channels > 1 && t < sound->length; t++) {
        float sum = 0;
        for (int64_t i = first; i < first + count; i++)
            sum += sound->values[t * sound->channels + i];
        sound->values[t] = sum / (float)count;
    }
    sound->channels = 1;
    return TH_OK;
}

ThStatus sound_resample(Sound *sound, int64_t rate, double speed, ThError *error) {
    double ratio = (double)sound->rate * speed / (double)rate;
    sound->rate = rate;
    if (ratio == 1 || sound->length == 0)
        return TH_OK;
    int64_t length = llround((double)sound->length / ratio);
    if (length > MOST_SOUND_VALUES)
        return th_refuse(error, "it is too long to be one utterance");
    float *values = calloc((size_t)length + 1, sizeof *values);
    if (!values)
        return th_out_of_memory(error);
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t failure = NULL;
    pthread_mutex_lock(&creation);
    soxr_t soxr = soxr_create(ratio, 1, 1, &failure, NULL, &quality, &one_thread);
    pthread_mutex_unlock(&creation);
    size_t made;
    if (!failure) /* the complement of a length says that the input ends there */
        failure = soxr_process(soxr, sound->values, ~(size_t)sound->length, NULL, values,
                               (size_t)length, &made);
    if (soxr)
        soxr_delete(soxr);
    free(sound->values);
    sound->values = values;
    sound->length = sound->capacity = length;
    return failure ? th_fail(error, "resampling failed: %s", failure) : TH_OK;
}

static double mean_square(const Sound *sound) {
    double sum = 0;
    for (int64_t t = 0; t < sound->length; t++)
        sum += (double)sound->values[t] * (double)sound->values[t];
    return sum / (double)th_max_int(sound->length, 1);
}

void sound_add_noise(Sound *sound, const Sound *noise, double decibels) {
    double power = mean_square(noise);
    if (power == 0)
        return;
    float gain = (float)sqrt(mean_square(sound) / power * pow(10, -decibels / 10));
    for (int64_t t = 0; t < sound->length; t++)
        sound->values[t] += gain * noise->values[t % noise->length];
}
