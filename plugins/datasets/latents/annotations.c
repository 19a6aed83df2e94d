/* Annotation files. One object a line: {"text": CAPTION, "latent": PATH, "text_fea": PATH}. */
#include <unistd.h>

#include <trainhost/names.h>

#include "latents.h"

#define MOST_LIST_BYTES ((int64_t)4 << 30)

ThStatus within_entry(const Entry *entry, ThStatus status, ThError *error) {
    if (status != TH_OK)
        th_set_error(error, "%s, line %lld: %s", entry->list, (long long)entry->line,
                     error->message);
    return status;
}

char *beside_list(const char *list, const char *name) {
    int folder_length = name[0] == '/' ? 0 : (int)(th_file_name(list) - list);
    return th_text_format("%.*s%s", folder_length, list, name);
}

/* Beside the list, and then from the working directory. Leaves `path` NULL if it is in neither. */
static ThStatus try_places(const Entry *entry, const char *name, char **path, ThError *error) {
    if (!name || !(*path = beside_list(entry->list, name)))
        return th_out_of_memory(error);
    if (access(*path, F_OK) == 0)
        return TH_OK;
    free(*path);
    *path = NULL;
    return access(name, F_OK) != 0 || (*path = strdup(name)) ? TH_OK : th_out_of_memory(error);
}

ThStatus entry_find_file(const Entry *entry, const char *name, char **path, ThError *error) {
    TH_TRY(try_places(entry, name, path, error));
    for (int i = 0; !*path && i < TH_OTHER_SPELLINGS; i++) {
        char *spelling = th_other_spelling(name, i);
        ThStatus status = try_places(entry, spelling, path, error);
        free(spelling);
        TH_TRY(status);
    }
    return *path ? TH_OK
                 : th_refuse(error, "there is no %s%s", name,
                             name[0] == '/' ? "" : " beside that file or in the working directory");
}

/* In any letter case; NULL if the key is missing or null. */
static const ThJson *find_member(const ThJson *object, const char *key) {
    for (const ThJson *member = object->first; member; member = member->next)
        if (!strcasecmp(member->key, key) && member->kind != TH_JSON_NULL)
            return member;
    return NULL;
}

static ThStatus copy_string(ThPool *texts, const ThJson *object, const char *key, const char **copy,
                            ThError *error) {
    const ThJson *value = find_member(object, key);
    if (value && !value->text)
        return th_refuse(error, "\"%s\" must be a string", key);
    *copy = th_json_text(value);
    return th_pool_keep(texts, copy) ? TH_OK : th_out_of_memory(error);
}

static ThStatus read_shape(const ThJson *list, ClipShape *shape, ThError *error) {
    ThShape given = {0};
    for (const ThJson *item = th_json_first(list, TH_JSON_ARRAY); item && given.rank < TH_MAX_RANK;
         item = item->next) {
        double size = item->kind == TH_JSON_NUMBER ? item->number : 0;
        given.dims[given.rank++] =
            size == floor(size) && fabs(size) <= LARGEST_SIZE ? (int64_t)size : 0;
    }
    return clip_shape_of(given, shape)
               ? TH_OK
               : th_refuse(error, "\"shape\" must be [channels, frames, height, width]");
}

static ThStatus read_object(Annotations *annotations, const ThJson *object, Entry *entry,
                            ThError *error) {
    TH_TRY(copy_string(&annotations->texts, object, "text", &entry->text, error));
    TH_TRY(copy_string(&annotations->texts, object, "latent", &entry->latent, error));
    TH_TRY(copy_string(&annotations->texts, object, "text_fea", &entry->text_fea, error));
    if (!entry->latent || !entry->latent[0])
        return th_refuse(error, "expected an object whose \"latent\" is the path of a file; "
                                "`trainhost prepare` makes those from videos and images");
    const ThJson *named = find_member(object, "source"), *shape = find_member(object, "shape");
    const char *source = th_json_text(named ? named : find_member(object, "video"));
    if (source && source[0])
        entry->origin = (int64_t)(th_random_named(0, source) >> 1);
    return shape ? read_shape(shape, &entry->shape, error) : TH_OK;
}

typedef struct Reading {
    Annotations *annotations;
    Entry place;
} Reading;

static ThStatus add_object(void *context, const ThJson *object, ThError *error) {
    Annotations *annotations = ((Reading *)context)->annotations;
    Entry place = ((Reading *)context)->place;
    if (!th_grow((void *)&annotations->entries, annotations->count, &annotations->capacity,
                 sizeof place))
        return th_out_of_memory(error);
    place.origin = annotations->count;
    Entry *entry = &annotations->entries[annotations->count++];
    *entry = place;
    ThStatus status = read_object(annotations, object, entry, error);
    if (status == TH_OK && !entry->text_fea != !annotations->entries[0].text_fea)
        return th_refuse(error,
                         "it has %s \"text_fea\", unlike the first line; give all or none one",
                         entry->text_fea ? "a" : "no");
    return status;
}

static ThStatus add_lines(Annotations *annotations, const ThHost *host, const char *list,
                          char *text, ThError *error) {
    Reading reading = {annotations, {list, .line = 1}};
    int64_t before = annotations->count;
    ThStatus status =
        host->visit_records(host, text, &reading.place.line, add_object, &reading, error);
    TH_TRY(within_entry(&reading.place, status, error));
    return annotations->count > before ? TH_OK : th_refuse(error, "%s lists no sample", list);
}

ThStatus annotations_read(Annotations *annotations, const ThHost *host, const char *path,
                          ThError *error) {
    struct stat info;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    char *list = th_text_format("%s%s", path, is_folder ? "/" ANNOTATIONS_NAME : ""), *text;
    if (!list || !th_grow((void *)&annotations->lists, annotations->list_count,
                          &annotations->list_capacity, sizeof list)) {
        free(list);
        return th_out_of_memory(error);
    }
    annotations->lists[annotations->list_count++] = list;
    if (is_folder && access(list, F_OK) != 0)
        return th_refuse(error,
                         "the folder %s has no " ANNOTATIONS_NAME "; name the annotation file "
                         "itself, or make one with `trainhost prepare`",
                         path);
    TH_TRY(host->read_text(host, list, MOST_LIST_BYTES, &text, error));
    ThStatus status = add_lines(annotations, host, list, text, error);
    host->free_text(host, text);
    return status;
}

void annotations_free(Annotations *annotations) {
    th_pool_free(&annotations->texts);
    for (int64_t i = 0; i < annotations->list_count; i++)
        free(annotations->lists[i]);
    free(annotations->entries);
    free((void *)annotations->lists);
    *annotations = (Annotations){0};
}
