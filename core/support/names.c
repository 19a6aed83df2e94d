#include "support/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <xxhash.h>

#include "support/memory.h"
#include "support/paths.h"

struct NameSlot {
    const char *name;
    int64_t number;
};

static struct NameSlot *slot_for(const NameMap *map, const char *name) {
    uint64_t mask = (uint64_t)map->capacity - 1;
    uint64_t at = XXH3_64bits(name, strlen(name)) & mask;
    while (map->slots[at].name && strcmp(map->slots[at].name, name) != 0)
        at = (at + 1) & mask;
    return &map->slots[at];
}

int64_t name_map_find(const NameMap *map, const char *name) {
    const struct NameSlot *slot = map->count ? slot_for(map, name) : NULL;
    return slot && slot->name ? slot->number : -1;
}

static bool grow(NameMap *map) {
    NameMap larger = {.count = map->count, .capacity = th_max_int(16, 2 * map->capacity)};
    if (!(larger.slots = NEW(struct NameSlot, larger.capacity)))
        return false;
    for (int64_t i = 0; i < map->capacity; i++)
        if (map->slots[i].name)
            *slot_for(&larger, map->slots[i].name) = map->slots[i];
    memory_free(map->slots);
    *map = larger;
    return true;
}

bool name_map_put(NameMap *map, const char *name, int64_t number) {
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    struct NameSlot *slot = slot_for(map, name);
    map->count += !slot->name;
    *slot = (struct NameSlot){name, number};
    return true;
}

void name_map_free(NameMap *map) {
    memory_free(map->slots);
    *map = (NameMap){0};
}

bool name_matches(const char *pattern, const char *name) {
    return !fnmatch(pattern, name, 0) || !fnmatch(path_format("%s.*", pattern).text, name, 0);
}

enum { LONGEST_COMPARED = 127 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours each count 1. */
static int64_t edit_distance(const char *a, int64_t a_length, const char *b, int64_t b_length) {
    int64_t rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int64_t i = 0; i <= a_length; i++) {
        int64_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int64_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = th_min_int(th_min_int(above[j], row[j - 1]) + 1,
                                above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = th_min_int(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* Whether `letters` abbreviates `words`, as "lr" does "learning_rate". */
static bool are_initials(const char *letters, const char *words) {
    for (const char *word = words; *letters && same_letter(*letters, *word); letters++) {
        if (!(word = strchr(word, '_')))
            return letters[1] == '\0' && strchr(words, '_');
        word++;
    }
    return false;
}

void suggestion_offer(Suggestion *suggestion, const char *known) {
    const char *wrong = suggestion->wrong;
    int64_t wrong_length = (int64_t)strlen(wrong), known_length = (int64_t)strlen(known);
    if (wrong_length > LONGEST_COMPARED || known_length > LONGEST_COMPARED)
        return;
    int64_t distance = edit_distance(wrong, wrong_length, known, known_length);
    int64_t longer = th_max_int(wrong_length, known_length);
    bool is_part = th_min_int(wrong_length, known_length) >= 3 &&
                   (strstr(known, wrong) || strstr(wrong, known));
    if (are_initials(known, wrong) || are_initials(wrong, known))
        distance = th_min_int(distance, 2);
    else if (!is_part && (2 * distance > longer || distance >= wrong_length))
        return;
    if (!suggestion->best[0] || distance < suggestion->distance) {
        snprintf(suggestion->best, sizeof suggestion->best, "%s", known);
        suggestion->distance = distance;
    }
}

const char *suggestion_hint(Suggestion *suggestion) {
    if (suggestion->best[0])
        snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean \"%s\"?",
                 suggestion->best);
    return suggestion->hint;
}
