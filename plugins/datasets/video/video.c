/* Clips from video files, with their captions and labels. */
#include "clip.h"

#define FRAME_RATE_PROBES 5

typedef struct Video {
    Sampling sampling; /* first, so that its fields' offsets are also offsets in this struct */
    const char *path;
    bool skip_missing;
    double cache_mb;

    const ThHost *host;
    Listing listing;
    Cache *cache;
} Video;

static const ThOption options[] = {
    TH_PATH(Video, path, NULL, "A folder of videos, a list, CSV or JSON Lines file, or one video",
            .required = true),
    TH_INT(Sampling, frames, 16, "Frames in a clip", .range = "[1, 65536]"),
    TH_INT(Sampling, height, 64, "Height of a clip; videos are scaled to cover it, then cropped",
           .range = "[1, 8192]"),
    TH_INT(Sampling, width, 64, "Width of a clip", .range = "[1, 8192]"),
    TH_INT(Sampling, stride, 1, "Distance between the frames of a clip, in frames of the video",
           .range = "[1, 65536]"),
    TH_FLOAT(Sampling, fps, TH_UNSET,
             "Takes frames at this rate by their time stamps, not by stride",
             .range = "[0.001, 1000]"),
    TH_INT(Sampling, clips_per_video, 1, "Clips from each video in an epoch, spread evenly over it",
           .range = "[1, 1000000]"),
    TH_CHOICE(Sampling, clip_start, "random", "Where a clip starts within its part of the video",
              .range = "random|centre|first"),
    TH_CHOICE(Sampling, crop, "centre", "Which part of the scaled frames is kept",
              .range = "centre|random"),
    TH_FLAG(Sampling, flip, false, "Mirrors half of the training clips left to right"),
    TH_CHOICE(Sampling, short_videos, "skip",
              "A video shorter than a clip is a bad sample, holds its last frame, or starts again",
              .range = "skip|hold|loop"),
    TH_FLAG(Video, skip_missing, false,
            "Leaves out listed files that do not exist, with a warning"),
    TH_FLOAT(Video, cache_mb, 512, "Memory for decoded, scaled frames, in MiB; 0 for none",
             .range = "[0, 1e9]"),
};

static int by_value(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* The median over a few headers; 0 if none says. A bad file is reported when its turn comes. */
static double typical_frame_rate(const Listing *listing) {
    double rates[FRAME_RATE_PROBES];
    int64_t probes = th_min_int(listing->count, FRAME_RATE_PROBES);
    size_t known = 0;
    for (int64_t i = 0; i < probes; i++) {
        Container container;
        ThError later;
        const char *path = listing->entries[i * listing->count / probes].path;
        if (container_open(&container, path, &later) == TH_OK &&
            container_frame_rate(&container) > 0)
            rates[known++] = container_frame_rate(&container);
        container_close(&container);
    }
    qsort(rates, known, sizeof *rates, by_value);
    return known > 0 ? rates[known / 2] : 0;
}

static ThStatus set_facts(const Video *video, ThError *error) {
    const Sampling *sampling = &video->sampling;
    double rate = isnan(sampling->fps)
                      ? typical_frame_rate(&video->listing) / (double)sampling->stride
                      : sampling->fps;
    if (rate > 0)
        TH_TRY(th_set_fact_number(video->host, "frames_per_second", rate, error));
    int64_t classes = 0;
    for (int64_t i = 0; i < video->listing.count; i++)
        classes = th_max_int(classes, video->listing.entries[i].label + 1);
    return classes > 0 ? th_set_fact_number(video->host, "classes", (double)classes, error) : TH_OK;
}

static int64_t most_bytes(const void *self) {
    return (int64_t)(((const Video *)self)->cache_mb * (1 << 20));
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Video *video = self;
    video->host = host;
    if (!isnan(video->sampling.fps) && video->sampling.stride != 1)
        return th_refuse(error, "stride and fps both set the distance between frames; keep one");
    av_log_set_level(AV_LOG_QUIET);
    TH_TRY(listing_read(&video->listing, video->path, video->skip_missing, host, error));
    video->cache = cache_create(video->listing.count, most_bytes(video));
    return video->cache ? set_facts(video, error) : th_out_of_memory(error);
}

static void stop(void *self) {
    Video *video = self;
    cache_free(video->cache);
    listing_free(&video->listing);
}

static int64_t count(const void *self) {
    const Video *video = self;
    return video->listing.count * video->sampling.clips_per_video;
}

static void describe(const void *self, int64_t index, ThSampleInfo *info) {
    info->origin = index / ((const Video *)self)->sampling.clips_per_video;
}

static uint8_t *add_frames(const Sampling *sampling, ThBatch *sample, ThError *error) {
    ThShape shape = TH_SHAPE(sampling->frames, sampling->height, sampling->width, 3);
    return th_batch_add(sample, "video", TH_U8, shape, error);
}

static ThStatus example(const void *self, ThBatch *sample, ThError *error) {
    if (!add_frames(&((const Video *)self)->sampling, sample, error))
        return TH_FAILED;
    TH_TRY(th_batch_add_text(sample, "text", "", error));
    return th_batch_add_int(sample, "label", 0, error);
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Video *video = self;
    const Sampling *sampling = &video->sampling;
    int64_t file = request->index / sampling->clips_per_video;
    const Entry *entry = &video->listing.entries[file];
    uint8_t *pixels = add_frames(sampling, sample, error);
    if (!pixels)
        return TH_FAILED;
    ClipSource source = {video->host, sampling, entry, video->cache, &video->cache->slots[file]};
    TH_TRY(clip_read(&source, request, pixels, error));
    TH_TRY(listing_add_caption(&video->listing, entry, sample, error));
    return entry->label == NO_LABEL ? TH_OK
                                    : th_batch_add_int(sample, "label", entry->label, error);
}

TH_DATASET_PLUGIN("video", Video, options,
                  .summary = "Clips from video files, with captions or labels", .start = start,
                  .stop = stop, .count = count, .read = read_sample, .describe = describe,
                  .example = example, .most_bytes = most_bytes)
