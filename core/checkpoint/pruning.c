#include "checkpoint/pruning.h"

#include "checkpoint/bundle.h"
#include "formats/parts.h"

static Path retained_folder(const char *run_folder) {
    return path_format("%s/" RETAINED_FOLDER, run_folder);
}

/* It loses its name first. */
static ThStatus remove_checkpoint(const char *folder, ThError *error) {
    Path aside = path_format("%s" PARTIAL_ENDING, folder);
    TH_TRY(file_remove(aside.text, error));
    TH_TRY(file_rename(folder, aside.text, error));
    return file_remove(aside.text, error);
}

static ThStatus remove_matching(const char *folder,
                                bool (*is_unwanted)(const char *name, const void *context),
                                const void *context, ThError *error) {
    FolderListing listing;
    ThStatus status = folder_list(folder, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++)
        if (is_unwanted(listing.names.items[i], context))
            status = file_remove(path_format("%s/%s", folder, listing.names.items[i]).text, error);
    folder_listing_free(&listing);
    return status;
}

static bool is_not_lasting(const char *name, const void *context) {
    const Retention *retention = context;
    bool lasts = !strcmp(name, MANIFEST_NAME);
    for (int64_t i = 0; i < retention->lasting_count; i++)
        lasts |= is_file_or_part(name, retention->lasting_files[i]);
    return !lasts;
}

static ThStatus prune_one(const char *run_folder, int64_t step, const Retention *retention,
                          ThError *error) {
    Path folder = checkpoint_path(run_folder, step), retained = retained_folder(run_folder);
    Path remains = checkpoint_path(retained.text, step);
    if (!retention->lasting_count)
        return remove_checkpoint(folder.text, error);
    TH_TRY(folder_make(retained.text, error));
    TH_TRY(file_remove(remains.text, error));
    TH_TRY(file_rename(folder.text, remains.text, error));
    if (path_is_link(remains.text)) /* the files behind it are not this run's */
        return TH_OK;
    return remove_matching(remains.text, is_not_lasting, retention, error);
}

ThStatus checkpoints_link_best(const char *run_folder, int64_t step, ThError *error) {
    return file_link(path_file_name(checkpoint_path(run_folder, step).text),
                     path_format("%s/" BEST_LINK, run_folder).text, error);
}

ThStatus checkpoints_prune(const char *run_folder, const Retention *retention, ThError *error) {
    if (retention->best_step >= 0) /* first, as the one that it pointed to may go */
        TH_TRY(checkpoints_link_best(run_folder, retention->best_step, error));
    Steps steps;
    ThStatus status = checkpoints_list(run_folder, &steps, error);
    for (int64_t i = 0; status == TH_OK && retention->keep && i < steps.count - retention->keep;
         i++)
        if (steps.items[i] != retention->best_step)
            status = prune_one(run_folder, steps.items[i], retention, error);
    LIST_FREE(steps);
    return status;
}

/* The newest first, so that a kill leaves an unbroken start of the run. */
static ThStatus discard_in(const char *folder, int64_t step, ThError *error) {
    Steps steps;
    ThStatus status = checkpoints_list(folder, &steps, error);
    for (int64_t i = steps.count - 1; status == TH_OK && i >= 0 && steps.items[i] > step; i--)
        status = remove_checkpoint(checkpoint_path(folder, steps.items[i]).text, error);
    LIST_FREE(steps);
    return status;
}

ThStatus checkpoints_discard_after(const char *run_folder, int64_t step, ThError *error) {
    TH_TRY(discard_in(run_folder, step, error));
    TH_TRY(discard_in(retained_folder(run_folder).text, step, error));
    Path best = path_format("%s/" BEST_LINK, run_folder);
    return path_exists(best.text) ? TH_OK : file_remove(best.text, error); /* a link to nothing */
}

static bool is_leftover(const char *name, const void *context) {
    (void)context;
    return path_has_ending(name, PARTIAL_ENDING) &&
           (!strncmp(name, "checkpoint-", 11) || !strncmp(name, "failure-", 8) ||
            !strncmp(name, "model", 5));
}

ThStatus checkpoints_tidy(const char *run_folder, ThError *error) {
    Path retained = retained_folder(run_folder);
    TH_TRY(remove_matching(run_folder, is_leftover, NULL, error));
    return path_is_folder(retained.text) ? remove_matching(retained.text, is_leftover, NULL, error)
                                         : TH_OK;
}
