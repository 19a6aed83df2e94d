#include "prepare/shelf.h"

#include <stdlib.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

#include "formats/convert.h"
#include "formats/json.h"
#include "formats/torch.h"

#define NOTES "notes"

SampleName shelf_name(const Batch *sample, uint64_t seed) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset_withSeed(&state, seed);
    for (int64_t i = 0; i < sample->fields.count; i++) {
        const ThArray *array = &sample->fields.items[i].array;
        Path head = path_format("%s %s %s", sample->fields.items[i].name,
                                th_dtype_name(array->dtype), th_shape_text(&array->shape).text);
        XXH3_128bits_update(&state, head.text, strlen(head.text) + 1);
        XXH3_128bits_update(&state, array->data, (size_t)th_array_bytes(array));
    }
    XXH128_hash_t digest = XXH3_128bits_digest(&state);
    return (SampleName){digest.high64, digest.low64};
}

Path shelf_file(const char *part, SampleName name, const char *ending) {
    return path_format("%s/%016llx%016llx%s", part, (unsigned long long)name.high,
                       (unsigned long long)name.low, ending);
}

static Path note_path(const char *folder, SampleName name) {
    return path_format("%s/%s", folder, shelf_file(NOTES, name, ".json").text);
}

Path shelf_index_path(const char *folder) {
    return path_format("%s/annotations.jsonl", folder);
}

ThStatus shelf_check(const char *folder, ThError *error) {
    if (path_exists(shelf_index_path(folder).text) &&
        !path_is_folder(path_format("%s/" NOTES, folder).text))
        return th_refuse(error, "%s was not written by prepare; choose another --output",
                         shelf_index_path(folder).text);
    return folder_check_writable(folder, error);
}

ThStatus shelf_make(const char *folder, ThError *error) {
    return folder_make(path_format("%s/" NOTES, folder).text, error);
}

bool shelf_has(const char *folder, SampleName name) {
    json_t *note;
    ThError ignored;
    if (json_read_file(note_path(folder, name).text, &note, &ignored) != TH_OK)
        return false;
    const json_t *files = json_object_get(note, "files");
    bool is_whole = json_is_object(json_object_get(note, "line"));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *file = json_string_value(json_array_get(files, i));
        is_whole &= file && path_exists(path_format("%s/%s", folder, file).text);
    }
    json_decref(note);
    return is_whole;
}

static ThStatus convert(const void *context, const TensorToWrite *tensor, void *to,
                        ThError *error) {
    (void)context;
    (void)error;
    const ThArray *from = tensor->origin;
    elements_convert(to, tensor->array.dtype, from->data, from->dtype,
                     th_shape_count(&from->shape));
    return TH_OK;
}

ThStatus shelf_put_tensors(const char *folder, const char *file, const Batch *tensors,
                           ThDtype float_dtype, ThError *error) {
    Path path = path_format("%s/%s", folder, file);
    int64_t count = tensors->fields.count;
    TH_TRY(folder_make(path_folder(path.text).text, error));
    TensorToWrite *list = NEW(TensorToWrite, count);
    if (!list)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++) {
        const Field *field = &tensors->fields.items[i];
        ThDtype dtype = th_dtype_is_float(field->array.dtype) ? float_dtype : field->array.dtype;
        list[i] = (TensorToWrite){field->name, {NULL, dtype, field->array.shape}, &field->array};
    }
    TensorSource source = {list, count, convert, .wrapping.is_bare = count == 1 && !list->name[0]};
    ThStatus status = torch_write(path.text, &source, error);
    memory_free(list);
    return status;
}

ThStatus shelf_put_note(const char *folder, SampleName name, const json_t *line,
                        const json_t *files, ThError *error) {
    json_t *note = json_pack("{s:O, s:O}", "line", line, "files", files);
    ThStatus status =
        note ? json_write_file(note_path(folder, name).text, note, error) : th_out_of_memory(error);
    json_decref(note);
    return status;
}

static ThStatus write_line(OutputFile *index, const char *folder, Shelved sample, ThError *error) {
    json_t *note;
    TH_TRY(json_read_file(note_path(folder, sample.name).text, &note, error));
    json_t *line = json_object_get(note, "line");
    if (sample.source) /* a name that is not UTF-8 is left out */
        json_object_set_new(line, "source", json_string(sample.source));
    char *text = json_dumps(line, 0);
    ThStatus status =
        text ? output_write(index, text, (int64_t)strlen(text), error) : th_out_of_memory(error);
    free(text);
    json_decref(note);
    return status == TH_OK ? output_write(index, "\n", 1, error) : status;
}

ThStatus shelf_write_index(const char *folder, const Shelved *samples, int64_t count,
                           ThError *error) {
    OutputFile index;
    TH_TRY(output_open(&index, shelf_index_path(folder).text, error));
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && i < count; i++)
        status = write_line(&index, folder, samples[i], error);
    return output_finish(&index, status, error);
}
