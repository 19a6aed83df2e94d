/* A folder of tars, or of audio files with LibriSpeech's *.trans.txt or a.txt beside a.wav. */
#include <unistd.h>

#include "corpus.h"

enum { MOST_TRANSCRIPT_BYTES = 1 << 20 };

typedef struct Search {
    Corpus *corpus;
    size_t folder_length; /* with its slash */
    json_t *transcripts;  /* of the *.trans.txt, by their audio's path without its ending */
    int64_t files, tars;
} Search;

/* Leaves `text` NULL if there is no such file; else hand it back to the host. */
static ThStatus read_beside(const ThHost *host, const char *path, char **text, ThError *error) {
    static const char *const endings[] = {".txt", ".TXT", ".lab", ".normalized.txt", NULL};
    ThStatus status = TH_OK;
    for (int i = 0; status == TH_OK && !*text && i < TH_COUNT(endings); i++) {
        char *beside = endings[i] ? th_text_format("%.*s%s", th_stem_length(path), path, endings[i])
                                  : th_text_format("%s.txt", path);
        if (!beside)
            return th_out_of_memory(error);
        if (access(beside, F_OK) == 0)
            status = host->read_text(host, beside, MOST_TRANSCRIPT_BYTES, text, error);
        free(beside);
    }
    return status;
}

static ThStatus add_file(Corpus *corpus, const char *path, size_t name_at, const char *text,
                         ThError *error) {
    char *beside = NULL;
    if (!text)
        TH_TRY(read_beside(corpus->host, path, &beside, error));
    Utterance utterance = UTTERANCE(path + name_at, beside ? th_trim(beside) : text);
    ThStatus status = corpus_add_recording(corpus, (AudioSource){{path}}, path + name_at,
                                           &utterance.recording, error);
    if (status == TH_OK)
        status = corpus_add(corpus, utterance, error);
    corpus->host->free_text(corpus->host, beside);
    return status;
}

ThStatus folder_add_file(Corpus *corpus, const char *path, size_t name_at, ThError *error) {
    return add_file(corpus, path, name_at, NULL, error);
}

static ThStatus add_transcript(const Line *line, char *text, ThError *error) {
    json_t *transcripts = ((Search *)line->context)->transcripts;
    const char *id = line_take_word(&text);
    char *stem =
        th_text_format("%.*s%s", (int)(th_file_name(line->path) - line->path), line->path, id);
    ThStatus status = TH_OK;
    if (stem && json_object_get(transcripts, stem))
        status = th_refuse(error, "\"%s\" is listed twice", id);
    else if (!stem || json_object_set_new_nocheck(transcripts, stem, json_string_nocheck(text)))
        status = th_out_of_memory(error);
    free(stem);
    return status;
}

static ThStatus take_stock(void *context, const char *path, ThError *error) {
    Search *search = context;
    search->files += th_has_ending(audio_endings, path);
    search->tars += th_is_tar_name(path);
    return th_ends_in(path, ".trans.txt")
               ? lines_visit((Line){search->corpus, path, .context = search}, add_transcript, error)
               : TH_OK;
}

/* A tar beside loose files is most often the download that they came from. */
static ThStatus add_found(void *context, const char *path, ThError *error) {
    Search *search = context;
    if (search->files == 0 && th_is_tar_name(path))
        return tar_read(search->corpus, path, error);
    if (!th_has_ending(audio_endings, path))
        return TH_OK;
    char *stem = strndup(path, (size_t)th_stem_length(path));
    if (!stem)
        return th_out_of_memory(error);
    ThStatus status =
        add_file(search->corpus, path, search->folder_length,
                 json_string_value(json_object_get(search->transcripts, stem)), error);
    json_object_del(search->transcripts, stem);
    free(stem);
    return status;
}

static ThStatus search_folder(Search *search, const char *path, ThError *error) {
    const ThHost *host = search->corpus->host;
    TH_TRY(host->walk_folder(host, path, take_stock, search, error));
    TH_TRY(host->walk_folder(host, path, add_found, search, error));
    if (search->files > 0 && search->tars > 0)
        th_message(host, TH_WARNING, "%s has loose audio files, so its %lld tars are left out",
                   path, (long long)search->tars);
    if (json_object_size(search->transcripts) > 0)
        th_message(host, TH_WARNING,
                   "transcripts whose audio is missing are left out: %zu, such as %s",
                   json_object_size(search->transcripts),
                   json_object_iter_key(json_object_iter(search->transcripts)));
    return TH_OK;
}

ThStatus folder_read(Corpus *corpus, const char *path, ThError *error) {
    Search search = {corpus, strlen(path) + 1, json_object()};
    ThStatus status =
        search.transcripts ? search_folder(&search, path, error) : th_out_of_memory(error);
    json_decref(search.transcripts);
    return status;
}
