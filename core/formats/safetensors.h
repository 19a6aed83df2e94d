/* The safetensors format: a length, a JSON index, and the data without gaps. */
#ifndef CORE_FORMATS_SAFETENSORS_H
#define CORE_FORMATS_SAFETENSORS_H

#include "formats/tensor_file.h"
#include "formats/tensor_source.h"

ThStatus safetensors_read_index(TensorFile *file, ThError *error);

ThStatus safetensors_write(const char *path, const TensorSource *source, ThError *error);
ThStatus safetensors_write_batch(const char *path, const ThBatch *batch, ThError *error);

#endif
