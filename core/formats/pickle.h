/* Python's pickles, read as inert data: a class or function is only a name, and a call only a
 * record of what was to be called. Nothing is looked up or executed. */
#ifndef CORE_FORMATS_PICKLE_H
#define CORE_FORMATS_PICKLE_H

#include "support/memory.h"

enum { MOST_PICKLE_BYTES = 1 << 30 };

typedef enum PickledKind {
    PICKLED_NONE,
    PICKLED_BOOL,
    PICKLED_INTEGER,
    PICKLED_REAL,
    PICKLED_TEXT,
    PICKLED_GLOBAL,     /* its text is "module.name" */
    PICKLED_LIST,       /* or a tuple */
    PICKLED_DICT,       /* its items are keys and values in turn */
    PICKLED_CALL,       /* once it is given items, it becomes a list or a dict */
    PICKLED_PERSISTENT, /* stored outside the pickle; its id is in `arguments` */
    PICKLED_OPAQUE,     /* bytes, a set, or an integer beyond 64 bits */
} PickledKind;

/* Values may be shared, and may contain themselves. */
typedef struct Pickled {
    PickledKind kind;
    bool is_being_visited; /* for whoever walks them */
    int64_t count, capacity;
    struct Pickled **items;
    union {
        int64_t integer;
        double real;
        const char *text;
        struct {
            const struct Pickled *callable, *arguments;
        };
    };
} Pickled;

/* Bytes that hold one pickle or several, and what has been read from them. */
typedef struct Pickles {
    const uint8_t *bytes;
    int64_t size, position;
    bool ran_out; /* why reading failed: the bytes end within a pickle */
    LIST(const Pickled *) persistent_ids;
    Pool pool;
} Pickles;

/* Reads the pickle at `position` and moves past it. The value lasts until pickles_free. */
ThStatus pickles_read(Pickles *pickles, Pickled **value, ThError *error);
void pickles_free(Pickles *pickles);

/* These take NULL, and give NULL or false if the value is not of the form asked for. */

static inline bool pickled_is(const Pickled *value, PickledKind kind) {
    return value && value->kind == kind;
}

static inline bool pickled_says(const Pickled *value, PickledKind kind, const char *text) {
    return pickled_is(value, kind) && !strcmp(value->text, text);
}

static inline const Pickled *pickled_item(const Pickled *list, int64_t index) {
    return pickled_is(list, PICKLED_LIST) && index < list->count ? list->items[index] : NULL;
}

static inline const Pickled *pickled_lookup(const Pickled *dict, const char *key) {
    for (int64_t i = 0; pickled_is(dict, PICKLED_DICT) && i < dict->count; i += 2)
        if (pickled_says(dict->items[i], PICKLED_TEXT, key))
            return dict->items[i + 1];
    return NULL;
}

#endif
