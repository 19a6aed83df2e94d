/* Stored micro-batches, one file each, as `trainhost data` writes them. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <trainhost/dataset.h>

typedef struct Replay {
    const char *path;
    const ThHost *host;
    struct dirent **files;
    int count;
} Replay;

static const ThOption options[] = {
    TH_PATH(Replay, path, NULL,
            "A folder of .safetensors files, taken in the order of their numbers",
            .required = true),
};

static int is_batch(const struct dirent *entry) {
    const char *ending = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && ending && !strcmp(ending, ".safetensors");
}

/* By the first number in the name, so that 1000 follows 999. */
static int compare_names(const struct dirent **a, const struct dirent **b) {
    const char *left = (*a)->d_name, *right = (*b)->d_name;
    size_t stem = strcspn(left, "0123456789");
    if (stem == strcspn(right, "0123456789") && !strncmp(left, right, stem)) {
        long long first = strtoll(left + stem, NULL, 10), second = strtoll(right + stem, NULL, 10);
        if (first != second)
            return first < second ? -1 : 1;
    }
    return strcmp(left, right);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Replay *replay = self;
    replay->host = host;
    if ((replay->count = scandir(replay->path, &replay->files, is_batch, compare_names)) < 0)
        return th_refuse(error, "cannot read the folder %s: %s", replay->path, strerror(errno));
    if (replay->count == 0)
        return th_refuse(error, "the dataset is empty: %s has no .safetensors file", replay->path);
    return TH_OK;
}

static void stop(void *self) {
    Replay *replay = self;
    for (int i = 0; i < replay->count; i++)
        free(replay->files[i]);
    free(replay->files);
}

static int64_t count(const void *self) {
    return ((const Replay *)self)->count;
}

static ThStatus read_batch(const void *self, const ThSampleRequest *request, ThBatch *batch,
                           ThError *error) {
    const Replay *replay = self;
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", replay->path, replay->files[request->index]->d_name);
    return replay->host->read_tensors(replay->host, path, batch, error);
}

TH_DATASET_PLUGIN("replay", Replay, options, .summary = "Stored micro-batches, in order",
                  .start = start, .stop = stop, .count = count, .read = read_batch,
                  .whole_batches = true)
