/* WebDataset archives. A clip's length tells which member a sample came from. */
#include <archive.h>
#include <archive_entry.h>

#include "test_dataset_fixture.h"

#define LAST_FRAME "'frames': 4, 'height': 32, 'width': 48, 'short_videos': 'hold', "
#define LONG_FOLDER                                                                                \
    "a folder with a name that is far too long for the old header, which has room for 100 bytes "  \
    "and no more/"

/* The content is text, "<file" for that of a file, "=member" for a hard link, or ">path" for a
 * symbolic one. */
typedef struct Member {
    const char *name, *content;
} Member;

static void add_member(struct archive *archive, Member member) {
    char *bytes = NULL;
    int64_t size = strspn(member.content, "=>") ? 0 : (int64_t)strlen(member.content);
    if (member.content[0] == '<')
        EXPECT_OK(file_read_text(member.content + 1, 1 << 20, &bytes, &size, &error));
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, member.name);
    archive_entry_set_filetype(entry, member.content[0] == '>' ? AE_IFLNK : AE_IFREG);
    if (member.content[0] == '>')
        archive_entry_set_symlink(entry, member.content + 1);
    archive_entry_set_size(entry, size);
    if (member.content[0] == '=')
        archive_entry_set_hardlink(entry, member.content + 1);
    assert_true(archive_write_header(archive, entry) >= ARCHIVE_WARN);
    assert_int_equal(archive_write_data(archive, bytes ? bytes : member.content, (size_t)size),
                     size);
    archive_entry_free(entry);
    memory_free(bytes);
}

/* The ending .tgz compresses it. */
static void write_tar(const char *path, const char *format, const Member *members) {
    write_text(path, "");
    struct archive *archive = archive_write_new();
    assert_int_equal(archive_write_set_format_by_name(archive, format), 0);
    if (path_has_ending(path, ".tgz"))
        assert_int_equal(archive_write_add_filter_gzip(archive), 0);
    assert_int_equal(archive_write_open_filename(archive, path), 0);
    for (; members->name; members++)
        add_member(archive, *members);
    assert_int_equal(archive_write_free(archive), 0);
}

#define MEMBERS(...) ((const Member[]){__VA_ARGS__, {0}})

/* As "length:label:caption" for each sample. */
static void assert_samples(const char *options, const char *expected) {
    open_dataset("video", path_format(LAST_FRAME "%s", options).text);
    const char *text = "";
    for (int64_t i = 0; i < sample_count(); i++) {
        Sample sample = test_sample(i);
        assert_clip_colours(&sample);
        text = pool_format(scratch_pool(), "%s%s%d:%d:%s", text, i ? " " : "",
                           frame_number(&sample, 3) + 1, (int)sample.label, sample.text);
    }
    assert_string_equal(text, expected);
}

static void write_clips(void) {
    write_clip("1", 1);
    write_clip("2", 2);
    write_clip("3", 3);
}

static void every_dialect_and_order_is_read(void **state) {
    write_clips();
    ffmpeg("-i 3 -c:v mpeg4 -q:v 1 -f mp4 encoded"); /* its index is at its end */
    const Member *members =
        MEMBERS({"./" LONG_FOLDER "b.cls", "7\n"}, {"./._a.y4m", "a resource fork"},
                {"./a.y4m", "<1"}, {"./caf\xc3\xa9.front.MP4", "<encoded"},
                {"./" LONG_FOLDER "b.y4m", "<2"}, {"./a.txt", "\xef\xbb\xbfone\r\n"},
                {"./a.cls", "0"}, {"./a.json", "{}"}, {"./caf\xc3\xa9.txt", "three"},
                {"./caf\xc3\xa9.cls", "=./a.cls"}, {"./" LONG_FOLDER "b.TXT", "two"},
                {"./d.y4m", "=./a.y4m"}, {"./d.txt", ""}, {"./d.cls", "1"});
    static const char *const formats[] = {"gnutar", "pax"};
    for (int64_t i = 0; i < TH_COUNT(formats); i++) {
        write_tar("a,b: c.tar", formats[i], members);
        assert_samples("'path': 'a,b: c.tar'", "2:7:two 1:0:one 3:0:three 1:1:");
    }
}

static void joined_archives_links_and_windows_captions_are_read(void **state) {
    write_clips();
    write_tar("a.tar", "gnutar", MEMBERS({"../x/a.y4m", "<1"}, {"../x/a.txt", "caf\xe9\r\n"}));
    write_tar("b.tar", "pax",
              MEMBERS({"y/b.y4m", ">../x/a.y4m"}, {"y/b.txt", "two"}, {"y/c.y4m", ">/c.y4m"}));
    char *bytes;
    int64_t size;
    EXPECT_OK(file_read_text("b.tar", 1 << 20, &bytes, &size, &error));
    FILE *joined = fopen("a.tar", "ab");
    assert_true(joined && fwrite(bytes, (size_t)size, 1, joined) == 1 && fclose(joined) == 0);
    memory_free(bytes);
    assert_samples("'path': 'a.tar'", "1:-1:caf\xc3\xa9 1:-1:two");
    assert_contains(trainhost_ok("inspect a.tar").err, "left out: 1, such as y/c.y4m");
}

static void a_folder_of_shards_is_one_dataset(void **state) {
    write_clips();
    write_tar("set/train-0.tar", "ustar", MEMBERS({"a.y4m", "<1"}, {"a.cls", "owl"}));
    write_tar("set/train-1.tar", "ustar",
              MEMBERS({"a.y4m", "<2"}, {"a.cls", "cat"}, {"b.y4m", "<1"}));
    write_tar("set/val-0.tar", "ustar", MEMBERS({"x/cow/c.y4m", "<3"}, {"x/cow/c.cls", "owl"}));
    assert_samples("'path': 'set'", "1:1: 2:0: 3:1:");
    assert_string_equal(fact("class_names"), "cat\nowl");
    assert_samples("'path': 'set', 'include': 'train-*', 'labels': 'none'", "1:-1: 2:-1: 1:-1:");
    assert_samples("'path': 'set', 'exclude': 'train-*', 'labels': 'folders'", "3:0:");
    assert_string_equal(fact("class_names"), "cow");
    dataset_refuses("video", "'path': 'set/train-{0..1}.tar'",
                    "name the folder, and choose with include");
    write_tar("set/z.tar", "ustar", MEMBERS({"z.y4m", "<1"}));
    dataset_refuses("video", "'path': 'set'", "a.y4m and z.y4m are not labelled alike");
    write_clip("set/unpacked.y4m", 2);
    assert_samples("'path': 'set'", "2:-1:");
}

static void a_cut_archive_gives_its_whole_samples(void **state) {
    write_clips();
    /* Each clip's member takes 11 blocks, and each caption's 2. */
    for (int blocks = 24; blocks > 12; blocks--) {
        write_tar("a.tar", "ustar",
                  MEMBERS({"a.y4m", "<1"}, {"a.txt", "one"}, {"b.y4m", "<1"}, {"b.txt", "two"}));
        assert_int_equal(truncate("a.tar", (off_t)blocks * 512 + (off_t)(blocks % 2) * 100), 0);
        assert_samples("'path': 'a.tar'", "1:-1:one");
        assert_contains(trainhost_ok("inspect a.tar --plugin video").err, "a.tar is truncated");
    }
}

static void faults_name_archive_and_member(void **state) {
    write_clips();
    write_tar("a.tar", "pax", MEMBERS({"a.mp4", ""}, {"b.mp4", "no video"}, {"c.y4m", "<1"}));
    open_dataset("video", "'path': 'a.tar'");
    sample_is_bad(0, "a.tar: a.mp4: the file is empty");
    sample_is_bad(1, "a.tar: b.mp4: it is truncated, damaged or not a video");
    write_tar("a.tar", "pax", MEMBERS({"a.y4m", "<1"}, {"a.cls", "1.5"}));
    dataset_refuses("video", "'path': 'a.tar'", "a.tar: a.y4m: the label \"1.5\"");
    write_tar("a.tar", "pax", MEMBERS({"a.y4m", "<1"}, {"a.txt", "\xef\xf2\xe8\xf6\xe0"}));
    dataset_refuses("video", "'path': 'a.tar'", "a.txt: line 1: it is not text in UTF-8");
    write_tar("a.tar", "pax", MEMBERS({"a.y4m", "<1"}, {"./a.y4m", "<2"}));
    dataset_refuses("video", "'path': 'a.tar'", "two members named a.y4m");
    write_tar("a.tgz", "pax", MEMBERS({"a.y4m", "<1"}));
    dataset_refuses("video", "'path': 'a.tgz'",
                    "a.tgz: it is not a plain tar; if it is compressed");
}

static void images_are_read_from_archives_too(void **state) {
    write_clips();
    ffmpeg("-i 1 a.png");
    write_tar("a.tar", "pax", MEMBERS({"a.txt", "one"}, {"a.png", "<a.png"}, {"a.y4m", "<2"}));
    open_dataset("images", "'path': 'a.tar'");
    assert_int_equal(sample_count(), 1);
    Sample sample = test_sample(0);
    assert_clip_colours(&sample);
    assert_string_equal(sample.text, "one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(every_dialect_and_order_is_read),
        DATASET_TEST(joined_archives_links_and_windows_captions_are_read),
        DATASET_TEST(a_folder_of_shards_is_one_dataset),
        DATASET_TEST(a_cut_archive_gives_its_whole_samples),
        DATASET_TEST(faults_name_archive_and_member),
        DATASET_TEST(images_are_read_from_archives_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
