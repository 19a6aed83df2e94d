/* VideoMAE's pre-training: what its reference cases leave open. */
#include "cli/test_videomae_fixture.h"

#define NORMALISED "--set model.normlize_target=true"

static double loss_of(const char *arguments) {
    return tensor_value(grad(AUTOENCODER, arguments), "loss", 0);
}

/* ---- Masks ---- */

enum { MANY = 400 };

static const uint8_t *draw_masks(const char *type) {
    const Batch *result = predict(AUTOENCODER, path_format("--set model.mask_type=%s", type).text);
    return tensor_named(result, "mask")->data;
}

static int64_t count_hidden(const uint8_t *mask, int64_t count) {
    int64_t hidden = 0;
    for (int64_t i = 0; i < count; i++)
        hidden += mask[i];
    return hidden;
}

static void assert_evenly_hidden(const uint8_t *masks, int64_t first, double share) {
    for (int64_t token = first; token < TOKENS; token++) {
        double seen = 0;
        for (int64_t clip = 0; clip < MANY; clip++)
            seen += masks[clip * TOKENS + token] / (double)MANY;
        assert_near(seen, share, 0.09); /* four deviations */
    }
}

static void tubes_and_random_masks_hide_their_share_evenly(void **state) {
    starting_weights(AUTOENCODER, "run", "");
    save_batch(noise_clips(0, MANY));
    const uint8_t *tubes = draw_masks("tube"), *any = draw_masks("random");
    int64_t alike = 0;
    for (int64_t at = 0; at < (int64_t)MANY * TOKENS; at += TOKENS) {
        assert_int_equal(count_hidden(tubes + at, PLACES), 12);
        assert_memory_equal(tubes + at, tubes + at + PLACES, PLACES);
        assert_int_equal(count_hidden(any + at, TOKENS), 24);
        alike += !memcmp(any + at, any + at + PLACES, PLACES);
    }
    assert_in_range(alike, 0, 3);
    assert_evenly_hidden(tubes, 0, 0.75);
    assert_evenly_hidden(any, 0, 0.75);
}

static void factored_masks_hide_only_the_last_frame(void **state) {
    const char *model = AUTOENCODER " --set model.tubelet_size=1 --set dataset.frames=2";
    const struct {
        const char *type;
        int64_t fewest, most;
        double share; /* the mean of floor(16 * ratio) / 16 */
    } kinds[] = {{"rotated_table", 12, 12, 0.75},
                 {"rotated_table_maskvit", 8, 15, 0.719},
                 {"rotated_table_magvit", 0, 15, 0.601}};
    starting_weights(model, "run", "");
    Batch batch = batch_new();
    add_field(&batch, "video", TH_U8, TH_SHAPE(MANY, 2, SIDE, SIDE, 3));
    save_batch(batch);
    for (int64_t i = 0; i < TH_COUNT(kinds); i++) {
        Path type = path_format("--set model.mask_type=%s", kinds[i].type);
        const uint8_t *masks = tensor_named(predict(model, type.text), "mask")->data;
        int64_t fewest = PLACES, most = 0;
        for (int64_t at = 0; at < (int64_t)MANY * TOKENS; at += TOKENS) {
            assert_int_equal(count_hidden(masks + at, PLACES), 0);
            fewest = th_min_int(fewest, count_hidden(masks + at, TOKENS));
            most = th_max_int(most, count_hidden(masks + at, TOKENS));
        }
        assert_int_equal(fewest, kinds[i].fewest);
        assert_int_equal(most, kinds[i].most);
        assert_evenly_hidden(masks, PLACES, kinds[i].share);
    }
}

/* Clip number n hides the 5 + 7n tokens from n on. */
static Batch masked_clips(int64_t first, int64_t count) {
    Batch batch = noise_clips(first, count);
    uint8_t *mask = add_field(&batch, "random.mask", TH_U8, TH_SHAPE(count, TOKENS));
    for (int64_t i = 0; i < count; i++)
        memset(mask + i * TOKENS + first + i, 1, (size_t)(5 + 7 * (first + i)));
    return batch;
}

static void clips_may_hide_different_numbers(void **state) {
    const char *names[] = {"loss", "metric.mean_fill", "grad.mask_token",
                           "grad.encoder.patch_embed.proj.weight"};
    const Batch *alone[3];
    for (int64_t i = 0; i < 3; i++) {
        save_batch(masked_clips(i, 1));
        alone[i] = grad(AUTOENCODER, NORMALISED);
    }
    save_batch(masked_clips(0, 3));
    const Batch *together = grad(AUTOENCODER, NORMALISED);
    for (int64_t n = 0; n < TH_COUNT(names); n++) {
        double expected = 0;
        for (int64_t i = 0; i < 3; i++)
            expected += tensor_value(alone[i], names[n], 0) * (double)(5 + 7 * i) / (5 + 12 + 19);
        assert_near(tensor_value(together, names[n], 0), expected, 1e-4 * fabs(expected));
    }
}

/* ---- Pixels and targets ---- */

static void bytes_give_what_normalised_floats_give(void **state) {
    const double means[] = {0.485, 0.456, 0.406}, deviations[] = {0.229, 0.224, 0.225};
    enum { PIXELS = CLIP_VALUES / 3 };
    save_batch(noise_clips(0, 2));
    double raw = loss_of(""), normalised = loss_of(NORMALISED);
    const Batch *bytes = read_tensors("batches/batch.safetensors");
    Batch batch = batch_new();
    float *video = add_field(&batch, "video", TH_F32, TH_SHAPE(2, 3, FRAMES, SIDE, SIDE));
    for (int64_t i = 0; i < 2L * CLIP_VALUES; i++)
        video[(i / CLIP_VALUES * 3 + i % 3) * PIXELS + i / 3 % PIXELS] =
            (float)((tensor_value(bytes, "video", i) / 255 - means[i % 3]) / deviations[i % 3]);
    save_batch(batch);
    assert_near(loss_of(""), raw, 1e-6);
    assert_near(loss_of(NORMALISED), normalised, 2e-6);
}

static void a_flat_cube_has_the_target_zero(void **state) {
    Batch batch = batch_new();
    float *video = add_field(&batch, "video", TH_F32, TH_SHAPE(1, 3, 6, SIDE, SIDE));
    for (int64_t i = 0; i < 3L * 6 * SIDE * SIDE; i++)
        video[i] = 1.2345678F;
    save_batch(batch);
    const Batch *result = grad(AUTOENCODER, NORMALISED " --set model.tubelet_size=3");
    Moments guess = moments(floats(result, "out.decoder.head"), 24L * 144);
    assert_near(tensor_value(result, "loss", 0), guess.variance + pow(guess.mean, 2), 1e-6);
    assert_near(tensor_value(result, "metric.mean_fill", 0), 0, 0);
}

static void mean_fill_is_the_error_of_the_visible_mean(void **state) {
    Batch batch = batch_new();
    uint8_t *video = add_field(&batch, "video", TH_U8, TH_SHAPE(1, FRAMES, SIDE, SIDE, 3));
    uint8_t *mask = add_field(&batch, "random.mask", TH_U8, TH_SHAPE(1, TOKENS));
    memset(video, 255, CLIP_VALUES / 2); /* the first slice is white, the second black */
    memset(mask + 1, 1, TOKENS - 4);     /* one white cube is visible, and three black */
    save_batch(batch);
    assert_near(tensor_value(grad(AUTOENCODER, ""), "metric.mean_fill", 0),
                (15 * 0.75 * 0.75 + 13 * 0.25 * 0.25) / 28, 1e-6);
}

static int64_t token_of(int64_t value) {
    int64_t x = value / 3 % SIDE, y = value / 3 / SIDE % SIDE, frame = value / 3 / SIDE / SIDE;
    return frame / 2 * PLACES + y / PATCH * (SIDE / PATCH) + x / PATCH;
}

static void a_reconstruction_is_the_clip_with_the_prediction_in_its_holes(void **state) {
    const char *types[] = {"", "--set model.mask_type=rotated_table_maskvit"};
    starting_weights(AUTOENCODER, "run", "");
    save_batch(noise_clips(0, 3));
    const Batch *given = read_tensors("batches/batch.safetensors");
    for (int64_t t = 0; t < TH_COUNT(types); t++) {
        const Batch *result = predict(AUTOENCODER, types[t]);
        double error = 0, count = 0;
        for (int64_t i = 0; i < 3L * CLIP_VALUES; i++) {
            double gap =
                tensor_value(result, "reconstruction", i) - tensor_value(given, "video", i) / 255;
            double is_hidden = tensor_value(result, "mask", token_of(i));
            assert_near(gap * (1 - is_hidden), 0, 1e-6);
            error += gap * gap;
            count += is_hidden;
        }
        assert_near(error / count, loss_of(types[t]), 1e-5);
    }
}

/* ---- The network ---- */

/* A fresh norm leaves the variance v / (v + epsilon). */
static void assert_epsilon(const Batch *result, const char *input, const char *output,
                           int64_t width) {
    int64_t in_last = th_shape_count(&tensor_named(result, input)->shape) - width;
    int64_t out_last = th_shape_count(&tensor_named(result, output)->shape) - width;
    double before = moments(floats(result, input) + in_last, width).variance;
    double after = moments(floats(result, output) + out_last, width).variance;
    assert_near(before * (1 / after - 1), 1e-6, 5e-7);
}

static void every_norm_has_epsilon_one_millionth(void **state) {
    save_batch(noise_clips(0, 1));
    const Batch *result = grad(AUTOENCODER, "--set device=reference");
    assert_epsilon(result, "out.encoder.blocks.0", "out.encoder.blocks.1.norm1", WIDTH);
    assert_epsilon(result, "out.encoder.blocks.1", "out.encoder.norm", WIDTH);
    assert_epsilon(result, "out.decoder.blocks.0", "out.decoder.norm", 8);
    Batch batch = batch_new(); /* one token, which is then the mean */
    add_field(&batch, "video", TH_U8, TH_SHAPE(1, 2, PATCH, PATCH, 3));
    add_field(&batch, "label", TH_I64, TH_SHAPE(1));
    save_batch(batch);
    assert_epsilon(grad(CLASSIFIER, "--set device=reference"), "out.blocks.1", "out.fc_norm",
                   WIDTH);
}

static void assert_spread(const Batch *weights, const char *name, double deviation, double bound) {
    int64_t count = th_shape_count(&tensor_named(weights, name)->shape);
    Moments m = moments(floats(weights, name), count);
    assert_near(sqrt(m.variance + m.mean * m.mean), deviation, 3 * deviation / sqrt((double)count));
    assert_true(m.largest <= bound * (1 + 1e-6));
}

static void assert_uniform(const Batch *weights, const char *name, double bound) {
    assert_spread(weights, name, bound / sqrt(3), bound);
}

static void weights_start_as_published(void **state) {
    const char *wide = "--set model.encoder_embed_dim=64 --set model.decoder_embed_dim=256";
    const Batch *weights = starting_weights(AUTOENCODER, "run", wide);
    assert_uniform(weights, "encoder.patch_embed.proj.weight", 1 / sqrt(CUBE));
    assert_uniform(weights, "encoder.patch_embed.proj.bias", 1 / sqrt(CUBE));
    assert_uniform(weights, "encoder.blocks.0.attn.qkv.weight", sqrt(6.0 / (64 + 192)));
    assert_uniform(weights, "encoder_to_decoder.weight", sqrt(6.0 / (64 + 256)));
    assert_uniform(weights, "decoder.head.weight", sqrt(6.0 / (256 + CUBE)));
    assert_spread(weights, "mask_token", 0.02 * 0.5396, 0.02); /* cut at one deviation */
    assert_spread(weights, "decoder.blocks.0.attn.q_bias", 0, 0);
    assert_spread(weights, "decoder.head.bias", 0, 0);
    weights = starting_weights(AUTOENCODER " --set model.num_classes=8", "run", wide);
    assert_uniform(weights, "patch_embed.proj.weight", 1 / sqrt(CUBE));
    assert_spread(weights, "blocks.1.attn.qkv.weight", 0.02, 1);
    assert_spread(weights, "blocks.1.mlp.fc2.weight", 0.02, 1);
    assert_spread(weights, "head.weight", 2e-5, 1);
}

/* ---- Runs ---- */

static void validation_leaves_the_weights_alone(void **state) {
    const char *run = AUTOENCODER " --set train.steps=6 --set model.drop_path_rate=0.2";
    trainhost_ok("%s --output plain", run);
    trainhost_ok("%s --output run --set validation.dataset.count=9 --set validation.every=2", run);
    assert_true(files_equal("plain/model.safetensors", "run/model.safetensors"));
    Outcome again = trainhost_ok("eval --config run/config.json --weights run");
    assert_near(printed_number(again, "loss"), logged("val_loss", 6), 1e-7);
}

static void back_ends_agree_on_other_shapes(void **state) {
    const char *variants[] = {
        "--set dataset.frames=5 --set model.tubelet_size=1 --set model.qkv_bias=false " NORMALISED,
        "--set dataset.frames=9 --set model.tubelet_size=3 --set model.mask_type=random",
        "--set model.mask_type=rotated_table_magvit --set model.k_bias=true --set "
        "model.mlp_ratio=1.3",
        "--set model.num_classes=7 --set model.cutmix=1 --set model.reprob=1 --set "
        "train.batch_size=3"};
    for (int64_t i = 0; i < TH_COUNT(variants); i++) {
        const char *run = AUTOENCODER " --set train.steps=4 --overwrite";
        trainhost_ok("%s --output exact --set device=reference %s", run, variants[i]);
        trainhost_ok("%s --output run %s", run, variants[i]);
        double expected = csv_value("exact/metrics.csv", "grad_norm", 4);
        assert_near(logged("grad_norm", 4), expected, 2e-4 * expected);
    }
}

static void sizes_that_cannot_work_are_refused(void **state) {
    const char *cases[][2] = {
        {"must be a multiple of patch_size", "model.patch_size=5"},
        {"must be a multiple of tubelet_size", "dataset.frames=3"},
        {"must be a multiple of decoder_num_heads", "model.decoder_num_heads=3"},
        {"ask for clips of uint8 [4,16,16,3]", "dataset.width=32"},
        {"ask for clips of uint8 [8,16,16,3]", "model.num_frames=8"},
        {"hides none", "model.mask_ratio=0.05"},
        {"leaves nothing visible", "model.mask_ratio=1"},
        {"mixup is a key of the classifier", "model.mixup=0.8"},
        {"has 6 classes, but num_classes is 5", "model.num_classes=5"},
        {"optimizer.layer_decay: must lie in (0, 1]", "optimizer.layer_decay=1.5"}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][0], AUTOENCODER " --set %s", cases[i][1]);
}

static void published_recipes_have_the_published_sizes(void **state) {
    const char *classifier = "--set model.num_classes=400";
    const struct {
        const char *recipe, *arguments;
        double parameters;
    } models[] = {
        {"small-k400", "", 24029376},
        {"small-k400", classifier, 22033936},
        {"base-k400", "", 94210944},
        {"base-ssv2", "", 94210944},
        {"base-ucf101", "", 94210944},
        {"base-k400-finetune", "", 86534800},
        {"large-k400", "", 342996992},
        {"large-k400", classifier, 304270736},
        {"huge-k400", "", 692487296},
        {"huge-k400", classifier, 632119440},
        {"cwm-base", "", 110917056},
        {"cwm-base",
         "--set model.k_bias=false --set model.encoder_embed_dim=1024 --set model.encoder_depth=24 "
         "--set model.encoder_num_heads=16",
         328323776},
        {"cwm-base",
         "--set model.k_bias=false --set model.patch_size=4 --set dataset.frames=2 --set "
         "model.num_frames=2 --set "
         "model.decoder_embed_dim=384 --set model.decoder_depth=4 --set model.decoder_num_heads=6",
         92495280}};
    require_plugin("video");
    for (int64_t i = 0; i < TH_COUNT(models); i++) {
        Outcome plan = trainhost_ok("plan --json --set train.batch_size=1 --config " TEST_SOURCE_DIR
                                    "/examples/published/videomae-%s.json %s",
                                    models[i].recipe, models[i].arguments);
        assert_near(printed_number(plan, "parameters"), models[i].parameters, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(tubes_and_random_masks_hide_their_share_evenly),
        SCRATCH_TEST(factored_masks_hide_only_the_last_frame),
        SCRATCH_TEST(clips_may_hide_different_numbers),
        SCRATCH_TEST(bytes_give_what_normalised_floats_give),
        SCRATCH_TEST(a_flat_cube_has_the_target_zero),
        SCRATCH_TEST(mean_fill_is_the_error_of_the_visible_mean),
        SCRATCH_TEST(a_reconstruction_is_the_clip_with_the_prediction_in_its_holes),
        SCRATCH_TEST(every_norm_has_epsilon_one_millionth),
        SCRATCH_TEST(weights_start_as_published),
        SCRATCH_TEST(validation_leaves_the_weights_alone),
        SCRATCH_TEST(back_ends_agree_on_other_shapes),
        SCRATCH_TEST(sizes_that_cannot_work_are_refused),
        SCRATCH_TEST(published_recipes_have_the_published_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
