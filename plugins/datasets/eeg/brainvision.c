/* BrainVision: a header (.vhdr) that names a file of samples and a file of markers. */
#include <time.h>
#include <unistd.h>

#include "ini.h"
#include "table.h"
#include "words.h"

#define MOST_POINTS ((int64_t)1 << 40)

typedef struct BrainVision {
    const Opening *opening;
    Recording *recording;
    Ini header, markers;
    int64_t points; /* samples of each channel */
    int64_t start;  /* of the samples in their file */
} BrainVision;

static bool says(const BrainVision *file, const char *key, const char *fallback, const char *word) {
    const char *value = ini_text(&file->header, key, fallback);
    return is_listed(value, strlen(value), word);
}

static ThStatus refuse_key(const BrainVision *file, const char *key, const char *expected,
                           ThError *error) {
    return th_refuse(error, "%s is \"%.60s\", but must be %s", key,
                     ini_text(&file->header, key, ""), expected);
}

static ThStatus read_count(const BrainVision *file, const char *key, const char *fallback,
                           int64_t *count, ThError *error) {
    return parse_count(ini_text(&file->header, key, fallback), 0, MOST_POINTS, count)
               ? TH_OK
               : refuse_key(file, key, "a whole number", error);
}

/* The file beside the header that `key` names. Renaming the three files leaves the old names in the
 * header, so the header's own name with `ending` is tried next. `*path` is NULL without either. */
static ThStatus find_companion(const BrainVision *file, const char *key, const char *ending,
                               char **path, ThError *error) {
    const char *header = file->opening->path, *name = ini_text(&file->header, key, "");
    const char *slash = strrchr(header, '/'), *dot = strrchr(header, '.');
    while (strpbrk(name, "/\\"))
        name = strpbrk(name, "/\\") + 1;
    char utf8[1024];
    copy_as_utf8(utf8, sizeof utf8, name);
    const char *own_ending = strrchr(utf8, '.') ? strrchr(utf8, '.') : ending;
    for (int attempt = !*name; attempt < 2; attempt++) {
        *path = attempt
                    ? th_text_format("%.*s%s", (int)(dot - header), header, own_ending)
                    : th_text_format("%.*s%s", slash ? (int)(slash + 1 - header) : 0, header, utf8);
        if (!*path)
            return th_out_of_memory(error);
        if (access(*path, F_OK) == 0) {
            if (attempt && *name && !starts_with(name, "$b."))
                opening_warn(file->opening, "its %s %s is not there; %s is read instead", key, utf8,
                             *path);
            return TH_OK;
        }
        free(*path);
    }
    *path = NULL;
    return TH_OK;
}

/* ---- Channels: "Ch1=name,reference,resolution,unit" ---- */

static ThStatus read_channel(const BrainVision *file, Channel *channel, char *parts,
                             ThError *error) {
    const char *name = ini_next_part(&parts);
    ini_next_part(&parts);
    const char *resolution = ini_next_part(&parts), *unit = ini_next_part(&parts);
    if ((*resolution && !parse_number(resolution, &channel->gain)) || is_digit(*unit))
        return th_refuse(error, "its resolution is not a number with a decimal point");
    channel->is_signal = channel->gain != 0;
    if (!channel_describe(channel, name, *unit ? unit : "uV", file->opening->assumed))
        opening_warn(file->opening,
                     "\"%s\" has no unit of voltage and is taken to be in microvolts",
                     channel->label);
    return TH_OK;
}

static ThStatus read_channels(BrainVision *file, ThError *error) {
    int64_t count;
    double microseconds;
    TH_TRY(read_count(file, "NumberOfChannels", "", &count, error));
    if (count == 0)
        return refuse_key(file, "NumberOfChannels", "at least 1", error);
    if (!parse_number(ini_text(&file->header, "SamplingInterval", ""), &microseconds) ||
        microseconds < 0.1 || microseconds > 1e9)
        return refuse_key(file, "SamplingInterval", "a time in microseconds", error);
    TH_TRY(recording_add(file->opening, count, &file->recording, error));
    file->recording->has_labels = true;
    file->recording->record_seconds = microseconds / 1e6;
    for (int64_t i = 0; i < count; i++) {
        char key[32], parts[1024];
        snprintf(key, sizeof key, "Ch%lld", (long long)i + 1);
        if (!snprintf(parts, sizeof parts, "%s", ini_text(&file->header, key, "")))
            return th_refuse(
                error, "NumberOfChannels is %lld, but there is no line %s=", (long long)count, key);
        TH_TRY(
            th_within(key, read_channel(file, &file->recording->channels[i], parts, error), error));
    }
    return TH_OK;
}

/* ---- Samples ---- */

static ThStatus read_encoding(const BrainVision *file, ThError *error) {
    static const struct {
        const char *name;
        ThDtype dtype;
    } formats[] = {
        {"INT_16", TH_I16}, {"UINT_16", TH_U16}, {"INT_32", TH_I32}, {"IEEE_FLOAT_32", TH_F32}};
    for (int64_t i = 0; i < TH_COUNT(formats); i++) {
        if (says(file, "BinaryFormat", "INT_16", formats[i].name)) {
            file->recording->encoding =
                encoding_of(formats[i].dtype, says(file, "UseBigEndianOrder", "NO", "YES"));
            return TH_OK;
        }
    }
    return refuse_key(file, "BinaryFormat", "INT_16, UINT_16, INT_32 or IEEE_FLOAT_32", error);
}

static ThStatus lay_out_binary(BrainVision *file, int64_t bytes, bool is_multiplexed,
                               ThError *error) {
    Recording *recording = file->recording;
    int64_t stated, trailer;
    TH_TRY(read_encoding(file, error));
    TH_TRY(read_count(file, "DataPoints", "0", &stated, error));
    TH_TRY(read_count(file, "DataOffset", "0", &file->start, error));
    TH_TRY(read_count(file, "TrailerSize", "0", &trailer, error));
    if (!says(file, "SegmentHeaderSize", "0", "0"))
        return refuse_key(file, "SegmentHeaderSize", "0", error);
    int64_t size = recording->encoding.bytes, step = size * recording->channel_count;
    bytes = th_max_int(bytes - file->start - trailer, 0);
    file->points = stated ? th_min_int(stated, bytes / step) : bytes / step;
    bool is_cut = stated ? stated > file->points : bytes % step != 0;
    if (is_cut && !is_multiplexed)
        return th_refuse(error, "%s is truncated: its last channel is incomplete",
                         recording->data_path);
    if (is_cut)
        opening_warn(file->opening, "%s is truncated; its %lld whole samples are read",
                     recording->data_path, (long long)file->points);
    recording->record_bytes = is_multiplexed ? step : size;
    for (int64_t i = 0; i < recording->channel_count; i++)
        recording->channels[i].position = i * size * (is_multiplexed ? 1 : file->points);
    return TH_OK;
}

static ThStatus lay_out_text(BrainVision *file, Lines *lines, ThError *error) {
    Recording *recording = file->recording;
    int64_t skipped_lines, skipped_columns;
    TH_TRY(read_count(file, "SkipLines", "0", &skipped_lines, error));
    TH_TRY(read_count(file, "SkipColumns", "0", &skipped_columns, error));
    for (int64_t i = 0; i < recording->channel_count; i++)
        recording->channels[i].position = skipped_columns + i;
    for (char *line = ""; line && lines->number < skipped_lines;)
        TH_TRY(lines_next(lines, &line, error));
    ThStatus status = table_scan(recording, lines, ' ', skipped_columns + recording->channel_count,
                                 file->opening, error);
    file->points = status == TH_OK ? recording->table->rows : 0;
    return th_within(recording->data_path, status, error);
}

static ThStatus lay_out_samples(BrainVision *file, ThError *error) {
    bool is_multiplexed = says(file, "DataOrientation", "MULTIPLEXED", "MULTIPLEXED");
    bool is_binary = says(file, "DataFormat", "ASCII", "BINARY");
    if (!says(file, "DataType", "TIMEDOMAIN", "TIMEDOMAIN"))
        return refuse_key(file, "DataType", "TIMEDOMAIN", error);
    if (!says(file, "DataFormat", "", "BINARY ASCII"))
        return refuse_key(file, "DataFormat", "BINARY or ASCII", error);
    if (!is_multiplexed && !(is_binary && says(file, "DataOrientation", "", "VECTORIZED")))
        return refuse_key(file, "DataOrientation", "MULTIPLEXED, or VECTORIZED with binary data",
                          error);
    char **path = &file->recording->data_path;
    free(*path);
    TH_TRY(find_companion(file, "DataFile", ".eeg", path, error));
    if (!*path)
        return refuse_key(file, "DataFile", "a file beside the header", error);
    Lines lines;
    ThStatus status = th_within(*path, lines_open(&lines, *path, error), error);
    if (status == TH_OK)
        status = is_binary ? lay_out_binary(file, lines.file.size, is_multiplexed, error)
                           : lay_out_text(file, &lines, error);
    lines_close(&lines);
    return status;
}

/* ---- Markers: "Mk1=type,description,position,points,channel,date" ---- */

/* From YYYYMMDDhhmmss and six digits of microseconds; NaN for anything else. */
static double date_seconds(const char *date) {
    static const int widths[] = {4, 2, 2, 2, 2, 2, 6};
    int parts[TH_COUNT(widths)] = {0};
    if (strspn(date, "0123456789") != 20 || starts_with(date, "0000"))
        return NAN;
    for (int64_t i = 0; i < TH_COUNT(widths); i++)
        for (int digit = 0; digit < widths[i]; digit++)
            parts[i] = 10 * parts[i] + (*date++ - '0');
    struct tm moment = {parts[5], parts[4], parts[3], parts[2], parts[1] - 1, parts[0] - 1900};
    return (double)timegm(&moment) + parts[6] / 1e6;
}

/* The segment that markers have reached so far. */
typedef struct Cursor {
    int64_t point;
    double onset, first_date;
} Cursor;

static ThStatus end_segment(const BrainVision *file, const Cursor *cursor, int64_t end,
                            ThError *error) {
    Recording *recording = file->recording;
    int64_t position =
        recording->table ? cursor->point : file->start + cursor->point * recording->record_bytes;
    return recording_add_segment(recording, (Segment){position, end - cursor->point, cursor->onset},
                                 error);
}

static ThStatus read_marker(const BrainVision *file, const Setting *marker, Cursor *cursor,
                            ThError *error) {
    char *parts = marker->value;
    const char *type = ini_next_part(&parts), *description = ini_next_part(&parts);
    int64_t point, points = 0;
    if (!parse_count(ini_next_part(&parts), 0, MOST_POINTS, &point))
        return th_refuse(error, "line %lld of its marker file has no position",
                         (long long)marker->line);
    parse_count(ini_next_part(&parts), 0, MOST_POINTS, &points);
    ini_next_part(&parts);
    point = th_max_int(point - 1, 0);
    double step = file->recording->record_seconds, date = date_seconds(ini_next_part(&parts));
    double onset = cursor->onset + (double)(point - cursor->point) * step;
    if (!starts_with(type, "New Segment")) {
        char text[1024];
        snprintf(text, sizeof text, "%s/%s", type, description);
        return !file->opening->annotate ||
                       file->opening->annotate(file->opening, onset, (double)points * step, text)
                   ? TH_OK
                   : th_out_of_memory(error);
    }
    if (point == 0)
        cursor->first_date = date;
    if (point <= cursor->point || point >= file->points)
        return TH_OK;
    TH_TRY(end_segment(file, cursor, point, error));
    cursor->point = point;
    cursor->onset = date > cursor->first_date ? date - cursor->first_date : onset;
    return TH_OK;
}

static ThStatus read_markers(BrainVision *file, ThError *error) {
    char *path;
    TH_TRY(find_companion(file, "MarkerFile", ".vmrk", &path, error));
    if (!path && ini_text(&file->header, "MarkerFile", NULL))
        opening_warn(file->opening, "its MarkerFile is not there, so any pauses are unknown");
    ThStatus status = path ? th_within(path, ini_read(&file->markers, path, error), error) : TH_OK;
    free(path);
    TH_TRY(status);
    Cursor cursor = {0, 0, NAN};
    for (int64_t i = 0; i < file->markers.count; i++)
        if (starts_with(file->markers.items[i].key, "Mk"))
            TH_TRY(read_marker(file, &file->markers.items[i], &cursor, error));
    return end_segment(file, &cursor, file->points, error);
}

static ThStatus read_files(BrainVision *file, ThError *error) {
    TH_TRY(ini_read(&file->header, file->opening->path, error));
    if (file->header.count == 0)
        return th_refuse(error, "it is not a BrainVision header: it has no [Common Infos]");
    TH_TRY(read_channels(file, error));
    TH_TRY(lay_out_samples(file, error));
    return read_markers(file, error);
}

ThStatus brainvision_open(const Opening *opening, ThError *error) {
    BrainVision file = {.opening = opening};
    ThStatus status = read_files(&file, error);
    ini_free(&file.header);
    ini_free(&file.markers);
    return status;
}
