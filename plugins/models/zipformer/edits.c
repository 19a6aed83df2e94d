#include "edits.h"

#include <stdlib.h>

typedef struct Units {
    Span *items;
    int64_t count;
} Units;

typedef enum Move { PAIR, DELETE, INSERT } Move;

/* `items` is NULL without memory. */
static Units split(const char *text, Unit unit) {
    Units units = {calloc(strlen(text) + 1, sizeof(Span))};
    while (units.items && *text) {
        int64_t length = unit == WORDS ? (int64_t)strcspn(text, " ") : 1;
        while (unit == CHARACTERS && (text[length] & 0xc0) == 0x80)
            length++;
        if (length)
            units.items[units.count++] = (Span){text, length};
        text += th_max_int(length, 1);
    }
    return units;
}

static bool is_same(Span a, Span b) {
    return a.length == b.length && !memcmp(a.start, b.start, (size_t)a.length);
}

/* `moves` [said + 1, heard + 1] gets the first move of a cheapest way from each place to the end.
 * `costs` is one row of that table. */
static void find_moves(Units said, Units heard, uint8_t *moves, int64_t *costs) {
    for (int64_t i = said.count; i >= 0; i--) {
        int64_t diagonal = 0;
        for (int64_t j = heard.count; j >= 0; j--) {
            bool can_delete = i < said.count, can_insert = j < heard.count;
            int64_t ways[] = {
                [PAIR] = can_delete && can_insert
                             ? diagonal + !is_same(said.items[i], heard.items[j])
                             : INT64_MAX,
                [DELETE] = can_delete ? costs[j] + 1 : INT64_MAX,
                [INSERT] = can_insert ? costs[j + 1] + 1 : INT64_MAX,
            };
            Move best = ways[DELETE] < ways[PAIR] ? DELETE : PAIR;
            best = ways[INSERT] < ways[best] ? INSERT : best;
            moves[i * (heard.count + 1) + j] = (uint8_t)best;
            diagonal = costs[j];
            costs[j] = can_delete || can_insert ? ways[best] : 0;
        }
    }
}

static void write_pair(Text *alignment, Span said, Span heard, bool is_edit) {
    text_append(alignment, is_edit ? "(" : "");
    text_add(alignment, said.start, said.length);
    if (is_edit) {
        text_append(alignment, "->");
        text_add(alignment, heard.start, heard.length);
        text_append(alignment, ")");
    }
}

static Edits follow_moves(Units said, Units heard, const uint8_t *moves, Text *alignment) {
    const Span missing = {"*", 1};
    Edits edits = {said.count};
    for (int64_t i = 0, j = 0; i < said.count || j < heard.count;) {
        if (alignment && i + j > 0)
            text_append(alignment, " ");
        Move move = moves[i * (heard.count + 1) + j];
        Span from = move == INSERT ? missing : said.items[i++];
        Span to = move == DELETE ? missing : heard.items[j++];
        bool is_edit = move != PAIR || !is_same(from, to);
        edits.substitutions += move == PAIR && is_edit;
        edits.deletions += move == DELETE;
        edits.insertions += move == INSERT;
        if (alignment)
            write_pair(alignment, from, to, is_edit);
    }
    return edits;
}

ThStatus find_edits(const char *reference, const char *hypothesis, Unit unit, Edits *edits,
                    Text *alignment, ThError *error) {
    Units said = split(reference, unit), heard = split(hypothesis, unit);
    uint8_t *moves = calloc((size_t)said.count + 1, (size_t)heard.count + 1);
    int64_t *costs = calloc((size_t)heard.count + 1, sizeof *costs);
    bool has_memory = said.items && heard.items && moves && costs;
    if (has_memory) {
        find_moves(said, heard, moves, costs);
        *edits = follow_moves(said, heard, moves, alignment);
    }
    free(said.items);
    free(heard.items);
    free(moves);
    free(costs);
    return has_memory && !(alignment && alignment->is_incomplete) ? TH_OK : th_out_of_memory(error);
}
