/* Stacks samples into a micro-batch, padding each field to the largest size along every axis. */
#ifndef CORE_DATA_COLLATE_H
#define CORE_DATA_COLLATE_H

#include "data/batch.h"
#include "plugins/instance.h"

ThStatus collate(const Instance *dataset, const Batch *samples, int64_t count, Batch *batch,
                 ThError *error);

#endif
