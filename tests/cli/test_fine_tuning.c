/* From a folder in Pyramid-Flow's published layout and captioned clips to an MP4 and an export. */
#include <math.h>

#include "support/files.h"
#include "support/reference.h"
#include "test_video_fixture.h"

#define CASE REFERENCE_CASES "/pyramid_flow"
#define RECIPES "--config " TEST_SOURCE_DIR "/examples/published"
#define PREPARE                                                                                    \
    "prepare " RECIPES "/pyramid-flow-prepare.json --set model.pretrained=published "              \
    "--set dataset.height=64 --set dataset.width=64 --set dataset.frames=17 "
#define PREPARE_PICTURE                                                                            \
    PREPARE "--set 'dataset={\"plugin\": \"images\", \"path\": \"picture.png\"}' "
/* As in the case. Upstream itself adds the last words of the prompt. */
#define SAMPLING                                                                                   \
    "--set predict.height=64 --set predict.width=64 --set predict.temp=2 "                         \
    "--set predict.num_inference_steps=[2,1,2] --set predict.video_num_inference_steps=[2,1,2] "   \
    "--set predict.negative_prompt=blurry 'A cat walks, hyper quality, Ultra HD, 8K' "
#define PREDICT "predict --plugin dit --set model.pretrained=published --output out " SAMPLING
#define AS_TENSORS "--set predict.format=tensor "

typedef struct Variant {
    const char *name, *text_encoders[3];
} Variant;

static const Variant variants[] = {{"flux", {"clip-legacy", "t5-relu"}},
                                   {"mmdit", {"clip-projection", "clip-whole", "t5-relu"}}};

static void link_to(const char *target, const char *path) {
    assert_int_equal(symlink(relocated(target).text, path), 0);
}

static void publish(const Variant *variant) {
    require_plugin("video");
    require_plugin("t5");
    require_plugin("clip");
    EXPECT_OK(file_remove("published", &error));
    EXPECT_OK(folder_make("published", &error));
    link_to(path_format(CASE "/%s", variant->name).text, "published/diffusion_transformer_384p");
    link_to(CASE "/causal_video_vae", "published/causal_video_vae");
    for (int i = 0; i < 3 && variant->text_encoders[i]; i++) {
        Path encoder = path_format(REFERENCE_CASES "/text/%s", variant->text_encoders[i]);
        const char *suffix = (const char *[]){"", "_2", "_3"}[i];
        link_to(encoder.text, path_format("published/text_encoder%s", suffix).text);
        link_to(encoder.text, path_format("published/tokenizer%s", suffix).text);
    }
    if (!path_exists("picture.png"))
        link_to(CASE "/picture.png", "picture.png");
    write_text("picture.txt", "A cat walks");
}

static const Batch *upstream(const Variant *variant, const char *what) {
    return read_tensors(
        relocated(path_format(CASE "/%s-%s.safetensors", variant->name, what).text).text);
}

static const Batch *prediction(void) {
    return read_tensors("out/prediction.safetensors");
}

static const Batch *only_file_in(const char *folder) {
    FolderListing listing;
    EXPECT_OK(folder_list(folder, &listing, &error));
    assert_int_equal(listing.names.count, 1);
    Path path = path_format("%s/%s", folder, listing.names.items[0]);
    folder_listing_free(&listing);
    return read_tensors(path.text);
}

/* 1 for a draw from upstream's distribution. */
static double spread(const Batch *latent, const Batch *expected) {
    const Field *drawn = &latent->fields.items[0];
    assert_true(th_shape_equal(&drawn->array.shape, &tensor_named(expected, "mean")->shape));
    double sum = 0;
    int64_t count = th_shape_count(&drawn->array.shape);
    for (int64_t i = 0; i < count; i++) {
        double gap = tensor_value(latent, drawn->name, i) - tensor_value(expected, "mean", i);
        sum += pow(gap / tensor_value(expected, "deviation", i), 2);
    }
    return sqrt(sum / (double)count);
}

static void prepare_stores_what_upstream_would(void **state) {
    skip_if_sanitized();
    for (const Variant *variant = variants; variant < variants + TH_COUNT(variants); variant++) {
        publish(variant);
        EXPECT_OK(file_remove("out", &error));
        trainhost_ok(PREPARE_PICTURE "--output out --set train.precision=fp32");
        const Batch *expected = upstream(variant, "prepared"), *text = only_file_in("out/text");
        assert_near(relative_error(text, expected, NULL, "prompt_embed"), 0, 1e-5);
        assert_near(relative_error(text, expected, NULL, "pooled_prompt_embed"), 0, 1e-5);
        const ThArray *mask = tensor_named(expected, "prompt_attention_mask");
        assert_memory_equal(tensor_named(text, "prompt_attention_mask")->data, mask->data,
                            (size_t)th_array_bytes(mask));
        assert_near(spread(only_file_in("out/latents"), expected), 1, 0.2);
    }
}

static void bf16_is_stored_and_stays_near(void **state) {
    publish(variants);
    trainhost_ok(PREPARE_PICTURE "--output out");
    const Batch *expected = upstream(variants, "prepared"), *text = only_file_in("out/text");
    assert_int_equal(tensor_named(text, "prompt_embed")->dtype, TH_BF16);
    for (int64_t i = 0; i < 8; i++)
        assert_near(tensor_value(text, "pooled_prompt_embed", i),
                    tensor_value(expected, "pooled_prompt_embed", i), 0.05);
    assert_near(spread(only_file_in("out/latents"), expected), 1, 0.2);
}

static void a_prompt_or_a_picture_gives_upstream_s_clip(void **state) {
    for (const Variant *variant = variants; variant < variants + TH_COUNT(variants); variant++) {
        publish(variant);
        trainhost_ok(PREDICT AS_TENSORS);
        const Batch *expected = upstream(variant, "sampled"), *ours = prediction();
        assert_near(relative_error(ours, expected, NULL, "latents"), 0, 2e-4);
        assert_true(
            th_shape_equal(&tensor_named(ours, "video")->shape, &TH_SHAPE(1, 9, 64, 64, 3)));
        for (int64_t i = 0; i < tensor_named(expected, "every_97th_byte")->shape.dims[0]; i++)
            assert_near(tensor_value(ours, "video", 97 * i),
                        tensor_value(expected, "every_97th_byte", i), 1);

        trainhost_ok(PREDICT AS_TENSORS "--set predict.image=picture.png");
        assert_near(relative_error(prediction(), upstream(variant, "continued"), NULL, "latents"),
                    0, 2e-4);
    }
}

static void prepare_clips(void) {
    EXPECT_OK(folder_make("clips", &error));
    write_clip("clips/long.y4m", 20);
    write_clip("clips/short.y4m", 12);
    write_text("clips/long.txt", "four colours");
    write_text("clips/torn.mp4", "no video");
    Outcome outcome = trainhost_ok(PREPARE "--set dataset.path=clips --output latents");
    assert_contains(outcome.err, "clips/torn.mp4: ");
    assert_contains(outcome.err, "1 of the samples had no caption");
    assert_contains(outcome.err, "2 samples prepared, 0 found ready, 1 left out");
    assert_contains(read_text("latents/annotations.jsonl"), "[2, 3, 8, 8]");
    assert_contains(read_text("latents/annotations.jsonl"), "[2, 2, 8, 8]");
}

static void adapters_train_on_clips_and_pictures_and_are_exported(void **state) {
    publish(variants);
    prepare_clips();
    trainhost_ok(PREPARE_PICTURE "--output stills");
    trainhost_ok(RECIPES "/miniflux-384p-lora.json --set model.pretrained=published --output run "
                         "--set dataset.path=[\"latents\",\"stills\"] --set train.steps=4 "
                         "--set scheduler.warmup_steps=0 --set optimizer.lr=0.01 "
                         "--set train.precision=fp32 --set lora.base_dtype=fp32");
    const char *from_run = "predict --config run/config.json --weights run --output out " SAMPLING;
    const char *clip = "out/000-a-cat-walks-hyper-quality-ultra-hd-8k.mp4";
    assert_contains(trainhost_ok("%s", from_run).out, clip);
    assert_near(printed_number(trainhost_ok("inspect %s", clip), "frames"), 9, 0);
    trainhost_ok("%s" AS_TENSORS, from_run);
    const Batch *tuned = prediction();
    assert_true(relative_error(tuned, upstream(variants, "sampled"), NULL, "latents") > 0.01);

    trainhost_ok("weights export run published/tuned --format diffusers");
    trainhost_ok(PREDICT AS_TENSORS "--set model.pretrained=published/tuned");
    assert_near(relative_error(prediction(), tuned, NULL, "latents"), 0, 2e-4);
}

static void each_file_takes_the_size_nearest_in_shape(void **state) {
    const char *sizes = "--set dataset.heights=[128,64,64] --set dataset.widths=[64,128,64]";
    publish(variants);
    write_clip("wide.y4m", 2); /* 3 to 2, and so midway between the last two */
    trainhost_ok(PREPARE "--set dataset.path=wide.y4m --output clips %s", sizes);
    assert_contains(read_text("clips/annotations.jsonl"), "[2, 1, 8, 16]");
    trainhost_ok(PREPARE_PICTURE "--output stills %s --set dataset.width=128", sizes);
    assert_contains(read_text("stills/annotations.jsonl"), "[2, 1, 8, 8]");
    trainhost_refuses("lists of one length",
                      PREPARE_PICTURE "--output x --set dataset.widths=[64]");
    trainhost_refuses("are for prepare",
                      "--plugin dit --plugin video --set dataset.path=wide.y4m %s", sizes);
}

static void one_frame_is_a_picture(void **state) {
    publish(variants);
    Outcome outcome = trainhost_ok(PREDICT "--set predict.temp=1 second");
    assert_contains(outcome.out, "8k.png\nout/001-second.png\n");
}

static void what_does_not_fit_is_named(void **state) {
    publish(variants);
    const char *cases[][2] = {{"--set model.encoders=.", "causal_video_vae as model.encoders"},
                              {"--set predict.image=gone.png", "gone.png"},
                              {"--set predict.height=72", "multiples of 64"},
                              {"--set model.vae_tile=40", "vae_tile must be a multiple of 32"}};
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        Outcome outcome = trainhost(PREDICT "%s", cases[i][0]);
        assert_int_equal(outcome.status, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
    assert_contains(trainhost(PREPARE_PICTURE "--output out --set dataset.width=96").err,
                    "both sides must be multiples of 64");
    assert_contains(trainhost(PREPARE_PICTURE "--output out --set model.joint_attention_dim=7").err,
                    "but joint_attention_dim is 7");
    trainhost_refuses("as `trainhost prepare` makes them",
                      "--plugin dit --plugin shapes --set model.pretrained=published");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(prepare_stores_what_upstream_would),
        SCRATCH_TEST(bf16_is_stored_and_stays_near),
        SCRATCH_TEST(a_prompt_or_a_picture_gives_upstream_s_clip),
        SCRATCH_TEST(adapters_train_on_clips_and_pictures_and_are_exported),
        SCRATCH_TEST(each_file_takes_the_size_nearest_in_shape),
        SCRATCH_TEST(one_frame_is_a_picture),
        SCRATCH_TEST(what_does_not_fit_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
