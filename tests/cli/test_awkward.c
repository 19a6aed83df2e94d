/* Every entry of the shared expected.json, through `inspect`. Its README describes the keys. */
#include <math.h>
#include <stdlib.h>

#include "formats/json.h"
#include "support/command.h"

typedef struct Case {
    const char *name;
    const json_t *expected, *tolerances;
    const json_t *report; /* what was printed */
    const Batch *tensors;
} Case;

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static double number_in(const json_t *list, int64_t index) {
    return json_number_value(json_array_get(list, (size_t)index));
}

static bool has(const Case *c, const char *key, const char *text) {
    return !strcmp(json_string_value(json_object_get(c->expected, key)), text);
}

/* All that is expected must be there; an object may have further keys. */
static bool holds(const json_t *actual, const json_t *expected, double tolerance) {
    if (json_is_number(expected))
        return json_is_number(actual) &&
               fabs(json_number_value(actual) - json_number_value(expected)) <= tolerance;
    if (!json_is_array(expected) && !json_is_object(expected))
        return json_equal(actual, expected);
    bool is_right = actual && json_array_size(actual) == json_array_size(expected);
    for (size_t i = 0; i < json_array_size(expected); i++)
        is_right &= holds(json_array_get(actual, i), json_array_get(expected, i), tolerance);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)expected, key, value) {
        is_right &= holds(json_object_get(actual, key), value, tolerance);
    }
    return is_right;
}

static void check_key(const Case *c, const json_t *report, const json_t *expected,
                      const char *key) {
    const json_t *ours = json_object_get(report, key), *theirs = json_object_get(expected, key);
    if (theirs && !holds(ours, theirs, number_at(c->tolerances, "time_s")))
        fail_because("%s: %s is %s, not %s", c->name, key, ours ? json_brief(ours).text : "missing",
                     json_brief(theirs).text);
}

static void check_near_to(const Case *c, const char *what, double actual, double expected,
                          const char *tolerance) {
    if (!(fabs(actual - expected) <= number_at(c->tolerances, tolerance)))
        fail_because("%s: %s has %.9g, not %.9g", c->name, what, actual, expected);
}

/* ---- The tensors of each kind ---- */

static void check_pixel(const Case *c, int64_t frame, int64_t y, int64_t x, const json_t *rgb) {
    const ThArray *video = tensor_named(c->tensors, "video");
    int64_t at = ((frame * video->shape.dims[1] + y) * video->shape.dims[2] + x) * 3;
    for (int64_t i = 0; i < 3; i++)
        check_near_to(c, "a pixel", ((uint8_t *)video->data)[at + i], number_in(rgb, i),
                      "rgb_levels");
}

static void check_pictures(const Case *c) {
    const ThArray *video = tensor_named(c->tensors, "video");
    int64_t frames = th_max_int((int64_t)number_at(c->expected, "frames"), 1),
            height = (int64_t)number_at(c->expected, "height"),
            width = (int64_t)number_at(c->expected, "width");
    assert_int_equal(video->dtype, TH_U8);
    assert_string_equal(th_shape_text(&video->shape).text,
                        th_shape_text(&TH_SHAPE(frames, height, width, 3)).text);
    const char *frame;
    json_t *colours, *edge = json_object_get(c->expected, "right_edge_rgb");
    json_object_foreach(json_object_get(c->expected, "quadrant_rgb"), frame, colours) {
        for (int64_t i = 0; i < 4; i++)
            check_pixel(c, strtol(frame, NULL, 10), (1 + i / 2 * 2) * height / 4,
                        (1 + i % 2 * 2) * width / 4, json_array_get(colours, (size_t)i));
    }
    if (edge)
        check_pixel(c, 0, height / 4, width - 1, edge);
}

static double mean_power(const float *values, int64_t count, double centre, double exponent) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pow(values[i] - centre, exponent);
    return sum / (double)count;
}

static void check_channel(const Case *c, size_t number, const json_t *expected) {
    const json_t *ours = json_array_get(json_object_get(c->report, "channels"), number);
    const char *label = json_string_value(json_object_get(expected, "label"));
    check_key(c, ours, expected, "label");
    check_key(c, ours, expected, "samples");
    if (number_at(expected, "rate_hz") > 0) /* or else a comment in the file may state one */
        check_key(c, ours, expected, "rate_hz");
    Path name = label ? path_format("channel.%s", label) : path_format("channel.%zu", number);
    const ThArray *array = tensor_named(c->tensors, name.text);
    const float *values = array->data;
    int64_t count = (int64_t)number_at(expected, "samples");
    assert_true(array->dtype == TH_F32 && th_shape_equal(&array->shape, &TH_SHAPE(count)));
    for (int64_t i = 0; i < 4; i++)
        check_near_to(c, name.text, values[i], number_in(json_object_get(expected, "first"), i),
                      "eeg_uv");
    double mean = mean_power(values, count, 0, 1);
    check_near_to(c, "last", values[count - 1], number_at(expected, "last"), "eeg_uv");
    check_near_to(c, "mean", mean, number_at(expected, "mean"), "eeg_uv");
    check_near_to(c, "std", sqrt(mean_power(values, count, mean, 2)), number_at(expected, "std"),
                  "eeg_uv");
}

static void check_eeg(const Case *c) {
    const json_t *channels = json_object_get(c->expected, "channels");
    assert_int_equal(c->tensors->fields.count, json_array_size(channels));
    for (size_t i = 0; i < json_array_size(channels); i++)
        check_channel(c, i, json_array_get(channels, i));
}

static void check_audio(const Case *c) {
    const ThArray *audio = tensor_named(c->tensors, "audio");
    int64_t channels = (int64_t)number_at(c->expected, "channels"),
            length = (int64_t)number_at(c->expected, "samples");
    assert_true(audio->dtype == TH_F32 &&
                th_shape_equal(&audio->shape, &TH_SHAPE(channels, length)));
    float *mono = POOL_NEW(scratch_pool(), float, length);
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *values = (const float *)audio->data + channel * length;
        check_near_to(c, "channel_rms", sqrt(mean_power(values, length, 0, 2)),
                      number_in(json_object_get(c->expected, "channel_rms"), channel), "audio");
        for (int64_t t = 0; t < length; t++)
            mono[t] += values[t] / (float)channels;
    }
    check_near_to(c, "mono_rms", sqrt(mean_power(mono, length, 0, 2)),
                  number_at(c->expected, "mono_rms"), "audio");
    for (int64_t i = 0, peak = (int64_t)number_at(c->expected, "peak_index"); i < 4; i++)
        check_near_to(c, "mono_at_peak", mono[peak + i],
                      number_in(json_object_get(c->expected, "mono_at_peak"), i), "audio");
}

/* ---- The walk ---- */

static void check_message(const Case *c, const char *messages) {
    const json_t *words = json_object_get(c->expected, "message_any");
    const char *name = strstr(messages, c->name);
    bool is_right = json_array_size(words) == 0 && (words || !messages[0]);
    for (size_t i = 0; name && i < json_array_size(words); i++)
        is_right |=
            strcasestr(name + strlen(c->name), json_string_value(json_array_get(words, i))) != NULL;
    if (!is_right)
        fail_because("%s gives the messages \"%s\"", c->name, messages);
}

static void check_case(Case *c, const char *path) {
    void (*check_tensors)(const Case *) = json_object_get(c->expected, "quadrant_rgb")
                                              ? check_pictures
                                          : json_object_get(c->expected, "mono_rms") ? check_audio
                                          : json_object_get(c->expected, "channels") ? check_eeg
                                                                                     : NULL;
    Outcome outcome =
        trainhost("inspect '%s' %s", path, check_tensors ? "--out seen.safetensors" : "");
    /* A cut tar gives its whole samples, as `also_fine` allows; a sidecar named outright is no
     * image. */
    bool is_refused = has(c, "outcome", "error")
                          ? !has(c, "kind", "tar")
                          : has(c, "outcome", "skip") && has(c, "kind", "image");
    if (outcome.status != (is_refused ? 2 : 0))
        fail_because("%s gives status %d: %s", c->name, outcome.status, outcome.err);
    check_message(c, outcome.err);
    if (is_refused)
        return;
    json_t *report = json_loads(outcome.out, 0, NULL);
    assert_non_null(c->report = report);
    static const char *const keys[] = {"frames",  "header_frames", "width",       "height",
                                       "times_s", "not_eeg",       "annotations", "segments",
                                       "rate_hz", "samples",       "entries"};
    for (int64_t i = 0; i < TH_COUNT(keys); i++)
        check_key(c, report, c->expected, keys[i]);
    if (check_tensors) {
        c->tensors = read_tensors("seen.safetensors");
        check_tensors(c);
    }
    json_decref(report);
}

static void require_readers(void) {
    static const char *const plugins[] = {"video", "images", "eeg", "speech"};
    for (int64_t i = 0; i < TH_COUNT(plugins); i++)
        require_plugin(plugins[i]);
}

static void every_entry_holds(void **state) {
    require_readers();
    Path folder = shared_path("data/awkward");
    json_t *all, *expected;
    EXPECT_OK(json_read_file(shared_path("data/awkward/expected.json").text, &all, &error));
    const char *name;
    json_object_foreach(json_object_get(all, "files"), name, expected) {
        check_case(&(Case){name, expected, json_object_get(all, "tolerance")},
                   path_format("%s/%s", folder.text, name).text);
    }
    assert_true(json_object_size(json_object_get(all, "files")) >= 55);
    json_decref(all);
}

/* What `inspect` shows of single files is what becomes of them in a dataset. */
static void a_check_of_each_folder_names_the_files_at_fault(void **state) {
    require_readers();
    static const struct {
        const char *folder, *options;
        int status;
        const char *named[5];
    } sets[] = {
        {"video",
         "video --set dataset.exclude=seek_*",
         2,
         {"audio_only.mp4", "five_frames.mp4", "no_moov.mp4", "zero_bytes.mp4"}},
        {"image", "images", 0, {"\"files\": 3"}},
        {"eeg",
         "eeg --set dataset.length=128 --set dataset.channel_count=4",
         0,
         {"hypnogram_only.edf"}},
        {"lists/missing_file.txt", "video", 2, {"line 2", "not_downloaded.mp4", "\"files\": 3"}},
        {"tar/missing_text.tar", "speech", 0, {"b: the transcript is missing"}},
    };
    for (int64_t i = 0; i < TH_COUNT(sets); i++) {
        Outcome outcome =
            trainhost("data --check --set 'dataset.path=%s/%s' --plugin %s",
                      shared_path("data/awkward").text, sets[i].folder, sets[i].options);
        assert_int_equal(outcome.status, sets[i].status);
        for (const char *const *part = sets[i].named; *part; part++)
            assert_contains(outcome.out, *part);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_entry_holds),
        SCRATCH_TEST(a_check_of_each_folder_names_the_files_at_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
