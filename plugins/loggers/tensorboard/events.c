#include "events.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PREFIX "events.out.tfevents."
#define ENDING ".trainhost"

enum { SESSION_STATUS = 1, SESSION_START = 1, TIME_FIELD_BYTES = 9 };

typedef struct FilePath {
    char text[PATH_MAX + NAME_MAX + 2];
} FilePath;

static ThStatus cannot_write(const Events *events, ThError *error) {
    return th_fail(error, "cannot write in %s: %s", events->folder, strerror(errno));
}

/* ---- Records: a length, an event, and after each its masked CRC-32C ---- */

static void fill_crc_table(uint32_t table[256]) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82f63b78 : 0);
    }
}

static uint32_t checksum(const Events *events, const void *data, size_t bytes) {
    uint32_t crc = ~0U;
    for (size_t i = 0; i < bytes; i++)
        crc = crc >> 8 ^ events->crc_table[(crc ^ ((const uint8_t *)data)[i]) & 0xff];
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

static void write_checked(const Events *events, const void *data, size_t bytes) {
    fwrite(data, 1, bytes, events->file);
    fwrite(&(uint32_t){checksum(events, data, bytes)}, sizeof(uint32_t), 1, events->file);
}

static bool read_checked(const Events *events, FILE *file, void *to, size_t bytes) {
    uint32_t stored;
    return fread(to, 1, bytes, file) == bytes && fread(&stored, sizeof stored, 1, file) == 1 &&
           stored == checksum(events, to, bytes);
}

/* ---- Writing ---- */

static void reset_event(Events *events, double wall_time, int64_t step) {
    events->event.length = 0;
    put_double(&events->event, EVENT_TIME, wall_time);
    put_integer(&events->event, EVENT_STEP, step);
}

ThStatus events_end(Events *events, ThError *error) {
    if (events->event.is_cut)
        return th_out_of_memory(error);
    write_checked(events, &(uint64_t){events->event.length}, sizeof(uint64_t));
    write_checked(events, events->event.data, events->event.length);
    return ferror(events->file) ? cannot_write(events, error) : TH_OK;
}

ThStatus events_flush(Events *events, ThError *error) {
    return !events->file || fflush(events->file) == 0 ? TH_OK : cannot_write(events, error);
}

static ThStatus start_file(Events *events, ThError *error) {
    long long now = time(NULL);
    FilePath path;
    snprintf(path.text, sizeof path.text, "%s/" PREFIX "%010lld" ENDING, events->folder,
             now > events->newest_time ? now : events->newest_time + 1);
    if (!(events->file = fopen(path.text, "wxe")))
        return cannot_write(events, error);
    reset_event(events, (double)now, 0);
    put_text(&events->event, EVENT_VERSION, "brain.Event:2");
    TH_TRY(events_end(events, error));
    /* A start voids its step and all later ones. Twice, as one reader ignores a run's first. */
    reset_event(events, (double)now, events->last_step + 1);
    size_t session = begin_field(&events->event, EVENT_SESSION);
    put_integer(&events->event, SESSION_STATUS, SESSION_START);
    end_field(&events->event, session);
    TH_TRY(events_end(events, error));
    TH_TRY(events_end(events, error));
    return events_flush(events, error);
}

ThStatus events_begin(Events *events, double wall_time, int64_t step, ThError *error) {
    if (!events->file)
        TH_TRY(start_file(events, error));
    reset_event(events, wall_time, step);
    return TH_OK;
}

/* ---- What is there already ---- */

static void note_event(Events *events, const uint8_t *event, size_t bytes) {
    if (bytes <= TIME_FIELD_BYTES)
        return;
    const uint8_t *at = event + TIME_FIELD_BYTES, *end = event + bytes;
    int64_t step = take_varint(&at, end) >> 3 == EVENT_STEP ? (int64_t)take_varint(&at, end) : 0;
    uint64_t field = take_varint(&at, end) >> 3;
    if (step > 0 && field == EVENT_SUMMARY)
        events->last_step = step;
    if (step > 0 && field == EVENT_SESSION)
        events->last_step = th_min_int(events->last_step, step - 1);
}

/* Like TensorBoard, it reads up to the first record that is not whole. */
static ThStatus scan_file(Events *events, const char *path, ThError *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return th_fail(error, "cannot read %s: %s", path, strerror(errno));
    struct stat info;
    uint64_t bytes, size = fstat(fileno(file), &info) == 0 ? (uint64_t)info.st_size : 0;
    for (bool is_sound = true; is_sound && read_checked(events, file, &bytes, sizeof bytes);) {
        uint8_t *event = bytes <= size ? malloc(bytes + 1) : NULL;
        if ((is_sound = event && read_checked(events, file, event, bytes)))
            note_event(events, event, bytes);
        free(event);
    }
    fclose(file);
    return TH_OK;
}

static ThStatus take_file(Events *events, const char *name, int64_t valid_steps, ThError *error) {
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return TH_OK;
    char *rest;
    long long stamp = strtoll(name + strlen(PREFIX), &rest, 10);
    if (stamp > events->newest_time && stamp < LLONG_MAX)
        events->newest_time = stamp;
    if (strcmp(rest, ENDING) != 0) /* another program's */
        return TH_OK;
    FilePath path;
    snprintf(path.text, sizeof path.text, "%s/%s", events->folder, name);
    if (valid_steps)
        return scan_file(events, path.text, error);
    return unlink(path.text) == 0 ? TH_OK : cannot_write(events, error);
}

ThStatus events_open(Events *events, int64_t valid_steps, ThError *error) {
    struct dirent **entries;
    fill_crc_table(events->crc_table);
    int count = mkdir(events->folder, 0777) == 0 || errno == EEXIST
                    ? scandir(events->folder, &entries, NULL, alphasort)
                    : -1;
    if (count < 0)
        return cannot_write(events, error);
    ThStatus status = TH_OK;
    for (int i = 0; i < count; i++) {
        if (status == TH_OK)
            status = take_file(events, entries[i]->d_name, valid_steps, error);
        free(entries[i]);
    }
    free((void *)entries);
    if (status != TH_OK || events->last_step <= valid_steps)
        return status;
    events->last_step = valid_steps;
    return start_file(events, error);
}

void events_close(Events *events) {
    if (events->file)
        fclose(events->file);
    free(events->event.data);
}
