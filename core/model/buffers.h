/* The updates of a model's buffers. A step collects them in a pending copy of each buffer, in the
 * order of its micro-batches, whichever ranks those ran on. */
#ifndef CORE_MODEL_BUFFERS_H
#define CORE_MODEL_BUFFERS_H

#include "model/model.h"

ThStatus buffers_begin_step(Model *model, ThError *error);
/* All ranks, after one micro-batch each. */
ThStatus buffers_merge_ranks(Model *model, ThError *error);
/* Lets the buffers take the updates of the last model_run. */
ThStatus buffers_commit(Model *model, ThError *error);

#endif
