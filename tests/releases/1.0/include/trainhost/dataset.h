/* A dataset says how many samples it has and reads any one of them. The host shuffles, buckets,
 * pads, prefetches and replaces bad samples, so a dataset keeps no position of its own. */
#ifndef TRAINHOST_DATASET_H
#define TRAINHOST_DATASET_H

#include "plugin.h"
#include "random.h"

typedef struct ThSampleRequest {
    size_t size;
    int64_t index;
    uint64_t key;  /* for every random choice in this reading: see random.h */
    bool training; /* false asks for the sample without augmentation */
} ThSampleRequest;

#define TH_EXTENTS 4

typedef struct ThSampleInfo {
    size_t size;
    int64_t bucket; /* a micro-batch holds samples of one bucket */
    /* Samples cut from one file share this, so that a split for validation keeps them together. It
     * arrives holding the sample's index. */
    int64_t origin;
    /* How long it lasts with its own padding, for batches by duration (train.max_duration). */
    double seconds;
    /* Sizes that differ among samples, such as frames and tokens. Memory is planned for batches
     * that hold the largest of each. */
    int64_t extents[TH_EXTENTS];
} ThSampleInfo;

/* How sure a dataset is that a file is meant for it. */
typedef int32_t ThSuitability;
enum {
    TH_UNSUITED = 0,
    TH_MAY_SUIT = 1,   /* by a general ending, such as .csv */
    TH_NAMES_MINE = 2, /* a list or an archive that names files of its formats */
    TH_IS_MINE = 3,
};

typedef struct ThInspection ThInspection;
struct ThInspection {
    size_t size;
    const ThHost *host;
    const char *path;
    ThBatch *tensors; /* takes the file's content; NULL if that is not wanted */
    /* Adds the keys of a JSON object, given as text, to what is printed. */
    ThStatus (*report)(const ThInspection *inspection, const char *json, ThError *error);
};

typedef struct ThDataset {
    TH_TABLE_HEAD;

    /* This, `describe` and `locate` may be called from any thread, also while others read. */
    int64_t (*count)(const void *self);
    /* Many threads at once. Adds the sample's fields, without a batch axis. The result must depend
     * on the request alone. TH_BAD_INPUT marks this one sample as bad; TH_FAILED ends the run. */
    ThStatus (*read)(const void *self, const ThSampleRequest *request, ThBatch *sample,
                     ThError *error);

    /* The rest is optional. Without this, all samples are of one bucket and each its own origin. */
    void (*describe)(const void *self, int64_t index, ThSampleInfo *info);
    /* Many threads at once. What fills a field where samples differ in size; 0 by default. */
    double (*pad_value)(const void *self, const char *field);
    /* Many threads at once. Changes a whole training micro-batch, as mixup does. */
    ThStatus (*transform)(const void *self, uint64_t key, ThBatch *batch, ThError *error);
    /* Each "sample" is a whole micro-batch, and they are taken in order. */
    bool whole_batches;
    /* For planning with no data at hand: adds a sample of the shapes that the options declare. It
     * is called in place of `start`, with required paths NULL. For batches by duration, the
     * sample is the longest, with a float64 scalar "seconds". If it adds nothing, the shapes are
     * those of the model's declared inputs. */
    ThStatus (*example)(const void *self, ThBatch *sample, ThError *error);
    /* The most memory that reading will come to hold, as in a cache. */
    int64_t (*most_bytes)(const void *self);
    /* For `trainhost inspect`: tells what the readers of `read` see in one file. It is called in
     * place of `start`, with required paths NULL, and `stop` follows. */
    ThStatus (*inspect)(void *self, const ThInspection *inspection, ThError *error);
    /* Chooses among datasets for `inspect`, by the file's name or its first bytes. */
    ThSuitability (*suits)(const char *path);
    /* Many threads at once. For `trainhost data --check`, once for each origin: reads the whole
     * file that the sample comes from, and adds scalars such as "seconds" and "bytes". */
    ThStatus (*survey)(const void *self, int64_t index, ThBatch *figures, ThError *error);
    /* The file that a sample comes from, for the list that `trainhost prepare` writes. */
    ThLocation (*locate)(const void *self, int64_t index);
} ThDataset;

#define TH_DATASET_PLUGIN(name, Type, options, ...)                                                \
    TH_PLUGIN(TH_KIND_DATASET, ThDataset, name, Type, options, __VA_ARGS__)

#endif
