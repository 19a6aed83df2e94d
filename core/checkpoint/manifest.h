/* A checkpoint is a folder "checkpoint-<step>" of tensor files and a manifest that lists them with
 * their checksums. docs/checkpoints.md has the format. */
#ifndef CORE_CHECKPOINT_MANIFEST_H
#define CORE_CHECKPOINT_MANIFEST_H

#include "formats/json.h"
#include "support/files.h"

enum { CHECKPOINT_VERSION = 1 };
#define MANIFEST_NAME "manifest.json"
/* In a run's folder: what is left of pruned checkpoints, in the same form. */
#define RETAINED_FOLDER "averages"

typedef struct Manifest {
    Path folder;
    json_t *root;
    int64_t step;
    bool is_too_new; /* why reading failed: it is of a later format, not damaged */
} Manifest;

bool is_checkpoint(const char *folder);
Path checkpoint_path(const char *run_folder, int64_t step);

/* Checks the manifest's own form and checksum. Call manifest_free whatever the result. */
ThStatus manifest_read(Manifest *manifest, const char *folder, ThError *error);
void manifest_free(Manifest *manifest);

/* In both, a file may also be there in parts. */
bool manifest_lists(const Manifest *manifest, const char *file_name);
/* Reads the file through, and compares its size and checksum. NULL verifies every listed file. */
ThStatus manifest_verify(const Manifest *manifest, const char *file_name, ThError *error);

/* What a manifest says of one file. It has no pointers, so that it can go to another rank. */
typedef struct FileRecord {
    char name[NAME_MAX + 1]; /* "" for no file */
    int64_t bytes;
    char checksum[17];
} FileRecord;

ThStatus manifest_measure(const char *folder, const char *name, FileRecord *record, ThError *error);
/* Writes `root` into the folder as its manifest, adding the format, the version and the files. */
ThStatus manifest_write(const char *folder, json_t *root, const FileRecord *records, int64_t count,
                        ThError *error);

typedef LIST(int64_t) Steps;

/* The steps of the checkpoints in a folder, ascending; none if there is no such folder. Call
 * LIST_FREE whatever the result. */
ThStatus checkpoints_list(const char *run_folder, Steps *steps, ThError *error);

#endif
