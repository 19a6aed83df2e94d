/* An index such as model.safetensors.index.json, which says which file holds each tensor. */
#ifndef CORE_FORMATS_SHARDS_H
#define CORE_FORMATS_SHARDS_H

#include "formats/tensor_file.h"

ThStatus shards_read_index(TensorFile *file, ThError *error);

#endif
