/* `trainhost prepare`: from captioned clips to latents and text features, in upstream's files. */
#include "encoders.h"

static const FeatureNames upstream_names = {"prompt_embed", "prompt_attention_mask",
                                            "pooled_prompt_embed"};

typedef struct Preparer {
    const Dit *dit;
    ThPreparation *job;
    TextEncoders text;
    ThFrozen *vae;
    int64_t without_caption;
} Preparer;

static ThStatus encode_caption(const Preparer *preparer, const char *caption, ThError *error) {
    return text_encoders_run(&preparer->text, preparer->dit, (ThStrings){1, &caption},
                             upstream_names, preparer->job->tensors, error);
}

static ThStatus check_sample(const ThArray *video, const ThArray *text, ThError *error) {
    int64_t multiple = (int64_t)VAE_SCALE * SIZE_MULTIPLE;
    if (!video || video->dtype != TH_U8 || video->shape.rank != 4 || video->shape.dims[3] != 3)
        return th_refuse(error, "the dataset must give \"video\", RGB bytes in one view, as the "
                                "datasets video and images do");
    if (!text || text->dtype != TH_U8 || !memchr(text->data, 0, (size_t)th_array_bytes(text)))
        return th_refuse(error, "the dataset gives no captions as \"text\"");
    if (video->shape.dims[1] % multiple != 0 || video->shape.dims[2] % multiple != 0)
        return th_refuse(error, "frames are %lldx%lld, but both sides must be multiples of %lld",
                         (long long)video->shape.dims[1], (long long)video->shape.dims[2],
                         (long long)multiple);
    return TH_OK;
}

static ThStatus store_latents(const Preparer *preparer, ThArray video, ThError *error) {
    ThPreparation *job = preparer->job;
    TH_TRY(vae_encode(preparer->vae, video, job->key, "", job->tensors, error));
    ThShape shape = th_array_row(th_batch_find(job->tensors, ""), 0).shape;
    if (shape.dims[0] != preparer->dit->channels)
        return th_refuse(error, "the VAE gives %lld channels, but the model takes %lld",
                         (long long)shape.dims[0], (long long)preparer->dit->channels);
    TH_TRY(job->store(job, "latent", "latents", error));
    return job->note_shape(job, "shape", shape, error);
}

static ThStatus prepare_sample(Preparer *preparer, ThError *error) {
    ThPreparation *job = preparer->job;
    const ThArray *video = th_batch_find(job->sample, "video"),
                  *text = th_batch_find(job->sample, "text");
    TH_TRY(check_sample(video, text, error));
    preparer->without_caption += *(const char *)text->data == 0;
    TH_TRY(job->note_text(job, "text", text->data, error));
    TH_TRY(encode_caption(preparer, text->data, error));
    TH_TRY(job->store(job, "text_fea", "text", error));
    return store_latents(preparer, *video, error);
}

static ThStatus prepare_all(Preparer *preparer, ThError *error) {
    ThPreparation *job = preparer->job;
    TH_TRY(vae_open(preparer->dit, "encoder", &preparer->vae, error));
    TH_TRY(text_encoders_open(&preparer->text, preparer->dit, error));
    TH_TRY(job->next(job, error));
    while (job->sample) {
        TH_TRY(prepare_sample(preparer, error));
        TH_TRY(job->next(job, error));
    }
    if (preparer->without_caption)
        th_message(preparer->dit->host, TH_WARNING,
                   "%lld of the samples had no caption, and will train with the empty prompt; that "
                   "of a.mp4 goes in a.txt, or in a manifest",
                   (long long)preparer->without_caption);
    TH_TRY(encode_caption(preparer, "", error));
    return job->store_shared(job, "empty_prompt.pt", error);
}

ThStatus prepare(const void *self, ThPreparation *job, ThError *error) {
    Preparer preparer = {self, job};
    ThName recipe =
        th_name("%lld %s", (long long)preparer.dit->vae_tile, encoders_folder(self).text);
    job->recipe = recipe.text;
    ThStatus status = prepare_all(&preparer, error);
    job->recipe = NULL;
    text_encoders_close(&preparer.text);
    th_frozen_close(&preparer.vae);
    return status;
}
