#include "weights/snapshots.h"

#include <ctype.h>
#include <stdlib.h>

#include "checkpoint/changes.h"
#include "checkpoint/manifest.h"
#include "weights/locate.h"

/* ---- Finding them ---- */

static ThStatus add(Snapshots *snapshots, const char *path, int64_t step, ThError *error) {
    Snapshot snapshot = {pool_copy_text(&snapshots->pool, path), step};
    return snapshot.path && LIST_PUSH(snapshots->list, snapshot) ? TH_OK : th_out_of_memory(error);
}

/* The n of icefall's "<prefix><n>.pt"; STEP_UNKNOWN for any other name. */
static int64_t number_in_name(const char *name, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(name, prefix, length) != 0 || !isdigit((unsigned char)name[length]))
        return STEP_UNKNOWN;
    char *end;
    int64_t number = strtoll(name + length, &end, 10);
    return strcmp(end, ".pt") != 0 ? STEP_UNKNOWN : number;
}

static int64_t step_of_file(const TensorFile *file) {
    static const char *const keys[] = {"batch_idx_train", "global_step", "step"};
    for (int64_t i = 0; i < TH_COUNT(keys); i++) {
        const json_t *step = json_object_get(file->values, keys[i]);
        if (json_is_integer(step) && json_integer_value(step) >= 0)
            return json_integer_value(step);
    }
    return number_in_name(path_file_name(file->input.path), "checkpoint-");
}

static ThStatus add_file(Snapshots *snapshots, const char *path, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    if (status == TH_OK)
        status = add(snapshots, path, step_of_file(&file), error);
    tensor_file_close(&file);
    return status;
}

static ThStatus add_checkpoint(Snapshots *snapshots, const char *folder, ThError *error) {
    Manifest manifest;
    ThStatus status = manifest_read(&manifest, folder, error);
    if (status == TH_OK)
        status = add(snapshots, folder, manifest.step, error);
    manifest_free(&manifest);
    return status;
}

/* Leaves out the steps that the folder `except` has, if one is given. */
static ThStatus add_checkpoints(Snapshots *snapshots, const char *folder, const char *except,
                                ThError *error) {
    Steps steps;
    ThStatus status = checkpoints_list(folder, &steps, error);
    for (int64_t i = 0; status == TH_OK && i < steps.count; i++) {
        int64_t step = steps.items[i];
        if (!except || !path_exists(checkpoint_path(except, step).text))
            status = add(snapshots, checkpoint_path(folder, step).text, step, error);
    }
    LIST_FREE(steps);
    return status;
}

/* Its files by step, or if it has none, by epoch. */
static ThStatus add_icefall_files(Snapshots *snapshots, const char *folder,
                                  const FolderListing *listing, ThError *error) {
    int64_t count_before = snapshots->list.count;
    for (int64_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i];
        int64_t step = number_in_name(name, "checkpoint-");
        if (step != STEP_UNKNOWN)
            TH_TRY(add(snapshots, path_format("%s/%s", folder, name).text, step, error));
    }
    if (snapshots->list.count > count_before)
        return TH_OK;
    for (int64_t i = 0; i < listing->names.count; i++) {
        const char *name = listing->names.items[i];
        if (number_in_name(name, "epoch-") != STEP_UNKNOWN)
            TH_TRY(add_file(snapshots, path_format("%s/%s", folder, name).text, error));
    }
    return TH_OK;
}

static ThStatus add_icefall_run(Snapshots *snapshots, const char *folder, ThError *error) {
    FolderListing listing;
    ThStatus status = folder_list(folder, &listing, error);
    if (status == TH_OK)
        status = add_icefall_files(snapshots, folder, &listing, error);
    folder_listing_free(&listing);
    return status;
}

static int compare_steps(const void *a, const void *b) {
    const Snapshot *first = a, *second = b;
    if (first->step == second->step)
        return strcmp(first->path, second->path);
    return first->step < second->step ? -1 : 1;
}

static void sort_from(Snapshots *snapshots, int64_t start) {
    qsort(snapshots->list.items + start, (size_t)(snapshots->list.count - start), sizeof(Snapshot),
          compare_steps);
}

ThStatus snapshots_add(Snapshots *snapshots, const char *path, bool with_retained, ThError *error) {
    if (!path_is_folder(path))
        return add_file(snapshots, path, error);
    if (is_checkpoint(path))
        return add_checkpoint(snapshots, path, error);
    int64_t count_before = snapshots->list.count;
    TH_TRY(add_checkpoints(snapshots, path, NULL, error));
    if (with_retained)
        TH_TRY(
            add_checkpoints(snapshots, path_format("%s/" RETAINED_FOLDER, path).text, path, error));
    if (snapshots->list.count == count_before)
        TH_TRY(add_icefall_run(snapshots, path, error));
    if (snapshots->list.count == count_before)
        return th_refuse(error, "%s holds no checkpoints", path);
    sort_from(snapshots, count_before);
    return TH_OK;
}

void snapshots_free(Snapshots *snapshots) {
    LIST_FREE(snapshots->list);
    pool_free(&snapshots->pool);
}

/* ---- Choosing ---- */

ThStatus snapshots_choose(Snapshots *snapshots, SnapshotChoice choice, ThError *error) {
    sort_from(snapshots, 0);
    Snapshot *items = snapshots->list.items;
    int64_t start = 0, end = snapshots->list.count;
    if (items[0].step == STEP_UNKNOWN)
        return th_refuse(error, "%s does not say at which step it was saved; give --steps",
                         items[0].path);
    while (start < end && items[start].step < choice.from)
        start++;
    while (start < end && items[end - 1].step > choice.to)
        end--;
    if (start == end)
        return th_refuse(error, "no checkpoint lies within --from and --to: they span %lld to %lld",
                         (long long)items[0].step,
                         (long long)items[snapshots->list.count - 1].step);
    if (choice.last > end - start)
        return th_refuse(error, "--last needs %lld checkpoints, but has %lld to choose from",
                         (long long)choice.last, (long long)(end - start));
    start = choice.last ? end - choice.last : start;
    snapshots->list.count = end - start;
    memmove(items, items + start, (size_t)snapshots->list.count * sizeof *items);
    return TH_OK;
}

/* ---- The running mean ---- */

static int64_t period_in_config(const json_t *config) {
    const json_t *averager = item_for_plugin(json_object_get(config, "averaging"), RUNNING_MEAN);
    return json_integer_value(json_object_get(averager, "every"));
}

static ThStatus read_checkpoint_info(const char *folder, MeanInfo *info, ThError *error) {
    Manifest manifest;
    ThStatus status = manifest_read(&manifest, folder, error);
    *info = (MeanInfo){period_in_config(json_object_get(manifest.root, "config"))};
    if (status == TH_OK && !manifest_lists(&manifest, "model-" RUNNING_MEAN ".safetensors"))
        status = th_refuse(
            error, "%s has no running mean: its run had no " RUNNING_MEAN " averager", folder);
    manifest_free(&manifest);
    return status;
}

ThStatus snapshot_read_mean_info(const Snapshot *snapshot, MeanInfo *info, ThError *error) {
    if (path_is_folder(snapshot->path))
        return read_checkpoint_info(snapshot->path, info, error);
    TensorFile file;
    ThStatus status = tensor_file_open(&file, snapshot->path, error);
    *info = (MeanInfo){json_integer_value(json_object_get(file.values, "average_period")), true};
    for (int64_t i = 0; i < file.entries.count; i++)
        info->is_bare &= !strchr(file.entries.items[i].name, '/');
    tensor_file_close(&file);
    return status;
}
