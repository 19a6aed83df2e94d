/* The video VAE, beyond its tiled reference cases, which run with those of the other models. */
#include <math.h>

#include "formats/json.h"
#include "formats/safetensors.h"
#include "support/reference.h"
#include "test_video_fixture.h"

#define CASES REFERENCE_CASES "/video_vae"
#define ON_CASE(name) "predict --output out --config " CASES "/" name "/run.json "
#define ENCODE ON_CASE("encode") "--batch " CASES "/encode/batch.safetensors "
#define DECODE ON_CASE("decode") "--batch " CASES "/decode/batch.safetensors "
#define ON_OWN_BATCH ON_CASE("decode") "--batch in.safetensors "
#define UNTILED "--set predict.tile_size=0 "

static const Batch *of_case(const char *file) {
    return read_tensors(path_format(CASES "/%s.safetensors", file).text);
}

static const Batch *prediction(void) {
    return read_tensors("out/prediction.safetensors");
}

static double error_in(const char *name, const char *file) {
    return relative_error(prediction(), of_case(file), NULL, name);
}

static ThArray zeros(ThDtype dtype, ThShape shape) {
    ThArray array = {NULL, dtype, shape};
    array.data = POOL_NEW(scratch_pool(), char, th_array_bytes(&array) + 1);
    return array;
}

static void write_one(const char *path, const char *name, ThArray array) {
    EXPECT_OK(safetensors_write(path, &(TensorSource){&(TensorToWrite){name, array}, 1}, &error));
}

static void write_batch(const char *name, ThArray array) {
    write_one("in.safetensors", name, array);
}

/* Of floats [clips, channels, frames, height, width]. */
static ThArray first_frames(const ThArray *clips) {
    ThShape shape = clips->shape;
    int64_t frames = shape.dims[2], pixels = th_shape_span(&shape, 3, 5);
    shape.dims[2] = 1;
    ThArray first = zeros(TH_F32, shape);
    for (int64_t i = 0; i < th_shape_count(&shape); i++)
        ((float *)first.data)[i] =
            ((float *)clips->data)[i / pixels * frames * pixels + i % pixels];
    return first;
}

/* Where element i of [clips, 3, pixels] lies in [clips, pixels, 3]. */
static int64_t with_colours_last(int64_t i, int64_t pixels) {
    return (i / (3 * pixels) * pixels + i % pixels) * 3 + i / pixels % 3;
}

static ThArray case_video_as_floats(void) {
    const ThArray *bytes = tensor_named(of_case("encode/batch"), "video");
    const int64_t *dims = bytes->shape.dims;
    ThArray video = zeros(TH_F32, TH_SHAPE(dims[0], 3, dims[1], dims[2], dims[3]));
    for (int64_t i = 0, pixels = dims[1] * dims[2] * dims[3]; i < th_array_bytes(bytes); i++)
        ((float *)video.data)[i] =
            (float)((uint8_t *)bytes->data)[with_colours_last(i, pixels)] / 127.5f - 1;
    return video;
}

static void chunks_of_any_length_give_the_whole_clips_numbers(void **state) {
    for (int frames = 0; frames <= 8; frames += 4) {
        trainhost_ok(ENCODE UNTILED "--set predict.chunk_frames=%d", frames);
        assert_near(error_in("mean", "encode/whole"), 0, 1e-5);
        assert_near(error_in("log_variance", "encode/whole"), 0, 1e-5);
        trainhost_ok(DECODE UNTILED "--set predict.chunk_frames=%d", frames);
        assert_near(error_in("pixels", "decode/whole"), 0, 1e-5);
    }
}

static void floats_encode_in_tiles_as_bytes_do(void **state) {
    write_batch("video", case_video_as_floats());
    trainhost_ok(ON_OWN_BATCH "--set model.parts=encoder");
    assert_near(error_in("mean", "encode/expected"), 0, 1e-5);
    assert_near(error_in("log_variance", "encode/expected"), 0, 1e-5);
}

static void check_picture(const char *input, ThArray clips, const char *output, const char *file) {
    write_batch(input, first_frames(&clips));
    trainhost_ok(ON_OWN_BATCH);
    ThArray expected = first_frames(tensor_named(of_case(file), output));
    write_one("expected.safetensors", output, expected);
    assert_near(relative_error(prediction(), read_tensors("expected.safetensors"), NULL, ""), 0,
                1e-5);
}

static void a_picture_is_a_clips_first_frame(void **state) {
    check_picture("video", case_video_as_floats(), "mean", "encode/expected");
    check_picture("latents", *tensor_named(of_case("decode/batch"), "latents"), "pixels",
                  "decode/expected");
}

static void bytes_are_the_pixels_clamped_and_rounded_down(void **state) {
    trainhost_ok(DECODE "--set model.parts=decoder");
    const Batch *ours = prediction();
    const ThArray *video = tensor_named(ours, "video");
    assert_string_equal(th_shape_text(&video->shape).text, "[1,13,18,14,3]");
    for (int64_t i = 0, count = th_array_bytes(video); i < count; i++) {
        double level = fmin(fmax(127.5 * (tensor_value(ours, "pixels", i) + 1), 0), 255);
        assert_near(level - tensor_value(ours, "video", with_colours_last(i, count / 3)), 0.5,
                    0.5001);
    }
}

static void check_bf16(const char *device) {
    trainhost_ok(ENCODE "--set train.precision=bf16 %s", device);
    assert_near(error_in("mean", "encode/expected"), 0.016, 0.015);
    trainhost_ok(DECODE "--set train.precision=bf16 %s", device);
    assert_near(error_in("pixels", "decode/expected"), 0.016, 0.015);
}

static void bf16_is_near_on_cpu(void **state) {
    check_bf16("--set device=cpu");
}

static void bf16_is_near_on_emulated_cuda(void **state) {
    skip_if_sanitized();
    require_plugin(EMULATED_CUDA);
    check_bf16(ON_EMULATED_CUDA);
}

static void check_inside_another_model(const char *folder, const char *input, const char *output) {
    const char *settings =
        "{\"encoder_block_out_channels\": [4, 8], \"decoder_block_out_channels\": [4, 8],"
        "\"encoder_layers_per_block\": [1, 1], \"decoder_layers_per_block\": [2, 1],"
        "\"encoder_spatial_down_sample\": [true, false], \"encoder_out_channels\": 3,"
        "\"decoder_spatial_up_sample\": [true, false], \"decoder_in_channels\": 3,"
        "\"encoder_temporal_down_sample\": [true, true], \"encoder_norm_num_groups\": 2,"
        "\"decoder_temporal_up_sample\": [true, true], \"decoder_norm_num_groups\": 2}";
    json_t *outer =
        json_pack("{s:{s:s, s:s, s:s, s:s, s:s}}", "model", "plugin", "wrapper", "inner",
                  "video_vae", "settings", settings, "input", input, "output", output);
    assert_int_equal(json_dump_file(outer, "outer.json", 0), 0);
    json_decref(outer);
    write_one("outer.safetensors", "unused", zeros(TH_F32, TH_SHAPE(1)));
    trainhost_ok("predict --config outer.json --weights outer.safetensors --output out "
                 "--set model.weights=" CASES "/model "
                 "--batch " CASES "/%s/batch.safetensors",
                 folder);
    assert_near(error_in(output, path_format("%s/whole", folder).text), 0, 1e-5);
}

static void either_half_runs_inside_another_model(void **state) {
    check_inside_another_model("encode", "video", "log_variance");
    check_inside_another_model("decode", "latents", "pixels");
}

static void the_defaults_are_the_published_model(void **state) {
    const char *plan = "plan --plugin video_vae --json --set model.parts=%s";
    assert_near(printed_number(trainhost_ok(plan, "encoder"), "parameters"), 109633088, 0);
    assert_near(printed_number(trainhost_ok(plan, "decoder"), "parameters"), 225768979, 0);
    assert_near(printed_number(trainhost_ok(plan, "both"), "parameters"), 335402067, 0);
}

static double planned_peak(const char *field, ThArray input, const char *model) {
    write_batch(field, input);
    return printed_number(
        trainhost_ok("plan --json --batch in.safetensors --set device=cpu %s", model),
        "peak_bytes");
}

static void the_published_model_fits_24_gb_at_384p_and_768p(void **state) {
    const char *published = "--plugin video_vae";
    for (int64_t zoom = 1; zoom <= 2; zoom++) {
        ThArray video = zeros(TH_U8, TH_SHAPE(1, 25, 384 * zoom, 640 * zoom, 3));
        assert_true(planned_peak("video", video, published) < 24e9);
    }
    trainhost_refuses("train.memory_limit is",
                      "plan --batch in.safetensors %s --set train.memory_limit=2GB", published);
    /* Larger frames only make more tiles. */
    assert_true(planned_peak("latents", zeros(TH_F32, TH_SHAPE(1, 16, 3, 48, 32)), published) <
                24e9);
}

static double planned_peak_of_tiny(bool decodes, int64_t frames, int64_t side,
                                   const char *arguments) {
    ThArray input = decodes ? zeros(TH_F32, TH_SHAPE(1, 3, frames, side, side))
                            : zeros(TH_U8, TH_SHAPE(1, 4 * frames - 3, 2 * side, 2 * side, 3));
    return planned_peak(decodes ? "latents" : "video", input,
                        path_format("--config " CASES "/decode/run.json %s", arguments).text);
}

static void the_device_holds_no_more_of_a_longer_or_wider_clip(void **state) {
    for (int decodes = 0; decodes <= 1; decodes++) {
        double peak = planned_peak_of_tiny(decodes, 4, 9, "");
        assert_near(planned_peak_of_tiny(decodes, 12, 15, ""), peak, 0);
        assert_true(planned_peak_of_tiny(decodes, 40, 9, "--set predict.chunk_frames=0") >
                    3 * peak);
    }
}

static double peak_of_decoding(int64_t frames) {
    write_batch("latents", zeros(TH_F32, TH_SHAPE(1, 3, frames, 32, 32)));
    return (double)trainhost_ok(ON_OWN_BATCH UNTILED
                                "--set predict.keep_pixels=false --set device=cpu")
        .peak_bytes;
}

static void the_process_grows_far_less_than_a_whole_clip_takes(void **state) {
    skip_if_sanitized();
    double whole = planned_peak_of_tiny(true, 16, 32, UNTILED "--set predict.chunk_frames=0");
    assert_true(peak_of_decoding(16) - peak_of_decoding(4) < whole / 4);
}

static const ThArray *shown(const char *dataset, const char *path) {
    trainhost_ok("inspect %s --plugin %s --out shown.safetensors", path, dataset);
    return tensor_named(read_tensors("shown.safetensors"), "video");
}

static ThArray half_of_picture(const ThArray *both, int64_t side) {
    ThArray half = zeros(TH_U8, TH_SHAPE(1, 1, CLIP_HEIGHT, CLIP_WIDTH, 3));
    int64_t bytes = th_shape_span(&half.shape, 3, 5);
    for (int64_t row = 0; row < CLIP_HEIGHT; row++)
        memcpy((char *)half.data + row * bytes, (char *)both->data + (2 * row + side) * bytes,
               (size_t)bytes);
    return half;
}

static void a_file_is_shown_beside_its_reconstruction(void **state) {
    const char *run =
        ON_CASE("decode") UNTILED "--set 'dataset={\"plugin\": \"video\", \"height\": 32, "
                                  "\"width\": 48}' a.y4m";
    require_plugin("ffmpeg");
    write_clip("a.y4m", 5);
    trainhost_ok("%s --set dataset.frames=5", run);
    assert_string_equal(th_shape_text(&shown("video", "out/000-a.mp4")->shape).text, "[5,32,96,3]");
    trainhost_ok("%s --set dataset.frames=1", run);
    const ThArray *both = shown("images", "out/000-a.png");
    write_batch("video", half_of_picture(both, 0));
    trainhost_ok(ON_OWN_BATCH UNTILED);
    write_batch("latents", *tensor_named(prediction(), "mean"));
    trainhost_ok(ON_OWN_BATCH UNTILED);
    ThArray right = half_of_picture(both, 1);
    assert_memory_equal(right.data, tensor_named(prediction(), "video")->data,
                        th_array_bytes(&right));
}

static void what_does_not_fit_is_refused(void **state) {
    const struct {
        const char *cause, *field;
        ThDtype dtype;
        ThShape shape;
    } batches[] = {
        {"multiple of 4, such as 5 or 9", "video", TH_U8, TH_SHAPE(1, 7, 4, 4, 3)},
        {"4 high and 5 wide, but both must be multiples of 2", "video", TH_U8,
         TH_SHAPE(1, 5, 4, 5, 3)},
        {"or floats [clips, 3, frames, height, width]", "video", TH_F32, TH_SHAPE(1, 5, 4, 4, 3)},
        {"is uint8 [5,4,4,3]", "video", TH_U8, TH_SHAPE(5, 4, 4, 3)},
        {"must be floats [clips, 3,", "latents", TH_F32, TH_SHAPE(1, 4, 1, 2, 2)},
        {"is empty", "latents", TH_F32, TH_SHAPE(1, 3, 0, 2, 2)},
        {"has neither", "image", TH_U8, TH_SHAPE(1, 4, 4, 3)},
    };
    for (int64_t i = 0; i < TH_COUNT(batches); i++) {
        write_batch(batches[i].field, zeros(batches[i].dtype, batches[i].shape));
        trainhost_refuses(batches[i].cause, ON_OWN_BATCH);
    }
    trainhost_refuses("chunk_frames is 6", ENCODE "--set predict.chunk_frames=6");
    trainhost_refuses("tile_size is 12", DECODE "--set predict.tile_size=12");
    trainhost_refuses("needs the decoder", DECODE "--set model.parts=encoder");
    trainhost_refuses("lists 2 blocks", ENCODE "--set model.encoder_spatial_down_sample=true");
    trainhost_refuses("true or false", ENCODE "--set model.encoder_spatial_down_sample=[true,2]");
    trainhost_refuses("not Up2D",
                      ENCODE "--set 'model.decoder_up_block_types=[\"Up2D\",\"Up2D\"]'");
    trainhost_refuses("--batch is for a model without a loss",
                      "plan --plugin dit --batch in.safetensors");
    trainhost_refuses("4 is no multiple", ENCODE "--set model.encoder_norm_num_groups=8");
}

static void a_result_that_is_not_finite_is_no_black_clip(void **state) {
    ThArray latents = zeros(TH_F32, TH_SHAPE(1, 3, 1, 2, 2));
    *(float *)latents.data = NAN;
    write_batch("latents", latents);
    Outcome outcome = trainhost(ON_OWN_BATCH);
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "is not finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(chunks_of_any_length_give_the_whole_clips_numbers),
        SCRATCH_TEST(floats_encode_in_tiles_as_bytes_do),
        SCRATCH_TEST(a_picture_is_a_clips_first_frame),
        SCRATCH_TEST(bytes_are_the_pixels_clamped_and_rounded_down),
        SCRATCH_TEST(bf16_is_near_on_cpu),
        SCRATCH_TEST(bf16_is_near_on_emulated_cuda),
        SCRATCH_TEST(either_half_runs_inside_another_model),
        SCRATCH_TEST(the_defaults_are_the_published_model),
        SCRATCH_TEST(the_published_model_fits_24_gb_at_384p_and_768p),
        SCRATCH_TEST(the_device_holds_no_more_of_a_longer_or_wider_clip),
        SCRATCH_TEST(the_process_grows_far_less_than_a_whole_clip_takes),
        SCRATCH_TEST(a_file_is_shown_beside_its_reconstruction),
        SCRATCH_TEST(what_does_not_fit_is_refused),
        SCRATCH_TEST(a_result_that_is_not_finite_is_no_black_clip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
