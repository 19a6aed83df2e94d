/* The frames that VideoMAE's and CWM's rules choose, and the views of a test. */
#include <pthread.h>

#include "test_dataset_fixture.h"

#define CLIP "'path': 'a.y4m', 'height': 32, 'width': 48, "

enum { DRAWS = 200, THREADS = 4 };

/* As "3 5 7". */
static const char *frames_of(Sample sample) {
    const char *text = "";
    for (int64_t i = 0; i < sample.frames; i++)
        text = pool_format(scratch_pool(), "%s%s%d", text, i ? " " : "", frame_number(&sample, i));
    return text;
}

/* Training must draw each of these clips, and no other. */
static void assert_draws(const char *options, const char *const *clips, int64_t count) {
    open_dataset("video", options);
    uint64_t seen = 0;
    for (uint64_t key = 0; key < DRAWS; key++) {
        const char *clip = frames_of(training_sample(0, key));
        int64_t which = 0;
        while (which < count && strcmp(clips[which], clip) != 0)
            which++;
        if (which == count)
            fail_because("frames %s were drawn with %s", clip, options);
        seen |= (uint64_t)1 << which;
    }
    assert_int_equal(seen, ((uint64_t)1 << count) - 1);
}

#define ASSERT_DRAWS(options, ...)                                                                 \
    assert_draws(CLIP options, (const char *[]){__VA_ARGS__},                                      \
                 TH_COUNT(((const char *[]){__VA_ARGS__})))

static void assert_views(const char *options, int64_t views, const char *frames) {
    open_dataset("video", options);
    assert_string_equal(frames_of(read_views(0, 0, false, views)), frames);
}

static void pretraining_leaves_a_stride_spare_and_repeats_when_short(void **state) {
    write_clip("a.y4m", 14);
    ASSERT_DRAWS("'sampling': 'pretrain', 'frames': 3, 'stride': 4", "0 4 8", "1 5 9", "2 6 10");
    ASSERT_DRAWS("'sampling': 'pretrain', 'frames': 4, 'stride': 6", "0 6 12 12");
    ASSERT_DRAWS("'sampling': 'pretrain', 'frames': 2, 'stride': 13", "0 0");
}

static void finetuning_spreads_its_points_over_the_window(void **state) {
    write_clip("a.y4m", 14);
    ASSERT_DRAWS("'sampling': 'finetune', 'frames': 4, 'stride': 3", "0 4 8 11", "1 5 9 12");
    ASSERT_DRAWS("'sampling': 'finetune', 'frames': 6, 'stride': 3", "0 4 9 13 13 13");
    ASSERT_DRAWS("'sampling': 'finetune', 'frames': 2, 'stride': 20", "13 13");
}

static void segments_give_one_frame_each(void **state) {
    write_clip("a.y4m", 5);
    ASSERT_DRAWS("'sampling': 'segments', 'frames': 2", "0 2", "0 3", "1 2", "1 3");
    ASSERT_DRAWS("'sampling': 'segments', 'frames': 7", "0 0 0 1 2 3 4");
    write_clip("a.y4m", 22);
    assert_views(CLIP "'sampling': 'segments', 'frames': 3", 1, "3 11 18");
    assert_views(CLIP "'sampling': 'segments', 'frames': 3, 'test_segments': 2", 2,
                 "0 7 14 3 11 18");
}

static void cwm_has_a_gap_before_its_targets(void **state) {
    write_clip("a.y4m", 10); /* 12 frames a second: 170 ms are 2, and 250 to 420 ms are 3 to 5 */
    ASSERT_DRAWS("'sampling': 'cwm', 'frames': 3, 'stride_ms': 170, 'gap_ms': [250, 420]", "0 2 5",
                 "1 3 6", "2 4 7", "3 5 8", "0 2 6", "1 3 7", "2 4 8");
    ASSERT_DRAWS("'sampling': 'cwm', 'frames': 4, 'target_frames': 2, 'stride': 2, 'gap_ms': 330",
                 "0 2 6 8");
    open_dataset("video", CLIP "'sampling': 'cwm', 'frames': 3, 'stride': 4");
    sample_is_bad(0, "too short: 10 frames, fewer than the 12");
    ASSERT_DRAWS("'sampling': 'cwm', 'frames': 3, 'stride': 5, 'short_videos': 'hold'", "0 5 9");
}

static void milliseconds_follow_the_nominal_rate(void **state) {
    static const char *const cases[][3] = {
        {"30:1", "150", "0 4"},   /* 4.5, to the even side */
        {"292:10", "185", "0 6"}, /* 5.55 at 30, but 5.4 at the true rate */
        {"25:1", "140", "0 4"},
        {"25:1", "1", "0 1"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_clip_at("b.y4m", 12, cases[i][0]);
        assert_views(
            path_format("'path': 'b.y4m', 'frames': 2, 'clip_start': 'first', 'stride_ms': %s",
                        cases[i][1])
                .text,
            1, cases[i][2]);
    }
}

static void test_segments_span_the_video(void **state) {
    write_clip("a.y4m", 23);
    assert_views(CLIP "'frames': 2, 'stride': 3, 'test_segments': 3", 3, "0 3 9 12 19 22");
    assert_views(CLIP "'sampling': 'finetune', 'frames': 3, 'stride': 3, 'test_segments': 3", 3,
                 "0 3 6 6 9 12 15 18 21");
    assert_views(CLIP "'sampling': 'finetune', 'frames': 3, 'stride': 12, 'test_segments': 2", 2,
                 "0 12 12 0 12 12");
    assert_int_equal(training_sample(0, 0).frames, 3);
}

static void views_are_segments_by_crops(void **state) {
    write_clip("a.y4m", 9);
    open_dataset("video", "'path': 'a.y4m', 'height': 32, 'width': 32, 'frames': 2, "
                          "'test_segments': 2, 'test_crops': 3, 'flip': true");
    Sample sample = read_views(0, 0, false, 6);
    assert_string_equal(frames_of(sample), "0 1 0 1 0 1 7 8 7 8 7 8");
    for (int frame = 0; frame < 12; frame++) {
        int edge = CLIP_WIDTH / 2 - 8 * (frame / 2 % 3);
        assert_colour(pixel(&sample, frame, 0, edge - 1), RED);
        assert_colour(pixel(&sample, frame, 0, edge), GREEN);
    }
}

static void keys_that_do_not_go_together_are_refused(void **state) {
    static const char *const faults[][2] = {
        {CLIP "'stride': 2, 'stride_ms': 100", "stride and stride_ms both"},
        {CLIP "'sampling': 'pretrain', 'fps': 8", "use stride_ms"},
        {CLIP "'sampling': 'segments', 'stride': 2", "leave out stride"},
        {CLIP "'gap_ms': 100", "need the sampling \"cwm\""},
        {CLIP "'sampling': 'cwm', 'frames': 1", "must exceed target_frames"},
        {CLIP "'sampling': 'cwm', 'gap_ms': [200, 100]", "the least and the most"},
        {CLIP "'crop_area': [1, 0.5]", "smaller share first"},
        {CLIP "'short_side': 31", "leaves no room"},
        {CLIP "'augment_ops': 'blur'", "\"blur\", which is none of auto_contrast, equalize"},
    };
    write_clip("a.y4m", 2);
    for (int64_t i = 0; i < TH_COUNT(faults); i++)
        dataset_refuses("video", faults[i][0], faults[i][1]);
}

typedef struct Share {
    int first, step;
    uint64_t *digests; /* 0 for a failure */
} Share;

static void *digest_samples(void *context) {
    const Share *share = context;
    for (int key = share->first; key < DRAWS; key += share->step) {
        Batch batch = batch_new();
        ThError error;
        if (read_into(&batch, 0, (uint64_t)key, key % 8, &error) == TH_OK) {
            const ThArray *video = th_batch_find(&batch.handle, "video");
            for (int64_t i = 0; i < th_array_bytes(video); i++)
                share->digests[key] =
                    share->digests[key] * 1000003 + ((const uint8_t *)video->data)[i];
        }
        batch_clear(&batch);
    }
    return NULL;
}

#define AUGMENTED                                                                                  \
    "'path': 'a.mp4', 'height': 16, 'width': 16, 'frames': 3, 'stride': 2, 'crop': "               \
    "'random_resized', "                                                                           \
    "'flip': true, 'rand_augment': 2, 'test_segments': 2, 'test_crops': 2, "

static void threads_and_the_cache_change_no_bit(void **state) {
    write_clip("a.y4m", 24);
    ffmpeg("-i a.y4m -c:v mpeg4 -g 6 -bf 2 a.mp4");
    uint64_t alone[DRAWS] = {0};
    open_dataset("video", AUGMENTED "'cache_mb': 0");
    digest_samples(&(Share){0, 1, alone});
    for (int key = 1; key < DRAWS; key++)
        assert_true(alone[key] != 0 && alone[key] != alone[key - 1]);
    for (int roomy = 0; roomy < 2; roomy++) {
        open_dataset("video", roomy ? AUGMENTED "'cache_mb': 8" : AUGMENTED "'cache_mb': 0.05");
        uint64_t together[DRAWS] = {0};
        Share shares[THREADS];
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) {
            shares[i] = (Share){i, THREADS, together};
            assert_int_equal(pthread_create(&threads[i], NULL, digest_samples, &shares[i]), 0);
        }
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        assert_memory_equal(together, alone, sizeof alone);
    }
}

static void all_frames_of_a_clip_are_changed_alike(void **state) {
    write_clip("a.y4m", 1);
    open_dataset("video", "'path': 'a.y4m', 'height': 16, 'width': 16, 'frames': 2, 'flip': true, "
                          "'short_videos': 'hold', 'crop': 'multi_scale', 'rand_augment': 4");
    for (uint64_t key = 0; key < 40; key++) {
        Sample sample = training_sample(0, key);
        assert_memory_equal(pixel(&sample, 0, 0, 0), pixel(&sample, 1, 0, 0), (size_t)16 * 16 * 3);
    }
}

static void rand_augment_applies_each_operation_half_the_time(void **state) {
    write_clip("a.y4m", 1);
    open_dataset("video", CLIP "'frames': 1, 'rand_augment': 1, 'augment_ops': 'invert'");
    int inverted = 0;
    for (uint64_t key = 0; key < DRAWS; key++) {
        Sample sample = training_sample(0, key);
        bool is_inverted = sample.pixels[0] < 128;
        assert_colour(sample.pixels, is_inverted ? (const int[]){55, 215, 215} : RED);
        inverted += is_inverted;
        sample = read_views(0, key, false, 1);
        assert_clip_colours(&sample);
    }
    assert_in_range(inverted, 80, 120);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(pretraining_leaves_a_stride_spare_and_repeats_when_short),
        DATASET_TEST(finetuning_spreads_its_points_over_the_window),
        DATASET_TEST(segments_give_one_frame_each),
        DATASET_TEST(cwm_has_a_gap_before_its_targets),
        DATASET_TEST(milliseconds_follow_the_nominal_rate),
        DATASET_TEST(test_segments_span_the_video),
        DATASET_TEST(views_are_segments_by_crops),
        DATASET_TEST(keys_that_do_not_go_together_are_refused),
        DATASET_TEST(threads_and_the_cache_change_no_bit),
        DATASET_TEST(all_frames_of_a_clip_are_changed_alike),
        DATASET_TEST(rand_augment_applies_each_operation_half_the_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
