/* Writing safetensors as Hugging Face's libraries do: one file, or if that would be too large,
 * NAME-00001-of-00002.safetensors and so on, with NAME.safetensors.index.json. */
#ifndef CORE_WEIGHTS_SHARDED_H
#define CORE_WEIGHTS_SHARDED_H

#include "weights/save.h"

#define USUAL_SHARD_BYTES ((int64_t)10 * 1000 * 1000 * 1000)

Path shard_index_path(const char *path);

/* As weights_copy, and removes what an earlier copy left in the other form. `written` is the one
 * file or the index. A tensor larger than `most_bytes` gets a shard of its own. */
ThStatus weights_copy_sharded(const TensorFile *from, Destination to, int64_t most_bytes,
                              Path *written, ThError *error);

#endif
