/* A model's weights, to and from tensor files. */
#ifndef CORE_MODEL_WEIGHTS_H
#define CORE_MODEL_WEIGHTS_H

#include "formats/tensor_file.h"
#include "graph/submodels.h"
#include "runtime/variables.h"

/* Adds the facts that were stored with the weights to the host's. */
ThStatus weights_read_facts(const TensorFile *file, Host *host, ThError *error);

/* The file must have exactly the model's tensors; the message names those that do not fit. */
ThStatus weights_load(const Store *store, const TensorFile *file, ThError *error);
ThStatus weights_load_path(const Store *store, const char *path, ThError *error);
ThStatus weights_load_submodels(const Store *store, const Submodels *submodels, ThError *error);

/* With the host's facts. Where `averages` has a tensor of the same name, that is saved instead. */
ThStatus weights_save(const char *path, const Store *store, const Store *averages, const Host *host,
                      ThError *error);

#endif
