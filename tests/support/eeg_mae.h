/* A tiny EEG autoencoder, and recordings for it. */
#ifndef TESTS_SUPPORT_EEG_MAE_H
#define TESTS_SUPPORT_EEG_MAE_H

#include "support/command.h"

/* Writes recordings/0.npy to 4.npy, of 3 channels and 3 windows of 16 samples each, and image
 * features for two of them. Returns the arguments that train on those, with the image loss. */
Path tiny_eeg_mae(void);

#endif
