/* RandAugment and random erasing, as VideoMAE's fine-tuning takes them from timm. One key gives
 * every frame of a clip the same changes. */
#ifndef VIDEO_AUGMENTATION_H
#define VIDEO_AUGMENTATION_H

#include <trainhost/options.h>

#include "picture.h"

typedef struct Augmentation {
    int64_t rand_augment;
    double augment_magnitude, augment_deviation;
    ThStrings augment_ops;
    double erase;
} Augmentation;

ThStatus augmentation_check(const Augmentation *augmentation, ThError *error);
/* Gives a new picture, or NULL if no change was drawn. */
ThStatus augmentation_retouch(const Augmentation *augmentation, uint64_t key,
                              const Picture *picture, Picture **changed, ThError *error);
/* The noise differs from frame to frame. */
void augmentation_erase(const Augmentation *augmentation, uint64_t key, int64_t frame, Size size,
                        uint8_t *pixels);

#endif
