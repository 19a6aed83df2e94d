/* Filter banks, and their augmentation. */
#include "test_speech_fixture.h"

#define FBANK_CASE TEST_SOURCE_DIR "/tests/reference/zipformer/fbank"

static void filter_banks_are_lhotse_s(void **state) {
    const Batch *expected = read_tensors(relocated(FBANK_CASE "/expected.safetensors").text);
    test_host.services.purpose = TH_FOR_PREDICTION;
    for (int kilohertz = 8; kilohertz <= 16; kilohertz += 8) {
        const ThArray *wanted = tensor_named(expected, path_format("features.%dk", kilohertz).text);
        open_dataset("speech", path_format("'path': '%s/%dk.wav', 'sample_rate': %d, "
                                           "'num_mel_bins': %d",
                                           relocated(FBANK_CASE).text, kilohertz, 1000 * kilohertz,
                                           5 * kilohertz)
                                   .text);
        Spoken ours = spoken(0);
        assert_int_equal(ours.frames, wanted->shape.dims[0]);
        for (int64_t i = 0; i < th_shape_count(&wanted->shape); i++)
            assert_near(ours.features[i], ((const float *)wanted->data)[i], 1e-3);
    }
}

static void write_utterance(const char *stem, double seconds, double hertz) {
    write_glide(path_format("%s.wav", stem).text, seconds, hertz, 0);
    write_text(path_format("%s.txt", stem).text, "a");
}

static void speed_changes_length_and_pitch_in_training_only(void **state) {
    write_utterance("fast", 1, 1250);
    open_speech("'path': 'fast.wav'");
    Spoken fast = spoken(0);
    write_utterance("a", 1.25, 1000);
    assert_spoken("'path': 'a.wav', 'speeds': [0.5, 1, 1.25]",
                  "a.wav:250:a | a.wav:125:a | a.wav:100:a");
    assert_int_equal(loudest_bin(spoken(2), 50), loudest_bin(fast, 50));
    assert_near(loudest_level(spoken(2), 50), loudest_level(fast, 50), 0.01);
    open_speech_for(TH_FOR_VALIDATION, "'path': 'a.wav', 'speeds': [0.5, 1.25]");
    assert_string_equal(all_spoken(), "a.wav:125:a");
}

static void noise_is_mixed_in_at_its_ratio_and_is_not_cached(void **state) {
    write_utterance("hum", 0.5, 3000);
    open_speech("'path': 'hum.wav'");
    int64_t at = 20 * BINS + loudest_bin(spoken(0), 20);
    double level = spoken(0).features[at];
    write_utterance("a", 1, 500);
    open_speech("'path': 'a.wav', 'noise': 'hum.wav', 'noise_snr': [20, 20]");
    int noisy = 0;
    for (uint64_t key = 0; key < 100; key++) {
        double heard = spoken_with(0, key, true).features[at];
        noisy += fabs(heard - (level - log(100))) < 0.01;
        assert_true(spoken_with(0, key, false).features[at] < level - 10);
    }
    assert_in_range(noisy, 35, 65);
}

static void data_draws_time_across_and_pitch_upwards(void **state) {
    require_plugin("images");
    write_glide("a.wav", 1, 200, 3000);
    write_text("a.txt", "a");
    speech_data("'path': 'a.wav', 'spec_augment': 'none'", "--output out --set train.batch_size=1");
    trainhost_ok("inspect out/000-features.png --out picture.safetensors");
    const ThArray *picture = tensor_named(read_tensors("picture.safetensors"), "video");
    assert_true(th_shape_equal(&picture->shape, &TH_SHAPE(1, BINS, 100, 3)));
    open_speech("'path': 'a.wav'");
    for (int64_t t = 10; t < 100; t += 40)
        assert_int_equal(
            ((uint8_t *)picture->data)[((BINS - 1 - loudest_bin(spoken(0), t)) * 100L + t) * 3 + 1],
            255);
}

/* ---- SpecAugment, on one utterance whose features count its frames ---- */

enum { FRAMES = 1000, REAL_FRAMES = 800 };

static const float *augmented(uint64_t key, const float **second) {
    Batch batch = batch_new();
    float *values =
        th_batch_add(&batch.handle, "features", TH_F32, TH_SHAPE(1, FRAMES, BINS), &last_error);
    int64_t *length = th_batch_add(&batch.handle, "feature_lens", TH_I64, TH_SHAPE(1), &last_error);
    *length = REAL_FRAMES;
    for (int t = 0; t < FRAMES; t++)
        for (int bin = 0; bin < BINS; bin++)
            values[t * BINS + bin] = (float)t;
    EXPECT_OK(
        test_dataset.plugin->dataset.transform(test_dataset.self, key, &batch.handle, &error));
    size_t bytes = sizeof(float[FRAMES][BINS]);
    if (second)
        *second =
            pool_copy(scratch_pool(), tensor_named(&batch, "second_features")->data, 1, bytes);
    const float *result = pool_copy(scratch_pool(), values, 1, bytes);
    batch_clear(&batch);
    return result;
}

static void open_augmenting(const char *options) {
    write_utterance("a", 1, 500);
    open_speech(path_format("'path': 'a.wav', %s", options).text);
}

/* Of `count` values so far apart, those that have become the mean. */
static int count_masked(const float *values, int64_t count, int64_t step) {
    int masked = 0;
    for (int64_t i = 0; i < count; i++)
        masked += values[i * step] == (FRAMES - 1) / 2.0f;
    return masked;
}

/* 15% of the frames allow two masks, each of 0 to 74; 37.5% allow four of 0 to 92. */
static void masks_have_the_recipe_s_sizes(void **state) {
    const struct {
        const char *options;
        int64_t count, step;
        double most, mean; /* the latter less what masks have in common, and one time in ten */
    } cases[] = {
        {"'frequency_masks': 0", FRAMES, BINS, 148, 0.9 * 72.6},
        {"'frequency_masks': 0, 'spec_augment': 'cr_ctc'", FRAMES, BINS, 368, 0.9 * 171},
        {"'time_masks': 0, 'frequency_masks': 1, 'frequency_mask_width': 7", BINS, 1, 6, 0.9 * 3},
        {"'spec_augment': 'none'", FRAMES, BINS, 0, 0},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        open_augmenting(path_format("'time_warp': 0, %s", cases[i].options).text);
        double sum = 0;
        for (uint64_t key = 0; key < 300; key++) {
            int masked = count_masked(augmented(key, NULL), cases[i].count, cases[i].step);
            assert_true(masked <= cases[i].most);
            sum += masked;
        }
        assert_near(sum / 300, cases[i].mean, 0.12 * cases[i].mean);
    }
}

static void the_warp_moves_real_frames_by_at_most_its_reach(void **state) {
    open_augmenting("'time_masks': 0, 'frequency_masks': 0");
    double farthest = 0;
    for (uint64_t key = 0; key < 100; key++) {
        const float *values = augmented(key, NULL);
        for (int64_t t = 0; t < FRAMES; t++) {
            double shift = fabs(values[t * BINS] - (double)t);
            assert_true(shift <= (t < REAL_FRAMES ? 80.5 : 0));
            farthest = fmax(farthest, shift);
        }
    }
    assert_true(farthest > 70);
}

static void two_views_share_their_warp_but_not_their_masks(void **state) {
    const float *first, *second;
    open_augmenting("'spec_augment': 'cr_ctc', 'spec_augment_probability': 1, 'time_masks': 0, "
                    "'frequency_masks': 0");
    first = augmented(1, &second);
    assert_memory_equal(first, second, sizeof(float[FRAMES][BINS]));
    assert_true(fabsf(first[400 * (int64_t)BINS] - 400) > 1);
    open_augmenting("'spec_augment': 'cr_ctc', 'spec_augment_probability': 1, 'time_warp': 0, "
                    "'frequency_masks': 0");
    first = augmented(1, &second);
    assert_true(count_masked(second, FRAMES, BINS) > 0);
    assert_memory_not_equal(first, second, sizeof(float[FRAMES][BINS]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(filter_banks_are_lhotse_s),
        DATASET_TEST(speed_changes_length_and_pitch_in_training_only),
        DATASET_TEST(noise_is_mixed_in_at_its_ratio_and_is_not_cached),
        DATASET_TEST(data_draws_time_across_and_pitch_upwards),
        DATASET_TEST(masks_have_the_recipe_s_sizes),
        DATASET_TEST(the_warp_moves_real_frames_by_at_most_its_reach),
        DATASET_TEST(two_views_share_their_warp_but_not_their_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
