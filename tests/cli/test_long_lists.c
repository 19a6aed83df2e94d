/* The memory that each sample of a long list takes. bench/large.py has the full size, and times. */
#include <sys/prctl.h>
#include <unistd.h>

#include "data/source.h"
#include "support/latents.h"
#include "test_speech_fixture.h"

enum { LINKS = 250, SAMPLES = LINKS * LINKS, MOST_BYTES = 100 };
#define TEXT "a transcript or a caption"

/* Two links to the folder itself, in a row, give each line a path of its own. In `form`, @ stands
 * for those, # for an id and ~ for the line's number. */
static void write_list(const char *path, const char *header, const char *form) {
    FILE *file = fopen(path, "w");
    fputs(header, file);
    for (int i = 0; i < SAMPLES; i++)
        for (const char *letter = form; *letter; letter++)
            if (*letter == '@')
                fprintf(file, "%03d/%03d", i / LINKS, i % LINKS);
            else if (*letter == '#' || *letter == '~')
                fprintf(file, *letter == '#' ? "u%07d" : "%d", i);
            else
                fputc(*letter == '\'' ? '"' : *letter, file);
    assert_int_equal(fclose(file), 0);
}

static int enter(void **state) {
    int failure = dataset_enter(state);
    for (int i = 0; i < LINKS; i++)
        failure |= symlink(".", path_format("%03d", i).text);
    return failure;
}

static int64_t resident_bytes(void) {
    memory_return_unused();
    return 1024 * strtoll(strstr(read_text("/proc/self/status"), "RssAnon:") + 8, NULL, 10);
}

/* `own` is a sample's file name and texts. */
static void check_list(const char *plugin, const char *path, const char *own) {
    skip_if_sanitized();
    require_plugin(plugin);
    json_t *options = json_pack("{s:s, s:s}", "plugin", plugin, "path", path);
    OrderSettings order = {.batch_size = 4, .group = 1, .duration_buckets = 30};
    if (!strcmp(plugin, "speech")) {
        json_object_set_new(options, "trust_durations", json_true());
        order.max_duration = 30;
    }
    Source source;
    Instance loaded = {0}; /* so that its libraries are not counted */
    Section section = {&test_host.config, options, "dataset"};
    EXPECT_OK(instance_configure(&loaded, &test_host, TH_KIND_DATASET, section, NULL, &error));
    int64_t before = resident_bytes();
    EXPECT_OK(source_open(&source, &test_host, section, (SourceSettings){order, true}, &error));
    char folder[4096];
    assert_non_null(getcwd(folder, sizeof folder));
    size_t own_bytes = strlen(folder) + strlen("/000/000/") + strlen(own);
    int64_t each = (resident_bytes() - before) / SAMPLES - (int64_t)own_bytes;
    assert_int_equal(source.order.sample_count, SAMPLES);
    if (each <= 0 || each >= MOST_BYTES)
        fail_because("a sample of %s takes %lld bytes", path, (long long)each);
    Batch last = batch_new();
    if (strcmp(plugin, "video") != 0) {
        EXPECT_OK(source.dataset.plugin->dataset.read(
            source.dataset.self, &(ThSampleRequest){sizeof(ThSampleRequest), SAMPLES - 1},
            &last.handle, &error));
        assert_string_equal(tensor_named(&last, "text")->data, TEXT);
    }
    batch_clear(&last);
    source_close(&source);
    instance_stop(&loaded);
    json_decref(options);
}

static void videos(void **state) {
    write_text("a.mp4", "never decoded");
    write_list("a.csv", "video,text,label\n", "@/a.mp4," TEXT ",a class\n");
    check_list("video", "a.csv", "a.mp4" TEXT);
    write_list("a.jsonl", "", "{'video': '@/a.mp4', 'text': '" TEXT "', 'other': ~}\n");
    check_list("video", "a.jsonl", "a.mp4" TEXT);
}

static void latents(void **state) {
    write_latent("a.pt", TH_F32, TH_SHAPE(1, 2, 1, 2, 2));
    write_list("a.jsonl", "", "{'latent': '@/a.pt', 'text': '" TEXT "', 'shape': [2, 1, 2, 2]}\n");
    check_list("latents", "a.jsonl", "a.pt" TEXT);
}

static void speech(void **state) {
    write_tone("a.wav", 2);
    write_list("a.jsonl", "", "{'audio': '@/a.wav', 'text': '" TEXT "', 'duration': 2.0~}\n");
    check_list("speech", "a.jsonl", "a.wav" TEXT);
    write_list("wav.scp", "", "# @/a.wav\n");
    write_list("text", "", "# " TEXT "\n");
    write_list("reco2dur", "", "# 2.0~\n");
    check_list("speech", "wav.scp", "a.wavu0000000" TEXT);
}

static void missing_files_are_found_in_a_folder_that_was_read_whole(void **state) {
    const char *lines = "";
    for (int i = 0; i < 100; i++) {
        write_text(path_format("set/%d.mp4", i).text, "never decoded");
        lines = pool_format(scratch_pool(), "%sset/%d.mp4\n", lines, i);
    }
    assert_int_equal(symlink("0.mp4", "set/link.mp4") | symlink("gone", "set/dangling.mp4"), 0);
    write_text("a.txt", pool_format(scratch_pool(),
                                    "%sset/link.mp4\nset/dangling.mp4\n"
                                    "set/100.mp4\n",
                                    lines));
    dataset_refuses("video", "'path': 'a.txt'", "set/dangling.mp4 does not exist");
    open_dataset("video", "'path': 'a.txt', 'skip_missing': true");
    assert_int_equal(sample_count(), 101);
}

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* a huge page would be 30 bytes a sample */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(videos, enter, dataset_leave),
        cmocka_unit_test_setup_teardown(latents, enter, dataset_leave),
        cmocka_unit_test_setup_teardown(speech, enter, dataset_leave),
        DATASET_TEST(missing_files_are_found_in_a_folder_that_was_read_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
