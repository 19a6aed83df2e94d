#include "playback.h"

#include "decoding/reader.h"
#include "decoding/scaler.h"
#include "findings.h"

#define MOST_TENSOR_BYTES ((int64_t)8 << 30)

typedef struct Playback {
    Timeline timeline;
    Reader reader;
    Scaler scaler;
    Size size; /* of the first frame, upright */
} Playback;

/* Call playback_close whatever the result. */
static ThStatus playback_open(Playback *playback, const ThLocation *location, ThError *error) {
    *playback =
        (Playback){.reader = {.decoder.location = location, .timeline = &playback->timeline}};
    Picture *first;
    TH_TRY(timeline_read(&playback->timeline, location, error));
    TH_TRY(reader_decode(&playback->reader, 0, error));
    TH_TRY(scaler_convert(&playback->scaler, &playback->reader.decoder, &first, error));
    playback->size = first->size;
    playback->scaler.cover = (Cover){first->size, .stretches = true};
    free(first);
    return TH_OK;
}

static void playback_close(Playback *playback) {
    scaler_free(&playback->scaler);
    decoder_close(&playback->reader.decoder);
    timeline_free(&playback->timeline);
}

/* With NULL for `pixels` it only proves that every frame can be decoded. */
static ThStatus play(Playback *playback, uint8_t *pixels, ThError *error) {
    int64_t frame_bytes = rgb_bytes(playback->size);
    for (int64_t frame = 0; frame < playback->timeline.count; frame++) {
        TH_TRY(reader_decode(&playback->reader, frame, error));
        if (!pixels)
            continue;
        Picture *picture;
        TH_TRY(scaler_convert(&playback->scaler, &playback->reader.decoder, &picture, error));
        memcpy(pixels + frame * frame_bytes, picture->pixels, (size_t)frame_bytes);
        free(picture);
    }
    return TH_OK;
}

static ThStatus play_into(Playback *playback, ThBatch *tensors, ThError *error) {
    ThShape shape =
        TH_SHAPE(playback->timeline.count, playback->size.height, playback->size.width, 3);
    if (th_shape_count(&shape) > MOST_TENSOR_BYTES)
        return th_refuse(error, "its frames, %s, exceed the 8 GiB that --out takes",
                         th_shape_text(&shape).text);
    uint8_t *pixels = th_batch_add(tensors, "video", TH_U8, shape, error);
    return pixels ? play(playback, pixels, error) : TH_FAILED;
}

static double seconds_long(const Timeline *timeline) {
    return (double)timeline->count / timeline_frame_rate(timeline);
}

/* NULL if there is no memory for it. */
static json_t *describe(const Playback *playback) {
    const Timeline *timeline = &playback->timeline;
    const AVStream *stream = playback->reader.decoder.container.stream;
    json_t *times = json_array();
    for (int64_t frame = 0; frame < timeline->count; frame++)
        if (json_array_append_new(times, json_real(timeline_seconds(timeline, frame))) != 0) {
            json_decref(times);
            return NULL;
        }
    return json_pack(
        "{s:s, s:I, s:o, s:I, s:I, s:f, s:f, s:b, s:o}", "codec",
        avcodec_get_name(stream->codecpar->codec_id), "frames", (json_int_t)timeline->count,
        "header_frames", stream->nb_frames > 0 ? json_integer(stream->nb_frames) : json_null(),
        "width", (json_int_t)playback->size.width, "height", (json_int_t)playback->size.height,
        "seconds", seconds_long(timeline), "frames_per_second", timeline_frame_rate(timeline),
        "truncated", timeline->is_cut_short, "times_s", times);
}

static ThStatus warn_if_short(const Playback *playback, const Sampling *sampling,
                              const ThInspection *inspection, ThError *error) {
    int64_t *numbers = malloc((size_t)sampling->frames * sizeof *numbers);
    if (!numbers)
        return th_out_of_memory(error);
    ThSampleRequest request = {sizeof request, .training = true};
    if (sampling_choose_frames(sampling, &request, &(Entry){0}, &playback->timeline, numbers,
                               &(int64_t){0}, error) != TH_OK)
        th_message(inspection->host, TH_WARNING, "%s: %s", inspection->path, error->message);
    free(numbers);
    return TH_OK;
}

static ThStatus inspect(Playback *playback, const ThLocation *location, const Sampling *sampling,
                        const ThInspection *inspection, ThError *error) {
    TH_TRY(playback_open(playback, location, error));
    TH_TRY(inspection->tensors ? play_into(playback, inspection->tensors, error)
                               : play(playback, NULL, error));
    if (playback->timeline.is_cut_short)
        timeline_warn_of_cut(&playback->timeline, location, inspection->host);
    TH_TRY(warn_if_short(playback, sampling, inspection, error));
    return findings_report(inspection, describe(playback), error);
}

ThStatus playback_inspect(const Sampling *sampling, const ThInspection *inspection,
                          ThError *error) {
    Playback playback;
    ThLocation location = {inspection->path};
    ThStatus status = inspect(&playback, &location, sampling, inspection, error);
    playback_close(&playback);
    return th_within_location(&location, status, error);
}

ThStatus playback_measure(const Entry *entry, Size *size, ThError *error) {
    Playback playback;
    ThStatus status = playback_open(&playback, &entry->location, error);
    *size = playback.size;
    playback_close(&playback);
    return th_within_location(&entry->location, status, error);
}

static ThStatus survey(Playback *playback, const Entry *entry, ThBatch *figures, ThError *error) {
    TH_TRY(playback_open(playback, &entry->location, error));
    TH_TRY(play(playback, NULL, error));
    TH_TRY(th_batch_add_number(figures, "seconds", seconds_long(&playback->timeline), error));
    TH_TRY(th_batch_add_int(figures, "frames", playback->timeline.count, error));
    return findings_add_sizes(entry, playback->size, figures, error);
}

ThStatus playback_survey(const Entry *entry, ThBatch *figures, ThError *error) {
    Playback playback;
    ThStatus status = survey(&playback, entry, figures, error);
    playback_close(&playback);
    return th_within_location(&entry->location, status, error);
}
