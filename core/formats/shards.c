#include "formats/shards.h"

#include "formats/json.h"

static ThStatus find_or_open_shard(TensorFile *file, const char *name, TensorFile **shard,
                                   ThError *error) {
    for (int64_t i = 0; i < file->shards.count; i++)
        if (!strcmp(path_file_name((*shard = file->shards.items[i])->input.path), name))
            return TH_OK;
    if (!(*shard = POOL_NEW(&file->pool, TensorFile, 1)) || !LIST_PUSH(file->shards, *shard))
        return th_out_of_memory(error);
    Path path = path_format("%s/%s", path_folder(file->input.path).text, name);
    TH_TRY(tensor_file_open_shard(*shard, path.text, error));
    if (!file->metadata)
        file->metadata = json_incref((*shard)->metadata);
    return TH_OK;
}

static ThStatus add_tensor(TensorFile *file, const char *name, const char *shard_name,
                           ThError *error) {
    TensorFile *shard;
    if (!shard_name || strchr(shard_name, '/'))
        return th_refuse(error, "the shard of \"%s\" must be a file beside the index", name);
    TH_TRY(find_or_open_shard(file, shard_name, &shard, error));
    const TensorEntry *found = tensor_file_find(shard, name);
    if (!found)
        return th_refuse(error, "its shard %s has no readable tensor \"%s\"", shard_name, name);
    TensorEntry entry = *found;
    entry.shard = shard;
    return tensor_file_add(file, entry, error);
}

static ThStatus add_tensors(TensorFile *file, json_t *weight_map, ThError *error) {
    const char *name;
    json_t *shard_name;
    if (!json_is_object(weight_map))
        return th_refuse(error, "it is JSON, but not an index of shards: it has no weight_map");
    json_object_foreach(weight_map, name, shard_name) {
        TH_TRY(add_tensor(file, name, json_string_value(shard_name), error));
    }
    return TH_OK;
}

ThStatus shards_read_index(TensorFile *file, ThError *error) {
    json_t *index;
    TH_TRY(json_read_file(file->input.path, &index, error));
    ThStatus status = add_tensors(file, json_object_get(index, "weight_map"), error);
    json_decref(index);
    return status;
}
