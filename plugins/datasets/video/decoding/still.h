/* Image files, told apart by their content. */
#ifndef VIDEO_STILL_H
#define VIDEO_STILL_H

#include <trainhost/location.h>

#include "../picture.h"

/* Upright, at the size that the cover asks for. The caller frees the picture. */
ThStatus still_decode(const ThLocation *location, Cover cover, Picture **picture, ThError *error);

#endif
