/* The fuzz targets without libFuzzer: their seeds, all that was ever found, and a few mutants.
 * MUTANTS=1000 tries more of each seed. */
#include <stdlib.h>
#include <trainhost/random.h>

#include "fuzz/fuzz.h"
#include "support/files.h"
#include "support/testing.h"

enum { USUAL_MUTANTS = 12, MOST_GROWTH = 32 };

static Fuzzer fuzzer;
static bool is_open;

static void open_target(const Target *target) {
    Path plugins = path_format("%s", target->plugins);
    for (char *rest = plugins.text; rest;)
        require_plugin(strsep(&rest, " "));
    is_open = true;
    EXPECT_OK(fuzzer_open(&fuzzer, target, &error));
}

static int close_target(void **state) {
    if (is_open)
        fuzzer_close(&fuzzer);
    is_open = false;
    return 0;
}

/* A stretch of the seed gives way to a word that parsers stumble on, or the seed is cut short. */
static int64_t mutate(Content seed, uint64_t key, char *to) {
    static const char *const words[] = {"",
                                        "\n",
                                        " ",
                                        "\t",
                                        ",",
                                        ";",
                                        "\"",
                                        "{",
                                        "]",
                                        "-",
                                        ".",
                                        "0",
                                        "9",
                                        "\1",
                                        "\r",
                                        "\xff",
                                        "\xe2",
                                        "e99",
                                        "99999999999999999999"};
    int64_t at = th_random_below(key, 0, seed.size);
    const char *word = words[th_random_below(key, 1, TH_COUNT(words))];
    int64_t length = (int64_t)strlen(word), kind = th_random_below(key, 2, 8);
    int64_t end = kind == 0 ? seed.size : th_min_int(at + (kind > 2 ? length : kind), seed.size);
    char *rest = mempcpy(mempcpy(to, seed.bytes, (size_t)at), word, (size_t)length);
    return (char *)mempcpy(rest, seed.bytes + end, (size_t)(seed.size - end)) - to;
}

static int64_t count_refused_mutants(const SeedFile *seed) {
    int64_t count = getenv("MUTANTS") ? strtoll(getenv("MUTANTS"), NULL, 10) : USUAL_MUTANTS;
    int64_t refused = 0;
    char *mutant = POOL_NEW(&fuzzer.pool, char, seed->content.size + MOST_GROWTH);
    for (int64_t i = 0; i < count; i++) {
        ThError error;
        uint64_t key = th_random_named((uint64_t)i, seed->name);
        int64_t size = seed->content.size;
        memcpy(mutant, seed->content.bytes, (size_t)size);
        size = i % 2 ? mutate(seed->content, key, mutant)
                     : change_value(mutant, size, size + MOST_GROWTH, key);
        ThStatus status = fuzzer_try(&fuzzer, seed, mutant, size, &error);
        if (status != TH_OK && status != TH_BAD_INPUT)
            fail_because("mutant %d of %s: %s", (int)i, seed->name, error.message);
        refused += status == TH_BAD_INPUT;
    }
    return refused;
}

/* After a tab, the first line has words of the refusal. Without them, the file must be read. */
static void check_finding(const char *path) {
    char *input;
    int64_t size, body;
    ThError outcome = {"it was read"};
    EXPECT_OK(file_read_text(path, 1 << 20, &input, &size, &error));
    const SeedFile *seed = fuzzer_find(&fuzzer, input, size, &body);
    assert_non_null(seed);
    ThStatus status = fuzzer_try(&fuzzer, seed, input + body, size - body, &outcome);
    input[body - 1] = '\0';
    const char *tab = strchr(input, '\t');
    bool is_right =
        tab ? status == TH_BAD_INPUT && strstr(outcome.message, tab + 1) : status == TH_OK;
    memory_free(input);
    if (!is_right)
        fail_because("%s: %s", path, outcome.message);
}

static void check_findings(const Target *target) {
    Path folder = relocated(TEST_SOURCE_DIR "/tests/fuzz/findings");
    FolderListing listing;
    EXPECT_OK(folder_list(folder.text, &listing, &error));
    for (int64_t i = 0; i < listing.names.count; i++)
        if (!strncmp(listing.names.items[i], target->name, strlen(target->name)))
            check_finding(path_format("%s/%s", folder.text, listing.names.items[i]).text);
    folder_listing_free(&listing);
}

static void files_are_read_or_refused(void **state) {
    const Target *target = *state;
    int64_t refused = 0;
    open_target(target);
    for (int64_t i = 0; i < fuzzer.seeds.count; i++) {
        const SeedFile *seed = &fuzzer.seeds.items[i];
        if (!seed->reading)
            continue;
        EXPECT_OK(th_within(
            seed->name, fuzzer_try(&fuzzer, seed, seed->content.bytes, seed->content.size, &error),
            &error));
        refused += count_refused_mutants(seed);
    }
    assert_true(refused > 0);
    check_findings(target);
}

int main(void) {
    struct CMUnitTest tests[16];
    for (int64_t i = 0; i < fuzz_target_count; i++)
        tests[i] = (struct CMUnitTest){fuzz_targets[i].name, files_are_read_or_refused, NULL,
                                       close_target, (void *)&fuzz_targets[i]};
    return _cmocka_run_group_tests("fuzz", tests, (size_t)fuzz_target_count, NULL, NULL);
}
