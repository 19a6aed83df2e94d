/* Reading a file of named tensors. Opening reads only its index. */
#ifndef CORE_FORMATS_TENSOR_FILE_H
#define CORE_FORMATS_TENSOR_FILE_H

#include <jansson.h>
#include <trainhost/batch.h>

#include "support/files.h"
#include "support/names.h"

typedef struct TensorEntry {
    const char *name;
    ThDtype dtype;
    ThShape shape;
    int64_t offset; /* of its data in the file */
} TensorEntry;

typedef struct TensorFile {
    InputFile input;
    LIST(TensorEntry) entries;
    NameMap by_name;
    json_t *metadata; /* an object of strings, or NULL */
    Pool pool;
} TensorFile;

/* Call tensor_file_close whatever the result. */
ThStatus tensor_file_open(TensorFile *file, const char *path, ThError *error);
void tensor_file_close(TensorFile *file);

/* NULL if there is none. */
const TensorEntry *tensor_file_find(const TensorFile *file, const char *name);
/* Reads the whole tensor into `to`, converted to `dtype`. */
ThStatus tensor_file_read(const TensorFile *file, const TensorEntry *entry, ThDtype dtype, void *to,
                          ThError *error);

/* Adds every tensor of the file at `path` to the batch, in its stored type. */
ThStatus tensor_file_read_all(const char *path, ThBatch *batch, ThError *error);

/* For the readers of the formats. The name is copied. */
ThStatus tensor_file_add(TensorFile *file, TensorEntry entry, ThError *error);

#endif
