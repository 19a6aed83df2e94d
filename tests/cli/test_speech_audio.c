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

/* ---- The awkward files ---- */

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void check_audio(const json_t *found, const json_t *expected) {
    assert_near(number_at(found, "rate_hz"), number_at(expected, "rate_hz"), 0);
    const ThArray *audio = tensor_named(read_tensors("audio.safetensors"), "audio");
    int64_t channels = audio->shape.dims[0], length = audio->shape.dims[1];
    assert_int_equal(channels, number_at(expected, "channels"));
    assert_int_equal(length, number_at(expected, "samples"));
    double at_peak[4] = {0};
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *values = (const float *)audio->data + channel * length;
        double squares = 0;
        for (int64_t t = 0; t < length; t++)
            squares += pow(values[t], 2);
        const json_t *rms =
            json_array_get(json_object_get(expected, "channel_rms"), (size_t)channel);
        assert_near(sqrt(squares / (double)length), json_number_value(rms), 1e-5);
        for (int i = 0; i < 4; i++)
            at_peak[i] +=
                (double)values[(int)number_at(expected, "peak_index") + i] / (double)channels;
    }
    for (size_t i = 0; i < 4; i++)
        assert_near(at_peak[i],
                    json_number_value(json_array_get(json_object_get(expected, "mono_at_peak"), i)),
                    1e-5);
}

static void check_entries(const json_t *found, const json_t *expected) {
    assert_int_equal(json_array_size(found), json_array_size(expected));
    for (size_t i = 0; i < json_array_size(expected); i++) {
        const char *key;
        json_t *value;
        json_object_foreach(json_array_get(expected, i), key, value) {
            assert_true(json_equal(value, json_object_get(json_array_get(found, i), key)));
        }
    }
}

static void check_message(const char *message, const char *path, const json_t *any) {
    bool is_found = !any && !message[0];
    for (size_t i = 0; i < json_array_size(any); i++)
        is_found |= strstr(message, path) && strcasestr(strstr(message, path) + strlen(path),
                                                        json_string_value(json_array_get(any, i)));
    if (!is_found)
        fail_because("%s: the message is \"%s\"", path, message);
}

static void awkward_files_give_the_expected_values(void **state) {
    require_plugin("speech");
    json_t *all = json_load_file(shared_path("data/awkward/expected.json").text, 0, NULL),
           *expected;
    const char *name;
    int checked = 0;
    json_object_foreach(json_object_get(all, "files"), name, expected) {
        bool is_audio = strstr(name, "audio/") == name;
        if (!is_audio && strstr(name, "tar/") != name && strcmp(name, "lists/windows.jsonl") != 0)
            continue;
        Path path = shared_path(path_format("data/awkward/%s", name).text);
        Outcome outcome =
            trainhost_ok("inspect %s %s", path.text, is_audio ? "--out audio.safetensors" : "");
        json_t *found = json_loads(outcome.out, 0, NULL);
        check_message(outcome.err, name, json_object_get(expected, "message_any"));
        if (is_audio)
            check_audio(found, expected);
        else
            check_entries(json_object_get(found, "entries"), json_object_get(expected, "entries"));
        json_decref(found);
        checked++;
    }
    json_decref(all);
    assert_true(checked >= 14);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(every_encoding_and_rate_gives_the_same_features),
        DATASET_TEST(channels_are_averaged_or_chosen),
        DATASET_TEST(a_stretch_is_found_to_the_sample),
        DATASET_TEST(damage_is_named),
        DATASET_TEST(check_lists_each_bad_file_and_training_replaces_it),
        DATASET_TEST(awkward_files_give_the_expected_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
