/* `inspect` and `data --check`. */
#include "formats/json.h"
#include "test_video_fixture.h"

static json_t *loaded; /* a list of all that a test has parsed */

static int enter(void **state) {
    loaded = json_array();
    return scratch_enter(state);
}

static int leave(void **state) {
    json_decref(loaded);
    return scratch_leave(state);
}

#define JSON_TEST(test) cmocka_unit_test_setup_teardown(test, enter, leave)

static json_t *parse(const char *text) {
    json_t *value = json_loads(text, 0, NULL);
    if (json_array_append_new(loaded, value) != 0)
        fail_because("not JSON: %s", text);
    return value;
}

static void assert_same_key(const json_t *actual, const json_t *expected, const char *key) {
    const json_t *ours = json_object_get(actual, key), *theirs = json_object_get(expected, key);
    if (!json_equal(ours, theirs))
        fail_because("%s is %s, not %s", key, ours ? json_brief(ours).text : "missing",
                     json_brief(theirs).text);
}

static Sample written_frames(void) {
    const ThArray *video = tensor_named(read_tensors("seen.safetensors"), "video");
    assert_true(video->dtype == TH_U8 && video->shape.rank == 4 && video->shape.dims[3] == 3);
    return (Sample){video->shape.dims[0], video->shape.dims[1], video->shape.dims[2], video->data};
}

static void frames_keep_the_size_of_the_first(void **state) {
    require_plugin("video");
    write_clip("a.y4m", 2);
    ffmpeg("-i a.y4m -c:v mjpeg -q:v 1 large.nut");
    ffmpeg("-i a.y4m -s 16x24 -c:v mjpeg -q:v 1 small.nut");
    write_text("parts", "file large.nut\nfile small.nut\n");
    ffmpeg("-f concat -i parts -c copy changing.mkv");
    assert_near(
        printed_number(trainhost_ok("inspect changing.mkv --out seen.safetensors"), "frames"), 4,
        0);
    Sample sample = written_frames();
    assert_true(sample.height == CLIP_HEIGHT && sample.width == CLIP_WIDTH);
    assert_colour(quarter(&sample, 3, 1), GREEN);
    assert_int_equal(frame_number(&sample, 3), 1);
}

static void the_plugin_is_chosen_or_asked_for(void **state) {
    require_plugin("video");
    write_clip("a.y4m", 1);
    write_text("a.txt", "a caption");
    write_text("b.png", "");
    write_text("videos", "a.y4m 2\n");
    write_text("both", "a.y4m\nb.png\n");
    assert_string_equal(trainhost_ok("inspect videos").out,
                        "{\"plugin\": \"video\", \"count\": 1, \"classes\": 3, \"entries\": "
                        "[{\"path\": \"a.y4m\", \"label\": 2}]}\n");
    assert_contains(trainhost_ok("inspect . --plugin video").out,
                    "{\"path\": \"a.y4m\", \"text\": \"a caption\"}");
    assert_contains(trainhost_ok("inspect both --plugin images --set dataset.exclude=a.*").out,
                    "\"count\": 1");
    trainhost_refuses("may read it; name one with --plugin", "inspect both");
    trainhost_refuses("b.png: the file is empty", "inspect b.png");
    write_text("own.safetensors", "");
    trainhost_refuses("would replace the input", "inspect own.safetensors --out own.safetensors");
    trainhost_refuses("gone.mp4 does not exist", "inspect gone.mp4");
    trainhost_refuses("inspect takes one file", "inspect");
    trainhost_refuses("no content of its own for --out", "inspect videos --out a.safetensors");
    trainhost_refuses("the dataset shapes cannot inspect", "inspect videos --plugin shapes");
}

static void a_check_counts_all_and_names_each_bad_file(void **state) {
    write_text("set/a empty.mp4", "");
    write_clip("set/b.y4m", 12);
    write_clip("set/c.y4m", 2);
    write_clip("set/d.y4m", 22);
    write_config("\"path\": \"set\", \"frames\": 4, \"clips_per_video\": 2");
    Outcome outcome = trainhost("data --config run.json --check --threads 3");
    assert_int_equal(outcome.status, 2);
    json_t *report = parse(outcome.out), *bad = json_object_get(report, "bad_files");
    json_t *expected =
        parse("{\"files\": 4, \"samples\": 8, \"bad_samples\": 4, "
              "\"frames\": {\"least\": 2, \"mean\": 12, \"most\": 22, \"total\": 36}}");
    assert_same_key(report, expected, "files");
    assert_same_key(report, expected, "samples");
    assert_same_key(report, expected, "bad_samples");
    assert_same_key(json_object_get(report, "per_file"), expected, "frames");
    assert_contains(outcome.out, "\"least\": 0.166666667, \"mean\": 1");
    assert_int_equal(json_array_size(bad), 2);
    assert_contains(json_string_value(json_array_get(bad, 0)), "a empty.mp4: the file is empty");
    assert_contains(json_string_value(json_array_get(bad, 1)), "c.y4m: it is too short");
    assert_contains(outcome.err, "4 of 4 files, 2 bad");
    trainhost_ok("data --config run.json --check --set dataset.include=[bd].y4m");
}

static void a_check_takes_any_dataset_and_its_validation(void **state) {
    write_text("run.json", "{\"dataset\": {\"plugin\": \"numbers\", \"per_origin\": 3}, "
                           "\"validation\": {\"dataset\": {\"bad\": [1, 2]}}}");
    Outcome outcome = trainhost("data --config run.json --check");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.out, "{\"files\": 2, \"samples\": 4, \"bad_samples\": 0");
    assert_contains(outcome.out, "\"smallest\": \"[2,1]\", \"largest\": \"[2,4]\"");
    assert_contains(outcome.out, "\"bad_samples\": 2, \"bad_files\": [\"sample 1 is unreadable\"]");
    trainhost_refuses("data needs --output DIR, or --check", "data --config run.json");
    trainhost_refuses("leave out --output", "data --config run.json --check --output out");
}

static void a_check_names_the_files_that_give_no_sample(void **state) {
    require_plugin("eeg");
    require_plugin("speech");
    write_clip("a.y4m", 16);
    write_text("clips", "gone.mp4\na.y4m\nlost.mp4\n");
    write_text("set/a.csv", "Cz\n1.5\n-2\n3\n");
    write_text("set/b.csv", "Cz\n1.5\n");
    write_text("set/c.edf", "");
    write_text("set/d.npy", "no array");
    ffmpeg("-f lavfi -i sine=d=1 a.wav -t 0.01 b.wav");
    write_text("said", "{\"audio\": \"a.wav\", \"text\": \"a\"}\n{\"audio\": \"b.wav\", \"text\": "
                       "\"a\"}\n{\"audio\": \"c.wav\", \"text\": \"a\"}\n");
    static const char *const cases[][4] = {
        {"video --set dataset.path=clips", "clips: line 1: ", "lost.mp4 does not exist\"]",
         "\"left_out\": []"},
        {"eeg --set dataset.path=set --set dataset.length=2", "c.edf: it is empty", "d.npy",
         "b.csv"},
        {"speech --set dataset.path=said", "line 3: c.wav does not exist\"]", "\"left_out\": [",
         "b.wav: the audio is too short"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        Outcome outcome = trainhost("data --check --plugin %s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_near(printed_number(outcome, "samples"), 1, 0);
        for (int j = 1; j < 4; j++)
            assert_contains(outcome.out, cases[i][j]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JSON_TEST(frames_keep_the_size_of_the_first),
        JSON_TEST(the_plugin_is_chosen_or_asked_for),
        JSON_TEST(a_check_counts_all_and_names_each_bad_file),
        JSON_TEST(a_check_takes_any_dataset_and_its_validation),
        JSON_TEST(a_check_names_the_files_that_give_no_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
