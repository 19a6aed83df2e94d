/* A JSON value, as ThHost.visit_records gives it. These functions take NULL for a missing one. */
#ifndef TRAINHOST_JSON_VALUE_H
#define TRAINHOST_JSON_VALUE_H

#include "base.h"

typedef int32_t ThJsonKind;
enum {
    TH_JSON_NULL = 1,
    TH_JSON_BOOL = 2,
    TH_JSON_NUMBER = 3,
    TH_JSON_STRING = 4,
    TH_JSON_ARRAY = 5,
    TH_JSON_OBJECT = 6,
};

typedef struct ThJson ThJson;
struct ThJson {
    ThJsonKind kind;
    const char *key;  /* within an object */
    const char *text; /* NULL unless it is a string */
    double number;    /* 0 unless it is a number, or true */
    int64_t count;    /* of its members or items */
    const ThJson *first, *next;
};

/* The value lasts until the visitor returns. */
typedef ThStatus (*ThJsonVisitor)(void *context, const ThJson *value, ThError *error);

static inline bool th_json_is(const ThJson *value, ThJsonKind kind) {
    return value && value->kind == kind;
}

/* The first member or item; NULL if it has none, or is of another kind. */
static inline const ThJson *th_json_first(const ThJson *value, ThJsonKind kind) {
    return th_json_is(value, kind) ? value->first : NULL;
}

/* NULL if the key is missing or null. */
static inline const ThJson *th_json_member(const ThJson *object, const char *key) {
    for (const ThJson *member = th_json_first(object, TH_JSON_OBJECT); member;
         member = member->next)
        if (member->key[0] == key[0] && !strcmp(member->key, key))
            return member->kind == TH_JSON_NULL ? NULL : member;
    return NULL;
}

static inline const char *th_json_text(const ThJson *value) {
    return value ? value->text : NULL;
}

#endif
