/* Reading all of a dataset, to find its bad files before a run does. */
#ifndef CORE_DATA_CHECK_H
#define CORE_DATA_CHECK_H

#include "data/source.h"

/* Fills the JSON object `report` with counts, the fields' shapes, the files' figures and the list
 * "bad_files". Bad files are no failure. */
ThStatus source_check(const Source *source, int64_t threads, json_t *report, ThError *error);

#endif
