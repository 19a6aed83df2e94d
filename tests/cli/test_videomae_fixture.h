/* What the tests of VideoMAE share: made-up batches for TINY_VIDEOMAE, and passes over them. */
#ifndef TESTS_CLI_TEST_VIDEOMAE_FIXTURE_H
#define TESTS_CLI_TEST_VIDEOMAE_FIXTURE_H

#include <trainhost/random.h>

#include "formats/safetensors.h"
#include "support/runs.h"

enum { FRAMES = 4, SIDE = 16, PATCH = 4, PLACES = 16, TOKENS = 32, CUBE = 96, CLASSES = 8 };
enum { WIDTH = 12, CLIP_VALUES = FRAMES * SIDE * SIDE * 3 };

#define AUTOENCODER TINY_VIDEOMAE " --threads 1"
#define CLASSIFIER AUTOENCODER " --set model.num_classes=8 --set model.init_scale=50"

static inline void *add_field(Batch *batch, const char *name, ThDtype dtype, ThShape shape) {
    void *data = th_batch_add(&batch->handle, name, dtype, shape, &(ThError){""});
    assert_non_null(data);
    return data;
}

/* Clips number `first` and on of an endless series of noise, labelled by their number. */
static inline Batch noise_clips(int64_t first, int64_t count) {
    Batch batch = batch_new();
    uint8_t *video = add_field(&batch, "video", TH_U8, TH_SHAPE(count, FRAMES, SIDE, SIDE, 3));
    int64_t *labels = add_field(&batch, "label", TH_I64, TH_SHAPE(count));
    for (int64_t i = 0; i < count * CLIP_VALUES; i++)
        video[i] = (uint8_t)th_random_bits(1, (uint64_t)(first * CLIP_VALUES + i));
    for (int64_t i = 0; i < count; i++)
        labels[i] = (first + i) % CLASSES;
    return batch;
}

/* As batches/batch.safetensors. Frees it. */
static inline void save_batch(Batch batch) {
    EXPECT_OK(folder_make("batches", &error));
    EXPECT_OK(safetensors_write_batch("batches/batch.safetensors", &batch.handle, &error));
    batch_clear(&batch);
}

static inline const Batch *grad(const char *model, const char *arguments) {
    trainhost_ok("grad %s --batch batches/batch.safetensors --out g.safetensors %s", model,
                 arguments);
    return read_tensors("g.safetensors");
}

/* A run of one step at the rate 0, whose model.safetensors has the weights it started with. */
static inline const Batch *starting_weights(const char *model, const char *folder,
                                            const char *arguments) {
    trainhost_ok("%s --set train.steps=1 --output %s --overwrite %s", model, folder, arguments);
    return read_tensors(path_format("%s/model.safetensors", folder).text);
}

/* With the weights in "run". */
static inline const Batch *predict(const char *model, const char *arguments) {
    trainhost_ok("predict %s --weights run --batch batches/batch.safetensors --output out %s",
                 model, arguments);
    return read_tensors("out/prediction.safetensors");
}

static inline const float *floats(const Batch *batch, const char *name) {
    assert_int_equal(tensor_named(batch, name)->dtype, TH_F32);
    return tensor_named(batch, name)->data;
}

typedef struct Moments {
    double mean, variance, largest;
} Moments;

static inline Moments moments(const float *values, int64_t count) {
    Moments m = {0};
    for (int64_t i = 0; i < count; i++) {
        m.mean += values[i] / (double)count;
        m.largest = fmax(m.largest, fabsf(values[i]));
    }
    for (int64_t i = 0; i < count; i++)
        m.variance += pow(values[i] - m.mean, 2) / (double)count;
    return m;
}

#endif
