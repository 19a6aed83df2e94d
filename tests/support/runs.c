#include "support/runs.h"

#include "support/files.h"

void write_loom(void) {
    write_text("run.json", LOOM_CONFIG);
    trainhost_ok("--config run.json --output base --set seed=7 --set lora=null "
                 "--set train.init=null --set train.steps=1 --set device=reference");
}

/* The table without the three columns that the clock decides. */
static const char *without_timings(const char *path) {
    enum { FIRST_TIMING = 8, LAST_TIMING = 10 };
    const char *text = read_text(path);
    char *kept = POOL_NEW(scratch_pool(), char, (int64_t)strlen(text) + 1), *end = kept;
    for (int column = 0; *text; text++) {
        column = *text == '\n' ? 0 : column + (*text == ',');
        if (column < FIRST_TIMING || column > LAST_TIMING)
            *end++ = *text;
    }
    return kept;
}

void assert_same_run(const char *a, const char *b) {
    FolderListing listing;
    int compared = 0;
    EXPECT_OK(folder_list(a, &listing, &error));
    for (int64_t i = 0; i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        Path first = path_format("%s/%s", a, name), second = path_format("%s/%s", b, name);
        if (path_has_ending(name, ".csv"))
            assert_string_equal(without_timings(first.text), without_timings(second.text));
        else if (!path_has_ending(name, ".safetensors"))
            continue;
        else if (!files_equal(first.text, second.text))
            fail_because("%s and %s differ", first.text, second.text);
        compared++;
    }
    folder_listing_free(&listing);
    assert_true(compared >= 3);
}
