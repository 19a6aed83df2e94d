/* A whole video from its first frame to its last, for looking at a file and checking it. */
#ifndef VIDEO_PLAYBACK_H
#define VIDEO_PLAYBACK_H

#include "sampling.h"

/* Warns if the video is too short for a clip of this sampling. */
ThStatus playback_inspect(const Sampling *sampling, const ThInspection *inspection, ThError *error);
ThStatus playback_survey(const Entry *entry, ThBatch *figures, ThError *error);
/* Of the first frame, upright. */
ThStatus playback_measure(const Entry *entry, Size *size, ThError *error);

#endif
