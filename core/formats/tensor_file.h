/* Reading a file of named tensors: safetensors, torch.save, npy, npz, or an index of shards. The
 * format is told by the content. Opening reads only the index. docs/limits.md has the limits. */
#ifndef CORE_FORMATS_TENSOR_FILE_H
#define CORE_FORMATS_TENSOR_FILE_H

#include <jansson.h>
#include <trainhost/batch.h>

#include "formats/tensor_source.h"
#include "formats/zip_reader.h"
#include "support/files.h"
#include "support/names.h"

enum { MOST_TENSOR_NAME_BYTES = 1024 };

/* A run of a tensor's elements, in row-major order. */
typedef struct Span {
    int64_t first, count;
} Span;

typedef struct TensorEntry {
    const char *name; /* the keys that lead to it, joined with "/"; "" for a bare tensor */
    ThDtype dtype;
    ThShape shape;
    const struct TensorFile *shard; /* NULL if the file holds it itself */
    ZipMember *member;              /* NULL outside a zip */
    int64_t offset;                 /* of its first element, in the member or else the file */
    const int64_t *strides;         /* in elements; NULL if it is dense and row-major */
    bool is_big_endian;
    /* If not NULL, the tensor lies in no file: this makes it whole, from `recipe`. */
    ThStatus (*make)(const struct TensorEntry *entry, ThDtype dtype, void *to, ThError *error);
    const void *recipe;
    /* If not NULL, it is these runs end to end; the list ends with a zeroed one. */
    const struct TensorPiece *pieces;
} TensorEntry;

/* Something in the file that cannot be read. It is an error only for one who needs it. */
typedef struct Unreadable {
    const char *name;
    const char *what; /* such as "a tensor of type complex64" */
    bool is_tensor;
} Unreadable;

typedef struct TensorFile {
    InputFile input;
    LIST(TensorEntry) entries; /* in the file's order */
    LIST(Unreadable) unreadable;
    NameMap by_name;
    json_t *metadata; /* an object of strings, or NULL */
    /* A pickle's finite numbers, booleans and strings, in one flat object, under names like those
     * of the entries and in the file's order. NULL for other formats. */
    json_t *values;
    Zip *zip;
    LIST(struct TensorFile *) shards;
    Pool pool;
} TensorFile;

/* Call tensor_file_close whatever the result. */
ThStatus tensor_file_open(TensorFile *file, const char *path, ThError *error);
void tensor_file_close(TensorFile *file);

/* Narrows the entries to a model's weights: those under `key` ("/" is the whole file), or for NULL
 * wherever they plainly are. Their names become dotted and lose "module." and "_orig_mod.".
 * `values` stays whole. After a failure the file is good only for closing. */
ThStatus tensor_file_select_weights(TensorFile *file, const char *key, ThError *error);

/* NULL if there is none. */
const TensorEntry *tensor_file_find(const TensorFile *file, const char *name);
/* Reads the whole tensor into `to`, converted to `dtype`. One thread at a time for a zip. */
ThStatus tensor_file_read(const TensorFile *file, const TensorEntry *entry, ThDtype dtype, void *to,
                          ThError *error);

/* Some of its elements. Where the format allows, no others are read. */
ThStatus tensor_file_read_span(const TensorFile *file, const TensorEntry *entry, Span span,
                               ThDtype dtype, void *to, ThError *error);

/* Adds every entry of the file at `path` to the batch, in its stored type. */
ThStatus tensor_file_read_all(const char *path, ThBatch *batch, ThError *error);

/* Writes safetensors or PyTorch's format, as the ending says. */
ThStatus tensor_file_write(const char *path, const TensorSource *source, ThError *error);
/* Refuses what tensor_file_write would refuse for its ending. */
ThStatus tensor_file_check_ending(const char *path, ThError *error);

/* For the readers of the formats, whose messages need not name the file. Texts and strides are
 * copied. */
ThStatus tensor_file_add(TensorFile *file, TensorEntry entry, ThError *error);
ThStatus tensor_file_add_unreadable(TensorFile *file, Unreadable item, ThError *error);
ThStatus tensor_file_set_metadata(TensorFile *file, json_t *metadata, ThError *error);
/* As tensor_file_open, but refuses an index, so that none can lead back to itself. */
ThStatus tensor_file_open_shard(TensorFile *file, const char *path, ThError *error);

#endif
