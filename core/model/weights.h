/* A model's weights, to and from tensor files. */
#ifndef CORE_MODEL_WEIGHTS_H
#define CORE_MODEL_WEIGHTS_H

#include "formats/tensor_file.h"
#include "graph/submodels.h"
#include "runtime/variables.h"

/* Adds the facts that were stored with the weights to the host's. */
ThStatus weights_read_facts(const TensorFile *file, Host *host, ThError *error);

/* Every tensor that is missing, extra or of another shape is named. If `is_strict`, there must be
 * none; otherwise those of the model stay as they are. */
ThStatus weights_load(const Store *store, const TensorFile *file, bool is_strict, ThError *error);
/* `path` and `key` are as for weights_open. */
ThStatus weights_load_path(const Store *store, const char *path, const char *key, bool is_strict,
                           ThError *error);
ThStatus weights_load_submodels(const Store *store, const Submodels *submodels, ThError *error);

/* Lists the model's tensors in `tensors`, which has room for all of the store's, and gives their
 * number. Where `averages` has a tensor of the same name, that is listed instead. They have their
 * declared types, or if `is_exact` those on the device. */
int64_t weights_list(const Store *store, const Store *averages, bool is_exact,
                     TensorToWrite *tensors);
/* The metadata that carries the host's facts. NULL without memory. */
json_t *weights_metadata(const Host *host);
ThStatus weights_save(const char *path, const Store *store, const Store *averages, const Host *host,
                      ThError *error);

#endif
