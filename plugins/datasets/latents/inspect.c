/* `trainhost inspect`: an annotation file, or one of the files that it names. */
#include <jansson.h>
#include <trainhost/endings.h>

#include "latents.h"

static bool is_tensor_file(const char *path) {
    static const char *const endings[] = {".pt", ".pth", ".safetensors", ".npy", ".npz", NULL};
    return th_has_ending(endings, path);
}

/* Takes over `findings`, which is NULL if memory ran out. */
static ThStatus report(const ThInspection *inspection, json_t *findings, ThError *error) {
    size_t length = json_dumpb(findings, NULL, 0, 0);
    char *text = length ? calloc(length + 1, 1) : NULL;
    ThStatus status = text && json_dumpb(findings, text, length, 0) == length
                          ? inspection->report(inspection, text, error)
                          : th_out_of_memory(error);
    free(text);
    json_decref(findings);
    return status;
}

static json_t *describe_shape(ClipShape shape) {
    const int64_t *dims = shape.dims;
    return json_pack("[I,I,I,I]", (json_int_t)dims[CHANNELS], (json_int_t)dims[FRAMES],
                     (json_int_t)dims[HEIGHT], (json_int_t)dims[WIDTH]);
}

static ThStatus inspect_tensors(const ThInspection *inspection, ThError *error) {
    TextFile text;
    LatentFile latent;
    ThError as_text;
    if (text_open(&text, inspection->host, inspection->path, &as_text) == TH_OK) {
        if (inspection->tensors)
            TH_TRY(text_read(&text, "", inspection->tensors, error));
        return report(inspection,
                      json_pack("{s:I, s:I, s:I}", "tokens", (json_int_t)text.shape.tokens, "width",
                                (json_int_t)text.shape.width, "pooled_width",
                                (json_int_t)text.shape.pooled_width),
                      error);
    }
    ThStatus status = latent_open(&latent, inspection->host, inspection->path, error);
    if (status == TH_BAD_INPUT && strcmp(error->message, as_text.message) != 0)
        return th_refuse(error, "as latents, %s; and as text, %s", error->message, as_text.message);
    TH_TRY(status);
    if (inspection->tensors)
        TH_TRY(latent_read(&latent, LARGEST_SIZE, inspection->tensors, error));
    return report(inspection,
                  json_pack("{s:o, s:s}", "shape", describe_shape(latent.shape), "type",
                            th_dtype_name(latent.dtype)),
                  error);
}

static bool tally(json_t *counts, ClipShape shape) {
    ThShape sizes = clip_as_shape(shape);
    ThShapeText key = th_shape_text(&sizes);
    json_int_t before = json_integer_value(json_object_get(counts, key.text));
    return json_object_set_new(counts, key.text, json_integer(before + 1)) == 0;
}

static ThStatus describe_entry(Entry *entry, const ThHost *host, json_t *entries, json_t *shapes,
                               ThError *error) {
    ThStatus status = entry_measure(entry, host, error);
    if (status == TH_FAILED)
        return status;
    if (status != TH_OK)
        th_message(host, TH_WARNING, "%s", error->message);
    json_t *item =
        json_pack("{s:s, s:s*, s:s*, s:o?}", "path", entry->latent, "text", entry->text, "text_fea",
                  entry->text_fea, "shape", status == TH_OK ? describe_shape(entry->shape) : NULL);
    return json_array_append_new(entries, item) == 0 &&
                   (status != TH_OK || tally(shapes, entry->shape))
               ? TH_OK
               : th_out_of_memory(error);
}

static ThStatus inspect_annotations(const ThInspection *inspection, ThError *error) {
    Annotations all = {0};
    json_t *entries = json_array(), *shapes = json_object();
    ThStatus status = annotations_read(&all, inspection->host, inspection->path, error);
    for (int64_t i = 0; status == TH_OK && i < all.count; i++)
        status = describe_entry(&all.entries[i], inspection->host, entries, shapes, error);
    if (status == TH_OK)
        status = report(inspection,
                        json_pack("{s:I, s:O, s:O}", "count", (json_int_t)all.count, "shapes",
                                  shapes, "entries", entries),
                        error);
    json_decref(shapes);
    json_decref(entries);
    annotations_free(&all);
    return status;
}

ThStatus inspect_file(void *self, const ThInspection *inspection, ThError *error) {
    (void)self;
    return is_tensor_file(inspection->path) ? inspect_tensors(inspection, error)
                                            : inspect_annotations(inspection, error);
}

static bool mentions(const char *path, const char *word) {
    char start[16384];
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    size_t length = fread(start, 1, sizeof start, file);
    fclose(file);
    return memmem(start, length, word, strlen(word)) != NULL;
}

/* A bare tensor says nothing of itself, so latents are known only by their path. */
ThSuitability inspect_suits(const char *path) {
    if (is_tensor_file(path))
        return mentions(path, "pooled_prompt_embed") ? TH_IS_MINE
               : strcasestr(path, "latent")          ? TH_NAMES_MINE
                                                     : TH_UNSUITED;
    char *list = th_text_format("%s/" ANNOTATIONS_NAME, path);
    bool is_mine = mentions(path, "\"latent\"") || (list && mentions(list, "\"latent\""));
    free(list);
    return is_mine ? TH_IS_MINE : TH_UNSUITED;
}
