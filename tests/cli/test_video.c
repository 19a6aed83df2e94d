/* Which frames and pixels the video dataset takes. */
#include "test_video_fixture.h"

#define WHOLE "\"height\": 32, \"width\": 48, "
#define CLIP "\"path\": \"a.y4m\", "

static void assert_frames(const Sample *sample, const int *expected, int64_t count) {
    assert_int_equal(sample->frames, count);
    for (int frame = 0; frame < count; frame++)
        assert_int_equal(frame_number(sample, frame), expected[frame]);
}

#define ASSERT_FRAMES(sample, ...)                                                                 \
    assert_frames(sample, (int[]){__VA_ARGS__}, TH_COUNT(((int[]){__VA_ARGS__})))

static void stride_skips_frames(void **state) {
    write_clip("a.y4m", 24);
    const Sample *sample =
        take(1, CLIP WHOLE "\"frames\": 3, \"stride\": 4, \"clip_start\": \"centre\"");
    ASSERT_FRAMES(sample, 7, 11, 15);
    assert_clip_colours(sample);
    assert_string_equal(sample->text, "");
    assert_int_equal(sample->label, -1);
}

static void fps_goes_by_time(void **state) {
    write_clip("a.y4m", 24);
    ASSERT_FRAMES(take(1, CLIP WHOLE "\"frames\": 4, \"fps\": 8, \"clip_start\": \"first\""), 0, 1,
                  3, 4);
    ASSERT_FRAMES(take(1, CLIP WHOLE "\"frames\": 4, \"fps\": 24, \"clip_start\": \"first\""), 0, 0,
                  1, 1);
    ffmpeg("-i a.y4m -vf setpts='if(lt(N,12),N,12+3*(N-12))' -vsync vfr -c:v ffv1 slowing.mkv");
    ASSERT_FRAMES(take(1, "\"path\": \"slowing.mkv\", " WHOLE
                          "\"frames\": 5, \"fps\": 2, \"clip_start\": \"first\""),
                  0, 6, 12, 14, 16);
}

static void clips_of_one_video_share_it_out(void **state) {
    write_clip("a.y4m", 24);
    const Sample *samples =
        take(3, CLIP WHOLE "\"frames\": 4, \"clips_per_video\": 3, \"clip_start\": \"first\"");
    unsigned starts = 0;
    for (int i = 0; i < 3; i++)
        starts |= 1u << frame_number(&samples[i], 0);
    assert_int_equal(starts, 1u << 0 | 1u << 7 | 1u << 14);
}

static void random_starts_reach_both_ends(void **state) {
    write_clip("a.y4m", 6);
    const Sample *samples = take(40, CLIP WHOLE "\"frames\": 2, \"stride\": 3");
    unsigned starts = 0;
    for (int i = 0; i < 40; i++) {
        starts |= 1u << frame_number(&samples[i], 0);
        assert_int_equal(frame_number(&samples[i], 1), frame_number(&samples[i], 0) + 3);
    }
    assert_int_equal(starts, 7);
}

static void short_videos_are_skipped_held_or_looped(void **state) {
    write_clip("a.y4m", 3);
    expect_refusal(CLIP "\"frames\": 4", "a.y4m: it is too short: 3 frames, fewer than the 4");
    ASSERT_FRAMES(take(1, CLIP WHOLE "\"frames\": 5, \"short_videos\": \"hold\""), 0, 1, 2, 2, 2);
    ASSERT_FRAMES(take(1, CLIP WHOLE "\"frames\": 5, \"short_videos\": \"loop\""), 0, 1, 2, 0, 1);
}

static void a_manifest_chooses_frames(void **state) {
    write_clip("a.y4m", 12);
    write_text("m.jsonl", "{\"video\": \"a.y4m\", \"frames\": [9, 2, 5]}\n");
    ASSERT_FRAMES(take(1, "\"path\": \"m.jsonl\", " WHOLE "\"frames\": 3"), 9, 2, 5);
    write_text("m.jsonl", "{\"video\": \"a.y4m\", \"frames\": [11, 12]}\n");
    expect_refusal("\"path\": \"m.jsonl\", \"frames\": 2", "frame 12, but it has only 12 frames");
}

/* How many pixels of the first frame's top row are nearer to red than to green. */
static int red_width(const Sample *sample) {
    int count = 0;
    for (int x = 0; x < sample->width; x++)
        count += pixel(sample, 0, 0, x)[0] > pixel(sample, 0, 0, x)[1];
    return count;
}

static void frames_are_scaled_to_cover_and_cropped(void **state) {
    write_clip("a.y4m", 2);
    const Sample *samples = take(1, CLIP "\"frames\": 2, \"height\": 16, \"width\": 16");
    assert_clip_colours(samples);
    assert_int_equal(red_width(samples), 8);

    samples = take(60, CLIP "\"frames\": 2, \"height\": 16, \"width\": 20, \"crop\": \"random\"");
    unsigned widths = 0;
    for (int i = 0; i < 60; i++) {
        widths |= 1u << red_width(&samples[i]);
        assert_memory_equal(pixel(&samples[i], 0, 0, 0), pixel(&samples[i], 1, 0, 0), 60);
    }
    assert_int_equal(widths, 0x1f << 8); /* 24 wide and half red, moved by 0 to 4 */
}

/* 48x32 becomes 31.5x21, and only at 32 is there room to move the crop. */
static void the_scaled_size_is_rounded_down_or_to_the_nearest(void **state) {
    write_clip("a.y4m", 1);
    const char *options = CLIP "\"frames\": 1, \"width\": 31, \"height\": 21, \"crop\": \"random\"";
    for (int rounds = 0; rounds < 2; rounds++) {
        const Sample *samples = take(
            16, path_format("%s, \"round_size\": %s", options, rounds ? "true" : "false").text);
        bool has_room = false;
        for (int i = 1; i < 16; i++)
            has_room |= red_width(&samples[i]) != red_width(samples);
        assert_int_equal(has_room, rounds);
    }
}

static void some_clips_are_flipped(void **state) {
    write_clip("a.y4m", 1);
    const Sample *samples = take(40, CLIP WHOLE "\"frames\": 1, \"flip\": true");
    int flipped = 0;
    for (int i = 0; i < 40; i++) {
        bool is_flipped = pixel(&samples[i], 0, 0, 0)[0] < 100;
        assert_colour(pixel(&samples[i], 0, 0, 0), is_flipped ? GREEN : RED);
        assert_colour(pixel(&samples[i], 0, 31, 47), is_flipped ? BLUE : GREY(0));
        flipped += is_flipped;
    }
    assert_in_range(flipped, 8, 32);
}

static uint64_t digest_with_cache(const char *megabytes) {
    char options[256];
    snprintf(options, sizeof options,
             "\"path\": \"a.mp4\", \"frames\": 3, \"stride\": 2, \"height\": 20, \"width\": 20, "
             "\"crop\": \"random\", \"flip\": true, \"cache_mb\": %s",
             megabytes);
    const Sample *samples = take(30, options);
    uint64_t digest = 0;
    for (int i = 0; i < 30; i++)
        for (int byte = 0; byte < 3 * 20 * 20 * 3; byte++)
            digest = digest * 1000003 + samples[i].pixels[byte];
    return digest;
}

static void the_cache_changes_no_bit(void **state) {
    write_clip("a.y4m", 24);
    ffmpeg("-i a.y4m -c:v mpeg4 -g 6 -bf 2 a.mp4");
    uint64_t without = digest_with_cache("0");
    assert_int_equal(digest_with_cache("0.02"), without); /* room for some of the frames */
    assert_int_equal(digest_with_cache("64"), without);
}

static void stride_and_fps_exclude_each_other(void **state) {
    write_clip("a.y4m", 24);
    expect_refusal(CLIP "\"stride\": 2, \"fps\": 6", "stride and fps");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(stride_skips_frames),
        SCRATCH_TEST(fps_goes_by_time),
        SCRATCH_TEST(clips_of_one_video_share_it_out),
        SCRATCH_TEST(random_starts_reach_both_ends),
        SCRATCH_TEST(short_videos_are_skipped_held_or_looped),
        SCRATCH_TEST(a_manifest_chooses_frames),
        SCRATCH_TEST(frames_are_scaled_to_cover_and_cropped),
        SCRATCH_TEST(the_scaled_size_is_rounded_down_or_to_the_nearest),
        SCRATCH_TEST(some_clips_are_flipped),
        SCRATCH_TEST(the_cache_changes_no_bit),
        SCRATCH_TEST(stride_and_fps_exclude_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
