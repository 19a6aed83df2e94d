/* `trainhost predict`: encodes or decodes a batch, or shows clips beside their reconstructions. */
#include "video_vae.h"

enum { FORMAT_MP4, FORMAT_GIF };
enum { USUAL_FRAME_RATE = 24 };
/* Upstream's, when it extracts latents and when it generates. Chunks are in latent frames. */
enum { ENCODER_CHUNK = 2, DECODER_CHUNK = 1, USUAL_TILE = 256 };
/* Pixels of a frame. With more, the published encoder's chunks do not fit 24 GB without tiles. */
enum { MOST_UNTILED = 512 * 512 };

const ThOption predict_options[PREDICT_OPTIONS] = {
    TH_INT(PredictOptions, chunk_frames, TH_UNSET,
           "Frames of video that are run together; 0 is all. By default those of 2 latent frames "
           "in encoding, and of 1 in decoding",
           .range = "[0, 1000000]"),
    TH_INT(
        PredictOptions, tile_size, TH_UNSET,
        "Side of the overlapping tiles, in pixels of video; 0 is no tiles. By default 256, but 0 "
        "in encoding pictures, or clips of up to 512 x 512 pixels",
        .range = "[0, 1000000]"),
    TH_FLAG(PredictOptions, keep_pixels, false,
            "Decoding also gives \"pixels\", the floats that \"video\" is rounded from"),
    TH_CHOICE(PredictOptions, format, "mp4", "Of reconstructed clips; one frame is a png",
              .range = "mp4|gif"),
};

typedef struct Request {
    const VideoVae *vae;
    const PredictOptions *options;
    ThSession *session;
} Request;

static int64_t usual_tile_size(const Half *half, Extent input) {
    bool is_large = input.frames > 1 && input.height * input.width > MOST_UNTILED;
    return half->decodes || is_large ? USUAL_TILE : 0;
}

/* All but the targets. */
static ThStatus plan_job(const Request *request, const Half *half, const ThArray *input, Job *job,
                         ThError *error) {
    *job = (Job){half, request->session, request->vae->host, *input};
    TH_TRY(measure_input(half, input, &job->latents, error));
    int64_t frames = request->options->chunk_frames, side = request->options->tile_size;
    if (frames == TH_UNSET_INT)
        frames = (half->decodes ? DECODER_CHUNK : ENCODER_CHUNK) * half->scale.time;
    if (side == TH_UNSET_INT)
        side = usual_tile_size(half, extent_of(input));
    if (frames % half->scale.time != 0)
        return th_refuse(error, "predict.chunk_frames is %lld, but must be a multiple of %lld",
                         (long long)frames, (long long)half->scale.time);
    if (side % (OVERLAPS_IN_TILE * half->scale.space) != 0)
        return th_refuse(error,
                         "predict.tile_size is %lld, but must be a multiple of %lld, so that "
                         "tiles overlap by whole latent pixels",
                         (long long)side, (long long)OVERLAPS_IN_TILE * half->scale.space);
    job->chunk = frames / half->scale.time;
    job->tile = side / half->scale.space;
    return TH_OK;
}

/* Without its data. */
static Target target_for(const Job *job, ThDtype dtype) {
    const Half *half = job->half;
    ThShape shape = half->decodes ? shape_of(enlarged(job->latents, half->scale), COLOURS, dtype)
                                  : shape_of(job->latents, half->latent_channels, dtype);
    return (Target){{NULL, dtype, shape}, .least = -INFINITY, .most = INFINITY};
}

/* ---- A batch ---- */

static ThStatus keep(const Job *job, const char *name, ThDtype dtype, Target *target,
                     ThError *error) {
    *target = target_for(job, dtype);
    target->array.data = th_keep_array(job->session, name, dtype, target->array.shape, error);
    return target->array.data ? TH_OK : TH_FAILED;
}

static ThStatus from_batch(const Request *request, ThError *error) {
    const ThArray *video = th_batch_field(request->session, "video");
    const ThArray *latents = th_batch_field(request->session, "latents");
    if (!video == !latents)
        return th_refuse(error,
                         "the batch needs either \"video\", to encode, or \"latents\", to "
                         "decode, but has %s",
                         video ? "both" : "neither");
    Job job;
    Target *first = &job.targets[0], *second = &job.targets[1];
    if (video) {
        TH_TRY(plan_job(request, &request->vae->encoder, video, &job, error));
        TH_TRY(keep(&job, "mean", TH_F32, first, error));
        TH_TRY(keep(&job, "log_variance", TH_F32, second, error));
        *second = (Target){second->array, job.half->latent_channels, LEAST_LOG_VARIANCE,
                           MOST_LOG_VARIANCE};
    } else {
        TH_TRY(plan_job(request, &request->vae->decoder, latents, &job, error));
        TH_TRY(keep(&job, "video", TH_U8, first, error));
        if (request->options->keep_pixels)
            TH_TRY(keep(&job, "pixels", TH_F32, second, error));
    }
    return run_in_pieces(&job, error);
}

/* ---- Files ---- */

typedef struct Reconstruction {
    ThArray mean, video, both;
} Reconstruction;

static ThStatus allocate(ThArray *array, ThError *error) {
    array->data = malloc((size_t)th_array_bytes(array));
    return array->data ? TH_OK : th_out_of_memory(error);
}

/* The caller frees the result, after a failure too. */
static ThStatus apply_half(const Request *request, const Half *half, const ThArray *input,
                           ThArray *result, ThError *error) {
    Job job;
    TH_TRY(plan_job(request, half, input, &job, error));
    job.targets[0] = target_for(&job, half->decodes ? TH_U8 : TH_F32);
    TH_TRY(allocate(&job.targets[0].array, error));
    *result = job.targets[0].array;
    return run_in_pieces(&job, error);
}

static ThStatus reconstruct(const Request *request, Reconstruction *r, ThError *error) {
    const ThArray *original = th_batch_field(request->session, "video");
    if (!original || original->dtype != TH_U8)
        return th_refuse(error, "the dataset gives no clips as bytes; use video or images");
    TH_TRY(apply_half(request, &request->vae->encoder, original, &r->mean, error));
    TH_TRY(apply_half(request, &request->vae->decoder, &r->mean, &r->video, error));
    Extent size = extent_of(original);
    r->both = (ThArray){NULL, TH_U8, TH_SHAPE(size.frames, size.height, 2 * size.width, COLOURS)};
    TH_TRY(allocate(&r->both, error));
    int64_t bytes = size.width * COLOURS;
    for (int64_t row = 0; row < size.frames * size.height; row++) {
        uint8_t *to = (uint8_t *)r->both.data + 2 * row * bytes;
        memcpy(to, (const uint8_t *)original->data + row * bytes, (size_t)bytes);
        memcpy(to + bytes, (const uint8_t *)r->video.data + row * bytes, (size_t)bytes);
    }
    return TH_OK;
}

static ThStatus show_sample(const Request *request, const char *input, int64_t number,
                            ThError *error) {
    Reconstruction r = {.mean.data = NULL};
    ThStatus status = th_within(input, reconstruct(request, &r, error), error);
    const char *rate = th_sample_fact(request->session, "frames_per_second");
    const char *ending = r.both.shape.dims[0] == 1                ? "png"
                         : request->options->format == FORMAT_GIF ? "gif"
                                                                  : "mp4";
    if (status == TH_OK)
        status = th_write_clip(request->session, th_sample_file_name(number, input, ending).text,
                               &r.both, rate ? strtod(rate, NULL) : USUAL_FRAME_RATE, error);
    free(r.mean.data);
    free(r.video.data);
    free(r.both.data);
    return status;
}

static ThStatus from_files(const Request *request, ThError *error) {
    const VideoVae *vae = request->vae;
    ThSession *session = request->session;
    if (vae->parts != PARTS_BOTH || vae->encoder.scale.time != vae->decoder.scale.time ||
        vae->encoder.scale.space != vae->decoder.scale.space)
        return th_refuse(error, "reconstructing files needs model.parts=both, and a decoder that "
                                "enlarges as much as the encoder shrinks");
    for (int64_t i = 0, number = 0, count; i < session->argument_count; i++) {
        const char *input = session->arguments[i];
        TH_TRY(th_open_samples(session, input, &count, error));
        for (int64_t sample = 0; sample < count; sample++) {
            th_message(vae->host, TH_PROGRESS, "%s: clip %lld of %lld", input,
                       (long long)sample + 1, (long long)count);
            TH_TRY(th_read_samples(session, sample, 1, error));
            TH_TRY(show_sample(request, input, number++, error));
        }
    }
    return TH_OK;
}

ThStatus predict(const void *self, const void *options, ThSession *session, ThError *error) {
    Request request = {self, options, session};
    if (session->has_batch == (session->argument_count > 0))
        return th_refuse(error, "name clips or pictures after the options, or else give \"video\" "
                                "or \"latents\" with --batch");
    return session->has_batch ? from_batch(&request, error) : from_files(&request, error);
}
