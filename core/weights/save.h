/* Writing a file that has the tensors and the metadata of an open one. */
#ifndef CORE_WEIGHTS_SAVE_H
#define CORE_WEIGHTS_SAVE_H

#include "formats/tensor_file.h"

typedef struct Destination {
    const char *path;
    ThDtype float_dtype; /* of the floating-point tensors; 0 leaves each as it is */
    Wrapping wrapping;
} Destination;

/* What an entry is called in a list or a new file: a bare tensor needs a name there. */
const char *entry_title(const TensorEntry *entry);

/* `values` needs only its `fetch` and `context`; each tensor's origin is its entry in `pattern`. */
ThStatus weights_write_like(const TensorFile *pattern, TensorSource values, Destination to,
                            ThError *error);
/* For a `fetch`: puts the values into `to` in the tensor's type, and refuses one that overflows. */
ThStatus weights_store_rounded(const TensorToWrite *tensor, const double *values, void *to,
                               ThError *error);

ThStatus weights_copy(const TensorFile *from, Destination to, ThError *error);

#endif
