#include "lora/base.h"

#include <stdlib.h>
#include <xxhash.h>

#include "weights/locate.h"

#define CURE "give the right one as train.init or model.pretrained"

static const char *text_at(const json_t *identity, const char *key) {
    return json_string_value(json_object_get(identity, key));
}

const char *base_path(const json_t *identity) {
    return text_at(identity, "path");
}

bool base_is_at(const Base *base, const char *path) {
    Path own, other;
    return base->file.input.path && realpath(base->file.input.path, own.text) &&
           realpath(path, other.text) && !strcmp(own.text, other.text);
}

ThStatus base_check_output(const json_t *identity, const char *output, ThError *error) {
    Path base, folder;
    if (!base_path(identity) || !realpath(base_path(identity), base.text) ||
        !realpath(output, folder.text) || strstr(base.text, folder.text) != base.text)
        return TH_OK;
    const char *rest = base.text + strlen(folder.text);
    if (rest[0] && !name_matches("/model*.safetensors", rest) &&
        !name_matches("/checkpoint-*", rest))
        return TH_OK;
    return th_refuse(error,
                     "a run in %s would replace %s, the base of its adapters; choose "
                     "another --output",
                     output, base_path(identity));
}

static ThStatus hash_tensor(const TensorFile *file, const TensorEntry *entry, uint64_t *hash,
                            ThError *error) {
    int64_t bytes = th_shape_count(&entry->shape) * th_dtype_size(entry->dtype);
    Path heading = path_format("%s %s %s", entry->name, th_dtype_name(entry->dtype),
                               th_shape_text(&entry->shape).text);
    char *data = NEW(char, bytes);
    ThStatus status =
        data ? tensor_file_read(file, entry, entry->dtype, data, error) : th_out_of_memory(error);
    if (status == TH_OK)
        *hash = XXH3_64bits_withSeed(data, (size_t)bytes,
                                     XXH3_64bits(heading.text, strlen(heading.text)));
    memory_free(data);
    return status;
}

/* Of the tensors alone and in any order, so that another format or other shards keep it. */
static ThStatus hash_tensors(const TensorFile *file, Path *checksum, ThError *error) {
    unsigned long long sum = 0;
    for (int64_t i = 0; i < file->entries.count; i++) {
        uint64_t hash;
        TH_TRY(hash_tensor(file, &file->entries.items[i], &hash, error));
        sum += hash;
    }
    *checksum = path_format("%016llx", sum);
    return TH_OK;
}

static ThStatus open_file(Base *base, const char *path, const char *key, const json_t *stored,
                          ThError *error) {
    const char *expected = text_at(stored, "xxh3");
    if (stored && !expected)
        return th_refuse(error,
                         "the adapters were trained on the model's initial weights, not on %s; "
                         "leave train.init and model.pretrained out",
                         path);
    if (stored && !path_exists(path))
        return th_refuse(error, "the base of the adapters is missing: there is no %s; " CURE, path);
    TH_TRY(th_within("the base", weights_open(&base->file, path, NULL, key, error), error));
    if (has_adapters(&base->file))
        return th_refuse(error, "%s holds adapters, and cannot be a base; give it as lora.init",
                         path);
    Path checksum;
    TH_TRY(hash_tensors(&base->file, &checksum, error));
    if (expected && strcmp(expected, checksum.text) != 0)
        return th_refuse(error,
                         "%s is not the base that the adapters were trained on: its checksum is "
                         "%s, not %s; " CURE,
                         path, checksum.text, expected);
    base->identity = json_pack("{s:s, s:s?, s:b, s:s}", "path", path, "key", key, "strict",
                               base->is_strict, "xxh3", checksum.text);
    return base->identity ? TH_OK
                          : th_refuse(error, "%s: the path is not UTF-8, or memory ran out", path);
}

ThStatus base_open(Base *base, const LoraSettings *settings, const json_t *stored, uint64_t seed,
                   ThError *error) {
    const json_t *stored_seed = json_object_get(stored, "seed");
    *base = (Base){.seed = stored_seed ? (uint64_t)json_integer_value(stored_seed) : seed,
                   .is_strict = settings->is_base_strict &&
                                !json_is_false(json_object_get(stored, "strict"))};
    if (settings->base)
        return open_file(base, settings->base, settings->base_key, stored, error);
    if (base_path(stored))
        return open_file(base, base_path(stored), text_at(stored, "key"), stored, error);
    base->identity = json_pack("{s:I}", "seed", (json_int_t)base->seed);
    return base->identity ? TH_OK : th_out_of_memory(error);
}

void base_close(Base *base) {
    tensor_file_close(&base->file);
    json_decref(base->identity);
    base->identity = NULL;
}
