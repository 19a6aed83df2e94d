/* Writing JSON by hand, where a library's tree would be more than is needed. */
#ifndef TRAINHOST_JSON_TEXT_H
#define TRAINHOST_JSON_TEXT_H

#include <math.h>

#include "base.h"

/* UTF-8 text in quotes. Angle brackets are escaped too, so that it can stand inside a web page. */
static inline void th_json_put_text(FILE *file, const char *text) {
    fputc('"', file);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c == '"' || *c == '\\')
            fprintf(file, "\\%c", *c);
        else if (*c < ' ' || *c == '<' || *c == '>')
            fprintf(file, "\\u%04x", *c);
        else
            fputc(*c, file);
    fputc('"', file);
}

/* JSON has no number for what is not finite, so that becomes "NaN", "Infinity" or "-Infinity". */
static inline void th_json_put_number(FILE *file, double value, int digits) {
    if (isfinite(value))
        fprintf(file, "%.*g", digits, value);
    else
        fputs(isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"", file);
}

#endif
