/* The bad samples that a run has met: telling of each once, and knowing when there are too many. */
#ifndef CORE_DATA_BAD_SAMPLES_H
#define CORE_DATA_BAD_SAMPLES_H

#include <jansson.h>
#include <pthread.h>

#include "support/paths.h"

/* Starts as {.lock = PTHREAD_MUTEX_INITIALIZER}. All but bad_samples_free are for any thread. */
typedef struct BadSamples {
    pthread_mutex_t lock;
    uint8_t *is_bad; /* a bit for each sample, once there is one */
    int64_t count;
    json_t *causes; /* its keys are those that the user knows of */
    char *list;     /* the run's file of them, or NULL */
    int64_t list_bytes_read;
    int64_t batches;
    double batch_shares; /* the sum of the bad shares of those micro-batches */
} BadSamples;

void bad_samples_free(BadSamples *bad);

/* In a run's folder. Through it, ranks and later starts know what has been reported. */
Path bad_samples_list_path(const char *output);
/* From here on ranks read different samples; before, only rank 0 reports. */
ThStatus bad_samples_use_list(BadSamples *bad, const char *output, ThError *error);

/* Warns of the cause in `error`, unless the user knows it: many samples may share one file. */
ThStatus bad_samples_report(BadSamples *bad, const char *consequence, ThError *error);
/* Marks one of `samples`, and gives how many are marked; -1 without memory. */
int64_t bad_samples_mark(BadSamples *bad, int64_t index, int64_t samples);
/* Counts a micro-batch drawn at random, of which `share` was bad. Gives the mean share so far once
 * it is above `most_share` beyond doubt, and until then 0. */
double bad_samples_estimate(BadSamples *bad, double share, double most_share);

#endif
