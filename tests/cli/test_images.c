/* The images dataset: files, labels, IDX and crops. tests/interop checks its pixels. */
#include <archive.h>
#include <archive_entry.h>

#include "test_dataset_fixture.h"

#define SMALL "'height': 2, 'width': 2, "

/* A BMP whose red is x, green y and blue `mark`. Its width is a multiple of 4. */
static void write_image(const char *path, int height, int width, int mark) {
    enum { HEADER = 54 };
    int size = HEADER + height * width * 3;
    uint8_t header[HEADER] = {
        'B',           'M',       (uint8_t)size,         (uint8_t)(size >> 8),
        [10] = HEADER, [14] = 40, [18] = (uint8_t)width, [22] = (uint8_t)height,
        [26] = 1,      [28] = 24};
    uint8_t *bytes = memcpy(POOL_NEW(scratch_pool(), uint8_t, size), header, HEADER),
            *to = bytes + HEADER;
    for (int y = height - 1; y >= 0; y--)
        for (int x = 0; x < width; x++, to += 3)
            memcpy(to, (uint8_t[]){(uint8_t)mark, (uint8_t)y, (uint8_t)x}, 3);
    write_bytes(path, bytes, size);
}

/* As "mark:label" for each sample. */
static const char *marks_and_labels(void) {
    const char *text = "";
    for (int64_t i = 0; i < sample_count(); i++) {
        Sample sample = test_sample(i);
        assert_int_equal(sample.frames, 1);
        text = pool_format(scratch_pool(), "%s%s%d:%d", text, i ? " " : "", sample.pixels[2],
                           (int)sample.label);
    }
    return text;
}

static void assert_samples(const char *options, const char *expected) {
    open_dataset("images", options);
    assert_string_equal(marks_and_labels(), expected);
}

static void write_animals(void) {
    write_image("train/cat/a.bmp", 4, 4, 1);
    write_image("train/dog/big/b.PNG", 4, 4, 2);
    write_image("train/eel/c.jpg", 4, 4, 3);
    write_image("val/eel/d.bmp", 4, 4, 4);
}

static void folders_name_the_classes(void **state) {
    write_animals();
    write_text("train/cat/a.txt", "a cat\r\n");
    write_text("train/cat/._a.bmp", "a resource fork");
    assert_samples(SMALL "'path': 'train'", "1:0 2:1 3:2");
    assert_string_equal(fact("classes"), "3");
    assert_string_equal(fact("class_names"), "cat\ndog\neel");
    assert_string_equal(test_sample(0).text, "a cat");
    assert_samples(SMALL "'path': 'train', 'class_names': ['eel', 'fox', 'dog', 'cat']",
                   "1:3 2:2 3:0");
    assert_string_equal(fact("classes"), "4");
    assert_samples(SMALL "'path': 'train', 'labels': 'none'", "1:-1 2:-1 3:-1");
    assert_string_equal(fact("classes"), "(none)");
    assert_samples(SMALL "'path': 'val'", "4:-1");
    dataset_refuses("images", "'path': 'train', 'class_names': ['cat', 'dog']",
                    "\"eel\" of eel/c.jpg");
    dataset_refuses("images", "'path': 'val', 'class_names': ['eel', 'eel']", "\"eel\" twice");
    write_image("train/loose.bmp", 4, 4, 5);
    assert_samples(SMALL "'path': 'train'", "1:-1 2:-1 3:-1 5:-1");
    dataset_refuses("images", "'path': 'train', 'labels': 'folders'", "loose.bmp is in no folder");
}

static void validation_is_numbered_as_training_was(void **state) {
    write_animals();
    open_dataset("images", "'path': 'train'");
    open_next_dataset("images", SMALL "'path': 'val'");
    assert_string_equal(marks_and_labels(), "4:2");
    write_text("val.csv", "image,label\nval/eel/d.bmp,dog\n");
    open_next_dataset("images", SMALL "'path': 'val.csv'");
    assert_string_equal(marks_and_labels(), "4:1");
    write_image("val/fox/e.bmp", 4, 4, 5);
    assert_int_equal(try_next_dataset("images", "'path': 'val', 'labels': 'folders'"),
                     TH_BAD_INPUT);
    assert_contains(last_error.message, "\"fox\" of fox/e.bmp is not among the 3 of training");
    open_next_dataset("images", SMALL "'path': 'val'");
    assert_string_equal(marks_and_labels(), "4:-1 5:-1");
}

static void lists_give_numbers_names_or_folders(void **state) {
    write_animals();
    write_text("lists/numbers", "cat/a.bmp 7\neel/c.jpg 0\n");
    assert_samples(SMALL "'path': 'lists/numbers', 'root': 'train'", "1:7 3:0");
    assert_string_equal(fact("classes"), "8");
    assert_string_equal(fact("class_names"), "(none)");
    dataset_refuses("images", "'path': 'lists/numbers', 'root': 'train', 'class_names': ['a']",
                    "cat/a.bmp has the label 7");
    write_text("m", "{\"image\": \"train/cat/a.bmp\", \"label\": \"tabby cat\"}\n"
                    "{\"image\": \"val/eel/d.bmp\", \"label\": \"eel\"}\n");
    assert_samples(SMALL "'path': 'm'", "1:1 4:0");
    write_text("m", "val/eel/d.bmp -1\ntrain/cat/a.bmp -1\n");
    dataset_refuses("images", "'path': 'm'", "line 1: the label \"-1\"");
    assert_samples(SMALL "'path': 'm', 'labels': 'none'", "4:-1 1:-1");
    assert_samples(SMALL "'path': 'm', 'labels': 'folders'", "4:1 1:0");
    write_text("m", "path,label\ntrain/cat/a.bmp,1\nval/eel/d.bmp,eel\n");
    dataset_refuses("images", "'path': 'm'", "line 3: labels must all be numbers or all names");
    write_text("m", "path,label\ntrain/cat/a.bmp,1.2e+01\n");
    assert_samples(SMALL "'path': 'm'", "1:12");
}

#define COMPOSED "caf\xc3\xa9"
#define DECOMPOSED "cafe\xcc\x81"

static void accents_may_be_composed_or_not(void **state) {
    write_image("set/" DECOMPOSED "/a.bmp", 4, 4, 1);
    write_image("set/tea/" COMPOSED ".bmp", 4, 4, 2);
    write_text("m", "path,label\nset/" COMPOSED "/a.bmp," COMPOSED "\nset/tea/" DECOMPOSED
                    ".bmp," DECOMPOSED "\n");
    assert_samples(SMALL "'path': 'set'", "1:0 2:1");
    assert_string_equal(fact("class_names"), COMPOSED "\ntea");
    assert_samples(SMALL "'path': 'm', 'class_names': ['tea', '" DECOMPOSED "']", "1:1 2:1");
    write_image("set/Tea./b.bmp", 4, 4, 3);
    assert_contains(trainhost_ok("inspect set --plugin images").err, "are taken as two classes");
}

static void patterns_choose_files(void **state) {
    write_animals();
    assert_samples(SMALL "'path': 'train', 'labels': 'none', 'exclude': 'b.*'", "1:-1 3:-1");
    assert_samples(
        SMALL "'path': '.', 'labels': 'none', 'include': ['*/eel/*', 'a.*'], 'exclude': 'val/*'",
        "1:-1 3:-1");
    dataset_refuses("images", "'path': 'train', 'include': 'z*'",
                    "include and exclude leave no image");
}

static void write_gzipped(const char *path, const uint8_t *bytes, size_t count) {
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    assert_int_equal(archive_write_add_filter_gzip(archive) | archive_write_set_format_raw(archive),
                     0);
    assert_int_equal(archive_write_open_filename(archive, path), 0);
    assert_int_equal(archive_write_header(archive, entry), 0);
    assert_int_equal(archive_write_data(archive, bytes, count), count);
    archive_entry_free(entry);
    assert_int_equal(archive_write_free(archive), 0);
}

static const uint8_t idx_images[] = {0, 0, 8, 3, 0, 0, 0,  2,  0,  0,
                                     0, 1, 0, 0, 0, 2, 10, 20, 30, 40};
static const uint8_t idx_labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 9, 4};

static void idx_files_are_read_packed_or_not(void **state) {
    write_bytes("train-images-idx3-ubyte", idx_images, sizeof idx_images);
    write_gzipped("train-images-idx3-ubyte.gz", idx_images, sizeof idx_images);
    write_gzipped("train-labels-idx1-ubyte.gz", idx_labels, sizeof idx_labels);
    assert_samples("'height': 1, 'width': 2, 'path': '.'", "10:9 30:4");
    assert_memory_equal(test_sample(1).pixels, ((uint8_t[]){30, 30, 30, 40, 40, 40}), 6);
    assert_string_equal(fact("classes"), "10");
    assert_samples("'height': 2, 'width': 4, 'path': 'train-images-idx3-ubyte.gz'", "10:9 30:4");
    write_bytes("t10k-images.idx3-ubyte", idx_images, sizeof idx_images);
    dataset_refuses("images", "'path': '.'", "choose one with include");
    assert_samples("'height': 1, 'width': 2, 'path': '.', 'include': 't10k*'", "10:-1 30:-1");
}

static void bad_idx_files_are_refused(void **state) {
    static const struct {
        int at, value;
        const char *cause;
    } faults[] = {{0, 'P', "not an IDX file"}, {2, 13, "not unsigned bytes"},
                  {7, 3, "truncated"},         {7, 1, "holds more"},
                  {7, 0, "is empty"},          {8, 255, "limit of 8 GiB"}};
    const char *path = "a-images-idx3-ubyte", *options = "'path': 'a-images-idx3-ubyte'";
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        uint8_t *bytes = pool_copy(scratch_pool(), idx_images, sizeof idx_images, 1);
        bytes[faults[i].at] = (uint8_t)faults[i].value;
        write_bytes(path, bytes, sizeof idx_images);
        dataset_refuses("images", options, faults[i].cause);
        assert_contains(last_error.message, path);
    }
    write_gzipped(path, idx_images, sizeof idx_images);
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(truncate(path, info.st_size - 4), 0); /* all but the end of its trailer */
    dataset_refuses("images", options, "damaged");
    write_bytes(path, idx_images, sizeof idx_images);
    write_bytes("a-labels-idx1-ubyte", (uint8_t[]){0, 0, 8, 1, 0, 0, 0, 1, 9}, 9);
    dataset_refuses("images", options, "has 2 images, but its labels have the shape [1]");
}

static void bad_images_are_bad_samples(void **state) {
    write_text("set/a.jpg", "");
    write_text("set/b.jpg", "<html>Not found</html>");
    ffmpeg("-f lavfi -i testsrc=s=96x96 -frames:v 1 set/c.jpg -frames:v 1 set/d.png");
    open_dataset("images", "'path': 'set', 'cache_mb': 0");
    sample_is_bad(0, "a.jpg: the file is empty");
    sample_is_bad(1, "b.jpg: it is not an image");
    for (int i = 2; i < 4; i++) {
        const char *path = i == 2 ? "set/c.jpg" : "set/d.png";
        struct stat info;
        assert_int_equal(test_sample(i).height, 64);
        assert_int_equal(stat(path, &info), 0);
        assert_int_equal(truncate(path, info.st_size * 3 / 4), 0);
        sample_is_bad(i, "it is truncated");
    }
}

/* Where a crop of an image from `write_image` came from; it must have been enlarged. */
typedef struct Part {
    int top, left, height, width;
} Part;

static Part part_shown(Sample sample, int view) {
    const uint8_t *first = pixel(&sample, view, 0, 0),
                  *last = pixel(&sample, view, sample.height - 1, sample.width - 1);
    return (Part){first[1], first[0], last[1] - first[1] + 1, last[0] - first[0] + 1};
}

static void random_resized_crops_keep_to_their_bounds(void **state) {
    write_image("a.bmp", 60, 64, 0);
    open_dataset("images", "'path': 'a.bmp', 'crop': 'random_resized', 'crop_area': [0.2, 0.5], "
                           "'crop_aspect': [1, 2]");
    double shares = 0, logs = 0;
    int corners = 0;
    enum { DRAWS = 400 };
    for (uint64_t key = 0; key < DRAWS; key++) {
        Part part = part_shown(training_sample(0, key), 0);
        double share = part.height * part.width / (60.0 * 64),
               aspect = (double)part.width / part.height;
        assert_near(share, 0.35, 0.165); /* its sides are rounded */
        assert_near(aspect, 1.5, 0.55);
        shares += share;
        logs += log2(aspect);
        corners |= (part.top == 0) | (part.left == 0) << 1 | (part.top + part.height == 60) << 2 |
                   (part.left + part.width == 64) << 3;
    }
    assert_near(shares / DRAWS, 0.35, 0.015);
    assert_near(logs / DRAWS, 0.5, 0.045);
    assert_int_equal(corners, 15);
    Part central = part_shown(test_sample(0), 0);
    assert_memory_equal(&central, (&(Part){0, 2, 60, 60}), sizeof central);
}

static void a_crop_that_never_fits_takes_the_centre(void **state) {
    write_image("a.bmp", 8, 64, 0);
    open_dataset(
        "images",
        "'path': 'a.bmp', 'crop': 'random_resized', 'crop_area': [0.9, 1], 'crop_aspect': [1, 2]");
    Part part = part_shown(training_sample(0, 0), 0);
    assert_memory_equal(&part, (&(Part){0, 24, 8, 16}), sizeof part);
}

static void multi_scale_crops_pair_neighbouring_sides(void **state) {
    static const int sides[] = {40, 35, 30, 26};
    write_image("a.bmp", 40, 64, 0);
    open_dataset("images", "'path': 'a.bmp', 'crop': 'multi_scale'");
    unsigned pairs = 0, places = 0;
    for (uint64_t key = 0; key < 300; key++) {
        Part part = part_shown(training_sample(0, key), 0);
        int pair = 0;
        while (pair < 16 && (sides[pair / 4] != part.height || sides[pair % 4] != part.width))
            pair++;
        pairs |= 1u << pair;
        int down = (40 - part.height) / 4, across = (64 - part.width) / 4;
        assert_int_equal(part.left % across, 0);
        if (down > 0)
            places |= 1u << (part.top / down * 5 + part.left / across);
    }
    assert_int_equal(pairs, 0xce73);
    assert_int_equal(places, 0x1555555);
}

static void test_crops_run_along_the_long_side(void **state) {
    write_image("a.bmp", 31, 8, 0);
    open_dataset("images", "'path': 'a.bmp', 'height': 8, 'width': 8, 'test_crops': 3");
    Sample sample = read_views(0, 0, false, 3);
    for (int view = 0; view < 3; view++) {
        Part part = part_shown(sample, view);
        assert_memory_equal(&part, (&(Part){23 * view / 2, 0, 8, 8}), sizeof part);
    }
}

static void another_plugin_can_borrow_the_reader(void **state) {
    require_plugin("images");
    write_image("a.bmp", 4, 8, 7);
    const ThHost *host = &test_host.services;
    Batch batch = batch_new();
    EXPECT_OK(host->read_sample(host, "images", "a.bmp", "{\"height\": 4, \"width\": 4}",
                                &batch.handle, &error));
    assert_memory_equal(tensor_named(&batch, "video")->data, ((uint8_t[]){2, 0, 7, 3, 0, 7}), 6);
    assert_int_equal(host->read_sample(host, "images", "b.bmp", NULL, &batch.handle, &last_error),
                     TH_BAD_INPUT);
    assert_contains(last_error.message, "b.bmp");
    write_animals();
    EXPECT_OK(host->read_sample(host, "images", "train", NULL, &batch.handle, &error));
    assert_string_equal(fact("classes"), "(none)");
    batch_clear(&batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(folders_name_the_classes),
        DATASET_TEST(validation_is_numbered_as_training_was),
        DATASET_TEST(lists_give_numbers_names_or_folders),
        DATASET_TEST(accents_may_be_composed_or_not),
        DATASET_TEST(patterns_choose_files),
        DATASET_TEST(idx_files_are_read_packed_or_not),
        DATASET_TEST(bad_idx_files_are_refused),
        DATASET_TEST(bad_images_are_bad_samples),
        DATASET_TEST(random_resized_crops_keep_to_their_bounds),
        DATASET_TEST(a_crop_that_never_fits_takes_the_centre),
        DATASET_TEST(multi_scale_crops_pair_neighbouring_sides),
        DATASET_TEST(test_crops_run_along_the_long_side),
        DATASET_TEST(another_plugin_can_borrow_the_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
