/* The DiT: what its reference cases leave open, and training from raw frames and captions. */

#include "formats/safetensors.h"
#include "support/runs.h"

#define CASES TEST_SOURCE_DIR "/tests/reference/dit"

static const char *const devices[] = {"cpu", "reference"};

static void copy_without(const char *from, const char *to, const char *left_out) {
    const Batch *whole = read_tensors(from);
    Batch rest = batch_new();
    for (int64_t i = 0; i < whole->fields.count; i++) {
        const Field *field = &whole->fields.items[i];
        ThError error;
        if (strcmp(field->name, left_out) != 0)
            memcpy(th_batch_add(&rest.handle, field->name, field->array.dtype, field->array.shape,
                                &error),
                   field->array.data, (size_t)th_array_bytes(&field->array));
    }
    EXPECT_OK(folder_make(path_folder(to).text, &error));
    EXPECT_OK(safetensors_write_batch(to, &rest.handle, &error));
    batch_clear(&rest);
}

/* The cases' "units" are those that upstream chose on its first calls. */
static void units_follow_from_the_micro_batch_number(void **state) {
    copy_without(CASES "/flux-video/batch.safetensors", "video.safetensors", "units");
    trainhost_ok("grad --config " CASES
                 "/flux-video/run.json --batch video.safetensors --expect " CASES
                 "/flux-video/expected.safetensors");
    for (int i = 0; i < 12; i++)
        copy_without(path_format(CASES "/flux-train/batches/%03d.safetensors", i).text,
                     path_format("batches/%03d.safetensors", i).text, "units");
    trainhost_ok("--config " CASES "/flux-train/run.json --output run --set dataset.path=batches");
    assert_near(logged("loss", 6), csv_value(CASES "/flux-train/steps.csv", "loss", 6), 1e-5);
}

static void a_wrong_port_is_traced_to_its_module(void **state) {
    Outcome outcome =
        trainhost("grad --config " CASES "/flux-video/run.json --batch " CASES
                  "/flux-video/batch.safetensors --expect " CASES
                  "/flux-video/expected.safetensors --set model.use_temporal_causal=false");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "the first module that differs is transformer_blocks.0:");
}

static void data_that_does_not_fit_is_refused(void **state) {
    const char *video = "grad --config " CASES "/flux-video/run.json --batch";
    trainhost_refuses("needs in_channels / 4 = 3 channels",
                      "%s " CASES "/flux-video/batch.safetensors --set model.in_channels=12",
                      video);
    trainhost_refuses(
        "a joint_attention_dim of 11",
        "%s " CASES "/flux-video/batch.safetensors --set model.joint_attention_dim=11", video);
    copy_without(CASES "/flux-video/batch.safetensors", "b.safetensors", "null_prompt_embeds");
    trainhost_refuses("lacks \"null_prompt_embeds\"", "%s b.safetensors", video);
    trainhost_refuses("must be multiples of 16", TINY_DIT " --set dataset.height=24");
    trainhost_refuses("three even numbers", TINY_DIT " --set model.axes_dims_rope=[2,2,2]");
}

static void back_ends_agree_on_other_shapes(void **state) {
    const char *variants[] = {
        "--set train.batch_size=3 --set dataset.width=48",
        ("--set train.batch_size=1 --set train.accumulate=4 --set model.num_layers=0 "
         "--set model.cfg_rate=1"),
        "--set model.frame_per_unit=2 --set dataset.frames=6 --set model.num_single_layers=0",
        "--set model.use_temporal_pyramid=false --set model.pixel_patch=1 --set dataset.height=8",
        "--set dataset.frames=1 --set model.sample_ratios=[0,1,1]"};
    for (int64_t i = 0; i < TH_COUNT(variants); i++) {
        for (int64_t j = 0; j < TH_COUNT(devices); j++)
            trainhost_ok(TINY_DIT " --set train.steps=5 --overwrite --output %s --set device=%s %s",
                         devices[j], devices[j], variants[i]);
        double expected = csv_value("reference/metrics.csv", "grad_norm", 5);
        assert_near(csv_value("cpu/metrics.csv", "grad_norm", 5), expected, 2e-4 * expected);
    }
}

static void prompts_become_clip_files(void **state) {
    require_plugin("ffmpeg");
    trainhost_ok(TINY_DIT " --set train.steps=2 --output run");
    const char *predict =
        "predict --config run/config.json --weights run --use ema --output out "
        "--set predict.num_inference_steps=[1,1,2] --set predict.video_num_inference_steps=[1,1,1]";
    Outcome outcome = trainhost_ok("%s --set predict.batch_size=1 'A red ../circle!' ''", predict);
    assert_string_equal(outcome.out, "out/000-a-red-circle.gif\nout/001.gif\n");
    assert_memory_equal(read_text("out/001.gif"), "GIF89a", 6);
    trainhost_ok("%s --set predict.format=mp4 x", predict);
    assert_memory_equal(read_text("out/000-x.mp4") + 4, "ftyp", 4);
    trainhost_ok(
        "%s --set predict.format=tensor --set predict.batch_size=2 --set predict.temp=5 a b c",
        predict);
    assert_true(
        th_shape_equal(&tensor_named(read_tensors("out/prediction.safetensors"), "video")->shape,
                       &TH_SHAPE(3, 5, 96, 96, 3)));
}

/* Each of the 12 values in a 2x2 square of pixels differs, so none can be unpacked out of place. */
static uint8_t texture(int64_t index) {
    int64_t channel = index % 3, column = index / 3 % 2, row = index / 3 / 16 % 2;
    return (uint8_t)(17 + 20 * (3 * (2 * row + column) + channel));
}

static void a_learned_picture_comes_back_as_it_went_in(void **state) {
    skip_if_sanitized();
    Batch batch = batch_new();
    ThError unused;
    uint8_t *video =
        th_batch_add(&batch.handle, "video", TH_U8, TH_SHAPE(4, 1, 16, 16, 3), &unused);
    th_batch_add(&batch.handle, "text", TH_U8, TH_SHAPE(4, 1), &unused);
    for (int64_t i = 0; i < 4L * 16 * 16 * 3; i++)
        video[i] = texture(i);
    EXPECT_OK(safetensors_write_batch("000.safetensors", &batch.handle, &error));
    batch_clear(&batch);
    trainhost_ok(TINY_DIT " --output run --set train.steps=300 --set model.attention_head_dim=32 "
                          "--set optimizer.lr=0.01 --set model.num_layers=0 "
                          "--set 'dataset={\"plugin\": \"replay\", \"path\": \".\"}'");
    trainhost_ok("predict --config run/config.json --weights run --output out --set "
                 "predict.format=tensor --set predict.zoom=1 ''");
    const uint8_t *pixels = tensor_named(read_tensors("out/prediction.safetensors"), "video")->data;
    double mean_errors[12] = {0};
    for (int64_t i = 0; i < 16L * 16 * 3; i++)
        mean_errors[texture(i) / 20] += (pixels[i] - texture(i)) / 64.0;
    for (int64_t i = 0; i < 12; i++)
        assert_near(mean_errors[i], 0, 10);
}

static void it_learns_from_real_video(void **state) {
    skip_if_sanitized();
    require_plugin("video");
    trainhost_ok("--plugin dit.so --config " TEST_SOURCE_DIR
                 "/examples/dit-video.json --output run --set train.steps=40 --set dataset.path=%s",
                 shared_path("data/video/captions.jsonl").text);
    assert_true(csv_value("run/epochs.csv", "loss", 6) <
                0.6 * csv_value("run/epochs.csv", "loss", 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {

        SCRATCH_TEST(units_follow_from_the_micro_batch_number),
        SCRATCH_TEST(a_wrong_port_is_traced_to_its_module),
        SCRATCH_TEST(data_that_does_not_fit_is_refused),
        SCRATCH_TEST(back_ends_agree_on_other_shapes),
        SCRATCH_TEST(prompts_become_clip_files),
        SCRATCH_TEST(a_learned_picture_comes_back_as_it_went_in),
        SCRATCH_TEST(it_learns_from_real_video),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
