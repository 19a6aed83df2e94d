/* Clips from video files, with their captions and labels. */
#include "clip.h"
#include "findings.h"
#include "playback.h"

#define FRAME_RATE_PROBES 5

typedef struct Video {
    Collection videos;
    Sampling sampling;
} Video;

static const Medium medium = {
    "video",
    (const char *const[]){".mp4", ".mov",  ".mkv", ".m4v", ".webm", ".avi",  ".gif",
                          ".mpg", ".mpeg", ".ts",  ".mts", ".m2ts", ".flv",  ".wmv",
                          ".ogv", ".3gp",  ".mxf", ".nut", ".y4m",  ".3g2",  ".f4v",
                          ".asf", ".vob",  ".m2v", ".ivf", ".h264", ".hevc", NULL},
    .implied_ending = ".mp4",
};

#define SAMPLING(...) WITHIN(Video, sampling, __VA_ARGS__)

static const ThOption options[] = {
    WITHIN(Collection, source, path, PATH,
           "A folder of videos, a list, CSV or JSON Lines file, a tar or one video",
           .required = true),
#include "common_options.inc"
    SAMPLING(frames, INT, "Frames in a clip", .number = 16, .range = "[1, 65536]"),
    SAMPLING(sampling, CHOICE, "How they are chosen: evenly, or by a rule of VideoMAE or CWM",
             .text = "regular", .range = "regular|pretrain|finetune|segments|cwm"),
    SAMPLING(stride, INT, "Distance between the frames of a clip, in frames of the video",
             .number = 1, .range = "[1, 65536]"),
    SAMPLING(stride_ms, FLOAT, "The stride in milliseconds, rounded to whole frames of each video",
             .number = TH_UNSET, .range = "(0, 1e7]"),
    SAMPLING(fps, FLOAT, "Takes frames at this rate by their time stamps, not by stride",
             .number = TH_UNSET, .range = "[0.001, 1000]"),
    SAMPLING(target_frames, INT, "For cwm: how many of the frames come after the gap", .number = 1,
             .range = "[1, 65536]"),
    SAMPLING(gap_ms, FLOATS, "For cwm: the gap, or its least and most; by default the stride",
             .text = "[]", .range = "(0, 1e7]"),
    SAMPLING(clips_per_video, INT, "Clips from each video in an epoch, spread evenly over it",
             .number = 1, .range = "[1, 1000000]"),
    SAMPLING(clip_start, CHOICE, "Where a clip starts within its part of the video",
             .text = "random", .range = "random|centre|first"),
    SAMPLING(short_videos, CHOICE,
             "A video shorter than a clip is a bad sample, holds its last frame, starts again, or "
             "for prepare is cut short",
             .text = "skip", .range = "skip|hold|loop|cut"),
    SAMPLING(test_segments, INT, "Views along the video, outside training", .number = 1,
             .range = "[1, 1024]"),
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
        const ThLocation *location = &listing->entries[i * listing->count / probes].location;
        if (container_open(&container, location, &later) == TH_OK &&
            container_frame_rate(&container) > 0)
            rates[known++] = container_frame_rate(&container);
        container_close(&container);
    }
    qsort(rates, known, sizeof *rates, by_value);
    return known > 0 ? rates[known / 2] : 0;
}

/* Of the clips; 0 if it is not known. */
static double clip_frame_rate(const Video *video) {
    const Sampling *sampling = &video->sampling;
    if (!isnan(sampling->fps))
        return sampling->fps;
    if (!isnan(sampling->stride_ms))
        return 1000 / sampling->stride_ms;
    if (sampling->sampling == SAMPLING_SEGMENTS)
        return 0;
    return typical_frame_rate(&video->videos.listing) / (double)sampling->stride;
}

static ThStatus check_cutting(const Video *video, const ThHost *host, ThError *error) {
    if (host->purpose != TH_FOR_PREDICTION)
        return th_refuse(error,
                         "short_videos \"cut\" is for prepare: a batch needs clips of one length");
    if (video->sampling.sampling != SAMPLING_REGULAR || video->sampling.test_segments > 1 ||
        video->videos.framing.test_crops > 1)
        return th_refuse(error,
                         "short_videos \"cut\" needs the sampling \"regular\", and one view");
    return TH_OK;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Video *video = self;
    TH_TRY(sampling_check(&video->sampling, error));
    if (video->sampling.short_videos == SHORT_CUT)
        TH_TRY(check_cutting(video, host, error));
    TH_TRY(collection_start(&video->videos, host, &medium, error));
    double rate = clip_frame_rate(video);
    return rate > 0 ? th_set_fact_number(host, "frames_per_second", rate, error) : TH_OK;
}

static int64_t count(const void *self) {
    const Video *video = self;
    return video->videos.listing.count * video->sampling.clips_per_video;
}

static int64_t file_of(const Video *video, int64_t index) {
    return index / video->sampling.clips_per_video;
}

static void describe(const void *self, int64_t index, ThSampleInfo *info) {
    info->origin = file_of(self, index);
}

static ThStatus example(const void *self, ThBatch *sample, ThError *error) {
    const Video *video = self;
    return collection_example(&video->videos, video->sampling.frames, sample, error);
}

static ThStatus read_clip(const Video *video, const ThSampleRequest *request, ThBatch *sample,
                          ThError *error) {
    const Collection *videos = &video->videos;
    const Sampling *sampling = &video->sampling;
    int64_t file = file_of(video, request->index);
    int64_t views =
        sampling_segment_count(sampling, request) * framing_crop_count(&videos->framing, request);
    uint8_t *pixels = collection_add_pixels(videos, views, sampling->frames, sample, error);
    if (!pixels)
        return TH_FAILED;
    int64_t kept;
    TH_TRY(clip_read(videos, sampling, file, request, pixels, &kept, error));
    if (kept < sampling->frames) {
        ThArray clip = *th_batch_find(sample, "video");
        clip.shape.dims[0] = kept;
        TH_TRY(th_batch_add_copy(sample, "video", clip, clip.shape, error));
    }
    return collection_add_notes(videos, &videos->listing.entries[file], sample, error);
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    Video fitted = *(const Video *)self;
    Collection *videos = &fitted.videos;
    if (videos->framing.heights.count) {
        Size size;
        TH_TRY(playback_measure(&videos->listing.entries[file_of(self, request->index)], &size,
                                error));
        videos->framing = framing_fit(videos->framing, size);
    }
    return read_clip(&fitted, request, sample, error);
}

static ThStatus survey(const void *self, int64_t index, ThBatch *figures, ThError *error) {
    const Video *video = self;
    return playback_survey(&video->videos.listing.entries[file_of(video, index)], figures, error);
}

static ThStatus inspect(void *self, const ThInspection *inspection, ThError *error) {
    Video *video = self;
    av_log_set_level(AV_LOG_QUIET);
    TH_TRY(sampling_check(&video->sampling, error));
    return medium_is_one_file(&medium, inspection->path)
               ? playback_inspect(&video->sampling, inspection, error)
               : findings_report_listing(&video->videos, &medium, inspection, error);
}

static ThLocation locate(const void *self, int64_t index) {
    const Video *video = self;
    return video->videos.listing.entries[file_of(video, index)].location;
}

static ThSuitability suits(const char *path) {
    return medium_suits(&medium, path);
}

TH_DATASET_PLUGIN("video", Video, options,
                  .summary = "Clips from video files, with captions or labels", .start = start,
                  .stop = collection_stop, .count = count, .read = read_sample,
                  .describe = describe, .example = example, .most_bytes = collection_most_bytes,
                  .inspect = inspect, .suits = suits, .survey = survey, .locate = locate)
