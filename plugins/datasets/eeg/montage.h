/* Brings recordings to the same channels and the same rate. */
#ifndef EEG_MONTAGE_H
#define EEG_MONTAGE_H

#include "corpus.h"
#include "signals.h"

/* Holds what `channels` comes to point at. */
typedef struct Montage {
    const char **names;
    char *text;
} Montage;

/* Sets `channels` and `rate` where they were left out: as the weights or the training data had
 * them, or else as the recordings do. Call montage_free whatever the result. */
ThStatus montage_settle(Montage *montage, Settings *settings, Corpus *corpus, ThError *error);
void montage_free(Montage *montage);

/* Chooses the rows. TH_BAD_INPUT if the recording lacks some; free `picks` even then. */
ThStatus montage_apply(const Settings *settings, const Recording *recording, Signals *signals,
                       ThError *error);
/* TH_BAD_INPUT if a chosen row is too far from the common rate to be resampled. */
ThStatus montage_check_rates(const Signals *signals, ThError *error);

#endif
