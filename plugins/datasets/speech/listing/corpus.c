#include "corpus.h"

#include <trainhost/names.h>

const char *const audio_endings[] = {".wav", ".flac", ".mp3",  ".opus", ".ogg", ".oga", ".m4a",
                                     ".aac", ".aif",  ".aiff", ".sph",  ".w64", ".au",  ".caf",
                                     ".mka", ".aifc", ".mp2",  ".wma",  ".wv",  NULL};

char *corpus_keep(Corpus *corpus, char *text) {
    char *copy = text ? th_pool_copy(&corpus->pool, text, strlen(text)) : NULL;
    free(text);
    return copy;
}

/* By the utterance's name, or by that of the file or tar which holds it. */
static bool matches(ThStrings patterns, const char *name, const char *path) {
    for (int64_t i = 0; i < patterns.count; i++)
        if (th_name_matches(patterns.items[i], name) ||
            th_name_matches(patterns.items[i], th_file_name(name)) ||
            th_name_matches(patterns.items[i], th_file_name(path)))
            return true;
    return false;
}

ThStatus corpus_add(Corpus *corpus, Utterance utterance, ThError *error) {
    if (utterance.recording == NO_RECORDING)
        return TH_OK;
    ThStrings include = corpus->options->include, exclude = corpus->options->exclude;
    const char *path = corpus_source(corpus, utterance.recording).location.path;
    if ((include.count > 0 && !matches(include, utterance.name, path)) ||
        matches(exclude, utterance.name, path))
        return TH_OK;
    return corpus_pack(corpus, &utterance, error);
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
    return th_has_ending(audio_endings, path) || th_has_ending(containers, path) ||
                   th_is_binary(path)
               ? folder_add_file(corpus, path, name_at, error)
               : manifest_read(corpus, path, error);
}

ThStatus corpus_read(Corpus *corpus, ThError *error) {
    const CorpusOptions *options = corpus->options;
    ThStatus status = read_path(corpus, options->path, error);
    th_map_free(&corpus->recording_numbers);
    th_presence_free(&corpus->presence);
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
    th_pool_free(&corpus->pool);
    free(corpus->recordings);
    free((void *)corpus->utterances);
    *corpus = (Corpus){0};
}
