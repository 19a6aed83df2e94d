/* The picture that a subject saw during a recording: an image file, or its stored features. */
#ifndef EEG_STIMULI_H
#define EEG_STIMULI_H

#include "corpus.h"

typedef struct Stimulus {
    char *name, *path;
    ThStored stored; /* without its name; its dtype is 0 unless the file holds many */
} Stimulus;

typedef struct Stimuli {
    const ThHost *host;
    const Settings *settings;
    Stimulus *items; /* sorted by name */
    int64_t count, capacity;
    int64_t feature_dims[3];
} Stimuli;

/* Does nothing unless the settings name images or features. Sets image_feature_shape if it was left
 * out. Call stimuli_free whatever the result. */
ThStatus stimuli_find(Stimuli *stimuli, Settings *settings, Corpus *corpus, ThError *error);
void stimuli_free(Stimuli *stimuli);

/* Many threads at once. Adds `image` or `image_features`, and `image_valid`. */
ThStatus stimuli_add(const Stimuli *stimuli, const Recording *recording, ThBatch *sample,
                     ThError *error);
/* The same fields, for planning. */
ThStatus stimuli_add_example(const Settings *settings, ThBatch *sample, ThError *error);

#endif
