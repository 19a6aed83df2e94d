/* Stacks samples into a micro-batch, padding each field to the largest size along every axis. */
#ifndef CORE_DATA_COLLATE_H
#define CORE_DATA_COLLATE_H

#include "data/batch.h"
#include "plugins/instance.h"

ThStatus collate(const Instance *dataset, const Batch *samples, int64_t count, Batch *batch,
                 ThError *error);
/* `rows` rows, padded to fit all of the samples, which they take in turn. */
ThStatus collate_in_turn(const Instance *dataset, const Batch *samples, int64_t count, int64_t rows,
                         Batch *batch, ThError *error);

#endif
