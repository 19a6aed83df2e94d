/* Clips whose pixels tell their frame number, and the samples that `trainhost data` gives. */
#ifndef TESTS_CLI_TEST_VIDEO_FIXTURE_H
#define TESTS_CLI_TEST_VIDEO_FIXTURE_H

#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/command.h"

enum { CLIP_HEIGHT = 32, CLIP_WIDTH = 48, COLOUR_TOLERANCE = 4 };

/* The quarters of a clip: red and green above, blue and a grey that brightens below. */
#define RED ((const int[]){200, 40, 40})
#define GREEN ((const int[]){40, 180, 60})
#define BLUE ((const int[]){40, 60, 200})
#define GREY(frame) ((const int[]){20 + 9 * (frame), 20 + 9 * (frame), 20 + 9 * (frame)})

typedef struct Sample {
    int64_t frames, height, width;
    const uint8_t *pixels;
    const char *text;
    int64_t label; /* -1 if there is none */
} Sample;

static const char *last_messages;

static inline int clip_level(int frame, int y, int x, int channel) {
    const int *quarters[] = {RED, GREEN, BLUE, GREY(frame)};
    return quarters[2 * (y >= CLIP_HEIGHT / 2) + (x >= CLIP_WIDTH / 2)][channel];
}

/* YUV4MPEG in limited-range BT.601: it needs no encoder. The rate is such as "25:1". */
static inline void write_clip_at(const char *path, int frames, const char *rate) {
    static const double to_yuv[3][4] = {{0.2568, 0.5041, 0.0979, 16},
                                        {-0.1482, -0.2910, 0.4392, 128},
                                        {0.4392, -0.3678, -0.0714, 128}};
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fprintf(file, "YUV4MPEG2 W%d H%d F%s Ip A1:1 C444\n", CLIP_WIDTH, CLIP_HEIGHT, rate);
    for (int frame = 0; frame < frames; frame++) {
        fputs("FRAME\n", file);
        for (int plane = 0; plane < 3; plane++)
            for (int at = 0; at < CLIP_HEIGHT * CLIP_WIDTH; at++) {
                double level = to_yuv[plane][3] + 0.5;
                for (int channel = 0; channel < 3; channel++)
                    level += to_yuv[plane][channel] *
                             clip_level(frame, at / CLIP_WIDTH, at % CLIP_WIDTH, channel);
                fputc((int)level, file);
            }
    }
    assert_int_equal(fclose(file), 0);
}

static inline void write_clip(const char *path, int frames) {
    write_clip_at(path, frames, "12:1");
}

/* Runs FFmpeg's own program, with arguments split at spaces. Skips the test without it. */
static inline void ffmpeg(const char *arguments) {
    char *words[64] = {"ffmpeg", "-nostdin", "-y", "-v", "error"};
    char *rest = pool_copy_text(scratch_pool(), arguments);
    for (int count = 5; rest && count < TH_COUNT(words) - 1; count++)
        words[count] = strsep(&rest, " ");
    pid_t id;
    int status;
    if (posix_spawnp(&id, "ffmpeg", NULL, NULL, words, environ) != 0)
        skip();
    assert_int_equal(waitpid(id, &status, 0), id);
    assert_int_equal(status, 0);
}

static inline void write_config(const char *options) {
    require_plugin("video");
    write_text("run.json", pool_format(scratch_pool(),
                                       "{\"dataset\": {\"plugin\": \"video\", %s}, "
                                       "\"train\": {\"batch_size\": 1}}",
                                       options));
}

/* The first samples of a run whose dataset has these options. */
static inline const Sample *take(int count, const char *options) {
    write_config(options);
    last_messages =
        trainhost_ok("data --config run.json --count %d --output out --overwrite", count).err;
    Sample *samples = POOL_NEW(scratch_pool(), Sample, count);
    for (int i = 0; i < count; i++) {
        const Batch *batch = read_tensors(path_format("out/%03d.safetensors", i).text);
        const ThArray *video = tensor_named(batch, "video");
        const int64_t *dims = video->shape.dims;
        assert_true(video->dtype == TH_U8 && video->shape.rank == 5 && dims[4] == 3);
        bool has_label = th_batch_find(&batch->handle, "label");
        samples[i] = (Sample){dims[1],
                              dims[2],
                              dims[3],
                              video->data,
                              tensor_named(batch, "text")->data,
                              has_label ? (int64_t)tensor_value(batch, "label", 0) : -1};
    }
    return samples;
}

static inline void expect_refusal(const char *options, const char *cause) {
    write_config(options);
    Outcome outcome = trainhost("data --config run.json --output out --overwrite");
    last_messages = outcome.err;
    assert_contains(outcome.err, cause);
    assert_int_equal(outcome.status, 2);
}

static inline const uint8_t *pixel(const Sample *sample, int64_t frame, int64_t y, int64_t x) {
    return sample->pixels + ((frame * sample->height + y) * sample->width + x) * 3;
}

static inline void assert_colour(const uint8_t *actual, const int *expected) {
    for (int channel = 0; channel < 3; channel++)
        assert_near(actual[channel], expected[channel], COLOUR_TOLERANCE);
}

static inline const uint8_t *quarter(const Sample *sample, int64_t frame, int which) {
    return pixel(sample, frame, (1 + which / 2 * 2) * sample->height / 4,
                 (1 + which % 2 * 2) * sample->width / 4);
}

static inline void assert_clip_colours(const Sample *sample) {
    assert_colour(quarter(sample, 0, 0), RED);
    assert_colour(quarter(sample, 0, 1), GREEN);
    assert_colour(quarter(sample, 0, 2), BLUE);
}

static inline int frame_number(const Sample *sample, int64_t frame) {
    return (quarter(sample, frame, 3)[1] - 20 + 4) / 9;
}

#endif
