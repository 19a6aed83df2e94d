#include "sampling.h"

#include "draws.h"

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

/* One segment of one sample, while its frames are chosen. */
typedef struct Choice {
    const Sampling *sampling;
    const ThSampleRequest *request;
    Track track;
    int64_t stride;
    int64_t segment, segment_count;
    int64_t *positions; /* [frames] */
    int64_t *kept;
} Choice;

ThStatus sampling_check(const Sampling *sampling, ThError *error) {
    const char *given[3];
    int count = 0;
    if (sampling->stride != 1)
        given[count++] = "stride";
    if (!isnan(sampling->stride_ms))
        given[count++] = "stride_ms";
    if (!isnan(sampling->fps))
        given[count++] = "fps";
    if (count > 1)
        return th_refuse(error, "%s and %s both set the distance between frames; keep one",
                         given[0], given[1]);
    if (count > 0 && sampling->sampling == SAMPLING_SEGMENTS)
        return th_refuse(error, "the sampling \"segments\" spans the video; leave out %s",
                         given[0]);
    if (!isnan(sampling->fps) && sampling->sampling != SAMPLING_REGULAR)
        return th_refuse(error, "only the sampling \"regular\" goes by fps; use stride_ms");
    ThFloats gap = sampling->gap_ms;
    if (sampling->sampling != SAMPLING_CWM && (gap.count > 0 || sampling->target_frames != 1))
        return th_refuse(error, "gap_ms and target_frames need the sampling \"cwm\"");
    if (sampling->sampling == SAMPLING_CWM && sampling->target_frames >= sampling->frames)
        return th_refuse(error,
                         "frames counts context and target, so it must exceed target_frames");
    if (gap.count > 2 || (gap.count == 2 && gap.items[0] > gap.items[1]))
        return th_refuse(error, "gap_ms must be one number, or the least and the most");
    return TH_OK;
}

int64_t sampling_segment_count(const Sampling *sampling, const ThSampleRequest *request) {
    return request->training ? 1 : sampling->test_segments;
}

/* CWM's rule: 29.97 and 29.2 both count as 30. */
static double nominal_rate(const Timeline *timeline) {
    static const double usual[] = {12, 24, 30, 48, 60, 100};
    double rate = round(timeline_frame_rate(timeline) * 100) / 100;
    for (int64_t i = 0; i < TH_COUNT(usual); i++)
        if (fabs(rate - usual[i]) < 1)
            return usual[i];
    return rint(rate);
}

static int64_t frames_in(const Timeline *timeline, double milliseconds) {
    return th_max_int(1, llrint(milliseconds * nominal_rate(timeline) / 1000));
}

static ThStatus refuse_short(const Choice *choice, int64_t span, ThError *error) {
    const char *cure = "to use it, set short_videos to hold or loop";
    const Track *track = &choice->track;
    if (track->is_timed)
        return th_refuse(error, "it is too short: %.3g s, for %lld frames at %g a second; %s",
                         duration(track), (long long)choice->sampling->frames,
                         choice->sampling->fps, cure);
    return th_refuse(error,
                     "it is too short: %lld frames, fewer than the %lld that a clip spans; %s",
                     (long long)track->count, (long long)span, cure);
}

static bool draws_at_random(const Choice *choice) {
    return choice->sampling->clip_start == START_RANDOM && choice->request->training;
}

/* Each of a video's clips has an equal share of the possible starts. Its test segments go from one
 * end of that share to the other. */
static int64_t choose_start(const Choice *choice, int64_t starts) {
    const Sampling *sampling = choice->sampling;
    int64_t clip = choice->request->index % sampling->clips_per_video;
    starts = th_max_int(starts, 1);
    int64_t first = clip * starts / sampling->clips_per_video;
    int64_t choices = th_max_int(1, (clip + 1) * starts / sampling->clips_per_video - first);
    if (choice->segment_count > 1)
        return first + choice->segment * (choices - 1) / (choice->segment_count - 1);
    if (draws_at_random(choice))
        return first + draw_below(choice->request->key, "start", choices);
    return sampling->clip_start == START_FIRST ? first : first + (choices - 1) / 2;
}

static ThStatus choose_regular(const Choice *choice, ThError *error) {
    const Sampling *sampling = choice->sampling;
    const Track *track = &choice->track;
    double latest_start =
        duration(track) - (double)(sampling->frames - 1) * track->step - 2 * track->tolerance;
    if (latest_start < 0 && sampling->short_videos == SHORT_SKIP)
        return refuse_short(choice, (sampling->frames - 1) * choice->stride + 1, error);
    int64_t start = choose_start(choice, position_at(track, latest_start) + 1);
    for (int64_t i = 0; i < sampling->frames; i++) {
        double time = time_at(track, start) + (double)i * track->step + track->tolerance;
        if (sampling->short_videos == SHORT_LOOP)
            time = fmod(time, duration(track));
        if (sampling->short_videos == SHORT_CUT && i > 0 && time >= duration(track))
            *choice->kept = th_min_int(*choice->kept, i);
        choice->positions[i] = position_at(track, time);
    }
    return TH_OK;
}

/* As upstream, it stops short of the video's last frame. */
static void choose_pretrain(const Choice *choice) {
    int64_t count = choice->track.count, frames = choice->sampling->frames;
    int64_t position = choose_start(choice, count - frames * choice->stride + 1);
    for (int64_t i = 0; i < frames; i++) {
        choice->positions[i] = position;
        if (position + choice->stride < count - 1)
            position += choice->stride;
    }
}

static void choose_finetune(const Choice *choice) {
    int64_t count = choice->track.count, frames = choice->sampling->frames;
    int64_t span = th_min_int(frames * choice->stride, count), points = span / choice->stride;
    int64_t start = choose_start(choice, count - span);
    for (int64_t i = 0; i < frames; i++) {
        int64_t offset = i < points ? i * span / th_max_int(points - 1, 1) : span;
        choice->positions[i] = start + th_min_int(offset, span - 1);
    }
}

/* Upstream's test: windows over every stride-th frame. */
static void choose_test_window(const Choice *choice) {
    int64_t count = th_ceil_div(choice->track.count, choice->stride);
    int64_t frames = choice->sampling->frames, start = choose_start(choice, count - frames + 1);
    for (int64_t i = 0; i < frames; i++)
        choice->positions[i] = th_min_int(start + i, count - 1) * choice->stride;
}

/* One frame from each of equal parts. In training a short video holds its first frame. */
static void choose_segments(const Choice *choice) {
    int64_t count = choice->track.count, frames = choice->sampling->frames, part = count / frames;
    uint64_t key = th_random_named(choice->request->key, "parts");
    bool is_central = choice->segment_count == 1 && choice->sampling->clip_start != START_FIRST;
    int64_t steps = is_central ? 2 : choice->segment_count, step = is_central ? 1 : choice->segment;
    for (int64_t i = 0; i < frames; i++) {
        if (!draws_at_random(choice))
            choice->positions[i] = (i * steps + step) * count / (frames * steps);
        else if (part > 0)
            choice->positions[i] = i * part + th_random_below(key, (uint64_t)i, part);
        else
            choice->positions[i] = th_max_int(0, i - (frames - count));
    }
}

/* As upstream, the upper bound itself is never drawn. */
static int64_t choose_gap(const Choice *choice) {
    ThFloats gap = choice->sampling->gap_ms;
    if (gap.count == 0)
        return choice->stride;
    int64_t least = frames_in(choice->track.timeline, gap.items[0]);
    int64_t choices =
        th_max_int(1, frames_in(choice->track.timeline, gap.items[gap.count - 1]) - least);
    return least + (choice->request->training ? draw_below(choice->request->key, "gap", choices)
                                              : (choices - 1) / 2);
}

static ThStatus choose_cwm(const Choice *choice, ThError *error) {
    const Sampling *sampling = choice->sampling;
    int64_t count = choice->track.count, stride = choice->stride, gap = choose_gap(choice);
    int64_t span = (sampling->frames - 1) * stride + gap;
    if (count < span && sampling->short_videos == SHORT_SKIP)
        return refuse_short(choice, span, error);
    int64_t start = choose_start(choice, count - span + 1);
    for (int64_t i = 0; i < sampling->frames; i++) {
        bool is_target = i >= sampling->frames - sampling->target_frames;
        int64_t position = start + i * stride + (is_target ? gap - stride : 0);
        choice->positions[i] = sampling->short_videos == SHORT_LOOP
                                   ? position % count
                                   : th_min_int(position, count - 1);
    }
    return TH_OK;
}

static ThStatus choose_positions(const Choice *choice, ThError *error) {
    int64_t method = choice->sampling->sampling;
    if (method == SAMPLING_REGULAR)
        return choose_regular(choice, error);
    if (method == SAMPLING_CWM)
        return choose_cwm(choice, error);
    if (method == SAMPLING_SEGMENTS)
        choose_segments(choice);
    else if (choice->segment_count > 1)
        choose_test_window(choice);
    else if (method == SAMPLING_PRETRAIN)
        choose_pretrain(choice);
    else
        choose_finetune(choice);
    return TH_OK;
}

ThStatus sampling_choose_frames(const Sampling *sampling, const ThSampleRequest *request,
                                const Entry *entry, const Timeline *timeline, int64_t *numbers,
                                int64_t *kept, ThError *error) {
    bool is_timed = !isnan(sampling->fps);
    int64_t stride =
        isnan(sampling->stride_ms) ? sampling->stride : frames_in(timeline, sampling->stride_ms);
    Track track = {timeline,
                   entry->frames,
                   entry->frames ? entry->frame_count : timeline->count,
                   is_timed,
                   is_timed ? 1 / sampling->fps : (double)stride,
                   is_timed ? fmin(STAMP_TOLERANCE_SECONDS, 0.25 / sampling->fps) : 0.25};
    TH_TRY(check_listed_frames(&track, error));
    *kept = sampling->frames;
    int64_t segments = sampling_segment_count(sampling, request);
    for (int64_t segment = 0; segment < segments; segment++, numbers += sampling->frames) {
        TH_TRY(choose_positions(
            &(Choice){sampling, request, track, stride, segment, segments, numbers, kept}, error));
        for (int64_t i = 0; i < sampling->frames; i++)
            numbers[i] = number_at(&track, numbers[i]);
    }
    return TH_OK;
}
