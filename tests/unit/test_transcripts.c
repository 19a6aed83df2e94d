/* The Zipformer's spelling of tokens, and its edit distance. */
#include <stdlib.h>

#include "edits.h"
#include "support/testing.h"

static void expect_edits(const char *said, const char *heard, Unit unit, Edits expected,
                         const char *aligned) {
    Edits edits;
    Text alignment = {0};
    EXPECT_OK(find_edits(said, heard, unit, &edits, &alignment, &error));
    assert_memory_equal(&edits, &expected, sizeof edits);
    assert_string_equal(text_string(&alignment), aligned);
    free(alignment.bytes);
}

static void edits_are_the_fewest(void **state) {
    expect_edits("a b c d", "b c d a", WORDS, (Edits){4, 0, 1, 1}, "(a->*) b c d (*->a)");
    expect_edits("to tom", "too tom", WORDS, (Edits){2, 1, 0, 0}, "(to->too) tom");
    expect_edits("kitten", "sitting", CHARACTERS, (Edits){6, 2, 0, 1},
                 "(k->s) i t t (e->i) n (*->g)");
    expect_edits("語é", "話é", CHARACTERS, (Edits){2, 1, 0, 0}, "(語->話) é");
    expect_edits("a b", "", WORDS, (Edits){2, 0, 2, 0}, "(a->*) (b->*)");
    expect_edits("", "a", WORDS, (Edits){0, 0, 0, 1}, "(*->a)");
    expect_edits("", "", CHARACTERS, (Edits){0}, "");
}

static void pieces_join_into_words(void **state) {
    Symbols symbols;
    Text text = {0};
    EXPECT_OK(symbols_read(&symbols, "<blk>\n▁\n<unk>\n▁caf\n<0xC3>\n<0xA9>\n<0x0A>\ns", &error));
    assert_int_equal(symbols.unknown, 2);
    spell(&symbols, (int64_t[]){1, 3, 4, 5, 7, 1, 6, 3, 1, 8, 1}, 11, &text);
    assert_string_equal(text_string(&text), "cafés caf <unk>");
    spell(&symbols, (int64_t[]){1}, 1, &text);
    assert_string_equal(text_string(&text), "");
    free(text.bytes);
    free(symbols.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edits_are_the_fewest),
        cmocka_unit_test(pieces_join_into_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
