/* What the text formats share: their lines, and finding the audio that a line names. */
#include <limits.h>
#include <zlib.h>

#include <trainhost/names.h>

#include "corpus.h"

enum { MOST_EXPANSION = 500, ANY_EXPANSION_BYTES = 1 << 25 };
enum { MOST_LINE_BYTES = 1 << 24, PACKED_BUFFER_BYTES = 1 << 17, FOLDERS_ABOVE = 3 };

static ThStatus visit_line(Line *line, LineVisitor visit, char *text, ThError *error) {
    line->number++;
    ThStatus status = TH_OK;
    if (strlen(text) >= MOST_LINE_BYTES)
        status = th_refuse(error, "it is longer than the limit of 16 MiB");
    else if (*(text = th_trim(text)))
        status = visit(line, text, error);
    if (status != TH_OK)
        th_set_error(error, "%s: line %lld: %s", line->path, (long long)line->number,
                     error->message);
    return status;
}

/* Line by line, since a large corpus's cuts unpack to gigabytes. */
static ThStatus visit_packed(Line *line, LineVisitor visit, ThError *error) {
    int64_t size;
    TH_TRY(
        th_within(line->path, th_location_measure(&(ThLocation){line->path}, &size, error), error));
    if (size > MOST_LIST_BYTES)
        return th_refuse(error, "%s is larger than the limit of 4 GiB", line->path);
    gzFile file = gzopen(line->path, "rbe");
    if (!file)
        return th_refuse(error, "cannot read %s: %s", line->path, strerror(errno));
    gzbuffer(file, PACKED_BUFFER_BYTES);
    char *text = malloc(MOST_LINE_BYTES + 1);
    ThStatus status = text ? TH_OK : th_out_of_memory(error);
    while (status == TH_OK && gzgets(file, text, MOST_LINE_BYTES + 1))
        status = gztell(file) > th_max_int(ANY_EXPANSION_BYTES, MOST_EXPANSION * size)
                     ? th_refuse(error, "%s unpacks past the limit of %d times its size",
                                 line->path, MOST_EXPANSION)
                     : visit_line(line, visit, text, error);
    int code;
    gzerror(file, &code);
    gzclose(file);
    free(text);
    return code == Z_OK ? status : th_refuse(error, "%s is truncated or damaged", line->path);
}

ThStatus lines_visit(Line start, LineVisitor visit, ThError *error) {
    if (th_ends_in(start.path, ".gz"))
        return visit_packed(&start, visit, error);
    const ThHost *host = start.corpus->host;
    char *whole;
    TH_TRY(host->read_text(host, start.path, MOST_LIST_BYTES, &whole, error));
    ThStatus status = TH_OK;
    for (char *cursor = whole, *kept = whole, *text;
         status == TH_OK && (text = th_next_line(&cursor));) {
        host->shed_text(host, &kept, text);
        status = visit_line(&start, visit, text, error);
    }
    host->free_text(host, whole);
    return status;
}

char *line_take_word(char **text) {
    char *word = *text, *end = word;
    while (*end && *end != ' ' && *end != '\t' && !th_starts_with(end, "\xc2\xa0"))
        end++;
    *text = th_trim(end);
    *end = '\0';
    return word;
}

bool seconds_parse(const char *text, double *seconds) {
    char spelling[64], *end;
    snprintf(spelling, sizeof spelling, "%s", text);
    spelling[strcspn(spelling, ",")] = strchr(spelling, ',') ? '.' : '\0';
    *seconds = strtod(spelling, &end);
    return end > spelling && !*end && fabs(*seconds) <= MOST_SECONDS;
}

/* Fills `path`, which has PATH_MAX bytes. False if there is no such file. */
static bool try_path(Corpus *corpus, const char *folder, const char *name, char *path) {
    if (strlen(folder) + strlen(name) + 2 > PATH_MAX)
        return false;
    stpcpy(name[0] == '/' ? path : stpcpy(stpcpy(path, folder), "/"), name);
    return th_presence_check(&corpus->presence, path) == 0;
}

/* Also as other systems write it: with backslashes, and with either form of accents. Leaves `path`
 * empty if there is no such file. */
static void try_spellings(Corpus *corpus, const char *folder, const char *name, char *path) {
    bool is_found = try_path(corpus, folder, name, path);
    for (int i = 0; !is_found && i < TH_OTHER_SPELLINGS; i++) {
        char *spelling = th_other_spelling(name, i);
        is_found = spelling && try_path(corpus, folder, spelling, path);
        free(spelling);
    }
    if (!is_found)
        path[0] = '\0';
}

static const char *own_folder(const Line *line) {
    int length = (int)(th_file_name(line->path) - line->path);
    return corpus_keep(line->corpus,
                       length ? th_text_format("%.*s", length - 1, line->path) : strdup("."));
}

/* Kaldi and lhotse write paths from the recipe's folder, which lies above their files or is the
 * working directory. The first relative path that is found settles the folder for all. */
static ThStatus search(const Line *line, const char *name, char *found, ThError *error) {
    Corpus *corpus = line->corpus;
    if (!corpus->base)
        corpus->base = corpus->options->root;
    if (corpus->base || name[0] == '/') {
        try_spellings(corpus, corpus->base ? corpus->base : ".", name, found);
        return TH_OK;
    }
    const char *folder = own_folder(line);
    for (int level = 0; folder && level <= FOLDERS_ABOVE + 1; level++) {
        try_spellings(corpus, folder, name, found);
        if (*found) {
            corpus->base = folder;
            if (level > 0)
                th_message(corpus->host, TH_INFO, "%s: its paths start at %s", line->path, folder);
            break;
        }
        folder =
            level == FOLDERS_ABOVE ? "." : corpus_keep(corpus, th_text_format("%s/..", folder));
    }
    return folder ? TH_OK : th_out_of_memory(error);
}

static ThStatus add_file(const Line *line, const char *listed, int64_t *number, ThError *error) {
    Corpus *corpus = line->corpus;
    if (!listed[0])
        return th_refuse(error, "the path of the audio is empty");
    if (strstr(listed, "://"))
        return th_refuse(error, "%s is not a local file; download it first", listed);
    char path[PATH_MAX];
    TH_TRY(search(line, listed, path, error));
    if (path[0])
        return corpus_add_recording(corpus, (AudioSource){{path}}, listed, number, error);
    *number = NO_RECORDING;
    bool is_allowed = corpus->options->skip_missing;
    if (th_note_omission(corpus->host, is_allowed ? TH_UNUSABLE : TH_BAD_FILE,
                         "%s: line %lld: %s does not exist", line->path, (long long)line->number,
                         listed))
        return TH_OK;
    if (!is_allowed)
        return th_refuse(error, "%s does not exist; mend the line, or set %sskip_missing", listed,
                         listed[0] == '/' ? "" : "root or ");
    if (++corpus->missing <= MOST_NAMED)
        th_message(corpus->host, TH_WARNING, "%s: line %lld: %s does not exist, and is left out",
                   line->path, (long long)line->number, listed);
    return TH_OK;
}

static ThStatus add_command(const Line *line, const char *command, int64_t *number,
                            ThError *error) {
    const CorpusOptions *options = line->corpus->options;
    if (!options->run_commands)
        return th_refuse(error,
                         "the audio comes from a shell command, \"%.200s\"; if you trust every "
                         "command in this file, set dataset.run_commands",
                         command);
    return corpus_add_recording(line->corpus, (AudioSource){.command = command}, command, number,
                                error);
}

ThStatus line_find_recording(const Line *line, const char *listed, bool is_command, int64_t *number,
                             ThError *error) {
    Corpus *corpus = line->corpus;
    const ThMapItem *known = th_map_find(&corpus->recording_numbers, listed);
    if (known) {
        *number = known->value;
        return TH_OK;
    }
    TH_TRY((is_command ? add_command : add_file)(line, listed, number, error));
    const char *key = *number == NO_RECORDING ? th_pool_copy(&corpus->pool, listed, strlen(listed))
                                              : corpus_listed(corpus, *number);
    return key && th_map_add(&corpus->recording_numbers, key, *number) ? TH_OK
                                                                       : th_out_of_memory(error);
}
