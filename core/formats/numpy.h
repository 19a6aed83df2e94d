/* NumPy's files: an npy is a Python dict and the array it describes, an npz a zip of them. */
#ifndef CORE_FORMATS_NUMPY_H
#define CORE_FORMATS_NUMPY_H

#include "formats/tensor_file.h"

#define NPY_MAGIC "\x93NUMPY"

ThStatus npy_read_index(TensorFile *file, ThError *error);
ThStatus npz_read_index(TensorFile *file, ThError *error);

ThStatus npy_write(const char *path, const ThArray *array, ThError *error);

#endif
