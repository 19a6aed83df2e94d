/* The files of the media plugin, read back. No command writes a clip without a model, so the tests
 * of GIF and MP4 call the plugin themselves. */
#include <dlfcn.h>

#include <trainhost/media.h>

#include "test_video_fixture.h"

static ThStatus write_frames(const char *path, int frames, int height, int width, ThError *error) {
    require_plugin("ffmpeg");
    void *library = dlopen(TEST_PLUGIN_DIR "/ffmpeg.so", RTLD_NOW);
    if (!library)
        fail_because("%s", dlerror());
    const ThPlugin *plugin = ((ThEntry)dlsym(library, TH_ENTRY_NAME))();
    ThArray clip = {NULL, TH_U8, TH_SHAPE(frames, height, width, 3)};
    uint8_t *at = clip.data = POOL_NEW(scratch_pool(), uint8_t, th_array_bytes(&clip));
    for (int frame = 0; frame < frames; frame++)
        for (int i = 0; i < height * width * 3; i++)
            *at++ = (uint8_t)clip_level(frame, i / 3 / width, i / 3 % width, i % 3);
    void *self = pool_allocate(scratch_pool(), 1, plugin->options.struct_size);
    return ((const ThMedia *)plugin->table)->write_clip(self, path, &clip, 10, error);
}

/* Six frames at 10 a second, read at 20: each comes twice if the timing is right. */
static const Sample *assert_round_trip(const char *path, int height, int width) {
    const Sample *sample = take(
        1,
        pool_format(scratch_pool(),
                    "\"path\": \"%s\", \"frames\": 12, \"fps\": 20, \"height\": %d, \"width\": %d",
                    path, height, width));
    assert_clip_colours(sample);
    for (int frame = 0; frame < 12; frame++)
        assert_int_equal(frame_number(sample, frame), frame / 2);
    return sample;
}

static const char *find_bytes(const char *path, const char *text, const char *part, size_t size) {
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    const char *found = memmem(text, (size_t)info.st_size, part, size);
    assert_non_null(found);
    return found;
}

static void a_gif_loops_and_keeps_its_colours(void **state) {
    EXPECT_OK(write_frames("a.gif", 6, 31, 47, &error));
    const Sample *sample = assert_round_trip("a.gif", 31, 47);
    assert_memory_equal(quarter(sample, 0, 0), ((uint8_t[]){200, 40, 40}), 3);
    find_bytes("a.gif", read_text("a.gif"), "NETSCAPE2.0\3\1\0\0", 15);
}

static void an_mp4_of_odd_size_repeats_its_edge(void **state) {
    EXPECT_OK(write_frames("a.mp4", 6, 31, 47, &error));
    const Sample *sample = assert_round_trip("a.mp4", 32, 48);
    assert_colour(pixel(sample, 0, 4, 47), GREEN);
    assert_colour(pixel(sample, 0, 31, 4), BLUE);
    const char *bytes = read_text("a.mp4");
    assert_true(find_bytes("a.mp4", bytes, "moov", 4) < find_bytes("a.mp4", bytes, "mdat", 4));
}

static void a_png_is_lossless(void **state) {
    require_plugin("ffmpeg");
    write_clip("a.y4m", 1);
    const Sample *sample =
        take(1, "\"path\": \"a.y4m\", \"frames\": 1, \"height\": 21, \"width\": 33");
    ffmpeg("-i out/000-video.png -pix_fmt rgb24 -f rawvideo pixels");
    assert_memory_equal(read_text("pixels"), sample->pixels, (size_t)21 * 33 * 3);
}

static void a_failure_leaves_no_file(void **state) {
    ThError error;
    assert_int_equal(write_frames("a.png", 2, 8, 8, &error), TH_BAD_INPUT);
    assert_contains(error.message, "a.png: a .png file holds one frame");
    assert_int_equal(write_frames("a.avi", 2, 8, 8, &error), TH_BAD_INPUT);
    assert_contains(error.message, ".gif, .mp4 or .png");
    assert_int_equal(write_frames("nowhere/a.gif", 2, 8, 8, &error), TH_FAILED);
    assert_contains(error.message, "nowhere/a.gif: No such file");
    assert_false(path_exists("a.png") || path_exists("a.png.partial") || path_exists("a.avi"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_gif_loops_and_keeps_its_colours),
        SCRATCH_TEST(an_mp4_of_odd_size_repeats_its_edge),
        SCRATCH_TEST(a_png_is_lossless),
        SCRATCH_TEST(a_failure_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
