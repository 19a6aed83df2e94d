#ifndef TESTS_SUPPORT_WAV_H
#define TESTS_SUPPORT_WAV_H

#include "support/testing.h"

/* 16-bit mono. Within a SCRATCH_TEST; it makes the folders on the way. */
void write_wav(const char *path, const int16_t *samples, int64_t count, int64_t rate);

#endif
