/* The parser of JSON Lines, against Jansson. */
#include <jansson.h>
#include <trainhost/random.h>

#include "formats/json_line.h"
#include "support/testing.h"

static void assert_same(const ThJson *own, json_t *expected) {
    static const ThJsonKind kinds[] = {
        [JSON_OBJECT] = TH_JSON_OBJECT, [JSON_ARRAY] = TH_JSON_ARRAY,
        [JSON_STRING] = TH_JSON_STRING, [JSON_INTEGER] = TH_JSON_NUMBER,
        [JSON_REAL] = TH_JSON_NUMBER,   [JSON_TRUE] = TH_JSON_BOOL,
        [JSON_FALSE] = TH_JSON_BOOL,    [JSON_NULL] = TH_JSON_NULL};
    assert_non_null(expected);
    assert_int_equal(own->kind, kinds[json_typeof(expected)]);
    assert_true(own->number == json_number_value(expected) + json_is_true(expected));
    if (own->text || json_is_string(expected))
        assert_string_equal(own->text, json_string_value(expected));
    size_t count = 0;
    for (const ThJson *item = own->first; item; item = item->next, count++)
        assert_same(item, item->key ? json_object_get(expected, item->key)
                                    : json_array_get(expected, count));
    assert_int_equal(count, own->count);
    assert_int_equal(count, json_object_size(expected) + json_array_size(expected));
}

static ThStatus compare(void *expected, const ThJson *own, ThError *error) {
    assert_same(own, expected);
    return TH_OK;
}

/* Returns whether it is JSON. */
static bool check(const char *text) {
    json_t *expected =
        json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    ThError error;
    if (json_line_visit(text, compare, expected, &error) != (expected ? TH_OK : TH_BAD_INPUT))
        fail_because("%s: %s", text, error.message);
    bool is_json = expected;
    json_decref(expected);
    return is_json;
}

static void changed_lines_are_read_or_refused_as_jansson_does(void **state) {
    static const char line[] =
        "{\"a\": \"caf\xc3\xa9 \\u00e9\\u20ac\\ud83d\\ude00\\n\\\"\\\\\\/\", \"b\": [0, -1.5, "
        "12.3456, "
        "1e10, 2.5E-3, 0.1234567890123456789, {}, []],\t\"c\": {\"a\": null, \"b\": true}, \"\": "
        "false}";
    static const char letters[] = "{}[]\",:\\ \t\n\001u0189abcdeEf+-.x\xc3\xa9";
    assert_true(check(line));
    int64_t valid = 0, trials = 20000;
    for (uint64_t trial = 0; trial < (uint64_t)trials; trial++) {
        char text[sizeof line];
        memcpy(text, line, sizeof line);
        for (uint64_t i = 0; i <= trial % 2; i++)
            text[th_random_below(trial, 2 * i, sizeof line - 1)] =
                letters[th_random_below(trial, 2 * i + 1, sizeof letters)];
        valid += check(text);
    }
    assert_in_range(valid, trials / 20, trials / 2);
}

static void long_and_deep_lines(void **state) {
    const char *members = "\"last\": 0";
    for (int i = 0; i < 400; i++)
        members = pool_format(scratch_pool(), "\"key %d\": %d.%d, %s", i, i, i * 7919, members);
    assert_true(check(pool_format(scratch_pool(), "{%s}", members)));
    assert_false(check(pool_format(scratch_pool(), "{%s, \"key 7\": 1}", members)));
    assert_false(check("{\"a\": \"\\u0000\"}"));
    assert_false(check("[1e999]"));
    char deep[10000] = "";
    memset(deep, '[', sizeof deep - 1);
    ThError error;
    assert_int_equal(json_line_visit(deep, compare, NULL, &error), TH_BAD_INPUT);
    assert_contains(error.message, "nested more than");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changed_lines_are_read_or_refused_as_jansson_does),
        SCRATCH_TEST(long_and_deep_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
