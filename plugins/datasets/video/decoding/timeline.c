#include "timeline.h"

#include <trainhost/heap.h>

#include "reader.h"

typedef struct Scan {
    Timeline *timeline;
    int64_t stamp_capacity, key_capacity;
    bool has_bad_stamps, may_end_within_frame;
} Scan;

static bool note_key(Scan *scan, const AVPacket *packet) {
    Timeline *timeline = scan->timeline;
    if (timeline->key_count > 0 && packet->pts <= timeline->keys[timeline->key_count - 1].shown_at)
        scan->has_bad_stamps = true;
    if (!th_grow(&timeline->keys, timeline->key_count, &scan->key_capacity, sizeof(KeyFrame)))
        return false;
    timeline->keys[timeline->key_count++] = (KeyFrame){packet->pts, packet->dts};
    return true;
}

static bool note_packet(Scan *scan, const AVPacket *packet) {
    Timeline *timeline = scan->timeline;
    scan->has_bad_stamps |= packet->pts == AV_NOPTS_VALUE;
    if ((packet->flags & AV_PKT_FLAG_KEY) && !note_key(scan, packet))
        return false;
    /* An edit list hides some frames, and those before the first key frame cannot be decoded. */
    if ((packet->flags & AV_PKT_FLAG_DISCARD) || timeline->key_count == 0 ||
        packet->pts < timeline->keys[0].shown_at)
        return true;
    if (!th_grow(&timeline->stamps, timeline->count, &scan->stamp_capacity, sizeof(int64_t)))
        return false;
    timeline->stamps[timeline->count++] = packet->pts;
    return true;
}

static int by_stamp(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static ThStatus scan_packets(Scan *scan, Container *container, ThError *error) {
    Timeline *timeline = scan->timeline;
    int code;
    while ((code = container_read(container)) == 0)
        if (!note_packet(scan, container->packet))
            return th_out_of_memory(error);
    if (code != AVERROR_EOF)
        return ffmpeg_failure(code, "cannot read it", error);
    timeline->is_cut_short = container_is_cut_short(container);
    scan->may_end_within_frame = container_may_end_within_frame(container);
    timeline->seconds_per_stamp = av_q2d(container->stream->time_base);
    if (timeline->count > 0)
        qsort(timeline->stamps, (size_t)timeline->count, sizeof(int64_t), by_stamp);
    for (int64_t i = 1; i < timeline->count; i++)
        scan->has_bad_stamps |= timeline->stamps[i] == timeline->stamps[i - 1];
    return TH_OK;
}

static ThStatus count_frames(Timeline *timeline, Decoder *decoder, ThError *error) {
    TH_TRY(decoder_rewind(decoder, error));
    double rate = container_frame_rate(&decoder->container);
    if (rate == 0)
        return th_refuse(error, "it has neither time stamps nor a frame rate");
    timeline->seconds_per_stamp = 1 / rate;
    for (int64_t capacity = 0;; timeline->count++) {
        bool has_ended;
        TH_TRY(decoder_next(decoder, &has_ended, error));
        if (has_ended)
            return TH_OK;
        if (!th_grow(&timeline->stamps, timeline->count, &capacity, sizeof(int64_t)))
            return th_out_of_memory(error);
        timeline->stamps[timeline->count] = timeline->count;
    }
}

/* Ends the timeline at the first frame, from this key frame's on, that cannot be decoded. */
static ThStatus keep_sound_frames(Timeline *timeline, const ThLocation *location, int64_t key,
                                  ThError *error) {
    int64_t frame = timeline->count;
    while (frame > 0 && timeline_key_of(timeline, frame - 1) >= key)
        frame--;
    Reader reader = {.decoder.location = location, .timeline = timeline};
    ThStatus status = TH_OK;
    while (frame < timeline->count && (status = reader_decode(&reader, frame, error)) == TH_OK)
        frame++;
    decoder_close(&reader.decoder);
    if (status != TH_BAD_INPUT || frame == 0)
        return status;
    timeline->count = frame;
    timeline->is_cut_short = true;
    return TH_OK;
}

/* A decoder reads ahead, so half a packet can spoil frames before the last key frame too. */
static ThStatus drop_broken_end(Timeline *timeline, const ThLocation *location, ThError *error) {
    int64_t last = timeline->key_count - 1;
    TH_TRY(keep_sound_frames(timeline, location, last, error));
    return timeline->is_cut_short ? keep_sound_frames(timeline, location, last - 1, error) : TH_OK;
}

ThStatus timeline_read(Timeline *timeline, const ThLocation *location, ThError *error) {
    Scan scan = {timeline};
    Container container;
    ThStatus status = container_open(&container, location, error);
    if (status == TH_OK)
        status = scan_packets(&scan, &container, error);
    container_close(&container);
    if (status == TH_OK && (scan.has_bad_stamps || timeline->count == 0)) {
        bool is_cut_short = timeline->is_cut_short;
        timeline_free(timeline);
        timeline->is_cut_short = is_cut_short;
        Decoder decoder = {.location = location};
        status = count_frames(timeline, &decoder, error);
        decoder_close(&decoder);
    } else if (status == TH_OK && scan.may_end_within_frame) {
        status = drop_broken_end(timeline, location, error);
    }
    if (status == TH_OK && timeline->count == 0)
        return th_refuse(error, "it has no frames: it is truncated or damaged");
    return status;
}

void timeline_free(Timeline *timeline) {
    free(timeline->stamps);
    free(timeline->keys);
    *timeline = (Timeline){0};
}

/* At most: the arrays grew by doubling. */
int64_t timeline_bytes(const Timeline *timeline) {
    return 2 * (timeline->count * (int64_t)sizeof(int64_t) +
                timeline->key_count * (int64_t)sizeof(KeyFrame));
}

void timeline_warn_of_cut(const Timeline *timeline, const ThLocation *location,
                          const ThHost *host) {
    ThError note;
    th_within_location(location,
                       th_refuse(&note, "it is truncated or damaged; using its first %lld frames",
                                 (long long)timeline->count),
                       &note);
    th_message(host, TH_WARNING, "%s", note.message);
}

double timeline_frame_rate(const Timeline *timeline) {
    double seconds = timeline_seconds(timeline, timeline->count - 1);
    return seconds > 0 ? (double)(timeline->count - 1) / seconds : 1;
}

double timeline_seconds(const Timeline *timeline, int64_t frame) {
    return ((double)timeline->stamps[frame] - (double)timeline->stamps[0]) *
           timeline->seconds_per_stamp;
}

int64_t timeline_key_of(const Timeline *timeline, int64_t frame) {
    int64_t low = 0, high = timeline->key_count - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (timeline->keys[middle].shown_at <= timeline->stamps[frame])
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}
