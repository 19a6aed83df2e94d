/* SpecAugment as lhotse applies it: to each utterance of a micro-batch, after padding. */
#ifndef SPEECH_SPEC_AUGMENT_H
#define SPEECH_SPEC_AUGMENT_H

#include <trainhost/batch.h>

enum { SPEC_AUGMENT_NONE, SPEC_AUGMENT_STANDARD, SPEC_AUGMENT_CR_CTC };

typedef struct SpecAugment {
    int64_t spec_augment;
    double spec_augment_probability;
    int64_t time_warp;
    int64_t frequency_masks, frequency_mask_width;
    int64_t time_masks, time_mask_width;
    double time_mask_share;
} SpecAugment;

/* Changes `features`; for CR-CTC it adds `second_features`, with the same warp and other masks. */
ThStatus spec_augment(const SpecAugment *settings, uint64_t key, ThBatch *batch, ThError *error);

#endif
