/* What all lists and configs share: encodings, the forms of JSON Lines, and spellings of paths. */
#include "support/files.h"
#include "support/runs.h"

#define JOINED_ACCENT "caf\xc3\xa9"
#define SEPARATE_ACCENT "cafe\xcc\x81"

/* Each dataset with the key of its paths. Listing opens no file but to measure it. */
static const char *const datasets[][2] = {
    {"video", "video"}, {"images", "image"}, {"speech", "audio"}, {"latents", "latent"}};

/* `form` has single quotes for double ones, and @ for the key. */
static Outcome list_with(int64_t dataset, const char *form) {
    require_plugin(datasets[dataset][0]);
    const char *text = "";
    for (; *form; form++)
        text = *form == '@'
                   ? pool_format(scratch_pool(), "%s\"%s\"", text, datasets[dataset][1])
                   : pool_format(scratch_pool(), "%s%c", text, *form == '\'' ? '"' : *form);
    write_text("my set/a b.x", "");
    write_text("my set/" JOINED_ACCENT ".x", "");
    write_text("list.jsonl", text);
    return trainhost("inspect list.jsonl --plugin %s", datasets[dataset][0]);
}

static void every_form_of_json_lines_gives_the_same_entries(void **state) {
    static const char *const forms[] = {
        "[{@: 'my set/a b.x', 'text': 'a } NaN, ]'}, {@: 'my set/" JOINED_ACCENT
        ".x', 'text': 'caf\\u00e9'}]",
        "[\r\n  {\r\n    @: 'my set/a b.x',\r\n    'text': 'a } NaN, ]',\r\n  },\r\n  // the "
        "second\r\n"
        "  {\r\n    @: 'my set/caf\xe9.x',\r\n    'text': 'caf\xe9'\r\n  }\r\n]\r\n",
        "{@: 'my set\\\\a b.x', 'Text': 'a } NaN, ]', 'score': NaN, 'hash': "
        "18446744073709551615},\n"
        "{@: 'my set/" SEPARATE_ACCENT
        ".x', 'note': '\\'', 'x': [-Infinity], 'text': '" JOINED_ACCENT "'}\n",
    };
    for (int64_t dataset = 0; dataset < TH_COUNT(datasets); dataset++)
        for (int64_t i = 0; i < TH_COUNT(forms); i++) {
            Outcome outcome = list_with(dataset, forms[i]);
            if (outcome.status != 0)
                fail_because("%s: %s", forms[i], outcome.err);
            assert_null(strstr(outcome.err, "there is no"));
            assert_near(printed_number(outcome, "count"), 2, 0);
            assert_contains(outcome.out, "\"text\": \"a } NaN, ]\"");
            assert_contains(outcome.out, "\"text\": \"" JOINED_ACCENT "\"");
        }
}

static void what_is_in_doubt_is_refused_by_its_line(void **state) {
    static const char *const faults[][2] = {
        {"[{\n@: 'my set/a b.x'\n},\n{@: 'my set/a b.x', 'text': NaN}]",
         "line 4: \"text\" must be a string"},
        {"{@: 'my set/a b.x'}\n{@: 'my set/a b.x'\n{@: 'my set/a b.x'}\n", "line 2: '}' expected"},
        {"{@: 'my set/a b.x', 'text': '" JOINED_ACCENT "'}\n{@: 'my set/caf\xe9.x'}\n",
         "line 2: it is not text in UTF-8"},
        {"\n\n{@: 'my set/a b.x', 'text': '\xef\xf2\xe8\xf6\xe0'}\n",
         "line 3: it is not text in UTF-8"},
        {"PK\3\4\xff", "it is a spreadsheet"},
    };
    for (int64_t dataset = 0; dataset < TH_COUNT(datasets); dataset++)
        for (int64_t i = 0; i < TH_COUNT(faults); i++) {
            Outcome outcome = list_with(dataset, faults[i][0]);
            assert_int_equal(outcome.status, 2);
            assert_contains(outcome.err, "list.jsonl");
            assert_contains(outcome.err, faults[i][1]);
        }
}

static void patterns_match_accents_in_either_form(void **state) {
    static const char *const files[][2] = {{"video", "mp4"}, {"speech", "wav"}};
    for (int64_t i = 0; i < TH_COUNT(files); i++) {
        require_plugin(files[i][0]);
        write_text(path_format("set/" SEPARATE_ACCENT ".%s", files[i][1]).text, "");
        write_text(path_format("set/tea.%s", files[i][1]).text, "");
        assert_near(
            printed_number(
                trainhost_ok("inspect set --plugin %s --set dataset.exclude=" JOINED_ACCENT "*",
                             files[i][0]),
                "count"),
            1, 0);
    }
}

static void a_config_may_be_utf16_or_pasted_from_the_web(void **state) {
    const char *latin = "\xa0" LINE_CONFIG " // caf\xe9\r\n";
    char wide[1024] = "\xff\xfe";
    for (size_t i = 0; latin[i]; i++)
        wide[2 + 2 * i] = latin[i];
    EXPECT_OK(file_write("wide.json", wide, 2 + 2 * (int64_t)strlen(latin), &error));
    write_text("latin.json", latin);
    train_line("");
    trainhost_ok("--config wide.json --output wide");
    trainhost_ok("--config latin.json --output latin");
    assert_same_run("run", "wide");
    assert_same_run("run", "latin");
    write_text("run.json", "{\n\xe2\x80\x9cseed\xe2\x80\x9d: 1}");
    trainhost_refuses("use plain double quotes", "--config run.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_form_of_json_lines_gives_the_same_entries),
        SCRATCH_TEST(what_is_in_doubt_is_refused_by_its_line),
        SCRATCH_TEST(patterns_match_accents_in_either_form),
        SCRATCH_TEST(a_config_may_be_utf16_or_pasted_from_the_web),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
