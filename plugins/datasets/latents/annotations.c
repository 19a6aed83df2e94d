/* Annotation files. One object a line: {"text": CAPTION, "latent": PATH, "text_fea": PATH}. */
#include <jansson.h>
#include <unistd.h>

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

ThStatus entry_find_file(const Entry *entry, const char *name, char **path, ThError *error) {
    if (!(*path = beside_list(entry->list, name)))
        return th_out_of_memory(error);
    if (name[0] == '/' || access(*path, F_OK) == 0)
        return TH_OK;
    if (access(name, F_OK) != 0)
        return th_refuse(error, "there is no %s beside that file or in the working directory",
                         name);
    memcpy(*path, name, strlen(name) + 1);
    return TH_OK;
}

/* NULL if the key is missing or null. */
static const json_t *member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static ThStatus copy_string(const json_t *object, const char *key, char **copy, ThError *error) {
    const json_t *value = member(object, key);
    if (value && !json_is_string(value))
        return th_refuse(error, "\"%s\" must be a string", key);
    return !value || (*copy = strdup(json_string_value(value))) ? TH_OK : th_out_of_memory(error);
}

static ThStatus read_shape(const json_t *list, ClipShape *shape, ThError *error) {
    ThShape given = {th_min_int((int64_t)json_array_size(list), TH_MAX_RANK)};
    for (int64_t i = 0; i < given.rank; i++) {
        double size = json_number_value(json_array_get(list, (size_t)i));
        given.dims[i] = size == floor(size) && fabs(size) <= LARGEST_SIZE ? (int64_t)size : 0;
    }
    return clip_shape_of(given, shape)
               ? TH_OK
               : th_refuse(error, "\"shape\" must be [channels, frames, height, width]");
}

static ThStatus read_object(const json_t *object, Entry *entry, ThError *error) {
    TH_TRY(copy_string(object, "text", &entry->text, error));
    TH_TRY(copy_string(object, "latent", &entry->latent, error));
    TH_TRY(copy_string(object, "text_fea", &entry->text_fea, error));
    if (!entry->latent || !entry->latent[0])
        return th_refuse(error, "expected an object whose \"latent\" is the path of a file; "
                                "`trainhost prepare` makes those from videos and images");
    const char *source =
        json_string_value(member(object, member(object, "source") ? "source" : "video"));
    if (source && source[0])
        entry->origin = (int64_t)(th_random_named(0, source) >> 1);
    return member(object, "shape") ? read_shape(member(object, "shape"), &entry->shape, error)
                                   : TH_OK;
}

static ThStatus add_line(Annotations *annotations, Entry place, const char *line, ThError *error) {
    if (!th_grow((void *)&annotations->entries, annotations->count, &annotations->capacity,
                 sizeof place))
        return th_out_of_memory(error);
    json_error_t problem;
    json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, &problem);
    if (!object)
        return th_refuse(error, "%s; each line must be one whole JSON object", problem.text);
    place.origin = annotations->count;
    Entry *entry = &annotations->entries[annotations->count++];
    *entry = place;
    ThStatus status = read_object(object, entry, error);
    json_decref(object);
    if (status == TH_OK && !entry->text_fea != !annotations->entries[0].text_fea)
        return th_refuse(error,
                         "it has %s \"text_fea\", unlike the first line; give all or none one",
                         entry->text_fea ? "a" : "no");
    return status;
}

static ThStatus add_lines(Annotations *annotations, const char *list, char *text, ThError *error) {
    Entry place = {list};
    int64_t before = annotations->count;
    for (char *line; (line = th_next_line(&text));) {
        place.line++;
        line = th_trim(line);
        if (line[0] && line[0] != '#' && !th_starts_with(line, "//"))
            TH_TRY(within_entry(&place, add_line(annotations, place, line, error), error));
    }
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
    ThStatus status = add_lines(annotations, list, text, error);
    host->free_text(host, text);
    return status;
}

void annotations_free(Annotations *annotations) {
    for (int64_t i = 0; i < annotations->count; i++) {
        free(annotations->entries[i].text);
        free(annotations->entries[i].latent);
        free(annotations->entries[i].text_fea);
    }
    for (int64_t i = 0; i < annotations->list_count; i++)
        free(annotations->lists[i]);
    free(annotations->entries);
    free((void *)annotations->lists);
    *annotations = (Annotations){0};
}
