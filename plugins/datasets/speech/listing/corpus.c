#include "corpus.h"

#include <fnmatch.h>
#include <unistd.h>

const char *const audio_endings[] = {".wav", ".flac", ".mp3", ".opus", ".ogg", ".oga",
                                     ".m4a", ".aac",  ".aif", ".aiff", ".sph", ".w64",
                                     ".au",  ".caf",  ".mka", NULL};

char *corpus_keep(Corpus *corpus, char *text) {
    if (text &&
        th_grow((void *)&corpus->texts, corpus->text_count, &corpus->text_capacity, sizeof text))
        return corpus->texts[corpus->text_count++] = text;
    free(text);
    return NULL;
}

static bool keep_copy(Corpus *corpus, const char **text) {
    return !*text || (*text = corpus_keep(corpus, strdup(*text)));
}

ThStatus corpus_add_recording(Corpus *corpus, AudioSource source, int64_t *number, ThError *error) {
    *number = corpus->recording_count;
    const char *last = *number ? corpus->recordings[*number - 1].source.location.path : "";
    bool shares_path = !strcmp(last, source.location.path);
    if (shares_path)
        source.location.path = last;
    if ((!shares_path && !keep_copy(corpus, &source.location.path)) ||
        !keep_copy(corpus, &source.location.member) || !keep_copy(corpus, &source.command) ||
        !th_grow(&corpus->recordings, *number, &corpus->recording_capacity, sizeof(Recording)))
        return th_out_of_memory(error);
    corpus->recordings[corpus->recording_count++] = (Recording){source};
    return TH_OK;
}

/* By the utterance's name, or by that of the file or tar which holds it. */
static bool matches(ThStrings patterns, const char *name, const char *path) {
    for (int64_t i = 0; i < patterns.count; i++)
        if (fnmatch(patterns.items[i], name, 0) == 0 ||
            fnmatch(patterns.items[i], th_file_name(name), 0) == 0 ||
            fnmatch(patterns.items[i], th_file_name(path), 0) == 0)
            return true;
    return false;
}

ThStatus corpus_add(Corpus *corpus, Utterance utterance, ThError *error) {
    if (utterance.recording == NO_RECORDING)
        return TH_OK;
    ThStrings include = corpus->options->include, exclude = corpus->options->exclude;
    const char *path = corpus->recordings[utterance.recording].source.location.path;
    if ((include.count > 0 && !matches(include, utterance.name, path)) ||
        matches(exclude, utterance.name, path))
        return TH_OK;
    if (!keep_copy(corpus, &utterance.name) || !keep_copy(corpus, &utterance.text) ||
        !th_grow(&corpus->utterances, corpus->count, &corpus->capacity, sizeof utterance))
        return th_out_of_memory(error);
    corpus->utterances[corpus->count++] = utterance;
    return TH_OK;
}

static ThStatus read_kaldi_or_folder(Corpus *corpus, const char *folder, ThError *error) {
    const char *table = corpus_keep(corpus, th_text_format("%s/wav.scp", folder));
    if (!table)
        return th_out_of_memory(error);
    return access(table, F_OK) == 0 ? kaldi_read(corpus, folder, error)
                                    : folder_read(corpus, folder, error);
}

static ThStatus read_path(Corpus *corpus, const char *path, ThError *error) {
    struct stat info;
    if (stat(path, &info) < 0)
        return th_refuse(error, "cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(info.st_mode))
        return read_kaldi_or_folder(corpus, path, error);
    size_t name_at = (size_t)(th_file_name(path) - path);
    if (!strcmp(path + name_at, "wav.scp")) {
        const char *folder =
            corpus_keep(corpus, name_at ? strndup(path, name_at - 1) : strdup("."));
        return folder ? kaldi_read(corpus, folder, error) : th_out_of_memory(error);
    }
    if (th_is_tar_name(path))
        return tar_read(corpus, path, error);
    static const char *const containers[] = {".mp4", ".mov", ".mkv", ".webm", NULL};
    return th_has_ending(audio_endings, path) || th_has_ending(containers, path)
               ? folder_add_file(corpus, path, name_at, error)
               : manifest_read(corpus, path, error);
}

ThStatus corpus_read(Corpus *corpus, ThError *error) {
    const CorpusOptions *options = corpus->options;
    if (!(corpus->recording_numbers = json_object()))
        return th_out_of_memory(error);
    ThStatus status = read_path(corpus, options->path, error);
    json_decref(corpus->recording_numbers);
    corpus->recording_numbers = NULL;
    TH_TRY(status);
    if (corpus->missing > MOST_NAMED)
        th_message(corpus->host, TH_WARNING, "%s: %lld files in all do not exist, and are left out",
                   options->path, (long long)corpus->missing);
    if (corpus->count > 0)
        return TH_OK;
    if (corpus->recording_count > 0 && options->include.count + options->exclude.count > 0)
        return th_refuse(error, "the dataset is empty: include and exclude leave nothing of %s",
                         options->path);
    return th_refuse(error, "the dataset is empty: %s holds no audio (.wav, .flac, .mp3, ...)",
                     options->path);
}

void corpus_free(Corpus *corpus) {
    for (int64_t i = 0; i < corpus->text_count; i++)
        free(corpus->texts[i]);
    free((void *)corpus->texts);
    free(corpus->recordings);
    free(corpus->utterances);
    *corpus = (Corpus){0};
}
