/* The lines of a manifest. Jansson takes microseconds for each, which is a minute for a large
 * dataset, so it is asked only to say what is wrong with one. */
#ifndef CORE_FORMATS_JSON_LINE_H
#define CORE_FORMATS_JSON_LINE_H

#include <trainhost/json_value.h>

/* Parses one value, several times faster than Jansson does, and visits it. A key that stands twice
 * is an error. */
ThStatus json_line_visit(const char *text, ThJsonVisitor visit, void *context, ThError *error);

#endif
