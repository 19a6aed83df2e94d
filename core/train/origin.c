#include "train/origin.h"

#include <stdlib.h>

#include "checkpoint/lock.h"
#include "checkpoint/pruning.h"
#include "support/message.h"

void origin_free(Origin *origin) {
    manifest_free(&origin->checkpoint);
    LIST_FREE(origin->damaged);
}

static ThStatus open_sound(Manifest *manifest, const char *folder, ThError *error) {
    ThStatus status = manifest_read(manifest, folder, error);
    if (status == TH_OK)
        status = manifest_verify(manifest, NULL, error);
    if (status != TH_OK)
        manifest_free(manifest);
    return status;
}

/* The run's newest checkpoint that is sound. There must be one, if it has any. */
static ThStatus open_newest(Origin *origin, const char *run, const Steps *steps, ThError *error) {
    for (int64_t i = steps->count - 1; i >= 0; i--) {
        ThStatus status =
            open_sound(&origin->checkpoint, checkpoint_path(run, steps->items[i]).text, error);
        if (status != TH_BAD_INPUT || origin->checkpoint.is_too_new)
            return status;
        if (i == 0)
            return th_refuse(error,
                             "%s; no checkpoint of %s is sound, and --overwrite would start afresh",
                             error->message, run);
        message(TH_WARNING, "passing over checkpoint-%lld: %s", (long long)steps->items[i],
                error->message);
        if (!LIST_PUSH(origin->damaged, steps->items[i]))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static ThStatus open_step(Origin *origin, const char *output, const Steps *steps, int64_t step,
                          ThError *error) {
    Path known = {""};
    for (int64_t i = 0; i < steps->count; i++) {
        if (steps->items[i] == step)
            return open_sound(&origin->checkpoint, checkpoint_path(output, step).text, error);
        known = path_format("%s%s%lld", known.text, i ? ", " : "", (long long)steps->items[i]);
    }
    return th_refuse(error, "--resume: %s has no checkpoint of step %lld; it has: %s", output,
                     (long long)step, steps->count ? known.text : "none");
}

/* A checkpoint, another run's folder, or a PyTorch file. */
static ThStatus open_path(Origin *origin, const char *path, ThError *error) {
    if (!path_exists(path))
        return th_refuse(error, "--resume takes a step, a path or \"never\", and there is no %s",
                         path);
    if (!path_is_folder(path)) {
        origin->foreign_file = path;
        return TH_OK;
    }
    if (is_checkpoint(path))
        return open_sound(&origin->checkpoint, path, error);
    Steps steps;
    ThStatus status = checkpoints_list(path, &steps, error);
    if (status == TH_OK)
        status = steps.count ? open_newest(origin, path, &steps, error)
                             : th_refuse(error, "--resume: %s holds no checkpoint", path);
    LIST_FREE(steps);
    return status;
}

static bool lies_in(const char *folder, const char *parent) {
    Path real_folder, real_parent;
    return realpath(folder, real_folder.text) && realpath(parent, real_parent.text) &&
           !strcmp(path_folder(real_folder.text).text, real_parent.text);
}

/* A folder with only a lock and logs is that of a run which was killed before it saved. */
static ThStatus check_nothing_is_lost(const Origin *origin, const char *output, const Steps *steps,
                                      ThError *error) {
    int64_t sound = steps->count - origin->damaged.count;
    if (origin->is_own && sound > 0 && steps->items[sound - 1] > origin->checkpoint.step)
        return th_refuse(error,
                         "going on from step %lld would replace the later checkpoints of %s; "
                         "choose another --output, or pass --overwrite",
                         (long long)origin->checkpoint.step, output);
    if (origin->is_own)
        return TH_OK;
    if (steps->count)
        return th_refuse(error,
                         "%s holds a run already; leave --resume out to continue it, choose "
                         "another --output, or pass --overwrite",
                         output);
    const char *names[] = {"model.safetensors", "config.json", "metrics.csv"};
    int64_t guarded = path_exists(path_format("%s/" LOCK_NAME, output).text) ? 1 : TH_COUNT(names);
    for (int64_t i = 0; i < guarded; i++)
        if (path_exists(path_format("%s/%s", output, names[i]).text))
            return th_refuse(error,
                             "%s holds a %s but no checkpoint to continue from; choose another "
                             "--output, or pass --overwrite",
                             output, names[i]);
    return TH_OK;
}

static ThStatus choose(Origin *origin, const char *output, const Steps *steps, const char *resume,
                       bool overwrite, ThError *error) {
    if (!resume && !overwrite)
        TH_TRY(open_newest(origin, output, steps, error));
    else if (resume && !resume[strspn(resume, "0123456789")])
        TH_TRY(open_step(origin, output, steps, strtoll(resume, NULL, 10), error));
    else if (resume && strcmp(resume, "never") != 0)
        TH_TRY(open_path(origin, resume, error));
    origin->is_own = origin->checkpoint.root && lies_in(origin->checkpoint.folder.text, output);
    origin->damaged.count *= origin->is_own; /* another run's are not for this one to move */
    return overwrite ? TH_OK : check_nothing_is_lost(origin, output, steps, error);
}

ThStatus origin_choose(Origin *origin, const char *output, const char *resume, bool overwrite,
                       ThError *error) {
    *origin = (Origin){0};
    Steps steps;
    ThStatus status = checkpoints_list(output, &steps, error);
    if (status == TH_OK)
        status = choose(origin, output, &steps, resume, overwrite, error);
    LIST_FREE(steps);
    return status;
}

static ThStatus set_aside(const char *output, int64_t step, ThError *error) {
    Path name = path_format("%s/damaged-%lld", output, (long long)step);
    for (int copy = 2; path_exists(name.text); copy++)
        name = path_format("%s/damaged-%lld-%d", output, (long long)step, copy);
    return file_rename(checkpoint_path(output, step).text, name.text, error);
}

/* The final weights, and what a failure left, unless the run starts from that. */
static ThStatus remove_results(const Origin *origin, const char *output, ThError *error) {
    FolderListing listing;
    ThStatus status = folder_list(output, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        Path path = path_format("%s/%s", output, name);
        bool is_weights = !strcmp(name, "model.safetensors") ||
                          (!strncmp(name, "model-", 6) && path_has_ending(name, ".safetensors"));
        if (is_weights ||
            (!origin->is_own && !strncmp(name, "failure-", 8) && is_checkpoint(path.text)))
            status = file_remove(path.text, error);
    }
    folder_listing_free(&listing);
    return status;
}

ThStatus origin_clear_folder(const Origin *origin, const char *output, bool overwrite,
                             ThError *error) {
    TH_TRY(checkpoints_tidy(output, error));
    for (int64_t i = 0; i < origin->damaged.count; i++)
        TH_TRY(set_aside(output, origin->damaged.items[i], error));
    if (!overwrite)
        return TH_OK;
    TH_TRY(remove_results(origin, output, error));
    return checkpoints_discard_after(output, origin->is_own ? origin->checkpoint.step : -1, error);
}
