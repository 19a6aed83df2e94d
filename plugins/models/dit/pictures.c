/* Between the sampler's "frames" and pictures, by way of the pixel packing or the VAE. */
#include <trainhost/random.h>

#include "encoders.h"

/* ---- The first frame ---- */

static ThStatus encode_image(const Dit *dit, ThBatch *batch, ThError *error) {
    ThFrozen *vae;
    TH_TRY(vae_open(dit, "encoder", &vae, error));
    ThStatus status =
        vae_encode(vae, *th_batch_find(batch, "video"), th_random_named(dit->host->seed, "image"),
                   "image_latents", batch, error);
    th_frozen_close(&vae);
    return status;
}

ThStatus start_from_image(const Request *request, ThSession *session, ThBatch *batch,
                          ThError *error) {
    const Dit *dit = request->dit;
    const int64_t *sizes = request->shape.dims;
    ThName size =
        th_name("{\"height\": %lld, \"width\": %lld}", (long long)sizes[3] * pixels_per_latent(dit),
                (long long)sizes[4] * pixels_per_latent(dit));
    if (!dit->use_temporal_pyramid)
        return th_refuse(error, "without use_temporal_pyramid, no clip can follow from an image");
    TH_TRY(dit->host->read_sample(dit->host, "images", request->settings->image, size.text, batch,
                                  error));
    if (dit->vision == VISION_LATENTS)
        TH_TRY(encode_image(dit, batch, error));
    ThScope s = th_begin(session);
    ThTensor frame = dit->vision == VISION_PIXELS
                         ? pack_pixels(dit, th_unsqueeze(th_input(s, "video"), 0))
                         : normalise_latents(dit, channels_last(th_input(s, "image_latents")));
    ThShape has = th_shape(frame), wanted = TH_SHAPE(1, 1, sizes[3], sizes[4], sizes[1]);
    th_require(s, th_shape_equal(&has, &wanted),
               "the VAE makes %s of it, but the model takes %s; they do not belong together",
               th_shape_text(&has).text, th_shape_text(&wanted).text);
    th_output(s, "frames",
              th_broadcast(frame, TH_SHAPE(sizes[0], 1, sizes[3], sizes[4], sizes[1])));
    return th_run(session, error);
}

/* ---- The result ---- */

/* Leaves the batch's "decoded". */
static ThStatus decode_latents(const Dit *dit, ThSession *session, ThFrozen **vae, ThError *error) {
    ThScope s = th_begin(session);
    th_output(s, "raw", channels_first(denormalise_latents(dit, th_input(s, "frames"))));
    TH_TRY(th_run(session, error));
    ThArray latents, clips;
    TH_TRY(th_fetch(session, "raw", &latents, error));
    TH_TRY(vae_open(dit, "decoder", vae, error));
    TH_TRY(vae_decode(*vae, latents, &clips, error));
    return th_batch_add_copy(th_new_batch(session), "decoded", clips, clips.shape, error);
}

ThStatus make_pictures(const Request *request, ThSession *session, ThError *error) {
    const Dit *dit = request->dit;
    ThFrozen *vae = NULL;
    ThStatus status =
        dit->vision == VISION_LATENTS ? decode_latents(dit, session, &vae, error) : TH_OK;
    th_frozen_close(&vae);
    TH_TRY(status);
    ThScope s = th_begin(session);
    ThTensor pictures = dit->vision == VISION_LATENTS ? th_input(s, "decoded")
                                                      : unpack_pixels(dit, th_input(s, "frames"));
    int64_t zoom = request->settings->zoom;
    th_output(s, "pictures", th_repeat(th_repeat(pictures, 3, zoom), 2, zoom));
    return th_run(session, error);
}
