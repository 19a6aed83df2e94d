/* WebDataset archives: a.flac with a.txt or a.json, in any order. */
#include "corpus.h"

typedef struct Tar {
    Corpus *corpus;
    json_t *texts; /* by their members' names without the ending */
} Tar;

static ThStatus note_text(Tar *tar, const char *name, const char *text, ThError *error) {
    json_t *value = json_string(text);
    size_t length = (size_t)(strrchr(name, '.') - name);
    return json_object_setn_new_nocheck(tar->texts, name, length, value) ? th_out_of_memory(error)
                                                                         : TH_OK;
}

typedef struct Notes {
    Tar *tar;
    const char *name;
} Notes;

static ThStatus take_text(void *context, const ThJson *object, ThError *error) {
    const Notes *notes = context;
    const char *text;
    TH_TRY(manifest_find_text(object, &text, error));
    return text ? note_text(notes->tar, notes->name, text, error) : TH_OK;
}

/* A .txt takes the place of this, as it comes later in the walk. */
static ThStatus note_json(Tar *tar, const char *name, char *content, ThError *error) {
    const ThHost *host = tar->corpus->host;
    if (content[strspn(content, " \t\n")] == '[') /* such as the timings of words */
        return TH_OK;
    Notes notes = {tar, name};
    return th_within(
        name, host->visit_records(host, content, &(int64_t){1}, take_text, &notes, error), error);
}

static ThStatus add_member(void *context, const ThLocation *member, ThError *error) {
    Tar *tar = context;
    const char *name = member->member;
    if (th_has_ending(audio_endings, name))
        return corpus_add_recording(tar->corpus, (AudioSource){*member}, NULL, &(int64_t){0},
                                    error);
    bool is_json = th_ends_in(name, ".json");
    if (!is_json && !th_ends_in(name, ".txt"))
        return TH_OK;
    const ThHost *host = tar->corpus->host;
    char *content;
    TH_TRY(host->read_member_text(host, member, &content, error));
    ThStatus status = is_json ? note_json(tar, name, content, error)
                              : note_text(tar, name, th_trim(content), error);
    host->free_text(host, content);
    return status;
}

/* For a.left.flac: a.left.flac.txt, a.left.txt or, by WebDataset's rule, a.txt. */
static const char *find_text(const Tar *tar, const char *name) {
    const char *file = th_file_name(name);
    const json_t *text = NULL;
    for (const char *end = strchr(file, '\0'); end && !text;
         end = memrchr(file, '.', (size_t)(end - file)))
        text = json_object_getn(tar->texts, name, (size_t)(end - name));
    return json_string_value(text);
}

static ThStatus add_utterances(const Tar *tar, int64_t first_recording, ThError *error) {
    Corpus *corpus = tar->corpus;
    for (int64_t number = first_recording; number < corpus->recording_count; number++) {
        const char *member = corpus_listed(corpus, number);
        char *key = strndup(member, (size_t)(strrchr(member, '.') - member));
        if (!key)
            return th_out_of_memory(error);
        ThStatus status = corpus_add(corpus, UTTERANCE(key, find_text(tar, member), number), error);
        free(key);
        TH_TRY(status);
    }
    return TH_OK;
}

ThStatus tar_read(Corpus *corpus, const char *path, ThError *error) {
    Tar tar = {corpus, json_object()};
    int64_t first = corpus->recording_count;
    ThStatus status = tar.texts
                          ? corpus->host->walk_tar(corpus->host, path, add_member, &tar, error)
                          : th_out_of_memory(error);
    if (status == TH_OK)
        status = add_utterances(&tar, first, error);
    json_decref(tar.texts);
    return th_within(path, status, error);
}
