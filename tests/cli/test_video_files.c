/* Containers, codecs and the traits of real files. */
#include <jansson.h>
#include <limits.h>

#include "support/files.h"
#include "test_video_fixture.h"

static const Sample *take_from(int count, const char *path, int frames, int height, int width) {
    char options[PATH_MAX + 256];
    snprintf(options, sizeof options,
             "\"path\": \"%s\", \"frames\": %d, \"height\": %d, \"width\": %d, \"cache_mb\": 0, "
             "\"clips_per_video\": %d, \"clip_start\": \"centre\"",
             path, frames, height, width, count);
    return take(count, options);
}

static void expect_file_refused(const char *path, int frames, const char *words) {
    char options[PATH_MAX + 64];
    snprintf(options, sizeof options, "\"path\": \"%s\", \"frames\": %d", path, frames);
    expect_refusal(options, words);
    assert_contains(last_messages, path);
}

static void every_frame_is_found_by_seeking(void **state) {
    static const char *const encodings[] = {
        "-c:v mpeg4 -q:v 1 -g 6 -bf 2 b.mp4",
        "-c:v mpeg4 -q:v 1 -g 6 -bf 2 b.avi",
        "-c:v mpeg2video -q:v 1 -g 6 -bf 2 -output_ts_offset 11 b.ts",
        "-f lavfi -i sine=d=2 -map 1 -map 0 -c:a pcm_s16le -c:v mpeg4 -q:v 1 -g 6 sound_first.mkv",
        "-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv444p10 -c:v ffv1 709.mkv",
        "-vf scale=out_range=pc -color_range pc -c:v ffv1 full_range.mkv",
        "-pix_fmt gbrp16le -colorspace rgb -c:v ffv1 deep_rgb.mkv",
    };
    write_clip("a.y4m", 24);
    for (int64_t i = 0; i < TH_COUNT(encodings); i++) {
        ffmpeg(pool_format(scratch_pool(), "-i a.y4m %s", encodings[i]));
        const Sample *samples = take_from(24, strrchr(encodings[i], ' ') + 1, 1, 32, 48);
        unsigned seen = 0;
        for (int clip = 0; clip < 24; clip++) {
            assert_clip_colours(&samples[clip]);
            seen |= 1u << frame_number(&samples[clip], 0);
        }
        assert_int_equal(seen, (1u << 24) - 1);
    }
}

static Sample all_frames(const char *path, const char *plugin) {
    require_plugin(plugin);
    last_messages = trainhost_ok("inspect %s --plugin %s --out seen.safetensors", path, plugin).err;
    const ThArray *video = tensor_named(read_tensors("seen.safetensors"), "video");
    return (Sample){video->shape.dims[0], video->shape.dims[1], video->shape.dims[2], video->data};
}

static void every_turn_and_mirror_is_undone(void **state) {
    /* A display matrix's a, b, c and d; and the stored quarter that it shows at the top left. */
    static const int turns[][5] = {{0, 1, -1, 0, 2}, {-1, 0, 0, -1, 3}, {0, -1, 1, 0, 1},
                                   {-1, 0, 0, 1, 1}, {1, 0, 0, -1, 2},  {0, 1, 1, 0, 0},
                                   {0, -1, -1, 0, 3}};
    static const int offsets[] = {44, 48, 56, 60};
    const int *colours[] = {RED, GREEN, BLUE, GREY(0)};
    write_clip("a.y4m", 1);
    ffmpeg("-i a.y4m -c:v mpeg4 -q:v 1 a.mp4");
    char *bytes;
    int64_t size;
    EXPECT_OK(file_read_text("a.mp4", 1 << 20, &bytes, &size, &error));
    char *header = memmem(bytes, (size_t)size, "tkhd", 4);
    for (int64_t i = 0; i < TH_COUNT(turns); i++) {
        for (int j = 0; j < 4; j++)
            memcpy(header + offsets[j], (char[]){turns[i][j] < 0 ? -1 : 0, (char)turns[i][j]}, 2);
        EXPECT_OK(file_write("no_ending", bytes, size, &error));
        Sample sample = all_frames("no_ending", "video");
        assert_int_equal(sample.height, turns[i][0] ? CLIP_HEIGHT : CLIP_WIDTH);
        assert_colour(quarter(&sample, 0, 0), colours[turns[i][4]]);
    }
    memory_free(bytes);
}

static void a_cut_file_gives_its_whole_frames_with_a_warning(void **state) {
    write_clip("a.y4m", 24);
    ffmpeg("-i a.y4m -c:v ffv1 a.mkv -c:v mpeg4 -q:v 1 -g 6 -movflags frag_keyframe+empty_moov "
           "a.mp4 a.gif");
    ffmpeg("-i a.y4m -vf noise=alls=6:allf=t,scale=192:128 -c:v mpeg2video -q:v 1 -g 6 -bf 2 a.ts");
    for (const char *const *name = (const char *[]){"a.mkv", "a.mp4", "a.gif", "a.ts", NULL}; *name;
         name++) {
        assert_int_equal(all_frames(*name, "video").frames, 24);
        assert_string_equal(last_messages, "");
        struct stat info;
        assert_int_equal(stat(*name, &info), 0);
        assert_int_equal(truncate(*name, info.st_size * 9 / 10 / 188 * 188), 0);
        Sample sample = all_frames(*name, "video");
        assert_in_range(sample.frames, 12, 23);
        assert_contains(last_messages, "it is truncated");
    }
}

static void tiff_and_ppm_are_images_too(void **state) {
    write_clip("a.y4m", 1);
    ffmpeg("-i a.y4m -pix_fmt rgb24 a.tif -pix_fmt rgb48be a.ppm");
    for (const char *const *name = (const char *[]){"a.tif", "a.ppm", NULL}; *name; name++) {
        Sample sample = all_frames(*name, "images");
        assert_clip_colours(&sample);
    }
    assert_near(printed_number(trainhost_ok("inspect . --plugin images"), "count"), 2, 0);
}

static void pixels_are_made_square(void **state) {
    write_clip("a.y4m", 1);
    /* Shown 96 by 32, and red in its left quarter alone: a square crop has no red. */
    ffmpeg("-i a.y4m -vf crop=32:32:16:0,setsar=3 -c:v ffv1 wide.mkv");
    const Sample *sample = take_from(1, "wide.mkv", 1, 32, 96);
    assert_colour(pixel(sample, 0, 10, 16), RED);
    assert_colour(pixel(sample, 0, 10, 32), GREEN);
    assert_colour(pixel(take_from(1, "wide.mkv", 1, 32, 32), 0, 10, 2), GREEN);
}

static void cover_art_is_not_a_video(void **state) {
    write_clip("a.y4m", 1);
    ffmpeg("-f lavfi -i sine=d=1 -i a.y4m -map 0 -map 1 -c:v mjpeg -disposition:v attached_pic "
           "song.mp4");
    expect_file_refused("song.mp4", 1, "no video stream");
}

static void bad_files_are_named(void **state) {
    write_text("empty.mp4", "");
    expect_file_refused("empty.mp4", 1, "the file is empty");
    write_text("page.mp4", "<html>Not found</html>");
    expect_file_refused("page.mp4", 1, "not a video");
    assert_null(strstr(last_messages, " @ 0x")); /* as in FFmpeg's own lines */
    write_clip("a.y4m", 4);
    write_text("playlist.mp4", "ffconcat version 1.0\nfile a.y4m\n");
    expect_file_refused("playlist.mp4", 1, "playlists");
}

static int number_of(const json_t *entry, const char *key) {
    return (int)json_integer_value(json_object_get(entry, key));
}

static void assert_quadrants(const Sample *sample, const json_t *colours) {
    for (int quadrant = 0; quadrant < 4; quadrant++) {
        int rgb[3];
        assert_int_equal(json_unpack(json_array_get(colours, (size_t)quadrant), "[iii]", &rgb[0],
                                     &rgb[1], &rgb[2]),
                         0);
        assert_colour(quarter(sample, 0, quadrant), rgb);
    }
}

/* Through a manifest, so that each frame is reached as a clip in mid-video would be. */
static void check_awkward_video(const char *path, const json_t *entry) {
    const char *number;
    json_t *colours;
    char text[PATH_MAX + 64];
    json_object_foreach(json_object_get(entry, "quadrant_rgb"), number, colours) {
        snprintf(text, sizeof text, "{\"video\": \"%s\", \"frames\": [%s]}", path, number);
        write_text("m.jsonl", text);
        assert_quadrants(
            take_from(1, "m.jsonl", 1, number_of(entry, "height"), number_of(entry, "width")),
            colours);
        assert_int_equal(!strstr(last_messages, "truncated"), !json_object_get(entry, "warn"));
    }
    snprintf(text, sizeof text, "too short: %d frames", number_of(entry, "frames"));
    expect_file_refused(path, number_of(entry, "frames") + 1, text);
}

static void check_awkward_error(const char *path, const json_t *entry) {
    expect_file_refused(path, 1, path);
    const char *cause = strstr(last_messages, path) + strlen(path);
    const json_t *words = json_object_get(entry, "message_any");
    for (size_t i = 0; i < json_array_size(words); i++)
        if (strstr(cause, json_string_value(json_array_get(words, i))))
            return;
    fail_because("the cause is not given: %s", last_messages);
}

static void awkward_videos_give_the_expected_values(void **state) {
    require_plugin("video");
    const char *folder =
        realpath(shared_path("data/awkward").text, POOL_NEW(scratch_pool(), char, PATH_MAX));
    json_t *expected = json_load_file(shared_path("data/awkward/expected.json").text, 0, NULL),
           *entry;
    const char *name;
    int checked = 0;
    json_object_foreach(json_object_get(expected, "files"), name, entry) {
        if (strncmp(name, "video/", 6) != 0)
            continue;
        const char *path = pool_format(scratch_pool(), "%s/%s", folder, name);
        if (json_object_get(entry, "frames"))
            check_awkward_video(path, entry);
        else
            check_awkward_error(path, entry);
        checked++;
    }
    json_decref(expected);
    assert_true(checked >= 16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_frame_is_found_by_seeking),
        SCRATCH_TEST(every_turn_and_mirror_is_undone),
        SCRATCH_TEST(a_cut_file_gives_its_whole_frames_with_a_warning),
        SCRATCH_TEST(tiff_and_ppm_are_images_too),
        SCRATCH_TEST(pixels_are_made_square),
        SCRATCH_TEST(cover_art_is_not_a_video),
        SCRATCH_TEST(bad_files_are_named),
        SCRATCH_TEST(awkward_videos_give_the_expected_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
