/* What a model reads from a batch, and what is known of batches where there is none. */
#ifndef CORE_MODEL_INPUTS_H
#define CORE_MODEL_INPUTS_H

#include "data/batch.h"
#include "plugins/instance.h"

/* Sets the facts "field.<name>" to those of this batch, unless stored weights gave them. */
ThStatus inputs_note_fields(Host *host, const Batch *batch, ThError *error);
/* Whether the batch has the inputs that the model declares. `origin` names it in messages. */
ThStatus inputs_check(const Instance *model, const Batch *batch, const char *origin,
                      ThError *error);
/* A batch of zeros: with the model's declared examples, else with the fields among the facts. */
ThStatus inputs_make_example(const Instance *model, const Host *host, Batch *batch, ThError *error);

#endif
