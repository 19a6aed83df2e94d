/* A safetensors file that several ranks wrote: "model.part0.safetensors" and so on stand for
 * "model.safetensors". docs/checkpoints.md has the format. */
#ifndef CORE_FORMATS_PARTS_H
#define CORE_FORMATS_PARTS_H

#include "formats/tensor_file.h"

#define PART_COUNT_KEY "trainhost.parts"
#define PART_SHAPES_KEY "trainhost.shapes"

/* One part's run of a tensor. */
typedef struct TensorPiece {
    const TensorFile *part;
    const TensorEntry *entry;
} TensorPiece;

Path part_path(const char *whole_path, int64_t part);
/* Whether a file of this name is the one named `whole`, or a part of it. */
bool is_file_or_part(const char *name, const char *whole);

/* `file` has the first part open as its input. */
ThStatus parts_read_index(TensorFile *file, const char *whole_path, ThError *error);

#endif
