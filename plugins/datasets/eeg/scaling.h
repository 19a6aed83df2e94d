/* From microvolts to what the model sees. */
#ifndef EEG_SCALING_H
#define EEG_SCALING_H

#include "signals.h"

/* A row becomes (row - mean) / spread. A flat one has a spread of 0, and becomes zeros. */
typedef struct Scale {
    double mean, spread;
} Scale;

/* The mean and the standard deviation. */
Scale scale_of_row(const float *row, int64_t count);
/* Gives a new array with those of each row over the recording, or over blocks spread evenly through
 * a very long one. Holes are passed over. */
ThStatus scales_of_recording(const Signals *signals, Reader *reader, ThInts crop, Scale **scales,
                             ThError *error);
void scale_row(Scale scale, float *row, int64_t count);

#endif
