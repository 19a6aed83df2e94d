#include "samples.h"

#include "table.h"

enum { MOST_HELD_BYTES = 16 << 20 };

ThStatus reader_open(Reader *reader, const Recording *recording, ThError *error) {
    *reader = (Reader){.recording = recording};
    return file_open(&reader->file, recording->data_path, error);
}

void reader_close(Reader *reader) {
    file_close(&reader->file);
    free(reader->held);
    reader->held = NULL;
}

static ThStatus hold(Reader *reader, int64_t from, int64_t to, ThError *error) {
    const Recording *recording = reader->recording;
    int64_t row_bytes = recording->channel_count * (int64_t)sizeof(double);
    int64_t bytes = (to - from) * (recording->table ? row_bytes : 1);
    reader->held_from = reader->held_to = 0;
    if (bytes > reader->capacity) {
        free(reader->held);
        reader->capacity = (reader->held = malloc((size_t)bytes)) ? bytes : 0;
    }
    if (!reader->held)
        return th_out_of_memory(error);
    TH_TRY(recording->table ? table_read(recording, from, to - from, reader->held, error)
                            : file_read(&reader->file, from, reader->held, bytes, error));
    reader->held_from = from;
    reader->held_to = to;
    return TH_OK;
}

static bool holds(const Reader *reader, int64_t from, int64_t to) {
    return reader->held && from >= reader->held_from && to <= reader->held_to;
}

static ThStatus read_text(Reader *reader, const Segment *segment, const Channel *channel,
                          int64_t first, int64_t count, float *to, ThError *error) {
    const Recording *recording = reader->recording;
    int64_t row = segment->position + first, columns = recording->channel_count;
    if (!holds(reader, row, row + count))
        TH_TRY(hold(reader, row, row + count, error));
    const double *values = (const double *)reader->held + (row - reader->held_from) * columns +
                           (channel - recording->channels);
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)(values[i * columns] * channel->gain + channel->offset);
    return TH_OK;
}

static ThStatus read_binary(Reader *reader, const Segment *segment, const Channel *channel,
                            int64_t first, int64_t count, float *to, ThError *error) {
    Encoding encoding = reader->recording->encoding;
    int64_t stride = reader->recording->record_bytes, each = channel->per_record;
    int64_t records = (first + count - 1) / each - first / each + 1;
    int64_t start = segment->position + first / each * stride;
    int64_t from = start + channel->position + first % each * encoding.bytes;
    int64_t end = start + (records - 1) * stride + channel->position +
                  ((first + count - 1) % each + 1) * encoding.bytes;
    /* Whole records bring the other channels along, unless those lie elsewhere. */
    bool takes_records = channel->position < stride && records * stride <= MOST_HELD_BYTES &&
                         start + records * stride <= reader->file.size;
    if (!holds(reader, from, end))
        TH_TRY(takes_records ? hold(reader, start, th_max_int(end, start + records * stride), error)
                             : hold(reader, from, end, error));
    for (int64_t done = 0, at = from - reader->held_from, place = first % each; done < count;) {
        Series series = {(const uint8_t *)reader->held + at, each > 1 ? encoding.bytes : stride,
                         each > 1 ? th_min_int(each - place, count - done) : count, channel->gain,
                         channel->offset};
        decode_series(encoding, series, to + done);
        done += series.count;
        at += stride - place * encoding.bytes;
        place = 0;
    }
    return TH_OK;
}

ThStatus reader_read(Reader *reader, const Segment *segment, const Channel *channel, int64_t first,
                     int64_t count, float *to, ThError *error) {
    const Recording *recording = reader->recording;
    int64_t record_bytes = recording->table ? recording->channel_count * (int64_t)sizeof(double)
                                            : th_max_int(recording->record_bytes, 1);
    int64_t most = th_max_int(MOST_HELD_BYTES / record_bytes - 1, 1) * channel->per_record;
    for (int64_t done = 0; done < count; done += most)
        TH_TRY((recording->table ? read_text : read_binary)(reader, segment, channel, first + done,
                                                            th_min_int(most, count - done),
                                                            to + done, error));
    return TH_OK;
}
