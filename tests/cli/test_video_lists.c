/* Folders and manifests. A clip's length tells which file a sample came from. */
#include "test_video_fixture.h"

#define LAST_FRAME "\"frames\": 4, \"height\": 32, \"width\": 48, \"short_videos\": \"hold\""
#define MANIFEST "\"path\": \"lists/m\", " LAST_FRAME
#define ONE "../my clips/one a.y4m"
#define TWO "../my clips/caf\xc3\xa9.Y4M"

typedef struct Pair {
    const char *texts[2];
    int64_t labels[2];
} Pair;

static void write_two_clips(void) {
    assert_int_equal(mkdir("my clips", 0777) | mkdir("lists", 0777), 0);
    write_clip("lists/" ONE, 1);
    write_clip("lists/" TWO, 2);
}

static void assert_pair(const char *options, Pair expected) {
    const Sample *samples = take(4, options);
    int seen[2] = {0};
    for (int i = 0; i < 4; i++) {
        int file = frame_number(&samples[i], 3);
        assert_in_range(file, 0, 1);
        assert_string_equal(samples[i].text, expected.texts[file]);
        assert_int_equal(samples[i].label, expected.labels[file]);
        seen[file]++;
    }
    assert_int_equal(seen[0], 2);
}

static void a_folder_is_searched_with_its_captions(void **state) {
    write_two_clips();
    write_text("my clips/._one a.y4m", "a resource fork");
    assert_int_equal(symlink("..", "my clips/loop"), 0);
    assert_pair("\"path\": \".\", " LAST_FRAME, (Pair){{"", ""}, {-1, -1}});
    assert_null(strstr(last_messages, "._one"));
    write_text("my clips/one a.txt", "\xef\xbb\xbfthe first\r\n");
    write_text("lists/" TWO ".txt", "the second\n");
    assert_pair("\"path\": \".\", " LAST_FRAME, (Pair){{"the first", "the second"}, {-1, -1}});
}

static void every_form_of_manifest_is_read(void **state) {
    const Pair bare = {{"", ""}, {-1, -1}}, labels = {{"", ""}, {3, 10}};
    const Pair texts = {{"red, \"big\"", "caf\xc3\xa9"}, {-1, -1}};
    const struct {
        const char *text;
        Pair expected;
    } forms[] = {
        {ONE "\n" TWO "\n", bare},
        {"..\\my clips\\one a.y4m\r\"" TWO "\"\r", bare},
        {ONE " 3\n" TWO " 10\n", labels},
        {"\xef\xbb\xbf# clips\r\n" ONE " 3 \r\n\r\n" TWO "  10", labels},
        {"path label\n" ONE " 3\n" TWO " 10\n", labels},
        {ONE ",3\n" TWO ",10.0\n", labels},
        {ONE "\tred, \"big\"\n" TWO "\tcaf\xc3\xa9\n", texts},
        {ONE "\tred, \"big\"\n../my clips/caf\xe9.Y4M\tcaf\xe9\n", texts},
        {"video,text\r\n" ONE ",\"red, \"\"big\"\"\"\r\n" TWO ",caf\xc3\xa9\r\n,\r\n", texts},
        {"My export\n\nCaption;Id;File Name;Label\n\"two\nlines\";1;" ONE ";3\nb;2;" TWO ";10\n",
         {{"two\nlines", "b"}, {3, 10}}},
        {"\xef\xbb\xbf{\"video\": \"" ONE "\", \"text\": \"red, \\\"big\\\"\"}\r\n\r\n"
         "{\"text\": \"caf\\u00e9\", \"seconds\": 1, \"video\": \"" TWO "\"}",
         texts},
    };
    write_two_clips();
    for (int64_t i = 0; i < TH_COUNT(forms); i++) {
        write_text("lists/m", forms[i].text);
        assert_pair(MANIFEST, forms[i].expected);
    }
}

static void utf16_is_read(void **state) {
    write_two_clips();
    FILE *file = fopen("lists/m", "wb");
    assert_non_null(file);
    fputs("\xff\xfe", file);
    for (const char *latin = ONE " 3\r\n../my clips/caf\xe9.Y4M 10\r\n"; *latin; latin++)
        fwrite((char[]){*latin, 0}, 1, 2, file);
    assert_int_equal(fclose(file), 0);
    assert_pair(MANIFEST, (Pair){{"", ""}, {3, 10}});
}

static void a_bad_manifest_names_line_and_cause(void **state) {
    static const char *const faults[][2] = {
        {ONE " 3\n\n" TWO " cat\n", "lists/m: line 3: the label \"cat\""},
        {ONE " 3\n" TWO "\n", "lists/m: line 2: it has no label"},
        {ONE "\ngone.mp4\n", "lists/gone.mp4 does not exist"},
        {"video,text\n" ONE ",red, big\n", "lists/m: line 2: it has 3 columns"},
        {"video,text\n" ONE ",\"red\n", "lists/m: line 2: the quotes"},
        {"{\"video\": \"" ONE "\"}\n{\"video\": \n", "lists/m: line 2: "},
        {"{\"audio\": \"a.wav\"}\n", "lists/m: line 1: expected an object whose \"video\""},
        {"{\"video\": \"" ONE "\", \"text\": 5}\n", "line 1: \"text\" must be a string"},
        {"{\"video\": \"" ONE "\", \"frames\": [-1]}\n", "line 1: \"frames\" must list whole"},
        {"video,text\n", "the dataset is empty"},
    };
    write_two_clips();
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        write_text("lists/m", faults[i][0]);
        expect_refusal(MANIFEST, faults[i][1]);
    }
    expect_refusal("\"path\": \"lists\"", "the dataset is empty");
    expect_refusal("\"path\": \"nowhere\"", "nowhere: No such file");
}

static void a_path_without_an_ending_means_mp4(void **state) {
    write_clip("one a.mp4", 1);
    write_clip("two.mp4", 2);
    write_text("lists/m", "../one a 3\n../two 10\n");
    assert_pair(MANIFEST, (Pair){{"", ""}, {3, 10}});
}

static void what_is_left_out_is_said(void **state) {
    write_two_clips();
    write_text("lists/m", ONE " 3\ngone.mp4 4\n" TWO " 10\n");
    assert_pair(MANIFEST ", \"skip_missing\": true", (Pair){{"", ""}, {3, 10}});
    assert_contains(last_messages, "gone.mp4 does not exist");
    write_text("lists/m", "video,txet\n" ONE ",a\n" TWO ",b\n");
    assert_pair(MANIFEST, (Pair){{"", ""}, {-1, -1}});
    assert_contains(last_messages, "no field named text or label");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_folder_is_searched_with_its_captions),
        SCRATCH_TEST(every_form_of_manifest_is_read),
        SCRATCH_TEST(utf16_is_read),
        SCRATCH_TEST(a_bad_manifest_names_line_and_cause),
        SCRATCH_TEST(a_path_without_an_ending_means_mp4),
        SCRATCH_TEST(what_is_left_out_is_said),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
