#include "sampling.h"

/* Matroska rounds its stamps to milliseconds. */
#define STAMP_TOLERANCE_SECONDS 1e-3

/* The frames to choose from, on an axis of seconds with `fps` and of positions without. */
typedef struct Track {
    const Timeline *timeline;
    const int64_t *numbers; /* NULL for all */
    int64_t count;
    bool is_timed;
    double step, tolerance;
} Track;

static int64_t number_at(const Track *track, int64_t position) {
    return track->numbers ? track->numbers[position] : position;
}

static double time_at(const Track *track, int64_t position) {
    if (!track->is_timed)
        return (double)position;
    return timeline_seconds(track->timeline, number_at(track, position)) -
           timeline_seconds(track->timeline, number_at(track, 0));
}

/* The last frame is taken to last as long as the one before it. */
static double duration(const Track *track) {
    if (track->count == 1)
        return track->is_timed ? track->step : 1;
    return 2 * time_at(track, track->count - 1) - time_at(track, track->count - 2);
}

/* The frame on screen at that time. */
static int64_t position_at(const Track *track, double time) {
    int64_t low = 0, high = track->count - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (time_at(track, middle) <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static ThStatus check_listed_frames(const Track *track, ThError *error) {
    for (int64_t i = 0; track->numbers && i < track->count; i++) {
        if (track->numbers[i] >= track->timeline->count)
            return th_refuse(error, "the manifest lists frame %lld, but it has only %lld frames",
                             (long long)track->numbers[i], (long long)track->timeline->count);
        if (track->is_timed && i > 0 && track->numbers[i] <= track->numbers[i - 1])
            return th_refuse(error, "with fps, the manifest must list its frames in rising order");
    }
    return TH_OK;
}

static ThStatus refuse_short(const Sampling *sampling, const Track *track, ThError *error) {
    const char *cure = "to use it, set short_videos to hold or loop";
    if (track->is_timed)
        return th_refuse(error, "it is too short: %.3g s, for %lld frames at %g a second; %s",
                         duration(track), (long long)sampling->frames, sampling->fps, cure);
    return th_refuse(
        error, "it is too short: %lld frames, fewer than the %lld that a clip spans; %s",
        (long long)track->count, (long long)(sampling->frames - 1) * sampling->stride + 1, cure);
}

/* Each of a video's clips has an equal share of the possible starts. */
static int64_t choose_start(const Sampling *sampling, const ThSampleRequest *request,
                            int64_t starts) {
    int64_t clip = request->index % sampling->clips_per_video;
    int64_t first = clip * starts / sampling->clips_per_video;
    int64_t choices = th_max_int(1, (clip + 1) * starts / sampling->clips_per_video - first);
    if (sampling->clip_start == START_FIRST)
        return first;
    if (sampling->clip_start == START_RANDOM && request->training)
        return first + th_random_below(th_random_named(request->key, "start"), 0, choices);
    return first + (choices - 1) / 2;
}

ThStatus sampling_choose_frames(const Sampling *sampling, const ThSampleRequest *request,
                                const Entry *entry, const Timeline *timeline, int64_t *numbers,
                                ThError *error) {
    bool is_timed = !isnan(sampling->fps);
    Track track = {timeline,
                   entry->frames,
                   entry->frames ? entry->frame_count : timeline->count,
                   is_timed,
                   is_timed ? 1 / sampling->fps : (double)sampling->stride,
                   is_timed ? fmin(STAMP_TOLERANCE_SECONDS, 0.25 / sampling->fps) : 0.25};
    TH_TRY(check_listed_frames(&track, error));
    double latest_start =
        duration(&track) - (double)(sampling->frames - 1) * track.step - 2 * track.tolerance;
    if (latest_start < 0 && sampling->short_videos == SHORT_SKIP)
        return refuse_short(sampling, &track, error);
    int64_t start = choose_start(sampling, request, position_at(&track, latest_start) + 1);
    for (int64_t i = 0; i < sampling->frames; i++) {
        double time = time_at(&track, start) + (double)i * track.step + track.tolerance;
        if (sampling->short_videos == SHORT_LOOP)
            time = fmod(time, duration(&track));
        numbers[i] = number_at(&track, position_at(&track, time));
    }
    return TH_OK;
}

Framing sampling_choose_framing(const Sampling *sampling, const ThSampleRequest *request) {
    Framing framing = {0.5, 0.5, false};
    if (request->training && sampling->crop == CROP_RANDOM) {
        framing.top = th_random_uniform(th_random_named(request->key, "top"), 0);
        framing.left = th_random_uniform(th_random_named(request->key, "left"), 0);
    }
    if (request->training && sampling->flip)
        framing.is_flipped = th_random_below(th_random_named(request->key, "flip"), 0, 2) == 1;
    return framing;
}
