/* The config's model and validation data, on which one file of weights after another is tried. */
#ifndef CORE_CLI_EXAMINER_H
#define CORE_CLI_EXAMINER_H

#include "train/validation.h"

typedef struct Examiner {
    TrainSettings settings;
    Source source;
    Model model;
} Examiner;

/* Once the host has the facts of the weights. It must be zeroed first, and must not move. Call
 * examiner_close whatever the result. */
ThStatus examiner_open(Examiner *examiner, Host *host, Team *team, ThError *error);
void examiner_close(Examiner *examiner);

/* Call evaluation_free whatever the result. */
ThStatus examiner_run(Examiner *examiner, const TensorFile *weights, bool wants_report,
                      Evaluation *result, ThError *error);

#endif
