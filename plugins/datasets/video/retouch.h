/* Changes to a whole picture, each with the arithmetic of Pillow's. `to` has the size of `from`. */
#ifndef VIDEO_RETOUCH_H
#define VIDEO_RETOUCH_H

#include "picture.h"

/* Where a change takes no amount, it is ignored. */
typedef void Retouch(const Picture *from, double amount, Picture *to);

Retouch retouch_auto_contrast, retouch_equalize, retouch_invert;
/* The amounts are the bits kept, the level from which to invert, and the levels to add. */
Retouch retouch_posterize, retouch_solarize, retouch_solarize_add;
/* An amount of 1 changes nothing. */
Retouch retouch_color, retouch_contrast, retouch_brightness, retouch_sharpness;
/* By degrees, by a slope, and by a share of the side. They are bicubic, and uncover grey. */
Retouch retouch_rotate, retouch_shear_x, retouch_shear_y, retouch_translate_x, retouch_translate_y;

#endif
