/* EDF, EDF+ and their 24-bit twin BDF. */
#include "recording.h"
#include "words.h"

#define ONSET_ROUNDING 0.001 /* seconds */

enum { BLOCK_BYTES = 256, MOST_NOTE_BYTES = 1 << 20 };

/* In the header's first block. The later blocks hold each field for all signals in turn. */
typedef struct Place {
    int at, width;
    const char *name;
} Place;

static const Place VERSION = {0, 8, "version"}, HEADER_BYTES = {184, 8, "header size"},
                   RESERVED = {192, 44, "reserved field"}, RECORDS = {236, 8, "number of records"},
                   RECORD_SECONDS = {244, 8, "record duration"},
                   SIGNALS = {252, 4, "number of signals"};
static const Place LABEL = {0, 16, "label"}, UNIT = {96, 8, "unit"},
                   PER_RECORD = {216, 8, "number of samples in a record"};
static const Place LIMITS[] = {{104, 8, "physical minimum"},
                               {112, 8, "physical maximum"},
                               {120, 8, "digital minimum"},
                               {128, 8, "digital maximum"}};

typedef struct Edf {
    const Opening *opening;
    Recording *recording;
    File file;
    char first_block[BLOCK_BYTES], *signal_blocks, *notes;
    int64_t data_start, records;
    double first_onset;
} Edf;

typedef struct Field {
    char text[48];
} Field;

/* ---- The header ---- */

static Field cut_field(const char *start, int width) {
    Field raw = {""}, field = {""};
    memcpy(raw.text, start, (size_t)width);
    snprintf(field.text, sizeof field.text, "%s", trim(raw.text));
    return field;
}

static Field file_field(const Edf *edf, Place place) {
    return cut_field(edf->first_block + place.at, place.width);
}

static Field signal_field(const Edf *edf, int64_t signal, Place place) {
    int64_t at = place.at * edf->recording->channel_count + signal * place.width;
    return cut_field(edf->signal_blocks + at, place.width);
}

static ThStatus refuse_field(Place place, Field field, ThError *error) {
    char text[2 * sizeof field.text];
    copy_as_utf8(text, sizeof text, field.text);
    return th_refuse(error, "the header is damaged: the %s is \"%s\"", place.name, text);
}

static bool holds_annotations(const Channel *channel) {
    return starts_with(channel->label, "EDF Annotations") ||
           starts_with(channel->label, "BDF Annotations");
}

/* A physical minimum above the maximum means a negative gain. */
static ThStatus read_scale(const Edf *edf, int64_t signal, Channel *channel, ThError *error) {
    double limits[TH_COUNT(LIMITS)];
    for (int64_t i = 0; i < TH_COUNT(LIMITS); i++) {
        Field field = signal_field(edf, signal, LIMITS[i]);
        if (!parse_number(field.text, &limits[i]))
            return refuse_field(LIMITS[i], field, error);
    }
    channel->is_signal = limits[0] != limits[1] && limits[2] != limits[3] && channel->per_record;
    channel->gain = channel->is_signal ? (limits[1] - limits[0]) / (limits[3] - limits[2]) : 0;
    channel->offset = limits[0] - channel->gain * limits[2];
    return TH_OK;
}

static ThStatus read_signal(const Edf *edf, int64_t signal, bool *has_unit, ThError *error) {
    Recording *recording = edf->recording;
    Channel *channel = &recording->channels[signal];
    Field count = signal_field(edf, signal, PER_RECORD), label = signal_field(edf, signal, LABEL);
    int64_t per_record;
    copy_as_utf8(channel->label, sizeof channel->label, label.text);
    if (!parse_count(count.text, 0, 99999999, &per_record))
        return refuse_field(PER_RECORD, count, error);
    channel->per_record = (int32_t)per_record;
    channel->position = recording->record_bytes;
    recording->record_bytes += per_record * recording->encoding.bytes;
    if (holds_annotations(channel))
        channel->is_signal = false;
    else
        TH_TRY(read_scale(edf, signal, channel, error));
    *has_unit = channel_describe(channel, label.text, signal_field(edf, signal, UNIT).text,
                                 edf->opening->assumed);
    return TH_OK;
}

static ThStatus read_signals(Edf *edf, ThError *error) {
    Recording *recording = edf->recording;
    int64_t bytes = BLOCK_BYTES * recording->channel_count;
    if (!(edf->signal_blocks = malloc((size_t)bytes + 1)))
        return th_out_of_memory(error);
    TH_TRY(file_read(&edf->file, BLOCK_BYTES, edf->signal_blocks, bytes, error));
    int64_t without_unit = -1;
    for (int64_t i = 0; i < recording->channel_count; i++) {
        const char *label = recording->channels[i].label;
        bool has_unit = true;
        TH_TRY(th_within(label, read_signal(edf, i, &has_unit, error), error));
        without_unit = without_unit < 0 && !has_unit ? i : without_unit;
    }
    if (without_unit >= 0)
        opening_warn(edf->opening,
                     "\"%s\" has no unit of voltage in the header and is taken to be in "
                     "microvolts; source_unit says otherwise",
                     recording->channels[without_unit].label);
    return TH_OK;
}

/* A recorder writes the count when it stops, if it stops well; the file's size is surer. */
static ThStatus count_records(Edf *edf, ThError *error) {
    int64_t stated = -1, bytes = edf->file.size - edf->data_start,
            each = edf->recording->record_bytes;
    if (file_field(edf, RECORDS).text[0] &&
        !parse_count(file_field(edf, RECORDS).text, -1, 99999999, &stated))
        return refuse_field(RECORDS, file_field(edf, RECORDS), error);
    edf->records = each ? bytes / each : 0;
    if (stated > edf->records)
        opening_warn(edf->opening, "it is truncated: only %lld of its %lld records are whole",
                     (long long)edf->records, (long long)stated);
    else if (stated != -1 && stated < edf->records)
        opening_warn(edf->opening,
                     "the header counts %lld records, but there are %lld; all are read",
                     (long long)stated, (long long)edf->records);
    else if (each && bytes % each)
        opening_warn(edf->opening, "it ends in an incomplete record, which is dropped");
    return TH_OK;
}

static ThStatus read_header(Edf *edf, ThError *error) {
    TH_TRY(file_read(&edf->file, 0, edf->first_block, BLOCK_BYTES, error));
    bool is_bdf = edf->first_block[0] == '\xff';
    Field version = file_field(edf, VERSION); /* it should be 0 */
    if (!is_bdf && version.text[strspn(version.text, "0123456789")])
        return th_refuse(error, "it does not begin as an EDF or BDF file does");
    int64_t signals, size;
    if (!parse_count(file_field(edf, SIGNALS).text, 0, 9999, &signals))
        return refuse_field(SIGNALS, file_field(edf, SIGNALS), error);
    edf->data_start = BLOCK_BYTES * (1 + signals);
    if (!parse_count(file_field(edf, HEADER_BYTES).text, edf->data_start, edf->data_start, &size))
        return refuse_field(HEADER_BYTES, file_field(edf, HEADER_BYTES), error);
    TH_TRY(recording_add(edf->opening, signals, &edf->recording, error));
    Recording *recording = edf->recording;
    recording->has_labels = true;
    recording->encoding = is_bdf ? (Encoding){TH_I32, 3, false} : encoding_of(TH_I16, false);
    TH_TRY(read_signals(edf, error));
    double *seconds = &recording->record_seconds;
    if (!parse_number(file_field(edf, RECORD_SECONDS).text, seconds) || *seconds > 1e8 ||
        (*seconds < 1e-7 && (*seconds != 0 || recording_eeg_count(recording))))
        return refuse_field(RECORD_SECONDS, file_field(edf, RECORD_SECONDS), error);
    return count_records(edf, error);
}

/* ---- Annotations: lists of the form "+onset\25seconds\24text\24text\24\0" ---- */

/* Puts one record's part of the channel into `notes`, with a closing zero. */
static ThStatus read_notes(Edf *edf, const Channel *channel, int64_t record, int64_t *bytes,
                           ThError *error) {
    *bytes = (int64_t)channel->per_record * edf->recording->encoding.bytes;
    if (*bytes > MOST_NOTE_BYTES)
        return th_refuse(error, "a record has more than the limit of %d bytes of annotations",
                         MOST_NOTE_BYTES);
    if (!edf->notes && !(edf->notes = malloc(MOST_NOTE_BYTES + 1)))
        return th_out_of_memory(error);
    edf->notes[*bytes] = '\0';
    int64_t at = edf->data_start + record * edf->recording->record_bytes + channel->position;
    return file_read(&edf->file, at, edf->notes, *bytes, error);
}

/* Leaves `list` at its texts. */
static bool parse_times(char **list, double *onset, double *seconds) {
    char *duration = strsep(list, "\24"), *start = strsep(&duration, "\25");
    *seconds = 0;
    return *list && parse_number(start, onset) &&
           (!duration || !*duration || parse_number(duration, seconds));
}

static ThStatus report_list(const Edf *edf, char *list, ThError *error) {
    double onset, seconds;
    if (!parse_times(&list, &onset, &seconds))
        return TH_OK;
    for (char *text; (text = strsep(&list, "\24"));)
        if (*text && !edf->opening->annotate(edf->opening, onset - edf->first_onset, seconds, text))
            return th_out_of_memory(error);
    return TH_OK;
}

static ThStatus report_annotations(Edf *edf, const Channel *channel, ThError *error) {
    for (int64_t record = 0, bytes; record < edf->records; record++) {
        TH_TRY(read_notes(edf, channel, record, &bytes, error));
        for (char *list = edf->notes, *next; list < edf->notes + bytes; list = next) {
            next = list + strlen(list) + 1;
            TH_TRY(report_list(edf, list, error));
        }
    }
    return TH_OK;
}

/* ---- Pauses ---- */

/* The first list of each record says when the record starts. NaN if it does not. */
static ThStatus read_onset(Edf *edf, const Channel *clock, int64_t record, double *onset,
                           ThError *error) {
    int64_t bytes;
    double seconds;
    TH_TRY(read_notes(edf, clock, record, &bytes, error));
    char *list = edf->notes;
    if (!parse_times(&list, onset, &seconds))
        *onset = NAN;
    return TH_OK;
}

static ThStatus split_at_pauses(Edf *edf, const Channel *clock, ThError *error) {
    Recording *recording = edf->recording;
    int64_t most_samples = 1;
    for (int64_t i = 0; i < recording->channel_count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no clock does not mean no channels
        if (recording->channels[i].is_signal)
            most_samples = th_max_int(most_samples, recording->channels[i].per_record);
    double slack = fmax(recording->record_seconds / (double)most_samples / 2, ONSET_ROUNDING),
           expected = NAN;
    for (int64_t record = 0; record < edf->records; record++) {
        double onset = NAN;
        if (clock)
            TH_TRY(read_onset(edf, clock, record, &onset, error));
        if (isnan(onset))
            return th_refuse(error,
                             "it is discontinuous, but record %lld does not say when it starts",
                             (long long)record + 1);
        Segment segment = {edf->data_start + record * recording->record_bytes, 0,
                           onset - edf->first_onset};
        if (record == 0 || fabs(onset - expected) > slack)
            TH_TRY(recording_add_segment(recording, segment, error));
        recording->segments[recording->segment_count - 1].records++;
        expected = onset + recording->record_seconds;
    }
    return TH_OK;
}

static ThStatus read_timeline(Edf *edf, ThError *error) {
    Recording *recording = edf->recording;
    const Channel *clock = NULL;
    for (int64_t i = recording->channel_count; i-- > 0;)
        clock = holds_annotations(&recording->channels[i]) ? &recording->channels[i] : clock;
    if (clock && edf->records > 0)
        TH_TRY(read_onset(edf, clock, 0, &edf->first_onset, error));
    edf->first_onset = isnan(edf->first_onset) ? 0 : edf->first_onset;
    for (int64_t i = 0; edf->opening->annotate && i < recording->channel_count; i++)
        if (holds_annotations(&recording->channels[i]))
            TH_TRY(report_annotations(edf, &recording->channels[i], error));
    Field kind = file_field(edf, RESERVED);
    if (starts_with(kind.text, "EDF+D") || starts_with(kind.text, "BDF+D"))
        return split_at_pauses(edf, clock, error);
    double last_onset = NAN;
    if (clock && edf->records > 0)
        TH_TRY(read_onset(edf, clock, edf->records - 1, &last_onset, error));
    double paused =
        last_onset - edf->first_onset - (double)(edf->records - 1) * recording->record_seconds;
    if (recording->record_seconds > 0 && paused >= recording->record_seconds) {
        opening_warn(edf->opening,
                     "it is marked continuous, but its records' times show pauses of %g s; no "
                     "window spans them",
                     paused);
        return split_at_pauses(edf, clock, error);
    }
    return recording_add_segment(recording, (Segment){edf->data_start, edf->records, 0}, error);
}

ThStatus edf_open(const Opening *opening, ThError *error) {
    Edf edf = {.opening = opening};
    ThStatus status = file_open(&edf.file, opening->path, error);
    if (status == TH_OK)
        status = read_header(&edf, error);
    if (status == TH_OK)
        status = read_timeline(&edf, error);
    file_close(&edf.file);
    free(edf.signal_blocks);
    free(edf.notes);
    return status;
}
