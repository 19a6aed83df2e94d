#include "history/history.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <trainhost/random.h>
#include <unistd.h>
#include <xxhash.h>

#include "support/files.h"
#include "support/message.h"

static const char MAGIC[16] = "trainhost log 1";
static const char ID_ALPHABET[] = "abcdefghijklmnopqrstuvwxyz0123456789";
enum { WINDOW_BYTES = 1 << 16, HEAD_BYTES = sizeof(HistoryHead) };

double unix_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static uint64_t hash_of(Entry entry, const char *contents) {
    return XXH3_64bits_withSeed(contents, entry.bytes, (uint64_t)entry.step << 8 | entry.kind);
}

/* ---- Reading ---- */

static int64_t length_of(History *history) {
    pthread_mutex_lock(&history->lock);
    int64_t length = history->stored + history->pending.list.count;
    pthread_mutex_unlock(&history->lock);
    return length;
}

/* Of a range within its length. The lock is never held while the disk is read. */
static bool read_range(History *history, int64_t offset, char *to, int64_t bytes) {
    pthread_mutex_lock(&history->lock);
    int64_t of_file = th_min_int(th_max_int(history->stored - offset, 0), bytes);
    if (of_file < bytes)
        memcpy(to + of_file, history->pending.list.items + (offset + of_file - history->stored),
               (size_t)(bytes - of_file));
    pthread_mutex_unlock(&history->lock);
    return pread(history->descriptor, to, (size_t)of_file, offset) == of_file;
}

/* So many bytes from the next entry on, or NULL if there are fewer. */
static const char *look_ahead(HistoryReader *reader, int64_t bytes) {
    if (reader->offset + bytes <= reader->window_offset + reader->window_bytes)
        return reader->window + (reader->offset - reader->window_offset);
    int64_t left = length_of(reader->history) - HEAD_BYTES - reader->offset;
    if (left < bytes)
        return NULL;
    int64_t wanted = th_max_int(bytes, WINDOW_BYTES);
    if (wanted > reader->window_capacity) {
        memory_free(reader->window);
        reader->window_capacity = (reader->window = NEW(char, wanted)) ? wanted : 0;
    }
    wanted = th_min_int(wanted, left);
    bool is_read = reader->window &&
                   read_range(reader->history, HEAD_BYTES + reader->offset, reader->window, wanted);
    reader->window_offset = reader->offset;
    reader->window_bytes = is_read ? wanted : 0;
    reader->has_failed = !is_read;
    return is_read ? reader->window : NULL;
}

const char *history_next(HistoryReader *reader, Entry *entry) {
    const char *at = look_ahead(reader, sizeof *entry);
    if (!at)
        return NULL;
    memcpy(entry, at, sizeof *entry);
    int64_t bytes = (int64_t)sizeof *entry + entry->bytes;
    if (!(at = look_ahead(reader, bytes)) || hash_of(*entry, at + sizeof *entry) != entry->hash)
        return NULL;
    reader->offset += bytes;
    return at + sizeof *entry;
}

ThStatus history_reader_check(const HistoryReader *reader, ThError *error) {
    return reader->has_failed
               ? th_fail(error, "%s: cannot read: the disk failed, or memory ran out",
                         reader->history->path.text)
               : TH_OK;
}

void history_reader_free(HistoryReader *reader) {
    memory_free(reader->window);
    *reader = (HistoryReader){0};
}

/* ---- Opening ---- */

/* Leaves out what follows `last_step`, or the first entry that a kill or the disk has spoilt. */
static ThStatus find_end(History *history, int64_t last_step, ThError *error) {
    HistoryReader reader = {history};
    int64_t end = 0;
    for (Entry entry; history_next(&reader, &entry) && entry.step <= last_step;) {
        end = reader.offset;
        history->last_step = entry.kind == ENTRY_STEP ? entry.step : history->last_step;
    }
    ThStatus status = history_reader_check(&reader, error);
    history_reader_free(&reader);
    history->stored = HEAD_BYTES + end;
    return status;
}

static ThStatus open_file(History *history, const char *folder, int flags, int64_t last_step,
                          ThError *error) {
    *history = (History){.path = path_format("%s/" HISTORY_NAME, folder),
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *path = history->path.text;
    HistoryHead *head = &history->head;
    struct stat info;
    history->descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK);
    history->is_open = history->descriptor >= 0;
    if (!history->is_open && errno == ENOENT)
        return th_refuse(error, "%s is not a run's folder: it has no " HISTORY_NAME, folder);
    if (!history->is_open || fstat(history->descriptor, &info) != 0)
        return th_fail(error, "%s: cannot open: %s", path, strerror(errno));
    if (pread(history->descriptor, head, HEAD_BYTES, 0) != HEAD_BYTES ||
        memcmp(head->magic, MAGIC, sizeof MAGIC) != 0 || head->id[RUN_ID_LETTERS] ||
        strspn(head->id, ID_ALPHABET) != RUN_ID_LETTERS)
        return th_refuse(error, "%s is damaged, or no history that this version reads", path);
    history->stored = info.st_size;
    return find_end(history, last_step, error);
}

ThStatus history_open(History *history, const char *folder, ThError *error) {
    return open_file(history, folder, O_RDONLY, INT64_MAX, error);
}

static HistoryHead new_head(const char *folder) {
    HistoryHead head = {.began_at = unix_seconds()};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    uint64_t key = th_random_named((uint64_t)(head.began_at * 1e6), folder);
    key = th_random_fork(key, (uint64_t)getpid());
    for (int i = 0; i < RUN_ID_LETTERS; i++, key /= 36)
        head.id[i] = ID_ALPHABET[key % 36];
    return head;
}

/* With the entries of `source`, unless that is closed. */
static ThStatus write_new_file(const char *folder, History *source, ThError *error) {
    HistoryHead head = new_head(folder);
    head.began_at = source->is_open ? source->head.began_at : head.began_at;
    OutputFile file;
    TH_TRY(output_open(&file, path_format("%s/" HISTORY_NAME, folder).text, error));
    ThStatus status = output_write(&file, &head, HEAD_BYTES, error);
    char part[WINDOW_BYTES];
    for (int64_t at = HEAD_BYTES; status == TH_OK && at < source->stored; at += WINDOW_BYTES) {
        int64_t bytes = th_min_int(source->stored - at, WINDOW_BYTES);
        status = read_range(source, at, part, bytes)
                     ? output_write(&file, part, bytes, error)
                     : th_fail(error, "%s: cannot read", source->path.text);
    }
    return output_finish(&file, status, error);
}

ThStatus history_begin(History *history, const char *folder, const char *earlier, int64_t step,
                       ThError *error) {
    bool is_own = earlier && !strcmp(earlier, folder);
    *history = (History){0};
    if (is_own && path_is_link(path_format("%s/" HISTORY_NAME, folder).text))
        is_own = false; /* a copy takes the link's place */
    ThStatus status =
        earlier ? open_file(history, earlier, is_own ? O_RDWR : O_RDONLY, step, error) : TH_OK;
    bool had_file = history->is_open; /* a checkpoint may well travel alone */
    if (status == TH_FAILED)
        return status;
    if (status != TH_OK)
        history_close(history);
    if (!history->is_open || !is_own) {
        status = write_new_file(folder, history, error);
        history_close(history);
        TH_TRY(status);
        TH_TRY(open_file(history, folder, O_RDWR, step, error));
    }
    if (ftruncate(history->descriptor, history->stored) != 0)
        return th_fail(error, "%s: cannot write: %s", history->path.text, strerror(errno));
    if (earlier && history->last_step < step)
        message(had_file ? TH_WARNING : TH_INFO,
                "%s/" HISTORY_NAME " lacks the steps %lld to %lld, so the report and new loggers "
                "will too",
                earlier, (long long)history->last_step + 1, (long long)step);
    return TH_OK;
}

void history_close(History *history) {
    if (history->is_open)
        close(history->descriptor);
    LIST_FREE(history->pending.list);
    *history = (History){0};
}

/* ---- Writing ---- */

static void warn_once(History *history, const char *cause) {
    if (!history->has_warned)
        message(TH_WARNING, "%s: cannot write: %s; training goes on, and it is tried again",
                history->path.text, cause);
    history->has_warned = true;
}

static void store_pending(History *history) {
    Bytes *pending = &history->pending;
    while (pending->list.count) {
        ssize_t written = pwrite(history->descriptor, pending->list.items,
                                 (size_t)pending->list.count, history->stored);
        if (written <= 0) {
            warn_once(history, strerror(errno));
            return;
        }
        pthread_mutex_lock(&history->lock);
        history->stored += written;
        pending->list.count -= written;
        memmove(pending->list.items, pending->list.items + written, (size_t)pending->list.count);
        pthread_mutex_unlock(&history->lock);
    }
}

void history_append(History *history, EntryKind kind, int64_t step, const Bytes *contents) {
    Bytes *pending = &history->pending;
    Entry entry = {step, kind, (uint32_t)contents->list.count};
    entry.hash = hash_of(entry, contents->list.items);
    pthread_mutex_lock(&history->lock);
    int64_t had = pending->list.count;
    bytes_put(pending, (const char *)&entry, sizeof entry);
    bytes_put(pending, contents->list.items, contents->list.count);
    bool is_lost = pending->is_cut || contents->is_cut;
    pending->list.count = is_lost ? had : pending->list.count;
    pending->is_cut = false;
    pthread_mutex_unlock(&history->lock);
    if (is_lost)
        warn_once(history, "out of memory");
    store_pending(history);
}

void history_make_durable(History *history) {
    if (!history->is_open)
        return;
    store_pending(history);
    if (fdatasync(history->descriptor) != 0)
        warn_once(history, strerror(errno));
}
