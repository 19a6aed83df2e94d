/* The rules by which a SentencePiece model normalises text, its "precompiled charsmap": a
 * double-array trie of what to replace, and then the replacements. */
#ifndef TEXT_ENCODERS_CHARACTER_MAP_H
#define TEXT_ENCODERS_CHARACTER_MAP_H

#include "../unicode.h"

/* Zeroed, it changes nothing. */
typedef struct CharacterMap {
    Text stored;
    int64_t unit_count;
    Span replacements; /* each ends with a zero */
} CharacterMap;

/* Checks the bytes that were put into `stored`, and finds their parts. */
ThStatus character_map_index(CharacterMap *map, ThError *error);
void character_map_free(CharacterMap *map);

void character_map_apply(const CharacterMap *map, Span text, Text *normal);

#endif
