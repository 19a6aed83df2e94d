/* The frozen models around a published DiT, each in a folder beside it: T5 and CLIP for the prompt,
 * and the VAE for the frames. */
#ifndef DIT_ENCODERS_H
#define DIT_ENCODERS_H

#include "dit.h"

enum { VAE_SCALE = 8 }; /* pixels to a side of a latent pixel, and frames to a latent frame */

static inline int64_t pixels_per_latent(const Dit *dit) {
    return dit->vision == VISION_PIXELS ? dit->pixel_patch : VAE_SCALE;
}

/* Empty if the config names none. */
ThName encoders_folder(const Dit *dit);

/* Zero is closed. */
typedef struct TextEncoders {
    ThFrozen *t5, *clips[2];
} TextEncoders;

/* What the three tensors of a prompt are called. */
typedef struct FeatureNames {
    const char *tokens, *mask, *pooled;
} FeatureNames;

/* Call text_encoders_close whatever the result. */
ThStatus text_encoders_open(TextEncoders *encoders, const Dit *dit, ThError *error);
void text_encoders_close(TextEncoders *encoders);
/* Adds the prompts' features to a batch. */
ThStatus text_encoders_run(const TextEncoders *encoders, const Dit *dit, ThStrings prompts,
                           FeatureNames names, ThBatch *features, ThError *error);

/* `part` is "encoder" or "decoder". */
ThStatus vae_open(const Dit *dit, const char *part, ThFrozen **vae, ThError *error);
/* From bytes [frames, height, width, 3], of which 8k + 1 frames count, it draws latents
 * [1, channels, k + 1, height / 8, width / 8] and adds them to a batch. They are not normalised. */
ThStatus vae_encode(ThFrozen *vae, ThArray clip, uint64_t key, const char *name, ThBatch *latents,
                    ThError *error);
/* The bytes [clips, frames, height, width, 3] last until the VAE's next use. */
ThStatus vae_decode(ThFrozen *vae, ThArray latents, ThArray *clips, ThError *error);

#endif
