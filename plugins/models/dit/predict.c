/* `trainhost predict`: from prompts to clip files, or from text features to latents; and the
 * samples that are logged during training. */
#include "dit.h"

enum { VAE_SCALE = 8 }; /* image pixels to a side of a latent pixel */
enum { MOST_PREVIEWS = 100 };
enum { FORMAT_GIF, FORMAT_MP4, FORMAT_TENSOR };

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
    TH_INT(Sampling, batch_size, 16, "Prompts that are sampled together", .range = SIZE),
    TH_CHOICE(Sampling, format, "gif",
              "A file for each prompt, or all as \"video\" in prediction.safetensors",
              .range = "gif|mp4|tensor"),
    TH_INT(Sampling, zoom, 1, "Repeats each pixel this many times each way", .range = "[1, 64]"),
    TH_FLOAT(Sampling, fps, TH_UNSET, "Frames a second; by default as the training data, else 8",
             .range = TH_POSITIVE),
};

static int64_t given_or(int64_t option, int64_t fallback) {
    return option == TH_UNSET_INT ? fallback : option;
}

/* For one sample. */
static ThStatus latent_shape(const Dit *dit, const Sampling *settings, ThShape *shape,
                             ThError *error) {
    int64_t scale = dit->vision == VISION_PIXELS ? dit->pixel_patch : VAE_SCALE,
            multiple = scale * SIZE_MULTIPLE;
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

static ThTensor zoom_in(ThTensor video, int64_t zoom) {
    int64_t clips = th_dim(video, 0), frames = th_dim(video, 1), height = th_dim(video, 2),
            width = th_dim(video, 3);
    video = th_reshape(video, TH_SHAPE(clips, frames, height, 1, width, 1, 3));
    video = th_broadcast(video, TH_SHAPE(clips, frames, height, zoom, width, zoom, 3));
    return th_reshape(video, TH_SHAPE(clips, frames, height * zoom, width * zoom, 3));
}

/* From the sampler's "frames": "video" for raw frames, else "latents", after any earlier ones. */
static ThStatus decode(const Request *request, ThSession *session, const char *name, bool appends,
                       ThError *error) {
    ThScope s = th_begin(session);
    ThTensor result = th_input(s, "frames");
    result = request->dit->vision == VISION_PIXELS
                 ? zoom_in(unpack_pixels(request->dit, result), request->settings->zoom)
                 : channels_first(result);
    th_output(s, name, appends ? th_concat(0, TH_TENSORS(th_input(s, name), result)) : result);
    return th_run(session, error);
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
               ? th_fact_number(request->dit->host, "frames_per_second", 8)
               : request->settings->fps;
}

static ThStatus write_files(const Request *request, ThSession *session, int64_t first,
                            ThError *error) {
    const Sampling *settings = request->settings;
    ThArray all;
    TH_TRY(th_fetch(session, "video", &all, error));
    for (int64_t i = 0; i < all.shape.dims[0]; i++) {
        char name[96];
        name_file(name, sizeof name, first + i, request->captions[i],
                  settings->format == FORMAT_GIF ? "gif" : "mp4");
        ThArray clip = th_array_row(&all, i);
        TH_TRY(th_write_clip(session, name, &clip, frame_rate(request), error));
    }
    return TH_OK;
}

static ThStatus from_prompts(Request request, ThStrings prompts, const char *name,
                             ThSession *session, ThError *error) {
    bool writes_files =
        request.dit->vision == VISION_PIXELS && request.settings->format != FORMAT_TENSOR;
    char draws[32];
    request.draws = draws;
    for (int64_t first = 0; first < prompts.count; first += request.shape.dims[0]) {
        snprintf(draws, sizeof draws, "prompt%lld", (long long)first);
        request.shape.dims[0] = th_min_int(request.settings->batch_size, prompts.count - first);
        request.captions = prompts.items + first;
        th_message(request.dit->host, TH_PROGRESS, "sampling clips %lld to %lld of %lld",
                   (long long)first + 1, (long long)first + request.shape.dims[0],
                   (long long)prompts.count);
        TH_TRY(sample_clips(&request, session, error));
        TH_TRY(decode(&request, session, name, !writes_files && first > 0, error));
        if (writes_files)
            TH_TRY(write_files(&request, session, first, error));
    }
    return writes_files ? TH_OK : th_keep(session, name, error);
}

static ThStatus from_features(Request request, const char *name, ThSession *session,
                              ThError *error) {
    ThScope s = th_begin(session);
    request.shape.dims[0] = th_dim(th_input(s, "prompt_embeds"), 0);
    th_require(s, request.shape.dims[0] > 0, "the batch has no prompt");
    TH_TRY(th_run(session, error));
    TH_TRY(sample_clips(&request, session, error));
    TH_TRY(decode(&request, session, name, false, error));
    return th_keep(session, name, error);
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    const Dit *dit = self;
    const Sampling *settings = options;
    ThStrings prompts = session->argument_count
                            ? (ThStrings){session->argument_count, session->arguments}
                            : settings->prompts;
    const char *name = dit->vision == VISION_PIXELS ? "video" : "latents";
    Request request = {dit, settings, .draws = ""};
    TH_TRY(latent_shape(dit, settings, &request.shape, error));
    if (dit->text == TEXT_FEATURES)
        return session->has_batch && !session->argument_count
                   ? from_features(request, name, session, error)
                   : th_refuse(error, "this model was trained on text features and cannot read "
                                      "prompts; give features with --batch");
    if (!prompts.count || session->has_batch)
        return th_refuse(error, "this model reads prompts, not --batch: give them after the "
                                "options, or as predict.prompts");
    return from_prompts(request, prompts, name, session, error);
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
    Request request = {self, options, .captions = prompts, .draws = "preview"};
    if (request.dit->vision != VISION_PIXELS || request.dit->text != TEXT_CAPTIONS || !text)
        return TH_OK;
    ThArray all;
    TH_TRY(latent_shape(request.dit, request.settings, &request.shape, error));
    request.shape.dims[0] = choose_prompts(request.settings->prompts, text, prompts);
    TH_TRY(sample_clips(&request, session, error));
    TH_TRY(decode(&request, session, "video", false, error));
    TH_TRY(th_fetch(session, "video", &all, error));
    for (int64_t i = 0; i < request.shape.dims[0]; i++) {
        ThArray clip = th_array_row(&all, i);
        th_log_picture(session, th_name("samples/%d", (int)i).text, prompts[i], &clip,
                       frame_rate(&request));
    }
    return TH_OK;
}
