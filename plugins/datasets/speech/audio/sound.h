/* Decoded audio, and where it comes from. */
#ifndef SPEECH_SOUND_H
#define SPEECH_SOUND_H

#include <trainhost/location.h>

#define ALL_CHANNELS (-1) /* their mean */
#define TO_THE_END (-1.0)
#define MOST_SOUND_VALUES ((int64_t)1 << 28)

typedef struct AudioSource {
    ThLocation location;
    const char *command; /* or NULL: `location.path` is then the folder that it runs in */
} AudioSource;

/* In seconds of the source. */
typedef struct Stretch {
    double start, length;
} Stretch;

typedef struct Sound {
    int64_t rate, channels;
    int64_t length; /* in each channel */
    float *values;  /* the channels interleaved, full scale 1; free() them, also after a failure */
    int64_t capacity;
    const char *codec;
    bool is_partial; /* decoding failed only because the file holds more or less than this */
} Sound;

/* ---- decoder.c. Any thread; messages name the source ---- */

/* Gives what there is of the stretch. */
ThStatus sound_decode(Sound *sound, const AudioSource *source, Stretch stretch, ThError *error);
/* All but the values: from the header where that can be trusted. */
ThStatus sound_measure(Sound *sound, const AudioSource *source, ThError *error);
void decoder_silence_library(void);
/* As th_within. */
ThStatus within_source(const AudioSource *source, ThStatus status, ThError *error);

/* ---- sound.c ---- */

/* Leaves one channel. */
ThStatus sound_mix_down(Sound *sound, int64_t channel, ThError *error);
/* Of one channel, as if it were played `speed` times as fast. */
ThStatus sound_resample(Sound *sound, int64_t rate, double speed, ThError *error);
/* Adds `noise`, repeated as needed, so many decibels below the sound. Both have one channel. */
void sound_add_noise(Sound *sound, const Sound *noise, double decibels);

static inline double sound_seconds(const Sound *sound) {
    return (double)sound->length / (double)sound->rate;
}

#endif
