/* Stored latents and text features, and a tiny MMDiT to train on them. */
#ifndef TESTS_SUPPORT_LATENTS_H
#define TESTS_SUPPORT_LATENTS_H

#include "support/command.h"

/* A file's values follow from its path. All types hold them exactly. */
double stored_value(const char *path, int64_t index);
void write_latent(const char *path, ThDtype dtype, ThShape shape);
/* Of 5 tokens and a pooled width of 4. */
void write_features(const char *path, ThDtype dtype, int64_t real_tokens, int64_t width);

/* Of the samples below, in order: 4 images, then clips of 3 and of 5 frames in two sizes. */
ThShape mixed_latent_shape(int64_t index);
enum { MIXED_LATENTS = 12 };

/* Writes set/annotations.jsonl, with set/latents/N.pt, set/text/N.pt and the empty prompt, and
 * mmdit.json. Returns the arguments that train on those. */
Path tiny_mmdit(void);

#endif
