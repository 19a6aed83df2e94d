/* The options of the dataset; eeg.c describes each. */
#ifndef EEG_SETTINGS_H
#define EEG_SETTINGS_H

#include "recording.h"

enum { ALL_WINDOWS, ONE_WINDOW };
enum { RANDOM_START, FIXED_START };
enum { SKIP_SHORT, STRETCH_SHORT };
enum { REFUSE_MISSING, SKIP_MISSING, ZERO_MISSING };
enum { BY_RECORDING, BY_WINDOW, AS_UPSTREAM, IN_MICROVOLTS };

typedef struct Settings {
    Assumptions assumed; /* first, so that its fields' offsets are also offsets in this struct */
    const char *path;
    ThStrings endings;
    ThInts subjects;
    double max_bad_files;

    ThStrings channels;
    int64_t channel_count, missing_channels;
    double rate;
    int64_t scaling;

    int64_t length, hop, windows, window_start, short_recordings;
    ThInts crop;

    const char *images, *image_features;
    int64_t image_size, image_short_side;
    ThInts image_feature_shape;
} Settings;

#endif
