/* What the readers see in one file, before any choice of channels, resampling or scaling. */
#include "inspect.h"

#include <jansson.h>

#include "corpus.h"
#include "samples.h"
#include "words.h"

typedef struct Findings {
    const ThInspection *inspection;
    json_t *report, *annotations, *warnings;
    Recordings recordings;
} Findings;

static json_t *any_text(const char *text) {
    char utf8[2048];
    copy_as_utf8(utf8, sizeof utf8, text);
    return json_string(utf8);
}

static void note_warning(const Opening *opening, const char *text) {
    th_message(opening->host, TH_WARNING, "%s", text);
    json_array_append_new(((Findings *)opening->context)->warnings, any_text(text));
}

static bool note_annotation(const Opening *opening, double onset, double seconds,
                            const char *text) {
    return json_array_append_new(((Findings *)opening->context)->annotations,
                                 json_pack("[f, f, o]", onset, seconds, any_text(text))) == 0;
}

static bool list_channels(json_t *report, const Recording *recording) {
    json_t *eeg = json_array(), *others = json_array();
    int failed = json_object_set_new(report, "channels", eeg);
    failed |= json_object_set_new(report, "not_eeg", others);
    for (int64_t i = 0; !failed && i < recording->channel_count; i++) {
        const Channel *channel = &recording->channels[i];
        double rate = recording_rate(recording, channel);
        json_int_t samples = recording_records(recording) * channel->per_record;
        failed =
            channel->is_eeg
                ? json_array_append_new(
                      eeg, json_pack("{s:s?, s:o, s:I}", "label",
                                     recording->has_labels ? channel->label : NULL, "rate_hz",
                                     rate > 0 ? json_real(rate) : json_null(), "samples", samples))
                : json_array_append_new(others, json_string(channel->label));
    }
    return !failed;
}

/* Their samples are those of the first EEG channel. */
static bool list_segments(json_t *report, const Recording *recording) {
    const Channel *channel = recording->channels;
    while (!channel->is_eeg)
        channel++;
    json_t *segments = json_array();
    int failed = json_object_set_new(report, "segments", segments);
    for (int64_t i = 0; !failed && i < recording->segment_count; i++) {
        const Segment *segment = &recording->segments[i];
        failed = json_array_append_new(
            segments, json_pack("{s:f, s:I}", "start_s", segment->onset, "samples",
                                (json_int_t)segment->records * channel->per_record));
    }
    return !failed;
}

static json_t *number_or_null(int64_t number) {
    return number == NO_NUMBER ? NULL : json_integer(number);
}

static bool list_entries(json_t *report, const Recordings *recordings) {
    json_t *entries = json_array();
    int failed = json_object_set_new(report, "entries", entries);
    for (int64_t i = 0; !failed && i < recordings->count; i++) {
        const Recording *recording = &recordings->items[i];
        failed = json_array_append_new(
            entries, json_pack("{s:o, s:I, s:o*, s:o*, s:s*}", "key",
                               json_sprintf("dataset/%lld", (long long)i), "samples",
                               (json_int_t)recording_records(recording), "label",
                               number_or_null(recording->label), "subject",
                               number_or_null(recording->subject), "image", recording->image));
    }
    return !failed;
}

static ThStatus read_channel(Reader *reader, const Channel *channel, ThBatch *tensors,
                             ThError *error) {
    const Recording *recording = reader->recording;
    char name[LABEL_BYTES + 16];
    snprintf(name, sizeof name, "channel.%s", channel->label);
    float *to = th_batch_add(tensors, name, TH_F32,
                             TH_SHAPE(recording_records(recording) * channel->per_record), error);
    if (!to)
        return TH_FAILED;
    for (int64_t i = 0; i < recording->segment_count; i++) {
        int64_t count = recording->segments[i].records * channel->per_record;
        TH_TRY(reader_read(reader, &recording->segments[i], channel, 0, count, to, error));
        to += count;
    }
    return TH_OK;
}

static ThStatus read_channels(const Recording *recording, ThBatch *tensors, ThError *error) {
    Reader reader;
    ThStatus status = reader_open(&reader, recording, error);
    for (int64_t i = 0; status == TH_OK && i < recording->channel_count; i++)
        if (recording->channels[i].is_eeg)
            status = read_channel(&reader, &recording->channels[i], tensors, error);
    reader_close(&reader);
    return th_within(recording->name, status, error);
}

static ThStatus inspect(Findings *findings, const Settings *settings, ThError *error) {
    const ThInspection *inspection = findings->inspection;
    Opening opening = {inspection->host,      inspection->path, &settings->assumed,
                       &findings->recordings, findings,         note_warning,
                       note_annotation};
    TH_TRY(recordings_open(&opening, error));
    const Recording *first = findings->recordings.items;
    ThError cause;
    if (recording_is_useless(first, settings, &cause)) {
        if (inspection->tensors)
            return th_refuse(error, "%s", cause.message);
        th_set_error(&cause, "%s; training leaves it out", cause.message);
        note_warning(&opening, cause.message);
    }
    json_t *report = findings->report;
    if (!list_channels(report, first) ||
        (recording_eeg_count(first) && !list_segments(report, first)) ||
        (findings->recordings.count > 1 && !list_entries(report, &findings->recordings)) ||
        json_object_set(report, "annotations", findings->annotations) != 0 ||
        json_object_set(report, "warnings", findings->warnings) != 0)
        return th_out_of_memory(error);
    char *text = json_dumps(report, JSON_COMPACT);
    ThStatus status = text ? inspection->report(inspection, text, error) : th_out_of_memory(error);
    free(text);
    return status == TH_OK && inspection->tensors ? read_channels(first, inspection->tensors, error)
                                                  : status;
}

ThStatus inspect_file(const Settings *settings, const ThInspection *inspection, ThError *error) {
    Findings findings = {inspection, json_object(), json_array(), json_array()};
    ThStatus status = inspect(&findings, settings, error);
    json_decref(findings.report);
    json_decref(findings.annotations);
    json_decref(findings.warnings);
    recordings_free(&findings.recordings);
    return status;
}

ThSuitability inspect_suits(const char *path) {
    return has_ending(path, ".edf .bdf .rec .vhdr .vmrk .eeg")     ? TH_IS_MINE
           : has_ending(path, ".npy .npz .pth .pt .csv .tsv .txt") ? TH_MAY_SUIT
                                                                   : TH_UNSUITED;
}
