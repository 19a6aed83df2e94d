/* Audio files: their encodings, stretches of them, and damage. */
#include "test_speech_fixture.h"

static void assert_same_tone(Spoken actual, Spoken expected, double tolerance) {
    assert_in_range(actual.frames, expected.frames, expected.frames + 1);
    for (int64_t t = 5; t < expected.frames - 5; t++) {
        int64_t at = t * BINS + loudest_bin(expected, t);
        assert_near(actual.features[at], expected.features[at], tolerance);
    }
}

static void every_encoding_and_rate_gives_the_same_features(void **state) {
    write_glide("all/0.wav", 1, 300, 2500);
    ffmpeg(
        "-i all/0.wav -c:a pcm_u8 all/1.wav -c:a pcm_f64le all/2.wav -c:a pcm_mulaw all/3.wav "
        "-ar 44100 -c:a pcm_s24le -rf64 always all/4.wav -ar 96000 all/5.flac -ar 22050 all/6.mp3 "
        "all/7.opus -ar 16000 all/8.ogg all/9.aiff -f flac all/flac.WAV");
    open_speech_for(TH_FOR_PREDICTION, "'path': 'all'");
    assert_int_equal(sample_count(), 11);
    for (int64_t i = 1; i < sample_count(); i++)
        assert_same_tone(spoken(i), spoken(0), i >= 6 && i <= 8 ? 0.5 : 0.05);
}

static void channels_are_averaged_or_chosen(void **state) {
    write_tone("mono.wav", 0.5);
    ffmpeg("-i mono.wav -af pan=stereo|c1=c0 right.flac");
    open_speech_for(TH_FOR_PREDICTION, "'path': 'mono.wav'");
    double level = loudest_level(spoken(0), 20);
    open_speech_for(TH_FOR_PREDICTION, "'path': 'right.flac'");
    assert_near(loudest_level(spoken(0), 20), level - log(4), 1e-4);
    open_speech_for(TH_FOR_PREDICTION, "'path': 'right.flac', 'channel': 1");
    assert_near(loudest_level(spoken(0), 20), level, 1e-4);
    open_speech_for(TH_FOR_PREDICTION, "'path': 'right.flac', 'channel': 2");
    sample_is_bad(0, "right.flac: it has no channel 2");
}

/* Decoding the whole file needs no seeking. A shift of one sample would show. */
static void a_stretch_is_found_to_the_sample(void **state) {
    write_glide("a.wav", 12, 200, 300);
    ffmpeg("-i a.wav a.flac a.mp3 a.opus a.ogg a.m4a a.mka");
    const char *endings[] = {"wav", "flac", "mp3", "opus", "ogg", "m4a", "mka"};
    for (int64_t i = 0; i < TH_COUNT(endings); i++) {
        const char *lines = pool_format(scratch_pool(),
                                        "{'audio': 'a.%s'}\n"
                                        "{'audio': 'a.%s', 'offset': 1, 'duration': 0.5}\n"
                                        "{'audio': 'a.%s', 'start': 9.5, 'end': 10}",
                                        endings[i], endings[i], endings[i]);
        write_json("a.jsonl", lines);
        open_speech_for(TH_FOR_PREDICTION, "'path': 'a.jsonl'");
        Spoken whole = spoken(0);
        for (int64_t part = 1; part <= 2; part++) {
            Spoken stretch = spoken(part);
            const float *expected = whole.features + (part == 1 ? 100 : 950) * (int64_t)BINS;
            assert_int_equal(stretch.frames, 50);
            for (int64_t t = 5; t < 45; t++)
                for (int64_t at = t * BINS; at < (t + 1) * BINS; at++)
                    if (expected[at] > -6)
                        assert_near(stretch.features[at], expected[at], i < 2 ? 0 : 2e-3);
        }
    }
}

static void change_file(const char *path, double kept_share, double broken_at) {
    char *bytes;
    int64_t size;
    EXPECT_OK(file_read_text(path, 1 << 24, &bytes, &size, &error));
    if (broken_at > 0)
        memset(bytes + (int64_t)(broken_at * (double)size), 0x55, 8);
    write_bytes(path, bytes, (int64_t)(kept_share * (double)size));
    memory_free(bytes);
}

static void damage_is_named(void **state) {
    write_glide("d/0.wav", 8, 200, 300);
    ffmpeg(
        "-i d/0.wav d/1.flac d/2.flac -f lavfi -i aevalsrc=0/0:d=1 -map 1 -c:a pcm_f32le d/3.wav");
    change_file("d/0.wav", 0.5, 0);
    change_file("d/1.flac", 0.6, 0);
    change_file("d/2.flac", 1, 0.6);
    write_text("d/4.wav", "");
    write_text("d/5.mp3", "<html>Not found</html>");
    write_tone("d/6.wav", 0);
    write_tone("other.wav", 1);
    write_text("d/7.wav", "ffconcat version 1.0\nfile ../other.wav\n");
    open_speech_for(TH_FOR_PREDICTION, "'path': 'd'");
    const char *causes[] = {
        "0.wav: it is truncated",     "1.flac: it is truncated",
        "2.flac: it is damaged",      "3.wav: it has samples that are not finite",
        "4.wav: the file is empty",   "5.mp3: it is truncated, damaged or not in an audio format",
        "6.wav: it holds no samples", "7.wav: it is truncated, damaged or not in an audio format"};
    for (int64_t i = 0; i < TH_COUNT(causes); i++)
        sample_is_bad(i, causes[i]);
}

static void check_lists_each_bad_file_and_training_replaces_it(void **state) {
    write_tone("d/a.wav", 1);
    write_tone("d/b.wav", 2);
    write_text("d/c.wav", "no audio");
    write_text("d/x.trans.txt", "a one\nb two\nc three\n");
    Outcome outcome = speech_data("'path': 'd'", "--check");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.out, "d/c.wav");
    outcome = speech_data("'path': 'd'", "--output out --set train.max_duration=10");
    assert_contains(outcome.err, "another sample takes its place");
    assert_int_equal(outcome.status, 0);
}

static void patch_file(const char *path, long offset, const char *bytes, size_t count) {
    FILE *file = fopen(path, "r+b");
    assert_non_null(file);
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static void a_length_that_differs_from_the_header_is_told(void **state) {
    write_tone("d/0.wav", 1);
    ffmpeg("-i d/0.wav d/1.aiff d/2.au -rf64 always d/3.wav");
    write_tone("d/4.wav", 1);
    write_tone("d/5.wav", 1);
    const char *cut[] = {"d/0.wav", "d/1.aiff", "d/2.au", "d/3.wav"};
    for (int64_t i = 0; i < TH_COUNT(cut); i++)
        change_file(cut[i], 0.9, 0);
    patch_file("d/4.wav", 40, "\x40\x1f\0\0",
               4); /* as a recorder that was switched off leaves it */
    patch_file("d/4.wav", 44 + 8000, "\1\0\2\0\3", 5);
    patch_file("d/5.wav", 4, "\0\0\1\0", 4); /* only the outer size is wrong */
    open_speech_for(TH_FOR_PREDICTION, "'path': 'd'");
    for (int64_t i = 0; i < TH_COUNT(cut); i++)
        sample_is_bad(i, "it is truncated");
    sample_is_bad(4, "it is unfinished");
    assert_int_equal(spoken(5).frames, 100);
    Outcome outcome = trainhost_ok("inspect d/0.wav");
    assert_contains(outcome.err, "d/0.wav: it is truncated");
    assert_near(printed_number(outcome, "seconds"), 0.9, 0.001);
}

static void a_big_endian_wav_without_an_ending_is_read(void **state) {
    require_plugin("speech");
    static const char wav[] =
        "RIFX\0\0\0\x28WAVEfmt \0\0\0\x10\0\1\0\1\0\0\x1f\x40\0\0\x3e\x80\0\2\0\x10"
        "data\0\0\0\4\x40\0\xe0\0";
    write_bytes("sound", wav, sizeof wav - 1);
    trainhost_ok("inspect sound --plugin speech --out seen.safetensors");
    assert_near(tensor_value(read_tensors("seen.safetensors"), "audio", 0), 0.5, 0);
    assert_near(tensor_value(read_tensors("seen.safetensors"), "audio", 1), -0.25, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(every_encoding_and_rate_gives_the_same_features),
        DATASET_TEST(channels_are_averaged_or_chosen),
        DATASET_TEST(a_stretch_is_found_to_the_sample),
        DATASET_TEST(damage_is_named),
        DATASET_TEST(check_lists_each_bad_file_and_training_replaces_it),
        DATASET_TEST(a_length_that_differs_from_the_header_is_told),
        DATASET_TEST(a_big_endian_wav_without_an_ending_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
