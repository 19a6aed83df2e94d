/* Buckets for micro-batches that hold a total duration, not a number of samples. */
#ifndef CORE_DATA_DURATIONS_H
#define CORE_DATA_DURATIONS_H

#include "data/order.h"

/* Splits each of the order's buckets into some of like durations, and gives each its batches. */
ThStatus durations_split_buckets(Order *order, const Instance *dataset, ThError *error);

/* How many samples of a length fit in a micro-batch: at least one, or else it refuses. */
ThStatus durations_batch_size(double max_duration, double seconds, int64_t *size, ThError *error);

#endif
