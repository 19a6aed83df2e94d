/* Declared options: one table gives a plugin its values, validation, typo hints and help.
 *
 *     typedef struct { int64_t width; double dropout; } Net;
 *     static const ThOption options[] = {
 *         TH_INT(Net, width, 384, "Width of the residual stream", .range = TH_POSITIVE),
 *         TH_FLOAT(Net, dropout, 0, "Share of activations dropped", .range = "[0, 1)"),
 *     };
 *
 * The host fills the fields before `start`. Strings and lists live as long as the instance. */
#ifndef TRAINHOST_OPTIONS_H
#define TRAINHOST_OPTIONS_H

#include <math.h>

#include "base.h"

typedef int32_t ThOptionType;
enum {                        /* the field's C type: */
       TH_OPTION_BOOL = 1,    /* bool */
       TH_OPTION_INT = 2,     /* int64_t */
       TH_OPTION_FLOAT = 3,   /* double */
       TH_OPTION_STRING = 4,  /* const char * */
       TH_OPTION_PATH = 5,    /* const char *, made absolute */
       TH_OPTION_CHOICE = 6,  /* int64_t: the position in `range` */
       TH_OPTION_INTS = 7,    /* ThInts */
       TH_OPTION_FLOATS = 8,  /* ThFloats */
       TH_OPTION_STRINGS = 9, /* ThStrings */
       TH_OPTION_PATHS = 10,  /* ThStrings, made absolute */
       TH_OPTION_FLAGS = 11,  /* ThInts: 1 for true, 0 for false */
};

/* Where a list is expected, a single value counts as a list of one. */
typedef struct ThInts {
    int64_t count;
    const int64_t *items;
} ThInts;

typedef struct ThFloats {
    int64_t count;
    const double *items;
} ThFloats;

typedef struct ThStrings {
    int64_t count;
    const char *const *items;
} ThStrings;

/* Grows at its end; tables are passed with their stride. */
typedef struct ThOption {
    const char *name;
    ThOptionType type;
    size_t offset;
    double number;    /* the default of a bool, int or float */
    const char *text; /* the default of a string, path or choice; of a list, as JSON */
    const char *help;
    const char *range; /* an interval such as "(0, 1]", or a choice's words: "mean|max" */
    int64_t length;    /* if not 0, the number of items that a list must have */
    bool required;
    bool fixed; /* a run cannot be resumed with another value, as its state would mean something
                   else */
} ThOption;

/* As the default of an int or float: the key may be left out. The field is then TH_UNSET_INT or
 * NaN. A string or path is left out with the default NULL. */
#define TH_UNSET ((double)NAN)
#define TH_UNSET_INT INT64_MIN

#define TH_POSITIVE "(0, inf)"
#define TH_NON_NEGATIVE "[0, inf)"
#define TH_FRACTION "[0, 1]"

#define TH_OPTION(Type, field, kind, ...)                                                          \
    { .name = #field, .type = (kind), .offset = offsetof(Type, field), __VA_ARGS__ }
#define TH_NUMBER_OPTION(Type, field, kind, fallback, ...)                                         \
    TH_OPTION(Type, field, kind, .number = (fallback), .help = __VA_ARGS__)
#define TH_TEXT_OPTION(Type, field, kind, fallback, ...)                                           \
    TH_OPTION(Type, field, kind, .text = (fallback), .help = __VA_ARGS__)

/* Each takes (Type, field, default, help), then any further fields of ThOption by name. */
#define TH_FLAG(Type, field, ...) TH_NUMBER_OPTION(Type, field, TH_OPTION_BOOL, __VA_ARGS__)
#define TH_INT(Type, field, ...) TH_NUMBER_OPTION(Type, field, TH_OPTION_INT, __VA_ARGS__)
#define TH_FLOAT(Type, field, ...) TH_NUMBER_OPTION(Type, field, TH_OPTION_FLOAT, __VA_ARGS__)
#define TH_STRING(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_STRING, __VA_ARGS__)
#define TH_PATH(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_PATH, __VA_ARGS__)
#define TH_CHOICE(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_CHOICE, __VA_ARGS__)
#define TH_INTS(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_INTS, __VA_ARGS__)
#define TH_FLOATS(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_FLOATS, __VA_ARGS__)
#define TH_STRINGS(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_STRINGS, __VA_ARGS__)
#define TH_PATHS(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_PATHS, __VA_ARGS__)
#define TH_FLAGS(Type, field, ...) TH_TEXT_OPTION(Type, field, TH_OPTION_FLAGS, __VA_ARGS__)

/* The only entry of the table of a plugin that has no options. */
#define TH_NO_OPTIONS                                                                              \
    { .name = NULL }

/* A table of options and the struct that it fills. */
typedef struct ThOptionTable {
    const ThOption *options;
    int64_t count;
    size_t stride;
    size_t struct_size;
} ThOptionTable;

#define TH_OPTION_TABLE(Type, table)                                                               \
    { (table), TH_COUNT(table), sizeof(ThOption), sizeof(Type) }

#endif
