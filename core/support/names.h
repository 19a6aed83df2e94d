/* A map from names to numbers; zero is an empty one. It borrows the names. */
#ifndef CORE_SUPPORT_NAMES_H
#define CORE_SUPPORT_NAMES_H

#include <trainhost/base.h>

typedef struct NameMap {
    struct NameSlot *slots;
    int64_t count, capacity;
} NameMap;

/* -1 if the name is not there. */
int64_t name_map_find(const NameMap *map, const char *name);
/* False if there is no memory for it. */
bool name_map_put(NameMap *map, const char *name, int64_t number);
void name_map_free(NameMap *map);

/* With * and ? as in a shell. A module's name stands for all that it holds. */
bool name_matches(const char *pattern, const char *name);

/* Finds the known name that a wrong one most resembles: offer each, then ask for the hint. */
typedef struct Suggestion {
    const char *wrong;
    char best[128];
    int64_t distance;
    char hint[160];
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *known);
/* `; did you mean "x"?`, or "" if nothing is close. */
const char *suggestion_hint(Suggestion *suggestion);

#endif
