/* The EEG autoencoder: what its reference cases leave open. */
#include <math.h>
#include <trainhost/random.h>

#include "formats/safetensors.h"
#include "support/runs.h"

#define CASES TEST_SOURCE_DIR "/tests/reference/eeg"
#define PRETRAIN "--config " CASES "/pretrain/run.json"
#define PRETRAIN_WEIGHTS CASES "/pretrain/weights.safetensors"
#define PRETRAIN_BATCH CASES "/pretrain/batch.safetensors"
#define IMAGE_LOSS "--config " CASES "/image-loss/run.json"
#define IMAGE_BATCH CASES "/image-loss/batch.safetensors"
#define REPLAY " --set dataset.plugin=replay --set dataset.path=batches "
#define AFRESH " --set train.init=null "

enum { WINDOWS = 3, CHANNELS = 6, SAMPLES = 64 }; /* of the pretrain case */

static float *floats(const Batch *batch, const char *name) {
    return tensor_named(batch, name)->data;
}

/* Rows `first` to `end` - 1 of the fields whose names start otherwise than `left_out`. */
static void write_rows(const char *path, const Batch *whole, int64_t first, int64_t end,
                       const char *left_out) {
    Batch part = batch_new();
    for (int64_t i = 0; i < whole->fields.count; i++) {
        ThArray array = whole->fields.items[i].array;
        const char *name = whole->fields.items[i].name;
        int64_t row_bytes = th_array_bytes(&array) / array.shape.dims[0];
        array.shape.dims[0] = end - first;
        ThError unused;
        if (!left_out || strncmp(name, left_out, strlen(left_out)) != 0)
            memcpy(th_batch_add(&part.handle, name, array.dtype, array.shape, &unused),
                   (char *)array.data + first * row_bytes, (size_t)th_array_bytes(&array));
    }
    EXPECT_OK(folder_make(path_folder(path).text, &error));
    EXPECT_OK(safetensors_write_batch(path, &part.handle, &error));
    batch_clear(&part);
}

static void write_noise(ThShape shape) {
    Batch batch = batch_new();
    ThError unused;
    float *values = th_batch_add(&batch.handle, "eeg", TH_F32, shape, &unused);
    for (int64_t i = 0; i < th_shape_count(&shape); i++)
        values[i] = (float)th_random_normal(7, (uint64_t)i);
    write_rows("batches/0.safetensors", &batch, 0, shape.dims[0], NULL);
    batch_clear(&batch);
}

/* Leaves them in run/, for a model that takes its channels and length from batches/. */
static const Batch *initial_weights(const char *arguments) {
    trainhost_ok(PRETRAIN REPLAY AFRESH "--output run --overwrite --set optimizer.lr=0 "
                                        "--set model.in_chans=null --set model.time_len=null %s",
                 arguments);
    return read_tensors("run/model.safetensors");
}

static const Batch *gradients(const char *arguments) {
    trainhost_ok("grad --out g.safetensors %s", arguments);
    return read_tensors("g.safetensors");
}

static double largest_gap(const Batch *a, const Batch *b, const char *name) {
    assert_true(th_shape_equal(&tensor_named(a, name)->shape, &tensor_named(b, name)->shape));
    double gap = 0;
    for (int64_t i = 0; i < th_shape_count(&tensor_named(a, name)->shape); i++) {
        double difference = fabs(tensor_value(a, name, i) - tensor_value(b, name, i));
        assert_false(isnan(difference));
        gap = fmax(gap, difference);
    }
    return gap;
}

/* ---- The network ---- */

static double root_mean_square(const Batch *batch, const char *name) {
    int64_t count = th_shape_count(&tensor_named(batch, name)->shape);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pow(tensor_value(batch, name, i), 2);
    return sqrt(sum / (double)count);
}

static double initial_deviation(const Field *field) {
    const ThShape *shape = &field->array.shape;
    if (shape->rank == 1)
        return path_has_ending(field->name, ".weight") ? 1 : 0;
    return shape->rank == 3 ? 0.02 : sqrt(2 / (double)(shape->dims[0] + shape->dims[1]));
}

static void weights_start_as_upstreams_do(void **state) {
    write_noise(TH_SHAPE(1, CHANNELS, SAMPLES));
    const Batch *ours = initial_weights(""), *theirs = read_tensors(PRETRAIN_WEIGHTS);
    assert_near(largest_gap(ours, theirs, "pos_embed"), 0, 1e-6);
    assert_near(largest_gap(ours, theirs, "decoder_pos_embed"), 0, 1e-6);

    ours = initial_weights("--set model.embed_dim=192 --set model.decoder_embed_dim=128 "
                           "--set model.use_nature_img_loss=true --set model.img_feature_size=4");
    for (int64_t i = 0; i < ours->fields.count; i++) {
        const Field *field = &ours->fields.items[i];
        double expected = initial_deviation(field);
        double four_sigma = 4 / sqrt(2 * (double)th_shape_count(&field->array.shape));
        if (!strstr(field->name, "pos_embed"))
            assert_near(root_mean_square(ours, field->name), expected, four_sigma * expected);
    }
}

/* The class token starts with a variance of 4e-4, against which epsilon shows. */
static void norms_add_an_epsilon_of_1e_5(void **state) {
    const char *norms[] = {"out.norm", "out.blocks.0.norm1"};
    write_noise(TH_SHAPE(1, CHANNELS, SAMPLES));
    for (int depth = 0; depth < 2; depth++) {
        const float *token =
            floats(initial_weights(path_format("--set model.depth=%d", depth).text), "cls_token");
        const Batch *result =
            gradients("--config run/config.json --weights run --batch batches/0.safetensors");
        double mean = 0, square = 0;
        for (int i = 0; i < 32; i++) {
            mean += token[i] / 32.0;
            square += pow(token[i], 2) / 32;
        }
        for (int i = 0; i < 32; i++)
            assert_near(tensor_value(result, norms[depth], i),
                        (token[i] - mean) / sqrt(square - mean * mean + 1e-5), 1e-5);
    }
}

static void back_ends_agree_on_other_shapes(void **state) {
    const char *variants[] = {"--set model.mask_ratio=1", "--set model.patch_size=30",
                              "--set model.patch_size=1 --set model.decoder_depth=0",
                              "--set model.mlp_ratio=2.7 --set model.focus_range=[6,20]"};
    write_noise(TH_SHAPE(1, 1, 30));
    for (int64_t i = 0; i < TH_COUNT(variants); i++) {
        double norms[2];
        for (int j = 0; j < 2; j++) {
            initial_weights(path_format("--set model.patch_size=5 --set device=%s %s",
                                        j ? "cpu" : "reference", variants[i])
                                .text);
            norms[j] = logged("grad_norm", 1);
        }
        assert_true(norms[0] > 0);
        assert_near(norms[1], norms[0], 2e-4 * norms[0]);
    }
}

/* ---- Masking ---- */

static void with_nothing_hidden_only_decay_moves_the_weights(void **state) {
    write_noise(TH_SHAPE(2, CHANNELS, SAMPLES));
    trainhost_ok(PRETRAIN REPLAY "--output run --set model.mask_ratio=0 --set optimizer.lr=0.5 "
                                 "--set optimizer.weight_decay=0.5");
    assert_near(logged("loss", 1), 0, 0);
    assert_near(final_value("mask_token", 3),
                0.75 * tensor_value(read_tensors(PRETRAIN_WEIGHTS), "mask_token", 3), 1e-7);
}

/* Of four tokens, two are hidden. `shares` says how often each should be among them. */
static void check_hidden_shares(const char *arguments, const double shares[4]) {
    trainhost_ok("predict --config run/config.json --weights run --batch batches/0.safetensors "
                 "--output out %s",
                 arguments);
    const Batch *result = read_tensors("out/prediction.safetensors");
    int64_t windows = tensor_named(result, "hidden")->shape.dims[0];
    for (int64_t token = 0; token < 4; token++) {
        double count = 0, share = shares[token];
        for (int64_t i = 0; i < windows; i++)
            count += tensor_value(result, "hidden", 16 * i + 4 * token);
        assert_near(count / (double)windows, share,
                    4 * sqrt(share * (1 - share) / (double)windows));
    }
}

static void focus_hides_tokens_in_proportion_to_their_weights(void **state) {
    write_noise(TH_SHAPE(3000, 1, 16));
    initial_weights("--set model.mask_ratio=0.5 --set model.depth=0 --set model.decoder_depth=0");
    check_hidden_shares("", (double[]){0.5, 0.5, 0.5, 0.5});
    /* Token 1 alone has the weight 0.8, and is drawn first, or second after one of 0.2. */
    double focus = 0.8 / 1.4 + 0.6 / 1.4 * 0.8 / 1.2, rest = (2 - focus) / 3;
    check_hidden_shares("--set model.focus_range=[5,11] --set model.focus_rate=0.8",
                        (double[]){rest, focus, rest, rest});
    check_hidden_shares("--set model.focus_range=[12,16] --set model.focus_rate=1",
                        (double[]){1 / 3.0, 1 / 3.0, 1 / 3.0, 1});
    check_hidden_shares("--set model.focus_range=[0,4] --set model.focus_rate=0",
                        (double[]){0, 2 / 3.0, 2 / 3.0, 2 / 3.0});
}

/* ---- Metrics ---- */

typedef struct Sums {
    double count, x, y, xx, yy, xy;
} Sums;

static void add_pair(Sums *s, double x, double y) {
    *s = (Sums){s->count + 1, s->x + x, s->y + y, s->xx + x * x, s->yy + y * y, s->xy + x * y};
}

static double pearson(Sums s) {
    return (s.count * s.xy - s.x * s.y) /
           sqrt((s.count * s.xx - s.x * s.x) * (s.count * s.yy - s.y * s.y));
}

/* One window is far louder than the rest, so a mean of the batches' figures would be wrong. */
static void metrics_total_over_unequal_batches(void **state) {
    const Batch *batch = read_tensors(PRETRAIN_BATCH);
    float *signal = floats(batch, "eeg");
    assert_int_equal(tensor_named(batch, "eeg")->shape.dims[0], WINDOWS);
    for (int i = 0; i < CHANNELS * SAMPLES; i++)
        signal[i] *= 10;
    write_rows("whole.safetensors", batch, 0, WINDOWS, NULL);
    write_rows("batches/0.safetensors", batch, 0, 1, NULL);
    write_rows("batches/1.safetensors", batch, 1, WINDOWS, NULL);
    trainhost_ok("predict " PRETRAIN " --weights " PRETRAIN_WEIGHTS
                 " --batch whole.safetensors --output out");
    const Batch *result = read_tensors("out/prediction.safetensors");
    Sums all = {0};
    double cor = 0, cor_hidden = 0;
    for (int window = 0; window < WINDOWS; window++) {
        Sums first_channel = {0}, hidden = {0};
        for (int i = 0; i < CHANNELS * SAMPLES; i++) {
            int at = window * CHANNELS * SAMPLES + i;
            double predicted = tensor_value(result, "reconstruction", at);
            if (i < SAMPLES)
                add_pair(&first_channel, signal[at], predicted);
            if (tensor_value(result, "hidden", window * SAMPLES + i % SAMPLES) == 0)
                continue;
            add_pair(&hidden, signal[at], predicted);
            add_pair(&all, signal[at], predicted);
        }
        cor += pearson(first_channel) / WINDOWS;
        cor_hidden += pearson(hidden) / WINDOWS;
    }
    Outcome scores = trainhost_ok("eval " PRETRAIN REPLAY "--weights " PRETRAIN_WEIGHTS
                                  " --set validation.dataset.path=batches");
    double error = all.xx - 2 * all.xy + all.yy;
    assert_near(printed_number(scores, "loss"), error / all.count, 1e-5 * error / all.count);
    assert_near(printed_number(scores, "relative_error"), error / all.xx, 1e-5);
    assert_near(printed_number(scores, "cor"), cor, 1e-5);
    assert_near(printed_number(scores, "cor_hidden"), cor_hidden, 1e-5);
}

static void a_flat_signal_has_a_correlation_of_zero(void **state) {
    const Batch *batch = read_tensors(PRETRAIN_BATCH);
    for (int i = 0; i < CHANNELS * SAMPLES; i++)
        floats(batch, "eeg")[i] = 0.1F;
    write_rows("flat.safetensors", batch, 0, 1, NULL);
    const Batch *result = gradients(PRETRAIN " --batch flat.safetensors");
    assert_near(tensor_value(result, "metric.cor", 0), 0, 0);
    assert_near(tensor_value(result, "metric.cor_hidden", 0), 0, 0);
}

/* ---- The image loss ---- */

static void a_step_without_images_leaves_the_branch_alone(void **state) {
    const Batch *batch = read_tensors(IMAGE_BATCH);
    const char *train = IMAGE_LOSS REPLAY "--set optimizer.lr=0.01 --set optimizer.weight_decay=1";
    write_rows("batches/0.safetensors", batch, 0, 4, NULL);
    trainhost_ok("%s --output first", train);
    memset(tensor_named(batch, "image_valid")->data, 0, 4);
    write_rows("batches/1.safetensors", batch, 0, 4, NULL);
    write_rows("batches/2.safetensors", batch, 0, 4, "image");
    trainhost_ok("%s --output run", train);

    for (int step = 2; step <= 3; step++) {
        assert_true(isnan(logged("image_loss", step)));
        assert_near(logged("loss", step), logged("eeg_loss", step), 0);
    }
    const Batch *before = read_tensors("first/model.safetensors");
    const Batch *after = read_tensors("run/model.safetensors");
    for (int64_t i = 0; i < after->fields.count; i++) {
        const char *name = after->fields.items[i].name;
        bool is_fixed = strstr(name, "nature_img_") || strstr(name, "pos_embed");
        assert_int_equal(largest_gap(before, after, name) == 0, is_fixed);
    }
}

static void images_may_first_come_in_a_later_batch(void **state) {
    const Batch *batch = read_tensors(IMAGE_BATCH);
    write_rows("batches/0.safetensors", batch, 0, 4, "image");
    write_rows("batches/1.safetensors", batch, 0, 4, NULL);
    assert_contains(trainhost_ok(IMAGE_LOSS REPLAY "--output run --set optimizer.lr=0").err,
                    "the first batch has no \"image_features\"");
    assert_near(logged("loss", 2),
                tensor_value(read_tensors(CASES "/image-loss/expected.safetensors"), "loss", 0),
                1e-5);
}

/* One micro-batch has no image, and its features are not even numbers. */
static void the_image_term_has_its_own_count(void **state) {
    const Batch *batch = read_tensors(IMAGE_BATCH);
    for (int row = 0; row < 4; row++) {
        if (tensor_value(batch, "image_valid", row) == 0)
            floats(batch, "image_features")[row * 10L * 3 * 3] = NAN;
        write_rows(path_format("batches/%d.safetensors", row).text, batch, row, row + 1, NULL);
    }
    trainhost_ok(IMAGE_LOSS REPLAY "--output run --set train.accumulate=4");
    const Batch *expected = read_tensors(CASES "/image-loss/expected.safetensors");
    double squares = 0;
    for (int64_t i = 0; i < expected->fields.count; i++) {
        const Field *field = &expected->fields.items[i];
        if (!strncmp(field->name, "grad.", 5))
            squares += pow(root_mean_square(expected, field->name), 2) *
                       (double)th_shape_count(&field->array.shape);
    }
    assert_near(logged("loss", 1), tensor_value(expected, "loss", 0), 1e-5);
    assert_near(logged("grad_norm", 1), sqrt(squares), 1e-5 * sqrt(squares));
}

/* ---- Weights ---- */

/* PyTorch takes row 12 for token 11, where 11 * 26 / 22 is exactly 13. */
static void tables_are_resized_with_float32_rounding(void **state) {
    write_noise(TH_SHAPE(1, 1, 4L * 26));
    const Batch *before = initial_weights("");
    trainhost_ok("weights export run short.safetensors --format upstream --config run/config.json "
                 "--set model.time_len=88");
    const Batch *after = read_tensors("short.safetensors");
    const int64_t rows[][2] = {{0, 0}, {1, 1}, {1 + 11, 1 + 12}, {1 + 21, 1 + 24}};
    for (int64_t i = 0; i < TH_COUNT(rows); i++)
        assert_memory_equal(floats(after, "pos_embed") + 32 * rows[i][0],
                            floats(before, "pos_embed") + 32 * rows[i][1], 32 * sizeof(float));
}

static void the_image_branch_can_be_left_behind(void **state) {
    const Batch *with = gradients(IMAGE_LOSS " --batch " IMAGE_BATCH);
    const Batch *without =
        gradients(IMAGE_LOSS " --batch " IMAGE_BATCH " --set model.use_nature_img_loss=false");
    assert_near(largest_gap(with, without, "grad.decoder_pred.weight"), 0, 0);
    assert_true(largest_gap(with, without, "grad.norm.weight") > 0);
}

static void what_does_not_fit_is_refused(void **state) {
    const char *cases[][2] = {
        {"time_len=66", "must divide the 66 samples"},
        {"time_len=32", "\"eeg\" is [3,6,64], but the model takes"},
        {"in_chans=5", "windows of 5 channels"},
        {"num_heads=5", "a multiple of num_heads"},
        {"decoder_embed_dim=15 --set model.decoder_num_heads=3", "must be even"},
        {"mlp_ratio=0.05", "mlp_ratio times decoder_embed_dim"},
        {"focus_range=[0,65]", "only 64 samples"},
        {"focus_range=[9,11]", "holds no token"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][1],
                          "grad " PRETRAIN " --batch " PRETRAIN_BATCH " --set model.%s",
                          cases[i][0]);
    const char *images = "grad " IMAGE_LOSS " --batch " IMAGE_BATCH;
    trainhost_refuses("features are [4,10,3,3], but", "%s --set model.img_feature_size=4", images);
    trainhost_refuses("stored features, not images", "%s --set model.img_encoder_weights=r.pth",
                      images);
    trainhost_refuses("either recordings",
                      "predict " PRETRAIN " --weights " PRETRAIN_WEIGHTS " --output out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(weights_start_as_upstreams_do),
        SCRATCH_TEST(norms_add_an_epsilon_of_1e_5),
        SCRATCH_TEST(back_ends_agree_on_other_shapes),
        SCRATCH_TEST(with_nothing_hidden_only_decay_moves_the_weights),
        SCRATCH_TEST(focus_hides_tokens_in_proportion_to_their_weights),
        SCRATCH_TEST(metrics_total_over_unequal_batches),
        SCRATCH_TEST(a_flat_signal_has_a_correlation_of_zero),
        SCRATCH_TEST(a_step_without_images_leaves_the_branch_alone),
        SCRATCH_TEST(images_may_first_come_in_a_later_batch),
        SCRATCH_TEST(the_image_term_has_its_own_count),
        SCRATCH_TEST(tables_are_resized_with_float32_rounding),
        SCRATCH_TEST(the_image_branch_can_be_left_behind),
        SCRATCH_TEST(what_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
