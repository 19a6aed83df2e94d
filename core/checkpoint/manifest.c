#include "checkpoint/manifest.h"

#include <stdlib.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

#include "formats/parts.h"

#define FORMAT "trainhost-checkpoint"
#define PREFIX "checkpoint-"

enum { MOST_MANIFEST_BYTES = 1 << 30 }; /* its facts may hold a vocabulary */

typedef struct Checksum {
    char hex[17];
} Checksum;

static Checksum to_hex(uint64_t hash) {
    Checksum checksum;
    snprintf(checksum.hex, sizeof checksum.hex, "%016llx", (unsigned long long)hash);
    return checksum;
}

static ThStatus hash_contents(const InputFile *file, Checksum *checksum, ThError *error) {
    char piece[1 << 16];
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    for (int64_t done = 0; done < file->size; done += (int64_t)sizeof piece) {
        int64_t now = th_min_int(file->size - done, sizeof piece);
        TH_TRY(input_read(file, done, piece, now, error));
        XXH3_64bits_update(&state, piece, (size_t)now);
    }
    *checksum = to_hex(XXH3_64bits_digest(&state));
    return TH_OK;
}

static ThStatus measure_file(const char *path, int64_t *bytes, Checksum *checksum, ThError *error) {
    InputFile file;
    TH_TRY(input_open(&file, path, error));
    *bytes = file.size;
    ThStatus status = hash_contents(&file, checksum, error);
    input_close(&file);
    return status;
}

/* The manifest's own checksum covers its text up to the line that holds the checksum. */
#define CHECKSUM_LINE "\n  \"xxh3\": \""

static ThStatus check_own_text(const char *path, const char *text, ThError *error) {
    const char *line = NULL;
    for (const char *at = text; (at = strstr(at, CHECKSUM_LINE)); at++)
        line = at;
    if (!line || strncmp(line + strlen(CHECKSUM_LINE),
                         to_hex(XXH3_64bits(text, (size_t)(line - text))).hex, 16) != 0)
        return th_refuse(error, "%s is damaged: its checksum does not match", path);
    return TH_OK;
}

bool is_checkpoint(const char *folder) {
    return path_exists(path_format("%s/" MANIFEST_NAME, folder).text);
}

Path checkpoint_path(const char *run_folder, int64_t step) {
    return path_format("%s/" PREFIX "%lld", run_folder, (long long)step);
}

static ThStatus check_form(Manifest *manifest, const char *path, ThError *error) {
    const char *format = json_string_value(json_object_get(manifest->root, "format"));
    const json_t *step = json_object_get(manifest->root, "step");
    json_int_t version = json_integer_value(json_object_get(manifest->root, "version"));
    if (!format || strcmp(format, FORMAT) != 0 || version < 1)
        return th_refuse(error, "%s is not the manifest of a trainhost checkpoint", path);
    if ((manifest->is_too_new = version > CHECKPOINT_VERSION))
        return th_refuse(
            error,
            "%s has format version %lld, but this host reads up to %d; use a newer trainhost", path,
            (long long)version, CHECKPOINT_VERSION);
    manifest->step = json_is_integer(step) ? json_integer_value(step) : -1;
    if (manifest->step < 0 || !json_is_object(json_object_get(manifest->root, "files")))
        return th_refuse(error, "%s is damaged: it lacks its step or its files", path);

    return TH_OK;
}

ThStatus manifest_read(Manifest *manifest, const char *folder, ThError *error) {
    Path path = path_format("%s/" MANIFEST_NAME, folder);
    char *text;
    int64_t length;
    *manifest = (Manifest){.folder = path_format("%s", folder)};
    TH_TRY(file_read_text(path.text, MOST_MANIFEST_BYTES, &text, &length, error));
    ThStatus status = check_own_text(path.text, text, error);
    json_error_t fault = {0};
    if (status == TH_OK && !(manifest->root = json_loads(text, 0, &fault)))
        status = json_ran_out(&fault)
                     ? th_out_of_memory(error)
                     : th_refuse(error, "%s is damaged: %s", path.text, fault.text);
    memory_free(text);
    return status == TH_OK ? check_form(manifest, path.text, error) : status;
}

void manifest_free(Manifest *manifest) {
    json_decref(manifest->root);
    manifest->root = NULL;
}

static json_t *entry_of(const Manifest *manifest, const char *file_name) {
    return json_object_get(json_object_get(manifest->root, "files"), file_name);
}

bool manifest_lists(const Manifest *manifest, const char *file_name) {
    return entry_of(manifest, file_name) || entry_of(manifest, part_path(file_name, 0).text);
}

static ThStatus verify_file(const Manifest *manifest, const char *name, ThError *error) {
    Path path = path_format("%s/%s", manifest->folder.text, name);
    const json_t *entry = entry_of(manifest, name);
    const char *expected = json_string_value(json_object_get(entry, "xxh3"));
    long long expected_bytes = json_integer_value(json_object_get(entry, "bytes"));
    int64_t bytes;
    Checksum checksum;
    if (!expected || strchr(name, '/'))
        return th_refuse(error, "%s has no %s", manifest->folder.text, name);
    TH_TRY(measure_file(path.text, &bytes, &checksum, error));
    if (bytes != expected_bytes)
        return th_refuse(error, "%s is damaged: it has %lld bytes, not %lld", path.text,
                         (long long)bytes, expected_bytes);
    if (strcmp(checksum.hex, expected) != 0)
        return th_refuse(error, "%s is damaged: its checksum does not match", path.text);
    return TH_OK;
}

ThStatus manifest_verify(const Manifest *manifest, const char *file_name, ThError *error) {
    if (file_name && !manifest_lists(manifest, file_name))
        return verify_file(manifest, file_name, error);
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(manifest->root, "files"), name, entry) {
        if (!file_name || is_file_or_part(name, file_name))
            TH_TRY(verify_file(manifest, name, error));
    }
    return TH_OK;
}

ThStatus manifest_measure(const char *folder, const char *name, FileRecord *record,
                          ThError *error) {
    Checksum checksum;
    if (measure_file(path_format("%s/%s", folder, name).text, &record->bytes, &checksum, error) !=
        TH_OK)
        return TH_FAILED;
    snprintf(record->name, sizeof record->name, "%s", name);
    memcpy(record->checksum, checksum.hex, sizeof record->checksum);
    return TH_OK;
}

static ThStatus write_with_checksum(const char *folder, const json_t *whole, ThError *error) {
    char *text = json_to_text(whole);
    if (!text)
        return th_out_of_memory(error);
    char *line = strstr(text, CHECKSUM_LINE);
    memcpy(line + strlen(CHECKSUM_LINE), to_hex(XXH3_64bits(text, (size_t)(line - text))).hex, 16);
    ThStatus status = file_write(path_format("%s/" MANIFEST_NAME, folder).text, text,
                                 (int64_t)strlen(text), error);
    memory_free(text);
    return status;
}

ThStatus manifest_write(const char *folder, json_t *root, const FileRecord *records, int64_t count,
                        ThError *error) {
    json_t *whole = json_pack("{s:s, s:i, s:O, s:{}}", "format", FORMAT, "version",
                              CHECKPOINT_VERSION, "step", json_object_get(root, "step"), "files");
    ThStatus status = TH_OK;
    for (const FileRecord *record = records; status == TH_OK && record < records + count; record++)
        if (record->name[0] &&
            json_object_set_new(json_object_get(whole, "files"), record->name,
                                json_pack("{s:I, s:s}", "bytes", (json_int_t)record->bytes, "xxh3",
                                          record->checksum)))
            status = th_out_of_memory(error);
    if (status == TH_OK && !json_add_missing(whole, root))
        status = th_out_of_memory(error);
    json_object_del(whole, "xxh3"); /* so that it comes last */
    if (status == TH_OK && json_object_set_new(whole, "xxh3", json_string(to_hex(0).hex)) != 0)
        status = th_out_of_memory(error);
    if (status == TH_OK)
        status = write_with_checksum(folder, whole, error);
    json_decref(whole);
    return status;
}

static int compare_steps(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

ThStatus checkpoints_list(const char *run_folder, Steps *steps, ThError *error) {
    *steps = (Steps){0};
    if (!path_is_folder(run_folder))
        return TH_OK;
    FolderListing listing;
    ThStatus status = folder_list(run_folder, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        int64_t step =
            strncmp(name, PREFIX, strlen(PREFIX)) ? -1 : strtoll(name + strlen(PREFIX), NULL, 10);
        if (step >= 0 && !strcmp(name, path_file_name(checkpoint_path(".", step).text)) &&
            !LIST_PUSH(*steps, step))
            status = th_out_of_memory(error);
    }
    folder_listing_free(&listing);
    if (steps->count)
        qsort(steps->items, (size_t)steps->count, sizeof(int64_t), compare_steps);
    return status;
}
