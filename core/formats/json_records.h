/* The objects of a manifest in JSON Lines, as programs and people write them. */
#ifndef CORE_FORMATS_JSON_RECORDS_H
#define CORE_FORMATS_JSON_RECORDS_H

#include <trainhost/json_value.h>

/* As ThHost.visit_records. */
ThStatus json_records_visit(char *text, int64_t *line, ThJsonVisitor visit, void *context,
                            ThError *error);

#endif
