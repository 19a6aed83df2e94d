/* A model's weights, to and from tensor files. */
#ifndef CORE_MODEL_WEIGHTS_H
#define CORE_MODEL_WEIGHTS_H

#include "model/adaptation.h"
#include "model/model.h"

/* Adds the facts that were stored with the weights to the host's. */
ThStatus weights_read_facts(const TensorFile *file, Host *host, ThError *error);
/* For a command that uses the weights as they are: that, and it gives the config the section "lora"
 * of their adapters, or none. */
ThStatus weights_read_setup(const TensorFile *file, Host *host, ThError *error);

/* If the config names no model, gives it the one that was stored with the weights, if any. */
ThStatus weights_read_model(const TensorFile *file, Host *host, ThError *error);

/* For a run's own checkpoint. Every tensor that is missing, extra or of another shape is named. If
 * `is_strict`, there must be none; otherwise those of the model stay as they are. */
ThStatus weights_load(const Store *store, const TensorFile *file, bool is_strict, ThError *error);

typedef enum Fit {
    FIT_WHOLE,  /* the file must fill the model */
    FIT_START,  /* it starts a run, so the model may let some tensors start afresh */
    FIT_PARTLY, /* likewise, and whatever else does not fit is passed over */
} Fit;

/* For any other file, which the model may adapt first. Under LoRA it must be one of adapters. */
ThStatus weights_import(Model *model, const TensorFile *file, Fit fit, ThError *error);
/* `path` and `key` are as for weights_open. */
ThStatus weights_import_path(Model *model, const char *path, const char *key, Fit fit,
                             ThError *error);
/* Adapts the file, and checks it against the model without any adapters. It loads nothing. Call
 * adaptation_free whatever the result. */
ThStatus weights_adapt(const Model *model, const TensorFile *file, Fit fit, Adaptation *adaptation,
                       ThError *error);
ThStatus weights_load_submodels(const Store *store, const Submodels *submodels, ThError *error);

/* Lists the saved weights in `tensors`, which has room for all of the store's, and gives their
 * number. Where `averages` has a tensor of the same name, that is listed instead. They have their
 * declared types, or if `is_exact` those on the device. */
int64_t weights_list(const Store *store, const Store *averages, bool is_exact,
                     TensorToWrite *tensors);
/* The metadata that carries the host's facts, the model's options and any record of adapters. NULL
 * without memory. */
json_t *weights_metadata(const Model *model);

#endif
