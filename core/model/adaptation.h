/* The host's side of ThWeights: a tensor file as a model's edits make it appear. */
#ifndef CORE_MODEL_ADAPTATION_H
#define CORE_MODEL_ADAPTATION_H

#include "formats/tensor_file.h"
#include "plugins/instance.h"
#include "runtime/variables.h"

typedef struct Attachment {
    const char *file_name, *text;
} Attachment;

typedef struct Adaptation {
    ThWeights handle; /* first, so that a ThWeights * is an Adaptation * */
    const Instance *model;
    const Store *store;
    const char *scope; /* of the model's tensors in the store, with its dot; or "" */
    TensorFile file;   /* the result. It reads from the original, which must stay open */
    LIST(const Variable *) fresh;
    LIST(Attachment) attachments;
    ThStatus status;
    ThError error;
} Adaptation;

/* Fits `original` to the model. Set `model`, `store`, `scope` and `handle.starts_training` first,
 * and zero the rest. Call adaptation_free whatever the result. */
ThStatus adaptation_import(Adaptation *adaptation, const TensorFile *original, ThError *error);
/* Goes on from there to another program's layout. */
ThStatus adaptation_export(Adaptation *adaptation, const char *format, ThError *error);
void adaptation_free(Adaptation *adaptation);

bool adaptation_is_fresh(const Adaptation *adaptation, const Variable *variable);

#endif
