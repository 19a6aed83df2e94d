/* What the eeg dataset makes of recordings: windows, channels, rates, scales and pictures. */
#include <pthread.h>
#include <unistd.h>

#include "formats/safetensors.h"
#include "plugins/clips.h"
#include "test_eeg_fixture.h"

#define RAW ", 'scaling': 'microvolts'"

static const EdfFile THREE_CHANNELS = {{{"Fp1", 10}, {"Cz", 10}, {"T7", 10}}, 5};

/* ---- Windows ---- */

static void windows_follow_each_other_and_know_their_file(void **state) {
    write_edf("d/a.edf", THREE_CHANNELS);
    write_edf("d/deep/b.EDF", THREE_CHANNELS);
    write_text("d/._a.edf", "a sidecar");
    assert_int_equal(open_eeg("'path': 'd', 'length': 20, 'hop': 15" RAW), 6);
    for (int64_t i = 0; i < 6; i++) {
        const float *values = window(i, 0);
        for (int j = 0; j < 60; j++)
            assert_near(values[j], ramp(j / 20, i % 3 * 15 + j % 20), 0);
        ThSampleInfo info = {sizeof info};
        eeg_table()->describe(eeg.instance.self, i, &info);
        assert_int_equal(info.origin, i / 3);
        assert_int_equal((int64_t)field("recording"), i / 3);
        assert_near(field("onset"), (double)(i % 3) * 1.5, 0);
    }
    assert_string_equal(fact("channel_names"), "Fp1\nCz\nT7");
    assert_string_equal(fact("channels"), "3");
    assert_string_equal(fact("length"), "20");
    assert_string_equal(fact("sample_rate"), "10");
    assert_string_equal(eeg.warnings, "");
}

/* A bit for each start that some key gives to some window. */
static uint64_t starts_drawn(const char *options) {
    uint64_t starts = 0;
    for (int64_t i = open_eeg(options); i-- > 0;)
        for (uint64_t key = 1; key < 300; key++)
            starts |= (uint64_t)1 << (int)(window(i, key)[0] - ramp(0, 0));
    return starts;
}

static void training_draws_every_possible_start(void **state) {
    write_ramps("a.npy", 1, 50);
    assert_int_equal(starts_drawn("'path': 'a.npy', 'length': 16" RAW), (1ull << 35) - 1);
    assert_int_equal(starts_drawn("'path': 'a.npy', 'length': 16, 'window_start': 'fixed'" RAW),
                     1 | 1ull << 16 | 1ull << 32);
    assert_int_equal(
        starts_drawn("'path': 'a.npy', 'length': 16, 'windows': 'one', 'crop': [4, 44]" RAW),
        ((1ull << 25) - 1) << 4);
    assert_int_equal(eeg_table()->count(eeg.instance.self), 1);
    assert_near(window(0, 0)[0], ramp(0, 16), 0);
}

static void no_window_spans_a_pause(void **state) {
    static const char *const notes[] = {"+0.5\24\24", "+1.5\24\24", "+10\24\24", "+20.5\24\24",
                                        "+21.5\24\24"};
    write_edf("a.edf", (EdfFile){{{"Cz", 10}}, 5, .notes = notes});
    assert_int_equal(starts_drawn("'path': 'a.edf', 'length': 15" RAW), 0x3f | 0x3full << 30);
    window(1, 0);
    assert_near(field("onset"), 20, 0);
}

static void short_recordings_are_left_out_or_stretched(void **state) {
    write_npy("d/a.npy", "1, 3", (float[]){0, 30, -30}, 3);
    expect_refusal("'path': 'd', 'length': 5", "3 samples in a row, too short for a window of 5");
    write_ramps("d/b.npy", 1, 5);
    assert_int_equal(open_eeg("'path': 'd', 'length': 5"), 1);
    assert_contains(eeg.warnings, "a.npy has 3 samples");
    open_eeg("'path': 'd', 'length': 5, 'short_recordings': 'stretch', 'scaling': 'upstream'");
    assert_memory_equal(window(0, 7), ((float[]){0, 1.5f, 3, 0, -3}), 5 * sizeof(float));
}

static void trials_and_transposed_arrays_are_read(void **state) {
    static const float values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    write_npy("a.npy", "2, 2, 3", values, 12);
    assert_int_equal(open_eeg("'path': 'a.npy', 'length': 2" RAW), 2);
    assert_memory_equal(window(1, 0), ((float[]){6, 7, 9, 10}), 4 * sizeof(float));
    open_eeg("'path': 'a.npy', 'length': 2, 'time_first': true, 'source_unit': 'mV'" RAW);
    assert_memory_equal(window(1, 0), ((float[]){6e3f, 9e3f, 7e3f, 1e4f, 8e3f, 11e3f}), 24);
    write_ramps("tall.npy", 600, 2);
    expect_refusal("'path': 'tall.npy'", "set time_first to true");
}

/* ---- Channels ---- */

static void assert_rows(const float *values, int64_t length, int64_t count, const int *signals) {
    for (int64_t row = 0; row < count; row++)
        assert_near(values[row * length], signals[row] < 0 ? 0 : ramp(signals[row], 0), 1e-2);
}

static void channels_are_matched_by_electrode(void **state) {
    write_edf("d/a.edf", THREE_CHANNELS);
    write_edf("d/b.edf", (EdfFile){{{"EEG T3-REF", 10}, {"ECG", 10}, {"fp1.", 10}, {"CZ", 10}}, 5});
    open_eeg("'path': 'd', 'length': 50" RAW);
    assert_rows(window(1, 0), 50, 3, (int[]){2, 3, 0});
    expect_refusal("'path': 'd', 'channels': ['Cz', 'ECG']",
                   "a.edf has no channel \"ECG\" (it has Fp1, Cz, T7)");
#define WITH_HEART "'path': 'd', 'length': 50, 'channels': ['Cz', 'ECG']" RAW
    assert_int_equal(open_eeg(WITH_HEART ", 'missing_channels': 'skip'"), 1);
    assert_rows(window(0, 0), 50, 2, (int[]){3, 1});
    assert_int_equal(open_eeg(WITH_HEART ", 'missing_channels': 'zero'"), 2);
    assert_rows(window(0, 0), 50, 2, (int[]){1, -1});
}

static void unnamed_channels_go_by_number_or_by_given_names(void **state) {
    write_ramps("a.npy", 3, 8);
    open_eeg("'path': 'a.npy', 'length': 8, 'channels': ['2', '0']" RAW);
    assert_rows(window(0, 0), 8, 2, (int[]){2, 0});
    open_eeg("'path': 'a.npy', 'length': 8, 'source_channels': ['O1', 'Oz', 'O2'], "
             "'channels': 'Oz'" RAW);
    assert_rows(window(0, 0), 8, 1, (int[]){1});
    expect_refusal("'path': 'a.npy', 'source_channels': ['O1']", "source_channels names 1");
}

static void headsets_are_repeated_or_cut_to_size(void **state) {
    write_ramps("d/a.npy", 2, 8);
    write_ramps("d/b.npy", 8, 8);
    expect_refusal("'path': 'd', 'length': 8", "set channel_count");
    open_eeg("'path': 'd', 'length': 8, 'channel_count': 5" RAW);
    assert_rows(window(0, 3), 8, 5, (int[]){0, 1, 0, 1, 0});
    unsigned firsts = 0;
    for (uint64_t key = 1; key < 50; key++) {
        const float *values = window(1, key);
        int first = (int)(values[0] + 500) / 1000;
        assert_rows(values, 8, 5, (int[]){first, first + 1, first + 2, first + 3, first + 4});
        firsts |= 1u << first;
    }
    assert_int_equal(firsts, 0xf);
}

static void later_data_is_brought_to_the_form_of_the_training_data(void **state) {
    write_edf("a.edf", THREE_CHANNELS);
    write_edf("b.edf", (EdfFile){{{"T3", 20}, {"Oz", 20}, {"Cz", 20}, {"Fp1", 20}}, 5});
    open_eeg("'path': 'a.edf', 'length': 50");
    EXPECT_OK(restart_eeg("'path': 'b.edf', 'length': 50" RAW, &error));
    assert_int_equal(eeg_table()->count(eeg.instance.self), 1);
    assert_rows(window(0, 0), 50, 3, (int[]){3, 2, 0});
}

/* ---- Rates ---- */

static void a_rate_too_far_off_is_named_with_its_remedy(void **state) {
    write_edf("d/a.edf", (EdfFile){{{"Cz", 1}}, 5});
    expect_refusal("'path': 'd', 'rate': 2000", "off the rate of 2000 Hz; change `rate`");
    write_edf("d/b.edf", (EdfFile){{{"Cz", 2000}}, 1});
    assert_int_equal(open_eeg("'path': 'd', 'rate': 2000, 'length': 2000"), 1);
    assert_contains(eeg.warnings, "a.edf has \"Cz\" at 1 Hz");
}

static double wave(double hertz, double seconds) {
    return 50 * sin(2 * TH_PI * hertz * seconds + 1);
}

/* Three channels of 12 s: a tone on a large offset, a tone to be removed, and a flat line. */
static int64_t open_tones(double from, double to, double kept, double removed) {
    int64_t count = (int64_t)(12 * from);
    float *values = new_floats(3 * count);
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)(3000 + wave(kept, (double)i / from));
        values[count + i] = removed > 0 ? (float)wave(removed, (double)i / from) : 0;
        values[2 * count + i] = -7;
    }
    write_npy("a.npy", pool_format(scratch_pool(), "3, %d", (int)count), values, 3 * count);
    return open_eeg(pool_format(scratch_pool(),
                                "'path': 'a.npy', 'length': 100, 'source_rate': %g, 'rate': %g" RAW,
                                from, to));
}

static void resampling_keeps_the_pass_band_and_removes_aliases(void **state) {
    /* Up to 90% of the lower Nyquist frequency is kept, and from 102% on all is removed. */
    static const struct {
        double from, to, kept, removed, tolerance;
    } cases[] = {{500, 128, 57, 65.5, 0.05},   {256, 128, 10, 118, 0.005},
                 {160, 128, 40, 70, 0.005},    {128, 200, 40, 0, 0.005},
                 {2048, 100, 30, 1010, 0.005}, {499.713, 128, 30, 100, 0.1}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        int64_t count = open_tones(cases[i].from, cases[i].to, cases[i].kept, cases[i].removed);
        assert_int_equal(count, (int64_t)(12 * cases[i].to) / 100);
        for (int64_t index = 2; index < count - 2; index++) {
            const float *values = window(index, (uint64_t)index);
            for (int t = 0; t < 100; t++) {
                double expected = 3000 + wave(cases[i].kept, field("onset") + t / cases[i].to);
                assert_near(values[t], expected, cases[i].tolerance);
                assert_near(values[100 + t], 0, 0.001);
                assert_near(values[200 + t], -7, 0);
            }
        }
    }
}

static void resampling_does_not_ring_at_the_ends(void **state) {
    int64_t count = open_tones(500, 100, 2, 0);
    for (int64_t index = 0; index < count; index += count - 1) {
        const float *values = window(index, 0);
        for (int t = 0; t < 100; t++)
            assert_near(values[t], 3000 + wave(2, (double)index + t / 100.0), 0.1);
    }
}

static void channels_of_different_rates_stay_in_step(void **state) {
    write_edf("a.edf", (EdfFile){{{"C3", 50}, {"Cz", 100}, {"C4", 50}, {"Pz", 25}}, 20});
    assert_int_equal(open_eeg("'path': 'a.edf', 'length': 100" RAW), 10);
    assert_contains(eeg.warnings, "resampled to the commonest, 50 Hz");
    const float *values = window(4, 0);
    static const double speeds[] = {1, 2, 1, 0.5};
    for (int i = 0; i < 400; i++)
        assert_near(values[i], ramp(i / 100, 0) + speeds[i / 100] * (400 + i % 100), 0.01);
}

/* ---- Scales and holes ---- */

static void channels_are_standardised_over_the_recording_or_the_window(void **state) {
    write_npy("a.npy", "2, 4", (float[]){1e6f - 7, 1e6f - 1, 1e6f + 1, 1e6f + 7, 3, 3, 3, 3}, 8);
    open_eeg("'path': 'a.npy', 'length': 2");
    assert_memory_equal(window(0, 0), ((float[]){-1.4f, -0.2f, 0, 0}), 4 * sizeof(float));
    open_eeg("'path': 'a.npy', 'length': 2, 'scaling': 'window'");
    assert_memory_equal(window(0, 0), ((float[]){-1, 1, 0, 0}), 4 * sizeof(float));
}

static void a_long_recording_is_measured_all_along(void **state) {
    write_ramps("a.npy", 1, 1000000);
    open_eeg("'path': 'a.npy', 'length': 1000");
    assert_near(window(0, 0)[0], -sqrt(3), 0.05);
    assert_near(window(999, 0)[999], sqrt(3), 0.05);
}

static void a_hole_spoils_only_its_own_window(void **state) {
    float *values = new_floats(600);
    for (int i = 0; i < 600; i++)
        values[i] = i == 250 ? NAN : (float)wave(3, i / 100.0);
    write_npy("a.npy", "600", values, 600);
    for (int rate = 50; rate <= 100; rate += 50) {
        open_eeg(pool_format(scratch_pool(),
                             "'path': 'a.npy', 'source_rate': 100, 'rate': %d, 'length': %d", rate,
                             rate));
        expect_bad_window(2, "a.npy: channel \"0\" has a missing or infinite value at second 2.5");
        assert_near(window(1, 0)[0], sqrt(2) * sin(1), 0.01);
        ThError error;
        assert_int_equal(eeg_table()->survey(eeg.instance.self, 0, &eeg.sample.handle, &error),
                         TH_BAD_INPUT);
    }
}

enum { THREADS = 4, SHARED_WINDOWS = 20, WINDOW_VALUES = 2 * 100 };

static void *read_all_windows(void *results) {
    for (int64_t i = 0; i < SHARED_WINDOWS; i++) {
        Batch sample = batch_new();
        ThSampleRequest request = {sizeof request, i, (uint64_t)i + 1, true};
        if (eeg_table()->read(eeg.instance.self, &request, &sample.handle, &(ThError){""}) == TH_OK)
            memcpy((float *)results + i * WINDOW_VALUES, th_batch_find(&sample.handle, "eeg")->data,
                   WINDOW_VALUES * sizeof(float));
        batch_clear(&sample);
    }
    return NULL;
}

static void every_thread_gets_the_same_windows(void **state) {
    static const char *const options = "'path': 'a.edf', 'length': 100, 'rate': 80";
    static float results[THREADS][SHARED_WINDOWS][WINDOW_VALUES];
    write_edf("a.edf", (EdfFile){{{"C3", 100}, {"C4", 100}}, 25});
    assert_int_equal(open_eeg(options), SHARED_WINDOWS);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_all_windows, results[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    open_eeg(options);
    for (int index = SHARED_WINDOWS; index-- > 0;)
        for (int i = 0; i < THREADS; i++)
            assert_memory_equal(window(index, (uint64_t)index + 1), results[i][index],
                                sizeof results[i][index]);
}

/* ---- Folders ---- */

static void unreadable_files_are_left_out_up_to_a_share(void **state) {
    write_text("d/notes.md", "");
    expect_refusal("'path': 'd'", "the dataset is empty");
    write_text("d/subjects.csv", "name,age,score\na,21,9.7\nb,18,29.35\n");
    write_edf("d/a.edf", THREE_CHANNELS);
    write_text("d/bad.edf", "<html>");
    expect_refusal("'path': 'd', 'length': 10", "1 of 3 files cannot be read");
    write_edf("d/b.edf", THREE_CHANNELS);
    assert_int_equal(open_eeg("'path': 'd', 'length': 10"), 10);
    assert_contains(eeg.warnings, "bad.edf: it is truncated");
    assert_contains(eeg.warnings, "subjects.csv");
    assert_int_equal(truncate("d/b.edf", 1100), 0);
    expect_bad_window(9, "b.edf: it is truncated");
}

/* ---- Pictures ---- */

static void stored_features_go_with_their_recordings(void **state) {
    static const float features[] = {1, 2, 3, 4, 5, 6, 7, 8};
    write_ramps("d/cat.1.npy", 1, 8);
    write_ramps("d/rest.npy", 1, 8);
    write_npy("f/animals/cat.1.npy", "1, 2, 2, 2", features, 8);
    Batch all = batch_new();
    float *stored = th_batch_add(&all.handle, "cat.1", TH_F32, TH_SHAPE(2, 2, 2), &(ThError){""});
    memcpy(stored, features, sizeof features);
    EXPECT_OK(safetensors_write_batch("all.safetensors", &all.handle, &error));
    batch_clear(&all);
    for (int i = 0; i < 2; i++) {
        open_eeg(pool_format(scratch_pool(), "'path': 'd', 'length': 8, 'image_features': '%s'",
                             i ? "f" : "all.safetensors"));
        assert_contains(eeg.warnings, "1 of 2 recordings have no image");
        window(0, 0);
        assert_true(field("image_valid") == 1);
        assert_memory_equal(tensor_named(&eeg.sample, "image_features")->data, features, 32);
        window(1, 0);
        assert_true(field("image_valid") == 0 && field("image_features") == 0);
    }
    write_npy("f/rest.npy", "8, 1, 1", features, 8);
    open_eeg("'path': 'd', 'length': 8, 'image_features': 'f'");
    expect_bad_window(1, "are [8,1,1], but image_feature_shape is [2,2,2]");
    write_npy("f/cat.1.npy", "2, 2, 2", features, 8);
    expect_refusal("'path': 'd', 'length': 8, 'image_features': 'f'", "are named \"cat.1\"");
}

/* 24 by 12, of one colour in its middle half and black at the sides. */
static void write_picture(const char *path, uint8_t red) {
    uint8_t pixels[12][24][3] = {0};
    for (int i = 0; i < 12 * 12; i++)
        pixels[i / 12][6 + i % 12][0] = red;
    EXPECT_OK(host_open(&eeg.host, NULL, &error));
    EXPECT_OK(
        clip_write(&eeg.host, path, &(ThArray){pixels, TH_U8, TH_SHAPE(1, 12, 24, 3)}, 1, &error));
    close_eeg();
}

static void pictures_are_scaled_and_cut_and_black_is_none(void **state) {
    require_plugin("images");
    write_ramps("d/a.npy", 1, 8);
    write_ramps("d/b.npy", 1, 8);
    write_picture("d/a.png", 200);
    write_picture("d/b.png", 0);
    open_eeg("'path': 'd', 'length': 8, 'images': 'd', 'image_size': 4, 'image_short_side': 8");
    window(0, 0);
    assert_true(field("image_valid") == 1);
    assert_string_equal(th_shape_text(&tensor_named(&eeg.sample, "image")->shape).text, "[4,4,3]");
    for (int i = 0; i < 4 * 4 * 3; i++)
        assert_near(tensor_value(&eeg.sample, "image", i), i % 3 ? 0 : 200, 1);
    window(1, 0);
    assert_true(field("image_valid") == 0);
    write_text("d/b.png", "not a picture");
    expect_bad_window(1, "b.png");
}

/* ---- With a model ---- */

static void plan_needs_no_data(void **state) {
    require_plugin("eeg");
    write_text("run.json",
               "{\"model\": {\"plugin\": \"eeg_mae\", \"in_chans\": 4, \"time_len\": 16,"
               " \"embed_dim\": 16, \"depth\": 1, \"decoder_embed_dim\": 16,"
               " \"decoder_depth\": 1}, \"train\": {\"steps\": 1, \"batch_size\": 2},"
               " \"dataset\": {\"plugin\": \"eeg\", \"length\": 16}}");
    trainhost_refuses("channel_count", "plan --config run.json");
    Outcome declared = trainhost_ok("plan --config run.json --json --set dataset.channel_count=4");
    write_ramps("a.npy", 4, 64);
    Outcome real = trainhost_ok("plan --config run.json --json --set dataset.path=a.npy");
    assert_near(printed_number(declared, "parameters"), printed_number(real, "parameters"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EEG_TEST(windows_follow_each_other_and_know_their_file),
        EEG_TEST(training_draws_every_possible_start),
        EEG_TEST(no_window_spans_a_pause),
        EEG_TEST(short_recordings_are_left_out_or_stretched),
        EEG_TEST(trials_and_transposed_arrays_are_read),
        EEG_TEST(channels_are_matched_by_electrode),
        EEG_TEST(unnamed_channels_go_by_number_or_by_given_names),
        EEG_TEST(headsets_are_repeated_or_cut_to_size),
        EEG_TEST(later_data_is_brought_to_the_form_of_the_training_data),
        EEG_TEST(a_rate_too_far_off_is_named_with_its_remedy),
        EEG_TEST(resampling_keeps_the_pass_band_and_removes_aliases),
        EEG_TEST(resampling_does_not_ring_at_the_ends),
        EEG_TEST(channels_of_different_rates_stay_in_step),
        EEG_TEST(channels_are_standardised_over_the_recording_or_the_window),
        EEG_TEST(a_long_recording_is_measured_all_along),
        EEG_TEST(a_hole_spoils_only_its_own_window),
        EEG_TEST(every_thread_gets_the_same_windows),
        EEG_TEST(unreadable_files_are_left_out_up_to_a_share),
        EEG_TEST(stored_features_go_with_their_recordings),
        EEG_TEST(pictures_are_scaled_and_cut_and_black_is_none),
        EEG_TEST(plan_needs_no_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
