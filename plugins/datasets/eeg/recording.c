#include "recording.h"

#include "electrodes.h"
#include "table.h"
#include "words.h"

void opening_warn(const Opening *opening, const char *format, ...) {
    ThError note;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.message, sizeof note.message, format, arguments);
    va_end(arguments);
    th_set_error(&note, "%s: %s", opening->path, note.message);
    opening->warn(opening, note.message);
}

/* ---- Channels ---- */

static void set_label(Channel *channel, const char *label) {
    memset(channel->label, 0, sizeof channel->label); /* channels are compared as bytes */
    copy_as_utf8(channel->label, sizeof channel->label, label);
    channel->electrode = electrode_named(channel->label);
}

static double assumed_microvolts(const Assumptions *assumed) {
    return assumed->source_unit ? unit_microvolts(assumed->source_unit) : 1;
}

bool channel_describe(Channel *channel, const char *label, const char *unit,
                      const Assumptions *assumed) {
    set_label(channel, label);
    double microvolts = unit_microvolts(unit);
    bool is_stated = microvolts > 0;
    channel->is_eeg = channel->is_signal && !names_other_signal(label) &&
                      (is_stated || !unit[0] || names_electrode(label));
    if (!is_stated)
        microvolts = channel->is_eeg || !unit[0] ? assumed_microvolts(assumed) : 1;
    channel->gain *= microvolts;
    channel->offset *= microvolts;
    return is_stated || !channel->is_eeg || assumed->source_unit;
}

/* A montage may list one pair twice: the second "T8-P8" becomes "T8-P8#2". */
static void number_repeated_labels(Recording *recording) {
    for (Channel *channel = recording->channels + recording->channel_count;
         channel-- > recording->channels;) {
        int repeats = 0;
        for (const Channel *other = recording->channels; other < channel; other++)
            repeats += other->is_signal && other->electrode == channel->electrode &&
                       !strcmp(other->label, channel->label);
        char label[LABEL_BYTES + 16];
        if (repeats && channel->is_signal) {
            copy_as_utf8(label, LABEL_BYTES - strlen("#4096"), channel->label);
            sprintf(label + strlen(label), "#%d", repeats + 1);
            set_label(channel, label);
        }
    }
}

static ThStatus label_unnamed(Recording *recording, const Assumptions *assumed, ThError *error) {
    ThStrings names = assumed->source_channels;
    if (names.count && names.count != recording_eeg_count(recording))
        return th_refuse(error, "it has %lld channels, but source_channels names %lld",
                         (long long)recording_eeg_count(recording), (long long)names.count);
    recording->has_labels = names.count > 0;
    for (int64_t i = 0, number = 0; i < recording->channel_count; i++) {
        if (!recording->channels[i].is_eeg)
            continue;
        char label[24];
        snprintf(label, sizeof label, "%lld", (long long)number);
        channel_describe(&recording->channels[i], names.count ? names.items[number] : label, "",
                         assumed);
        number++;
    }
    return TH_OK;
}

/* ---- Recordings ---- */

ThStatus recording_add(const Opening *opening, int64_t channel_count, Recording **added,
                       ThError *error) {
    Recordings *found = opening->found;
    if (channel_count > MOST_CHANNELS)
        return th_refuse(error, "it has %lld channels, more than the limit of %d",
                         (long long)channel_count, MOST_CHANNELS);
    if (!th_grow((void *)&found->items, found->count, &found->capacity, sizeof(Recording)))
        return th_out_of_memory(error);
    Recording *recording = *added = &found->items[found->count++];
    *recording = (Recording){.name = strdup(opening->path),
                             .data_path = strdup(opening->path),
                             .channels = calloc((size_t)channel_count + 1, sizeof(Channel)),
                             .channel_count = channel_count,
                             .label = NO_NUMBER,
                             .subject = NO_NUMBER};
    if (!recording->name || !recording->data_path || !recording->channels)
        return th_out_of_memory(error);
    for (Channel *channel = recording->channels; channel_count-- > 0; channel++) {
        channel->gain = channel->per_record = 1;
        channel->is_eeg = channel->is_signal = true;
    }
    return TH_OK;
}

ThStatus recording_add_segment(Recording *recording, Segment segment, ThError *error) {
    if (!th_grow((void *)&recording->segments, recording->segment_count,
                 &recording->segment_capacity, sizeof segment))
        return th_out_of_memory(error);
    recording->segments[recording->segment_count++] = segment;
    return TH_OK;
}

double recording_rate(const Recording *recording, const Channel *channel) {
    if (recording->record_seconds == 0)
        return 0;
    /* Headers round: an interval of 3333.333 microseconds means 300 Hz. */
    double rate = channel->per_record / recording->record_seconds;
    return fabs(rate - round(rate)) < 2e-6 * rate ? round(rate) : rate;
}

int64_t recording_records(const Recording *recording) {
    int64_t records = 0;
    for (int64_t i = 0; i < recording->segment_count; i++)
        records += recording->segments[i].records;
    return records;
}

int64_t recording_eeg_count(const Recording *recording) {
    int64_t count = 0;
    for (int64_t i = 0; i < recording->channel_count; i++)
        count += recording->channels[i].is_eeg;
    return count;
}

void recording_free(Recording *recording) {
    free(recording->name);
    free(recording->data_path);
    if (!recording->borrows_channels)
        free(recording->channels);
    free(recording->segments);
    table_free(recording->table);
    free(recording->image);
}

/* Frees those from `count` on. */
static void recordings_truncate(Recordings *recordings, int64_t count) {
    while (recordings->count > count)
        recording_free(&recordings->items[--recordings->count]);
}

void recordings_free(Recordings *recordings) {
    recordings_truncate(recordings, 0);
    free(recordings->items);
    *recordings = (Recordings){0};
}

/* ---- Files ---- */

static ThStatus open_by_format(const Opening *opening, ThError *error) {
    const char *path = opening->path;
    char head[32] = {0};
    File file;
    ThStatus status = file_open(&file, path, error);
    if (status == TH_OK)
        status = file_read(&file, 0, head, th_min_int(file.size, sizeof head - 1), error);
    file_close(&file);
    TH_TRY(status);
    if (file.size == 0)
        return th_refuse(error, "it is empty");
    if (starts_with(head, "version https://git-lfs"))
        return th_refuse(error, "it is a Git LFS pointer; fetch the real file with git lfs pull");
    if (has_ending(path, ".edf .bdf .rec"))
        return edf_open(opening, error);
    if (has_ending(path, ".vhdr"))
        return brainvision_open(opening, error);
    if (has_ending(path, ".npy .npz .pth .pt .safetensors"))
        return arrays_open(opening, error);
    if (has_ending(path, ".csv .tsv .txt"))
        return csv_open(opening, error);
    if (has_ending(path, ".eeg .vmrk"))
        return th_refuse(error, "if it belongs to a BrainVision recording, name the .vhdr file");
    return th_refuse(error, "its name does not end in .edf, .bdf, .vhdr, .npy, .pth or .csv");
}

static ThStatus complete(Recording *recording, const Assumptions *assumed, ThError *error) {
    if (recording->record_seconds == 0 && !isnan(assumed->source_rate))
        recording->record_seconds = 1 / assumed->source_rate;
    if (!recording->has_labels)
        return label_unnamed(recording, assumed, error);
    number_repeated_labels(recording);
    return TH_OK;
}

ThStatus recordings_open(const Opening *opening, ThError *error) {
    Recordings *found = opening->found;
    int64_t before = found->count;
    ThStatus status = open_by_format(opening, error);
    for (int64_t i = before; status == TH_OK && i < found->count; i++)
        status = complete(&found->items[i], opening->assumed, error);
    if (status == TH_OK)
        return TH_OK;
    recordings_truncate(found, before);
    return starts_with(error->message, opening->path) ? status
                                                      : th_within(opening->path, status, error);
}
