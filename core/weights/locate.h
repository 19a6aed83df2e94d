/* From what a user names as weights, a file, a checkpoint or a run's folder, to an open file. */
#ifndef CORE_WEIGHTS_LOCATE_H
#define CORE_WEIGHTS_LOCATE_H

#include "formats/tensor_file.h"

#define RUNNING_MEAN "running_mean"

/* `use` is "model", an averager's name or NULL; `key` is as for tensor_file_select_weights. A run's
 * folder means its final weights, or else its newest sound checkpoint. A checkpoint's checksum is
 * verified. PEFT's adapters appear as a run's. Call tensor_file_close whatever the result. */
ThStatus weights_open(TensorFile *file, const char *path, const char *use, const char *key,
                      ThError *error);
/* The same file, with every tensor that it holds under its full name. */
ThStatus weights_open_whole(TensorFile *file, const char *path, const char *use, ThError *error);

#endif
