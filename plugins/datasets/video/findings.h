/* What `trainhost inspect` and `trainhost data --check` are told. */
#ifndef VIDEO_FINDINGS_H
#define VIDEO_FINDINGS_H

#include <jansson.h>

#include "collection.h"

/* Takes the object over. NULL stands for one that there was no memory for. */
ThStatus findings_report(const ThInspection *inspection, json_t *findings, ThError *error);
/* Lists the inspected file as a dataset, and reports its classes and entries. */
ThStatus findings_report_listing(Collection *collection, const Medium *medium,
                                 const ThInspection *inspection, ThError *error);
/* Adds "width", "height" and "bytes". */
ThStatus findings_add_sizes(const Entry *entry, Size size, ThBatch *figures, ThError *error);

#endif
