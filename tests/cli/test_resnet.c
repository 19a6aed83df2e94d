/* The resnet plugin against plain loops, on a narrow network with random weights. */
#include <trainhost/random.h>

#include "formats/safetensors.h"
#include "support/command.h"

enum { WIDTH = 2, IMAGE_HEIGHT = 21, IMAGE_WIDTH = 14 };

#define PREDICT                                                                                    \
    "predict --plugin resnet --set model.width=2 --weights weights.safetensors --output out "      \
    "--batch in.safetensors "

typedef struct Map {
    int64_t channels, height, width;
    double *values;
} Map;

static Map new_map(int64_t channels, int64_t height, int64_t width) {
    return (Map){channels, height, width,
                 POOL_NEW(scratch_pool(), double, channels *height *width)};
}

static double value_at(Map map, int64_t channel, int64_t y, int64_t x, double outside) {
    bool is_inside = y >= 0 && y < map.height && x >= 0 && x < map.width;
    return is_inside ? map.values[(channel * map.height + y) * map.width + x] : outside;
}

/* Adds a tensor that is uniform from `low` to `low` + 1. */
static const float *draw(Batch *file, Path name, ThShape shape, double low) {
    ThError error;
    float *values = th_batch_add(&file->handle, name.text, TH_F32, shape, &error);
    if (!values)
        fail_because("%s", error.message);
    for (int64_t i = 0; i < th_shape_count(&shape); i++)
        values[i] = (float)(low + th_random_uniform(th_random_named(1, name.text), (uint64_t)i));
    return values;
}

static Map convolve(Batch *file, Path name, Map in, int64_t channels, int64_t taps,
                    int64_t stride) {
    const float *weight = draw(file, path_format("%s.weight", name.text),
                               TH_SHAPE(channels, in.channels, taps, taps), -0.5);
    Map out = new_map(channels, th_ceil_div(in.height, stride), th_ceil_div(in.width, stride));
    int64_t pixels = out.height * out.width, filter = in.channels * taps * taps;
    for (int64_t i = 0; i < channels * pixels; i++)
        for (int64_t k = 0; k < filter; k++)
            out.values[i] += weight[i / pixels * filter + k] *
                             value_at(in, k / (taps * taps),
                                      i % pixels / out.width * stride + k / taps % taps - taps / 2,
                                      i % out.width * stride + k % taps - taps / 2, 0);
    return out;
}

static Map normalise(Batch *file, Path name, Map map) {
    ThShape shape = TH_SHAPE(map.channels);
    const float *scale = draw(file, path_format("%s.weight", name.text), shape, 0.5);
    const float *shift = draw(file, path_format("%s.bias", name.text), shape, 0);
    const float *mean = draw(file, path_format("%s.running_mean", name.text), shape, -0.5);
    const float *variance = draw(file, path_format("%s.running_var", name.text), shape, 0);
    draw(file, path_format("%s.num_batches_tracked", name.text), TH_SCALAR_SHAPE, 0);
    for (int64_t c = 0; c < map.channels; c++)
        for (int64_t i = c * map.height * map.width; i < (c + 1) * map.height * map.width; i++)
            map.values[i] =
                (map.values[i] - mean[c]) / sqrt(variance[c] + 1e-5) * scale[c] + shift[c];
    return map;
}

static Map relu_of_sum(Map map, const double *other) {
    for (int64_t i = 0; i < map.channels * map.height * map.width; i++)
        map.values[i] = fmax(map.values[i] + (other ? other[i] : 0), 0);
    return map;
}

static Map max_pool(Map in) {
    Map out = new_map(in.channels, (in.height + 1) / 2, (in.width + 1) / 2);
    int64_t pixels = out.height * out.width;
    for (int64_t i = 0; i < out.channels * pixels; i++) {
        out.values[i] = -INFINITY;
        for (int64_t k = 0; k < 9; k++)
            out.values[i] =
                fmax(out.values[i], value_at(in, i / pixels, i % pixels / out.width * 2 + k / 3 - 1,
                                             i % out.width * 2 + k % 3 - 1, -INFINITY));
    }
    return out;
}

static Map bottleneck(Batch *file, Map in, int layer, int block) {
    Path name = path_format("layer%d.%d", layer, block);
    int64_t width = WIDTH << (layer - 1), stride = layer > 1 && block == 0 ? 2 : 1;
    Map h = in;
    for (int i = 1; i <= 3; i++) {
        h = convolve(file, path_format("%s.conv%d", name.text, i), i > 1 ? relu_of_sum(h, NULL) : h,
                     i == 3 ? 4 * width : width, i == 2 ? 3 : 1, i == 2 ? stride : 1);
        normalise(file, path_format("%s.bn%d", name.text, i), h);
    }
    if (block == 0)
        in = normalise(
            file, path_format("%s.downsample.1", name.text),
            convolve(file, path_format("%s.downsample.0", name.text), in, 4 * width, 1, stride));
    return relu_of_sum(h, in.values);
}

/* Writes the picture as bytes, and returns it as the network should see it. */
static Map write_picture(ThShape shape) {
    static const double means[] = {0.485, 0.456, 0.406}, deviations[] = {0.229, 0.224, 0.225};
    uint8_t bytes[IMAGE_HEIGHT * IMAGE_WIDTH * 3];
    Map map = new_map(3, IMAGE_HEIGHT, IMAGE_WIDTH);
    for (int64_t i = 0; i < TH_COUNT(bytes); i++) {
        bytes[i] = (uint8_t)(256 * th_random_uniform(2, (uint64_t)i));
        map.values[i % 3 * map.height * map.width + i / 3] =
            (bytes[i] / 255.0 - means[i % 3]) / deviations[i % 3];
    }
    TensorToWrite image = {"image", {bytes, TH_U8, shape}};
    EXPECT_OK(safetensors_write("in.safetensors", &(TensorSource){&image, 1}, &error));
    return map;
}

/* A whole classifier with two blocks in each layer. Returns the output of its second layer. */
static Map write_network(Map x) {
    Batch file = batch_new();
    x = normalise(&file, path_format("bn1"), convolve(&file, path_format("conv1"), x, WIDTH, 7, 2));
    x = max_pool(relu_of_sum(x, NULL));
    Map features = x;
    for (int layer = 1; layer <= 4; layer++) {
        x = bottleneck(&file, bottleneck(&file, x, layer, 0), layer, 1);
        features = layer == 2 ? x : features;
    }
    draw(&file, path_format("fc.weight"), TH_SHAPE(10, x.channels), 0);
    EXPECT_OK(safetensors_write_batch("weights.safetensors", &file.handle, &error));
    batch_clear(&file);
    return features;
}

static void features_are_those_of_plain_loops(void **state) {
    Map expected = write_network(write_picture(TH_SHAPE(1, IMAGE_HEIGHT, IMAGE_WIDTH, 3)));
    trainhost_ok(PREDICT "--set model.blocks=[2,2,2,2]");
    const Batch *ours = read_tensors("out/prediction.safetensors");
    assert_string_equal(th_shape_text(&tensor_named(ours, "features")->shape).text, "[1,16,3,2]");
    double errors = 0, squares = 0;
    for (int64_t i = 0; i < expected.channels * expected.height * expected.width; i++) {
        errors += pow(tensor_value(ours, "features", i) - expected.values[i], 2);
        squares += pow(expected.values[i], 2);
    }
    assert_near(sqrt(errors / squares), 0, 1e-5);
}

static void a_deeper_network_is_not_cut_short_in_silence(void **state) {
    write_network(write_picture(TH_SHAPE(1, IMAGE_HEIGHT, IMAGE_WIDTH, 3)));
    Outcome outcome = trainhost(PREDICT "--set model.blocks=[2,1,2,2]");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "layer2.1.conv1.weight is extra");
}

static void channels_must_come_last(void **state) {
    write_network(write_picture(TH_SHAPE(1, 3, IMAGE_HEIGHT, IMAGE_WIDTH)));
    trainhost_refuses("[batch, height, width, 3]", PREDICT "--set model.blocks=[2,2,2,2]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(features_are_those_of_plain_loops),
        SCRATCH_TEST(a_deeper_network_is_not_cut_short_in_silence),
        SCRATCH_TEST(channels_must_come_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
