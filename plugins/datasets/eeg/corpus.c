#include "corpus.h"

#include <sys/stat.h>

#include "words.h"

enum { MOST_WARNINGS = 20, FILES_PER_PROGRESS = 500 };

typedef struct Search {
    Corpus *corpus;
    const Settings *settings;
    ThError first_failure;
} Search;

void corpus_warn(Corpus *corpus, const char *format, ...) {
    if (corpus->warning_count++ >= MOST_WARNINGS || corpus->host->rank != 0)
        return;
    char text[sizeof(ThError)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    th_message(corpus->host, TH_WARNING, "%s", text);
    if (corpus->warning_count == MOST_WARNINGS)
        th_message(
            corpus->host, TH_WARNING,
            "further warnings on recordings are not shown; `trainhost inspect` gives a file's");
}

void corpus_leave_out(Corpus *corpus, ThOmission kind, const ThError *cause) {
    if (!th_note_omission(corpus->host, kind, "%s", cause->message))
        corpus_warn(corpus, "%s; it is left out", cause->message);
}

static void pass_warning_on(const Opening *opening, const char *text) {
    corpus_warn(opening->context, "%s", text);
}

bool recording_is_useless(const Recording *recording, const Settings *settings, ThError *cause) {
    int64_t signals = 0;
    for (int64_t i = 0; i < recording->channel_count; i++)
        signals += recording->channels[i].is_signal;
    const char *text = signals == 0 ? "it has no signal channels, only annotations or text"
                       : !settings->channels.count && !recording_eeg_count(recording)
                           ? "none of its channels is EEG; name those wanted in `channels`"
                       : !recording_records(recording) ? "it has no samples"
                                                       : NULL;
    if (text)
        th_set_error(cause, "%s: %s", recording->name, text);
    return text != NULL;
}

bool recording_may_fill_window(const Recording *recording, const Settings *settings) {
    return settings->short_recordings == STRETCH_SHORT || recording->record_seconds > 0 ||
           recording_records(recording) >= settings->length;
}

static bool is_of_wanted_subject(const Recording *recording, ThInts subjects) {
    for (int64_t i = 0; i < subjects.count; i++)
        if (subjects.items[i] == recording->subject)
            return true;
    return subjects.count == 0;
}

/* Most corpora have the same channels throughout, and 100,000 copies would be a burden. */
static void share_channels(Recording *recording, const Recording *previous) {
    if (recording->channel_count != previous->channel_count ||
        memcmp((const char *)recording->channels, (const char *)previous->channels,
               (size_t)recording->channel_count * sizeof(Channel)) != 0)
        return;
    free(recording->channels);
    recording->channels = previous->channels;
    recording->borrows_channels = true;
}

static void sift(Corpus *corpus, const Settings *settings, int64_t first) {
    Recordings *all = &corpus->recordings;
    int64_t kept = first;
    for (Recording *recording = all->items + first; recording < all->items + all->count;
         recording++) {
        ThError cause;
        if (!is_of_wanted_subject(recording, settings->subjects)) {
            th_set_error(&cause, "%s: it is of none of the `subjects`", recording->name);
        } else if (recording_is_useless(recording, settings, &cause)) {
            corpus_leave_out(corpus, TH_UNUSABLE, &cause);
        } else {
            if (kept > 0)
                share_channels(recording, &all->items[kept - 1]);
            all->items[kept++] = *recording;
            continue;
        }
        if (!corpus->first_loss.message[0])
            corpus->first_loss = cause;
        recording_free(recording);
    }
    all->count = kept;
}

static ThStatus add_file(Corpus *corpus, const Settings *settings, const char *path,
                         ThError *error) {
    int64_t first = corpus->recordings.count;
    Opening opening = {corpus->host,        path,   &settings->assumed,
                       &corpus->recordings, corpus, pass_warning_on};
    if (++corpus->file_count % FILES_PER_PROGRESS == 0 && corpus->host->rank == 0)
        th_message(corpus->host, TH_PROGRESS, "opened %lld files", (long long)corpus->file_count);
    TH_TRY(recordings_open(&opening, error));
    if (corpus->recordings.count > first)
        sift(corpus, settings, first);
    return TH_OK;
}

static ThStatus visit_file(void *context, const char *path, ThError *error) {
    Search *search = context;
    bool is_wanted = false;
    for (int64_t i = 0; i < search->settings->endings.count; i++)
        is_wanted |= has_ending(path, search->settings->endings.items[i]);
    ThStatus status = is_wanted ? add_file(search->corpus, search->settings, path, error) : TH_OK;
    if (status != TH_BAD_INPUT)
        return status;
    if (search->corpus->bad_file_count++ == 0)
        search->first_failure = *error;
    corpus_leave_out(search->corpus, TH_BAD_FILE, error);
    return TH_OK;
}

static ThStatus search_folder(Corpus *corpus, const Settings *settings, ThError *error) {
    Search search = {corpus, settings};
    TH_TRY(corpus->host->walk_folder(corpus->host, settings->path, visit_file, &search, error));
    if (corpus->file_count == 0)
        return th_refuse(error,
                         "the dataset is empty: %s has no file with one of the `endings`, "
                         "such as .edf, .vhdr, .npy or .csv",
                         settings->path);
    double share =
        corpus->host->note_omission ? 1 : settings->max_bad_files; /* a check names all */
    if ((double)corpus->bad_file_count > share * (double)corpus->file_count ||
        corpus->bad_file_count == corpus->file_count)
        return th_refuse(error,
                         "%s; %lld of %lld files cannot be read, more than max_bad_files allows",
                         search.first_failure.message, (long long)corpus->bad_file_count,
                         (long long)corpus->file_count);
    return TH_OK;
}

ThStatus corpus_read(Corpus *corpus, const Settings *settings, const ThHost *host, ThError *error) {
    *corpus = (Corpus){.host = host};
    struct stat info;
    TH_TRY(stat(settings->path, &info) == 0 && S_ISDIR(info.st_mode)
               ? search_folder(corpus, settings, error)
               : add_file(corpus, settings, settings->path, error));
    if (corpus->recordings.count == 0)
        return th_refuse(error, "the dataset is empty: %s", corpus->first_loss.message);
    return TH_OK;
}

void corpus_free(Corpus *corpus) {
    recordings_free(&corpus->recordings);
}
