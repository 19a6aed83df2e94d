#include "weights/locate.h"

#include "checkpoint/manifest.h"
#include "lora/peft.h"
#include "support/message.h"

static bool is_average(const char *use) {
    return use && strcmp(use, "model") != 0;
}

static Path weights_name(const char *use) {
    return is_average(use) ? path_format("model-%s.safetensors", use)
                           : path_format("model.safetensors");
}

/* `is_damaged` tells whether a failure is the checkpoint's fault, so that another might do. */
static ThStatus verify_checkpoint(const char *folder, const char *name, bool *is_damaged,
                                  ThError *error) {
    Manifest manifest;
    ThStatus status = manifest_read(&manifest, folder, error);
    bool lacks_file = status == TH_OK && !manifest_lists(&manifest, name);
    if (lacks_file)
        status =
            th_refuse(error, "%s has no %s; --use takes model, or an averager that the run had",
                      folder, name);
    else if (status == TH_OK)
        status = manifest_verify(&manifest, name, error);
    *is_damaged = status == TH_BAD_INPUT && !lacks_file && !manifest.is_too_new;
    manifest_free(&manifest);
    return status;
}

static ThStatus find_newest_sound(const char *run, const Steps *steps, const char *name,
                                  Path *found, ThError *error) {
    if (!steps->count)
        return th_refuse(error, "%s has neither %s nor a checkpoint", run, name);
    for (int64_t i = steps->count - 1;; i--) {
        Path folder = checkpoint_path(run, steps->items[i]);
        bool is_damaged;
        ThStatus status = verify_checkpoint(folder.text, name, &is_damaged, error);
        *found = path_format("%s/%s", folder.text, name);
        if (status == TH_OK)
            message(TH_INFO, "using %s", folder.text);
        if (!is_damaged || i == 0)
            return status;
        message(TH_WARNING, "passing over a checkpoint: %s", error->message);
    }
}

static bool find_whole_or_index(const char *folder, const char *name, Path *found) {
    *found = path_format("%s/%s", folder, name);
    if (!path_exists(found->text))
        *found = path_format("%s/%s.index.json", folder, name);
    return path_exists(found->text);
}

static ThStatus find_in_folder(const char *folder, const char *name, Path *found, ThError *error) {
    static const char *const published[] = {"diffusion_pytorch_model.safetensors",
                                            "pytorch_model.bin", "diffusion_pytorch_model.bin",
                                            PEFT_WEIGHTS, PEFT_OLDER_WEIGHTS};
    *found = path_format("%s/%s", folder, name);
    if (is_checkpoint(folder))
        return verify_checkpoint(folder, name, &(bool){false}, error);
    if (find_whole_or_index(folder, name, found))
        return TH_OK;
    for (int64_t i = 0; i < TH_COUNT(published) && !strcmp(name, weights_name(NULL).text); i++)
        if (find_whole_or_index(folder, published[i], found))
            return TH_OK;
    Steps steps;
    ThStatus status = checkpoints_list(folder, &steps, error);
    if (status == TH_OK)
        status = find_newest_sound(folder, &steps, name, found, error);
    LIST_FREE(steps);
    return status;
}

ThStatus weights_open_whole(TensorFile *file, const char *path, const char *use, ThError *error) {
    Path found = path_format("%s", path);
    *file = (TensorFile){0};
    if (path_is_folder(path))
        TH_TRY(find_in_folder(path, weights_name(use).text, &found, error));
    else if (is_average(use) && path_exists(path))
        return th_refuse(error, "--use %s needs a run's folder, but %s is one file", use, path);
    return tensor_file_open(file, found.text, error);
}

ThStatus weights_open(TensorFile *file, const char *path, const char *use, const char *key,
                      ThError *error) {
    *file = (TensorFile){0};
    if (use && !strcmp(use, RUNNING_MEAN) && !path_is_folder(path)) {
        if (key)
            return th_refuse(error, "--use " RUNNING_MEAN " and --key both choose a part of %s",
                             path);
        use = NULL;
        key = "model_avg"; /* icefall's name for it */
    }
    TH_TRY(weights_open_whole(file, path, use, error));
    TH_TRY(tensor_file_select_weights(file, key, error));
    return peft_import(file, error);
}
