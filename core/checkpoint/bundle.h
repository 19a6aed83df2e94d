/* A checkpoint on its way to the disk: a manifest, and the tensors of each of its files. */
#ifndef CORE_CHECKPOINT_BUNDLE_H
#define CORE_CHECKPOINT_BUNDLE_H

#include "runtime/variables.h"

#define PARTIAL_ENDING ".partial"

typedef struct BundleFile {
    const char *name;
    TensorToWrite *tensors; /* each one's origin is a Variable, unless it has data */
    int64_t count;
} BundleFile;

/* Zero is an empty bundle. */
typedef struct Bundle {
    const Device *device;
    json_t *manifest;
    json_t *metadata; /* of every file */
    LIST(BundleFile) files;
    Pool pool;
} Bundle;

void bundle_free(Bundle *bundle);
/* A file with room for `most` tensors, valid until the next is added. NULL without memory. */
BundleFile *bundle_add_file(Bundle *bundle, const char *name, int64_t most);

/* The room that bundle_detach needs, and about the checkpoint's size. */
int64_t bundle_bytes(const Bundle *bundle);
/* Copies every tensor into `staging`. After that any thread may write the bundle. */
ThStatus bundle_detach(Bundle *bundle, char *staging, ThError *error);
/* Writes the folder aside, makes it durable, and only then gives it its name. */
ThStatus bundle_write(const Bundle *bundle, const char *folder, ThError *error);

#endif
