/* RandAugment, as VideoMAE's fine-tuning takes it from timm. One key gives every frame of a clip
 * the same changes. */
#ifndef VIDEO_AUGMENTATION_H
#define VIDEO_AUGMENTATION_H

#include <trainhost/options.h>

#include "picture.h"

typedef struct Augmentation {
    int64_t rand_augment;
    double augment_magnitude, augment_deviation;
    ThStrings augment_ops;
} Augmentation;

ThStatus augmentation_check(const Augmentation *augmentation, ThError *error);
/* Gives a new picture, or NULL if no change was drawn. */
ThStatus augmentation_retouch(const Augmentation *augmentation, uint64_t key,
                              const Picture *picture, Picture **changed, ThError *error);

#endif
