/* What the weights commands share. */
#ifndef CORE_CLI_WEIGHTS_H
#define CORE_CLI_WEIGHTS_H

#include "cli/command.h"
#include "weights/save.h"

/* clang-format off */
#define USE_FLAG {"--use", "NAME", "Of a checkpoint: model, or an averager (ema, running_mean)"}
#define KEY_FLAG {"--key", "KEY", "Where in the file the weights are, such as state_dict"}
#define DTYPE_FLAG {"--dtype", "TYPE", "Of the floats written: float64, float32, float16 or bfloat16"}
#define OVERWRITE_FLAG {"--overwrite", NULL, "Replaces the output if it exists"}
/* clang-format on */

/* Reads --dtype, and refuses a path that cannot or must not be written. */
ThStatus destination_read(Destination *to, const char *path, const Arguments *arguments,
                          ThError *error);

#endif
