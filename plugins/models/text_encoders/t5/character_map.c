#include "character_map.h"

enum { UNIT_BYTES = 4, LONGEST_WHOLE_CLUSTER = 5 };

/* Little-endian. The first is the trie's size, and the trie's own units follow. */
static uint32_t word_at(const CharacterMap *map, int64_t index) {
    const uint8_t *bytes = (const uint8_t *)map->stored.bytes + index * UNIT_BYTES;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

ThStatus character_map_index(CharacterMap *map, ThError *error) {
    if (map->stored.is_cut)
        return th_out_of_memory(error);
    Span all = text_span(&map->stored);
    if (!span_bytes(all))
        return TH_OK;
    int64_t trie_bytes = span_bytes(all) > UNIT_BYTES ? word_at(map, 0) : 0;
    bool fits = trie_bytes > 0 && UNIT_BYTES + trie_bytes < span_bytes(all) && !all.end[-1];
    if (!fits || !span_is_utf8((Span){all.at + UNIT_BYTES + trie_bytes, all.end}))
        return th_refuse(error, "its rules for normalising text are damaged; fetch it again");
    map->unit_count = trie_bytes / UNIT_BYTES;
    map->replacements = (Span){all.at + UNIT_BYTES + trie_bytes, all.end};
    return TH_OK;
}

void character_map_free(CharacterMap *map) {
    free(map->stored.bytes);
}

/* Past the end, a unit that no byte leads to and that has no replacement. */
static uint32_t unit_at(const CharacterMap *map, uint32_t index) {
    return index < map->unit_count ? word_at(map, 1 + (int64_t)index) : UINT32_MAX;
}

static uint32_t children_of(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

/* That of the shortest rule that the text starts with; NULL if there is none. */
static const char *find_replacement(const CharacterMap *map, Span text) {
    const uint32_t is_value = 0x80000000, has_value = 0x100;
    for (uint32_t at = children_of(unit_at(map, 0)); text.at < text.end; text.at++) {
        uint8_t byte = (uint8_t)*text.at;
        uint32_t unit = unit_at(map, at ^= byte);
        if ((unit & (is_value | 0xff)) != byte)
            break;
        at ^= children_of(unit);
        if (unit & has_value) {
            int64_t offset = unit_at(map, at) & ~is_value;
            bool starts_character = offset < span_bytes(map->replacements) &&
                                    (map->replacements.at[offset] & 0xc0) != 0x80;
            return starts_character ? map->replacements.at + offset : NULL;
        }
    }
    return NULL;
}

/* Takes off what a reader sees as one character, such as a letter and its accents. */
static Span next_cluster(Span *text) {
    Span cluster = {text->at, NULL};
    int32_t state = 0, last = span_next(text);
    for (Span ahead = *text; ahead.at < ahead.end; *text = ahead) {
        int32_t code = span_next(&ahead);
        if (utf8proc_grapheme_break_stateful(last, code, &state))
            break;
        last = code;
    }
    cluster.end = text->at;
    return cluster;
}

/* As Transformers does: a short cluster is replaced whole, and any other character by character. */
void character_map_apply(const CharacterMap *map, Span text, Text *normal) {
    while (text.at < text.end) {
        Span cluster = next_cluster(&text);
        const char *whole =
            span_bytes(cluster) <= LONGEST_WHOLE_CLUSTER ? find_replacement(map, cluster) : NULL;
        if (whole)
            text_add(normal, span_of(whole));
        while (!whole && cluster.at < cluster.end) {
            const char *start = cluster.at;
            span_next(&cluster);
            Span character = {start, cluster.at};
            const char *replacement = find_replacement(map, character);
            text_add(normal, replacement ? span_of(replacement) : character);
        }
    }
}
