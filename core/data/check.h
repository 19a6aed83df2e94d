/* Reading all of a dataset, to find its bad files before a run does. */
#ifndef CORE_DATA_CHECK_H
#define CORE_DATA_CHECK_H

#include "data/source.h"

/* Before the source is opened: the JSON object `report` takes what its dataset leaves out. */
ThStatus check_begin(Host *host, json_t *report, ThError *error);
/* Then fills it with counts, the fields' shapes, the files' figures and the list
 * "bad_files". Bad files are no failure. */
ThStatus source_check(const Source *source, int64_t threads, json_t *report, ThError *error);

#endif
