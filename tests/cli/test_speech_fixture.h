/* Made-up recordings, and the speech dataset's samples within the test's own process. */
#ifndef TESTS_CLI_TEST_SPEECH_FIXTURE_H
#define TESTS_CLI_TEST_SPEECH_FIXTURE_H

#include "support/wav.h"
#include "test_dataset_fixture.h"

enum { RATE = 8000, BINS = 20 };

/* 16-bit mono at RATE: a tone that rises by `glide` Hz each second. */
static inline void write_glide(const char *path, double seconds, double hertz, double glide) {
    int64_t count = llround(seconds * RATE);
    int16_t *samples = POOL_NEW(scratch_pool(), int16_t, count);
    for (int64_t i = 0; i < count; i++) {
        double t = (double)i / RATE;
        samples[i] = (int16_t)lround(8000 * sin(2 * TH_PI * (hertz + glide * t / 2) * t));
    }
    write_wav(path, samples, count, RATE);
}

static inline void write_tone(const char *path, double seconds) {
    write_glide(path, seconds, 1000, 0);
}

/* Single quotes stand for double ones. */
static inline void write_json(const char *path, const char *text) {
    write_text(path, with_double_quotes(text));
}

static inline const char *speech_options(const char *options) {
    return pool_format(scratch_pool(), "'sample_rate': %d, 'num_mel_bins': %d, %s", RATE, BINS,
                       options);
}

/* With the facts of those before it. */
static inline void open_speech_for(ThPurpose purpose, const char *options) {
    test_host.services.purpose = purpose;
    open_next_dataset("speech", speech_options(options));
}

static inline void open_speech(const char *options) {
    json_object_clear(test_host.facts);
    open_speech_for(TH_FOR_TRAINING, options);
}

static inline void speech_refuses(const char *options, const char *cause) {
    test_host.services.purpose = TH_FOR_TRAINING;
    dataset_refuses("speech", speech_options(options), cause);
}

typedef struct Spoken {
    int64_t frames;
    const float *features;
    const char *name, *text, *tokens; /* the last as "3 1 2" */
} Spoken;

static inline Spoken spoken_with(int64_t index, uint64_t key, bool training) {
    Batch batch = batch_new();
    EXPECT_OK(read_into(&batch, index, key, training, &error));
    Pool *pool = scratch_pool();
    const ThArray *features = tensor_named(&batch, "features");
    Spoken spoken = {(int64_t)tensor_value(&batch, "feature_lens", 0),
                     pool_copy(pool, features->data, th_array_bytes(features), 1),
                     pool_copy_text(pool, tensor_named(&batch, "name")->data),
                     pool_copy_text(pool, tensor_named(&batch, "text")->data), ""};
    for (int i = 0; i < tensor_value(&batch, "token_lens", 0); i++)
        spoken.tokens = pool_format(pool, "%s%s%.0f", spoken.tokens, i ? " " : "",
                                    tensor_value(&batch, "tokens", i));
    batch_clear(&batch);
    return spoken;
}

static inline Spoken spoken(int64_t index) {
    return spoken_with(index, 0, false);
}

/* All samples of the open dataset, as "name:frames:text". */
static inline const char *all_spoken(void) {
    const char *text = "";
    for (int64_t i = 0; i < sample_count(); i++) {
        Spoken each = spoken(i);
        text = pool_format(scratch_pool(), "%s%s%s:%lld:%s", text, i ? " | " : "", each.name,
                           (long long)each.frames, each.text);
    }
    return text;
}

static inline void assert_spoken(const char *options, const char *expected) {
    open_speech(options);
    assert_string_equal(all_spoken(), expected);
}

static inline int loudest_bin(Spoken sample, int64_t frame) {
    const float *row = sample.features + frame * BINS;
    int loudest = 0;
    for (int bin = 1; bin < BINS; bin++)
        loudest = row[bin] > row[loudest] ? bin : loudest;
    return loudest;
}

static inline double loudest_level(Spoken sample, int64_t frame) {
    return (double)sample.features[frame * BINS + loudest_bin(sample, frame)];
}

/* What `data` says of a dataset with these options. */
static inline Outcome speech_data(const char *options, const char *arguments) {
    require_plugin("speech");
    write_json("run.json", pool_format(scratch_pool(), "{'dataset': {'plugin': 'speech', %s}}",
                                       speech_options(options)));
    return trainhost("data --config run.json %s", arguments);
}

static inline void speech_warns(const char *options, const char *warning) {
    Outcome outcome = speech_data(options, "--check");
    assert_contains(outcome.err, warning);
    assert_int_equal(outcome.status, 0);
}

static inline void run_program(const char *line) {
    assert_int_equal(process_wait(program_start("%s", line)).status, 0);
}

#endif
