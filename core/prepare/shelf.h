/* The folder that `prepare` fills. A sample's files are named by a digest of its content, so they
 * are found again whatever has become of the dataset's order. Its note, the line that it gets in
 * annotations.jsonl, is written last and marks it as done. */
#ifndef CORE_PREPARE_SHELF_H
#define CORE_PREPARE_SHELF_H

#include <jansson.h>

#include "data/batch.h"
#include "support/paths.h"

typedef struct SampleName {
    uint64_t high, low;
} SampleName;

SampleName shelf_name(const Batch *sample, uint64_t seed);
/* "<folder>/<name>.pt" */
Path shelf_file(const char *part, SampleName name, const char *ending);

/* Refuses a folder whose annotations are someone else's. It writes nothing. */
ThStatus shelf_check(const char *folder, ThError *error);
ThStatus shelf_make(const char *folder, ThError *error);

/* Whether it has a note, and the files that this lists. */
bool shelf_has(const char *folder, SampleName name);
/* `file` starts from the folder. */
ThStatus shelf_put_tensors(const char *folder, const char *file, const Batch *tensors,
                           ThDtype float_dtype, ThError *error);
ThStatus shelf_put_note(const char *folder, SampleName name, const json_t *line,
                        const json_t *files, ThError *error);

typedef struct Shelved {
    SampleName name;
    const char *source; /* the file that it came from, or NULL */
} Shelved;

Path shelf_index_path(const char *folder);
ThStatus shelf_write_index(const char *folder, const Shelved *samples, int64_t count,
                           ThError *error);

#endif
