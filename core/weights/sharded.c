#include "weights/sharded.h"

#include <fnmatch.h>

#include "formats/json.h"

#define ENDING ".safetensors"
#define NUMBER "[0-9][0-9][0-9][0-9][0-9]"

typedef struct Shards {
    const TensorFile *from;
    Destination to;
    int64_t most_bytes, count;
    Path stem; /* the path without its ending */
} Shards;

Path shard_index_path(const char *path) {
    return path_format("%s.index.json", path);
}

static int64_t written_bytes(const Shards *shards, int64_t index) {
    const TensorEntry *entry = &shards->from->entries.items[index];
    bool changes = shards->to.float_dtype && th_dtype_is_float(entry->dtype);
    return th_shape_count(&entry->shape) *
           th_dtype_size(changes ? shards->to.float_dtype : entry->dtype);
}

/* Past the last tensor of the shard that starts with `first`. */
static int64_t shard_end(const Shards *shards, int64_t first) {
    int64_t end = first + 1, bytes = written_bytes(shards, first);
    while (end < shards->from->entries.count &&
           (bytes += written_bytes(shards, end)) <= shards->most_bytes)
        end++;
    return end;
}

static Path shard_ending(const Shards *shards) {
    return path_format("-of-%05lld" ENDING, (long long)shards->count);
}

static ThStatus write_shards(const Shards *shards, json_t *index, ThError *error) {
    json_t *places = json_object_get(index, "weight_map");
    int64_t total = 0;
    for (int64_t number = 1, first = 0; number <= shards->count; number++) {
        Path path = path_format("%s-%05lld%s", shards->stem.text, (long long)number,
                                shard_ending(shards).text);
        TensorFile part = *shards->from;
        part.entries.items += first;
        part.entries.count = shard_end(shards, first) - first;
        TH_TRY(weights_copy(&part, (Destination){path.text, shards->to.float_dtype}, error));
        for (int64_t i = 0; i < part.entries.count; i++, first++) {
            total += written_bytes(shards, first);
            if (json_object_set_new(places, part.entries.items[i].name,
                                    json_string(path_file_name(path.text))) != 0)
                return th_out_of_memory(error);
        }
    }
    if (json_object_set_new(json_object_get(index, "metadata"), "total_size", json_integer(total)))
        return th_out_of_memory(error);
    return json_write_file(shard_index_path(shards->to.path).text, index, error);
}

/* Libraries differ in which form they prefer when a folder has both. */
static ThStatus remove_stale(const Shards *shards, ThError *error) {
    Path folder = path_folder(shards->to.path), index = shard_index_path(shards->to.path);
    Path pattern =
        path_format("%s-" NUMBER "-of-" NUMBER ENDING, path_file_name(shards->stem.text));
    TH_TRY(file_remove(shards->count > 1 ? shards->to.path : index.text, error));
    FolderListing listing;
    ThStatus status = folder_list(folder.text, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        if (fnmatch(pattern.text, name, 0) == 0 &&
            !path_has_ending(name, shard_ending(shards).text))
            status = file_remove(path_format("%s/%s", folder.text, name).text, error);
    }
    folder_listing_free(&listing);
    return status;
}

ThStatus weights_copy_sharded(const TensorFile *from, Destination to, int64_t most_bytes,
                              Path *written, ThError *error) {
    Shards shards = {from, to, most_bytes, 0,
                     path_format("%.*s", (int)(strlen(to.path) - strlen(ENDING)), to.path)};
    for (int64_t first = 0; first < from->entries.count; first = shard_end(&shards, first))
        shards.count++;
    *written = shards.count > 1 ? shard_index_path(to.path) : path_format("%s", to.path);
    json_t *index = json_pack("{s:{}, s:{}}", "metadata", "weight_map");
    ThStatus status =
        shards.count > 1 ? write_shards(&shards, index, error) : weights_copy(from, to, error);
    json_decref(index);
    return status == TH_OK ? remove_stale(&shards, error) : status;
}
