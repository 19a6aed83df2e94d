#include "history/records.h"

#include "formats/utf8.h"
#include "history/media.h"

/* ---- Writing ---- */

#define PUT(bytes, value) bytes_put(bytes, (const char *)&(value), sizeof(value))

static void put_text(Bytes *bytes, const char *text) {
    int64_t start = bytes->list.count;
    bytes_put_text(bytes, text ? text : "");
    bytes_put(bytes, "", 1);
    if (!bytes->is_cut)
        utf8_mend(bytes->list.items + start);
}

void attachment_encode(Bytes *attachments, const ThAttachment *attachment) {
    PUT(attachments, attachment->kind);
    put_text(attachments, attachment->name);
    put_text(attachments, attachment->text);
    put_text(attachments, attachment->file);
    PUT(attachments, attachment->width);
    PUT(attachments, attachment->height);
    const ThHistogram *histogram = attachment->histogram;
    if (attachment->kind != TH_HISTOGRAM)
        return;
    bytes_put(attachments, (const char *)histogram, offsetof(ThHistogram, bins));
    for (int64_t i = 0; i < histogram->bin_count; i++)
        PUT(attachments, histogram->bins[i]);
}

bool records_write_start(History *history, json_t *facts, const ThRecord *layout) {
    json_t *names = json_array();
    bool is_whole = !json_object_set_new(facts, "scalars", names) &&
                    !json_object_set_new(facts, "host_scalars", json_integer(layout->host_count));
    for (int64_t i = 0; is_whole && i < layout->count; i++) {
        Path name = path_format("%s", layout->scalars[i].name);
        utf8_mend(name.text);
        is_whole = !json_array_append_new(names, json_string(name.text));
    }
    char *text = is_whole ? json_to_text(facts) : NULL;
    Bytes contents = {.is_cut = !text};
    if (text) {
        utf8_mend(text);
        bytes_put_text(&contents, text);
    }
    history_append(history, ENTRY_START, layout->step, &contents);
    memory_free(text);
    LIST_FREE(contents.list);
    return !contents.is_cut;
}

/* For each eight, a byte that tells which are present, and then those. */
static void put_scalars(Bytes *bytes, const ThScalar *scalars, int64_t count) {
    for (int64_t first = 0; first < count; first += 8) {
        int64_t end = th_min_int(first + 8, count), mask = 0;
        for (int64_t i = first; i < end; i++)
            mask |= (int64_t)scalars[i].present << (i - first);
        bytes_put_number(bytes, mask, 1);
        for (int64_t i = first; i < end; i++)
            if (scalars[i].present)
                PUT(bytes, scalars[i].value);
    }
}

void records_write_step(History *history, const ThRecord *record, const Bytes *attachments) {
    Bytes contents = {0};
    PUT(&contents, record->wall_time);
    PUT(&contents, record->memory_bytes);
    put_scalars(&contents, record->scalars, record->count);
    bytes_put_number(&contents, record->epoch_means != NULL, 1);
    if (record->epoch_means)
        put_scalars(&contents, record->epoch_means, record->count);
    if (!attachments->is_cut)
        bytes_put(&contents, attachments->list.items, attachments->list.count);
    history_append(history, ENTRY_STEP, record->step, &contents);
    LIST_FREE(contents.list);
}

void records_write_end(History *history, int64_t step, ThOutcome outcome) {
    history_append(history, ENTRY_END, step, &(Bytes){{(char *)&outcome, sizeof outcome}});
}

/* ---- Reading ---- */

typedef struct Cursor {
    const char *at, *end;
    bool is_bad; /* something ran past the end, and was left as it was */
} Cursor;

static void take(Cursor *cursor, void *to, size_t bytes) {
    cursor->is_bad |= (size_t)(cursor->end - cursor->at) < bytes;
    if (cursor->is_bad)
        return;
    memcpy(to, cursor->at, bytes);
    cursor->at += bytes;
}

#define TAKE(cursor, value) take(cursor, &(value), sizeof(value))

static const char *take_text(Cursor *cursor) {
    const char *text = cursor->at, *end = memchr(text, 0, (size_t)(cursor->end - text));
    cursor->is_bad |= !end || !is_utf8(text);
    cursor->at = cursor->is_bad ? cursor->end : end + 1;
    return cursor->is_bad ? "" : text;
}

static void take_scalars(Cursor *cursor, ThScalar *scalars, int64_t count) {
    uint8_t mask = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i % 8 == 0)
            TAKE(cursor, mask);
        scalars[i].present = mask >> i % 8 & 1;
        if (scalars[i].present)
            TAKE(cursor, scalars[i].value);
    }
}

/* NULL without memory. */
static ThHistogram *take_histogram(Cursor *cursor, Pool *pool) {
    ThHistogram histogram = {0};
    take(cursor, &histogram, offsetof(ThHistogram, bins));
    cursor->is_bad |= histogram.bin_count < 1 || histogram.bin_count > cursor->end - cursor->at;
    int64_t count = cursor->is_bad ? 1 : histogram.bin_count;
    double *bins = POOL_NEW(pool, double, count);
    if (!bins)
        return NULL;
    take(cursor, bins, (size_t)count * sizeof *bins);
    histogram.bins = bins;
    return pool_copy(pool, &histogram, 1, sizeof histogram);
}

/* False without memory. */
static bool take_attachment(RecordReader *reader, Cursor *cursor) {
    ThAttachment *attachment = POOL_NEW(&reader->pool, ThAttachment, 1);
    if (!attachment)
        return false;
    attachment->size = sizeof *attachment;
    TAKE(cursor, attachment->kind);
    attachment->name = take_text(cursor);
    attachment->text = take_text(cursor);
    attachment->file = take_text(cursor);
    TAKE(cursor, attachment->width);
    TAKE(cursor, attachment->height);
    return (attachment->kind != TH_HISTOGRAM ||
            (attachment->histogram = take_histogram(cursor, &reader->pool))) &&
           LIST_PUSH(reader->attachments, attachment);
}

static ThStatus unreadable(const RecordReader *reader, Entry entry, ThError *error) {
    return th_refuse(error, "%s: the entry of step %lld is none that this version reads",
                     reader->entries.history->path.text, (long long)entry.step);
}

static ThStatus read_start(RecordReader *reader, Entry entry, const char *contents,
                           ThError *error) {
    json_decref(reader->start);
    memory_free(reader->scalars);
    reader->start = json_loadb(contents, entry.bytes, 0, NULL);
    reader->starts++;
    reader->outcome = 0;
    const json_t *names = json_object_get(reader->start, "scalars");
    int64_t count = (int64_t)json_array_size(names);
    int64_t of_host = json_integer_value(json_object_get(reader->start, "host_scalars"));
    if (!(reader->scalars = NEW(ThScalar, 2 * count)))
        return th_out_of_memory(error);
    reader->record = (ThRecord){sizeof(ThRecord), .scalars = reader->scalars, count, of_host};
    bool is_sound = names && of_host >= 0 && of_host <= count;
    for (int64_t i = 0; is_sound && i < 2 * count; i++) {
        reader->scalars[i].name = json_string_value(json_array_get(names, (size_t)(i % count)));
        is_sound = reader->scalars[i].name != NULL;
    }
    return is_sound ? TH_OK : unreadable(reader, entry, error);
}

static ThStatus read_step(RecordReader *reader, Entry entry, const char *contents, ThError *error) {
    ThRecord *record = &reader->record;
    Cursor cursor = {contents, contents + entry.bytes, !reader->start};
    uint8_t ends_epoch = 0;
    pool_free(&reader->pool);
    reader->attachments.count = 0;
    record->step = entry.step;
    TAKE(&cursor, record->wall_time);
    TAKE(&cursor, record->memory_bytes);
    take_scalars(&cursor, reader->scalars, record->count);
    TAKE(&cursor, ends_epoch);
    record->epoch_means = ends_epoch ? reader->scalars + record->count : NULL;
    if (ends_epoch)
        take_scalars(&cursor, reader->scalars + record->count, record->count);
    while (!cursor.is_bad && cursor.at < cursor.end)
        if (!take_attachment(reader, &cursor))
            return th_out_of_memory(error);
    record->attachments = (const ThAttachment *const *)reader->attachments.items;
    record->attachment_count = reader->attachments.count;
    return cursor.is_bad ? unreadable(reader, entry, error) : TH_OK;
}

ThStatus records_next(RecordReader *reader, int64_t last_step, const ThRecord **record,
                      ThError *error) {
    Entry entry;
    *record = NULL;
    for (const char *contents; (contents = history_next(&reader->entries, &entry));) {
        if (entry.kind == ENTRY_START)
            TH_TRY(read_start(reader, entry, contents, error));
        if (entry.kind == ENTRY_END)
            TAKE((&(Cursor){contents, contents + entry.bytes}), reader->outcome);
        if (entry.kind == ENTRY_STEP && entry.step > last_step) {
            TH_TRY(read_step(reader, entry, contents, error));
            *record = &reader->record;
            break;
        }
    }
    return history_reader_check(&reader->entries, error);
}

void records_load_pictures(RecordReader *reader) {
    int64_t kept = 0;
    for (int64_t i = 0; i < reader->attachments.count; i++) {
        ThAttachment *attachment = reader->attachments.items[i];
        if (!is_picture(attachment) ||
            media_load(path_folder(reader->entries.history->path.text).text, attachment,
                       &reader->pool))
            reader->attachments.items[kept++] = attachment;
    }
    reader->record.attachment_count = reader->attachments.count = kept;
}

void records_free(RecordReader *reader) {
    history_reader_free(&reader->entries);
    json_decref(reader->start);
    memory_free(reader->scalars);
    LIST_FREE(reader->attachments);
    pool_free(&reader->pool);
    *reader = (RecordReader){0};
}
