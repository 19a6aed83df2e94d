/* `trainhost predict`: from prompts and perhaps an image to clip files, or from text features to
 * latents; and the samples that are logged during training. */
#include "encoders.h"

enum { MOST_PREVIEWS = 100 };
enum { FORMAT_AUTO, FORMAT_GIF, FORMAT_MP4, FORMAT_TENSOR };

#define SIZE "[1, 65536]"

const ThOption sampling_options[SAMPLING_OPTIONS] = {
    TH_INT(Sampling, height, TH_UNSET, "In image pixels; by default as in training", .range = SIZE),
    TH_INT(Sampling, width, TH_UNSET, "In image pixels; by default as in training", .range = SIZE),
    TH_INT(Sampling, temp, TH_UNSET, "Latent frames to make; by default as in training",
           .range = SIZE),
    TH_INTS(Sampling, num_inference_steps, "[20, 20, 20]", "Steps in each stage of the first unit",
            .range = SIZE, .length = STAGES),
    TH_INTS(Sampling, video_num_inference_steps, "[10, 10, 10]",
            "Steps in each stage of the later units", .range = SIZE, .length = STAGES),
    TH_FLOAT(Sampling, guidance_scale, 7, "Guidance of the first unit; 0 turns all guidance off"),
    TH_FLOAT(Sampling, video_guidance_scale, 5, "Guidance of the later units"),
    TH_FLAG(Sampling, use_linear_guidance, false,
            "Instead lowers guidance_scale by alpha with each unit"),
    TH_FLOAT(Sampling, alpha, 0.5, "See use_linear_guidance"),
    TH_FLOAT(Sampling, min_guidance_scale, 2, "The least that use_linear_guidance falls to"),
    TH_STRINGS(Sampling, prompts, "[]", "Used when the command line gives none"),
    TH_STRING(Sampling, negative_prompt, "", "What guidance steers away from"),
    TH_PATH(Sampling, image, NULL,
            "A picture to be the first frame; it is scaled and cropped to fit"),
    TH_INT(Sampling, batch_size, TH_UNSET,
           "Prompts that are sampled together; by default 1 with a VAE, else 16", .range = SIZE),
    TH_CHOICE(Sampling, format, "auto",
              "A file for each prompt, by default an MP4 or a PNG from a VAE and else a GIF; or "
              "all as \"video\" in prediction.safetensors",
              .range = "auto|gif|mp4|tensor"),
    TH_INT(Sampling, zoom, 1, "Repeats each pixel this many times each way", .range = "[1, 64]"),
    TH_FLOAT(Sampling, fps, TH_UNSET,
             "Frames a second; by default as the training data, else 24 from a VAE and 8 without",
             .range = TH_POSITIVE),
};

static int64_t given_or(int64_t option, int64_t fallback) {
    return option == TH_UNSET_INT ? fallback : option;
}

/* For one sample. */
static ThStatus latent_shape(const Dit *dit, const Sampling *settings, ThShape *shape,
                             ThError *error) {
    int64_t scale = pixels_per_latent(dit), multiple = scale * SIZE_MULTIPLE;
    int64_t trained =
        dit->clip.dims[0] -
        (dit->use_temporal_pyramid ? (dit->clip.dims[0] - 1) % dit->frame_per_unit : 0);
    int64_t frames = given_or(settings->temp, trained);
    int64_t height = given_or(settings->height, dit->clip.dims[1] * scale);
    int64_t width = given_or(settings->width, dit->clip.dims[2] * scale);
    if (height % multiple != 0 || width % multiple != 0)
        return th_refuse(error, "predict.height and predict.width must be multiples of %lld",
                         (long long)multiple);
    if (dit->use_temporal_pyramid && (frames - 1) % dit->frame_per_unit != 0)
        return th_refuse(error,
                         "predict.temp must be 1 more than a multiple of frame_per_unit, %lld",
                         (long long)dit->frame_per_unit);
    *shape = TH_SHAPE(1, dit->channels, frames, height / scale, width / scale);
    return TH_OK;
}

/* Adds the clips just sampled to the earlier ones: as "video" if they are pictures by now, else as
 * "latents". */
static ThStatus collect(ThSession *session, bool as_pictures, bool appends, ThError *error) {
    const char *name = as_pictures ? "video" : "latents";
    ThScope s = th_begin(session);
    ThTensor clips = as_pictures ? th_input(s, "pictures") : channels_first(th_input(s, "frames"));
    th_output(s, name, appends ? th_concat(0, TH_TENSORS(th_input(s, name), clips)) : clips);
    TH_TRY(th_run(session, error));
    return th_keep(session, name, error);
}

/* "003-a-red-circle.gif" */
static void name_file(char *name, size_t size, int64_t number, const char *prompt,
                      const char *ending) {
    size_t length = (size_t)snprintf(name, size, "%03lld-", (long long)number);
    for (; *prompt && length < size - 8; prompt++) {
        bool is_plain = (*prompt >= '0' && *prompt <= '9') ||
                        ((*prompt | 0x20) >= 'a' && (*prompt | 0x20) <= 'z');
        if (is_plain || name[length - 1] != '-')
            name[length++] = (char)(is_plain ? *prompt | 0x20 : '-');
    }
    length -= name[length - 1] == '-';
    snprintf(name + length, size - length, ".%s", ending);
}

static double frame_rate(const Request *request) {
    return isnan(request->settings->fps)
               ? th_fact_number(request->dit->host, "frames_per_second",
                                request->dit->vision == VISION_LATENTS ? 24 : 8)
               : request->settings->fps;
}

static const char *file_ending(const Request *request) {
    if (request->settings->format != FORMAT_AUTO)
        return request->settings->format == FORMAT_GIF ? "gif" : "mp4";
    if (request->dit->vision == VISION_PIXELS)
        return "gif";
    return request->shape.dims[2] == 1 ? "png" : "mp4";
}

static ThStatus write_files(const Request *request, ThSession *session, int64_t first,
                            ThError *error) {
    ThArray all;
    TH_TRY(th_fetch(session, "pictures", &all, error));
    for (int64_t i = 0; i < all.shape.dims[0]; i++) {
        char name[96];
        name_file(name, sizeof name, first + i, request->prompts[i], file_ending(request));
        ThArray clip = th_array_row(&all, i);
        TH_TRY(th_write_clip(session, name, &clip, frame_rate(request), error));
    }
    return TH_OK;
}

static ThStatus encode_prompts(const Request *request, TextEncoders *encoders, ThBatch *batch,
                               ThError *error) {
    static const FeatureNames names[] = {
        {"prompt_embeds", "prompt_attention_mask", "pooled_prompt_embeds"},
        {"negative_prompt_embeds", "negative_prompt_attention_mask",
         "negative_pooled_prompt_embeds"}};
    ThStrings prompts[] = {{request->shape.dims[0], request->prompts},
                           {1, &request->settings->negative_prompt}};
    TH_TRY(text_encoders_open(encoders, request->dit, error));
    for (int64_t i = 0; i < TH_COUNT(names); i++)
        TH_TRY(text_encoders_run(encoders, request->dit, prompts[i], names[i], batch, error));
    return TH_OK;
}

/* The encoders are larger than the model itself, so they are gone again before it runs. */
static ThStatus read_conditions(const Request *request, ThSession *session, ThError *error) {
    ThBatch *batch = th_new_batch(session);
    TextEncoders encoders = {0};
    if (request->settings->image)
        TH_TRY(th_within("predict.image", start_from_image(request, session, batch, error), error));
    ThStatus status = request->dit->text == TEXT_FEATURES
                          ? encode_prompts(request, &encoders, batch, error)
                          : TH_OK;
    text_encoders_close(&encoders);
    return status;
}

/* Sampling takes long, so a VAE that will not load is found out before it. */
static ThStatus try_decoder(const Dit *dit, ThError *error) {
    ThFrozen *vae;
    TH_TRY(vae_open(dit, "decoder", &vae, error));
    th_frozen_close(&vae);
    return TH_OK;
}

static ThStatus from_prompts(Request request, ThStrings prompts, ThSession *session,
                             ThError *error) {
    const Dit *dit = request.dit;
    bool uses_vae = dit->vision == VISION_LATENTS && encoders_folder(dit).text[0];
    bool as_pictures = uses_vae || dit->vision == VISION_PIXELS;
    int64_t batch_size = given_or(request.settings->batch_size, uses_vae ? 1 : 16);
    char draws[32];
    request.draws = draws;
    request.has_first_frame = request.settings->image != NULL;
    if (uses_vae)
        TH_TRY(try_decoder(dit, error));
    for (int64_t first = 0; first < prompts.count; first += request.shape.dims[0]) {
        snprintf(draws, sizeof draws, "prompt%lld", (long long)first);
        request.shape.dims[0] = th_min_int(batch_size, prompts.count - first);
        request.prompts = prompts.items + first;
        th_message(dit->host, TH_PROGRESS, "sampling clips %lld to %lld of %lld",
                   (long long)first + 1, (long long)first + request.shape.dims[0],
                   (long long)prompts.count);
        TH_TRY(read_conditions(&request, session, error));
        TH_TRY(sample_clips(&request, session, error));
        if (dit->vision == VISION_LATENTS &&
            (!uses_vae || request.settings->format == FORMAT_TENSOR))
            TH_TRY(collect(session, false, first > 0, error));
        if (!as_pictures)
            continue;
        TH_TRY(make_pictures(&request, session, error));
        TH_TRY(request.settings->format == FORMAT_TENSOR
                   ? collect(session, true, first > 0, error)
                   : write_files(&request, session, first, error));
    }
    return TH_OK;
}

static ThStatus from_features(Request request, ThSession *session, ThError *error) {
    bool as_pictures = request.dit->vision == VISION_PIXELS;
    if (request.settings->image)
        return th_refuse(error, "predict.image goes with prompts, not with --batch");
    ThScope s = th_begin(session);
    request.shape.dims[0] = th_dim(th_input(s, "prompt_embeds"), 0);
    th_require(s, request.shape.dims[0] > 0, "the batch has no prompt");
    TH_TRY(th_run(session, error));
    TH_TRY(sample_clips(&request, session, error));
    if (as_pictures)
        TH_TRY(make_pictures(&request, session, error));
    return collect(session, as_pictures, false, error);
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    const Dit *dit = self;
    const Sampling *settings = options;
    ThStrings prompts = session->argument_count
                            ? (ThStrings){session->argument_count, session->arguments}
                            : settings->prompts;
    Request request = {dit, settings, .draws = ""};
    TH_TRY(latent_shape(dit, settings, &request.shape, error));
    if (dit->text == TEXT_FEATURES && session->has_batch && !session->argument_count)
        return from_features(request, session, error);
    if (dit->text == TEXT_FEATURES && !encoders_folder(dit).text[0])
        return th_refuse(error,
                         "this model was trained on text features and cannot read prompts; "
                         "name its text encoders as model.encoders, or give features with --batch");
    if (!prompts.count || session->has_batch)
        return th_refuse(error, "this model reads prompts, not --batch: give them after the "
                                "options, or as predict.prompts");
    return from_prompts(request, prompts, session, error);
}

/* ---- During training ---- */

/* The first of predict.prompts, or else the samples' captions. Gives their number. */
static int64_t choose_prompts(ThStrings given, const ThArray *text, const char **prompts) {
    int64_t count = th_min_int(text->shape.dims[0], MOST_PREVIEWS);
    count = given.count ? th_min_int(given.count, count) : count;
    for (int64_t i = 0; i < count; i++) {
        ThArray caption = th_array_row(text, i);
        bool is_ended = memchr(caption.data, 0, (size_t)th_array_bytes(&caption)) != NULL;
        prompts[i] = given.count ? given.items[i] : is_ended ? caption.data : "";
    }
    return count;
}

/* Latents are no pictures, and text features give no prompt to sample from. */
ThStatus preview(const void *self, const void *options, ThSession *session, ThError *error) {
    const char *prompts[MOST_PREVIEWS];
    const ThArray *text = th_batch_field(session, "text");
    Request request = {self, options, .prompts = prompts, .draws = "preview"};
    if (request.dit->vision != VISION_PIXELS || request.dit->text != TEXT_CAPTIONS || !text)
        return TH_OK;
    ThArray all;
    TH_TRY(latent_shape(request.dit, request.settings, &request.shape, error));
    request.shape.dims[0] = choose_prompts(request.settings->prompts, text, prompts);
    TH_TRY(sample_clips(&request, session, error));
    TH_TRY(make_pictures(&request, session, error));
    TH_TRY(th_fetch(session, "pictures", &all, error));
    for (int64_t i = 0; i < request.shape.dims[0]; i++) {
        ThArray clip = th_array_row(&all, i);
        th_log_picture(session, th_name("samples/%d", (int)i).text, prompts[i], &clip,
                       frame_rate(&request));
    }
    return TH_OK;
}
