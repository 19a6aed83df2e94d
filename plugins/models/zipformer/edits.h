/* How a hypothesis differs from its reference. */
#ifndef ZIPFORMER_EDITS_H
#define ZIPFORMER_EDITS_H

#include "spelling.h"

/* A character is a code point of UTF-8; the space between two words is one too. */
typedef enum Unit { WORDS, CHARACTERS } Unit;

typedef struct Edits {
    int64_t units; /* of the reference */
    int64_t substitutions, deletions, insertions;
} Edits;

static inline int64_t edit_count(Edits edits) {
    return edits.substitutions + edits.deletions + edits.insertions;
}

/* The fewest edits. Unless `alignment` is NULL, it is given the units in order, with each edit as
 * (reference->hypothesis) and * for a side that is missing. */
ThStatus find_edits(const char *reference, const char *hypothesis, Unit unit, Edits *edits,
                    Text *alignment, ThError *error);

#endif
