/* A checkpoint on its way to the disk: a manifest, and the tensors of each of its files. */
#ifndef CORE_CHECKPOINT_BUNDLE_H
#define CORE_CHECKPOINT_BUNDLE_H

#include "checkpoint/manifest.h"
#include "runtime/variables.h"

#define PARTIAL_ENDING ".partial"

typedef struct BundleFile {
    const char *name;
    TensorToWrite *tensors; /* each one's origin is a Variable, unless it has data */
    int64_t count;
    json_t *metadata; /* in place of the bundle's, or NULL */
} BundleFile;

/* Zero is an empty bundle. */
typedef struct Bundle {
    const Device *device;
    json_t *manifest;
    json_t *metadata; /* of every file */
    LIST(BundleFile) files;
    bool is_idle;        /* this rank writes none of them */
    FileRecord *records; /* of its files, once written; then of all ranks' */
    int64_t record_count;
    Pool pool;
} Bundle;

void bundle_free(Bundle *bundle);
/* A file with room for `most` tensors, valid until the next is added. NULL without memory. */
BundleFile *bundle_add_file(Bundle *bundle, const char *name, int64_t most);

/* Leaves only what this rank writes, if the first `writers` ranks each write what they own. */
ThStatus bundle_keep_own(Bundle *bundle, int64_t rank, int64_t writers, ThError *error);

/* The room that bundle_detach needs, and about the checkpoint's size. */
int64_t bundle_bytes(const Bundle *bundle);
/* Copies every tensor into `staging`. After that any thread may write the bundle. */
ThStatus bundle_detach(Bundle *bundle, char *staging, ThError *error);

/* The steps of a save. The folder is written aside, and gets its name only once it is durable. */
ThStatus bundle_make_folder(const char *folder, ThError *error);
ThStatus bundle_write_files(Bundle *bundle, const char *folder, ThError *error);
/* `status` is that of the steps before. After a failure, nothing is left of the folder. */
ThStatus bundle_commit(const Bundle *bundle, const char *folder, ThStatus status, ThError *error);

#endif
