/* MMDiT beyond its reference cases, batches of many shapes, and Diffusers folders. */
#include <math.h>

#include "support/files.h"
#include "support/latents.h"
#include "support/reference.h"
#include "support/runs.h"

#define RUN "--config mmdit.json"
#define CASES REFERENCE_CASES "/dit"
#define WEIGHTS "diffusion_pytorch_model"

static void the_published_size_is_the_default(void **state) {
    skip_if_sanitized();
    Outcome outcome = trainhost_ok("plan --json --set train.recompute=off --config " TEST_SOURCE_DIR
                                   "/examples/published/mmdit-384p.json");
    assert_near(printed_number(outcome, "parameters"), 2028334144, 0);
}

static void a_new_table_of_positions_is_upstream_s(void **state) {
    tiny_mmdit();
    trainhost_ok(RUN " --output run --set train.steps=0 --set model.pos_embed_max_size=11 "
                     "--set model.sample_size=12");
    assert_near(relative_error(read_tensors("run/model.safetensors"),
                               read_tensors(CASES "/mmdit-video/weights.safetensors"), NULL,
                               "pos_embed.pos_embed"),
                0, 1e-6);
}

static void the_last_text_queries_only_decay(void **state) {
    const char *name = "transformer_blocks.1.attn.add_q_proj.weight";
    tiny_mmdit();
    trainhost_ok(RUN " --output start --set train.steps=0");
    trainhost_ok(RUN " --output run --set train.steps=5 --set optimizer.weight_decay=10");
    double start = tensor_value(read_tensors("start/model.safetensors"), name, 7);
    assert_near(final_value(name, 7) / start, pow(1 - 0.002 * 10, 5), 1e-6);
}

static double planned_activations(const char *more) {
    return printed_number(trainhost_ok("plan --json " RUN " --set train.shuffle=false %s", more),
                          "bytes.activations");
}

static double activations_of_sample(int index) {
    Path line =
        path_format("{\"latent\": \"latents/%d.pt\", \"text_fea\": \"text/%d.pt\"}", index, index);
    write_text("set/one.jsonl", line.text);
    return planned_activations("--set dataset.path=set/one.jsonl");
}

/* In order, the first batch is one of images. */
static void the_longest_clip_decides_whatever_comes_first(void **state) {
    tiny_mmdit();
    trainhost_ok(RUN " --output run --set train.shuffle=false --set train.steps=3");
    assert_contains(read_text("run/config.json"), "\"max_temporal_length\": 5");
    double images = activations_of_sample(0);
    double clips = fmax(activations_of_sample(4), activations_of_sample(8));
    assert_true(images < clips);
    assert_near(planned_activations(""), clips, 0);
}

static void what_is_not_supported_is_refused(void **state) {
    const char *cases[][2] = {
        {"num_single_layers=1", "pyramid_mmdit has no such blocks"},
        {"patch_size=1", "supports only 2"},
        {"caption_projection_dim=8", "attention_head_dim, 16"},
        {"axes_dims_rope=[4,2,2]", "axes_dims_rope left out"},
        {"qk_norm=layer_norm", "one of rms_norm"},
        {"pos_embed_type=rope", "one of sincos"},
        {"temp_pos_embed_type=sincos", "only rope is supported"},
        {"_class_name=PyramidFluxTransformer", "leave model_name out"},
        {"_class_name=CausalVideoVAE", "a folder such as diffusion_transformer_384p"},
        {"pos_embed_max_size=7", "allows sides of up to 14"},
        {"in_channels=8", "needs in_channels = 8 channels"}};
    tiny_mmdit();
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][1], "plan " RUN " --set model.%s", cases[i][0]);
}

static void it_trains_on_raw_frames_too(void **state) {
    trainhost_ok(TINY_DIT " --output run --set model.model_name=pyramid_mmdit --set train.steps=2 "
                          "--set model.num_single_layers=0 --set model.pos_embed_max_size=4");
    assert_true(th_shape_equal(
        &tensor_named(read_tensors("run/model.safetensors"), "pos_embed.proj.weight")->shape,
        &TH_SHAPE(16, 12, 2, 2)));
    trainhost_refuses("no place for the caption encoder",
                      "weights export run out --format diffusers");
}

/* ---- Diffusers folders ---- */

static void export_case(const char *name, const char *weights, const char *more) {
    trainhost_ok("weights export " CASES "/%s/weights.safetensors folder --format diffusers "
                 "--config " CASES "/%s/run.json %s",
                 weights, name, more);
}

/* Only what is no part of the architecture comes from the case. */
static void assert_folder_passes(const char *name, const char *more) {
    trainhost_ok("grad --set model.plugin=dit --set model.pretrained=folder --batch " CASES
                 "/%s/batch.safetensors --expect " CASES "/%s/expected.safetensors %s",
                 name, name, more);
}

static void a_folder_holds_the_whole_model(void **state) {
    export_case("flux-video", "flux-image", "");
    assert_contains(read_text("folder/config.json"), "\"_class_name\": \"PyramidFluxTransformer\"");
    assert_true(path_exists("folder/" WEIGHTS ".safetensors"));
    assert_folder_passes("flux-video", "");

    export_case("mmdit-video", "mmdit-video", "--overwrite --shard-bytes 40000");
    assert_contains(read_text("folder/" WEIGHTS ".safetensors.index.json"),
                    WEIGHTS "-00003-of-00003.safetensors");
    assert_false(path_exists("folder/" WEIGHTS ".safetensors"));
    assert_folder_passes("mmdit-video", "--set model.frame_per_unit=2");
}

static void an_export_leaves_no_old_shards(void **state) {
    export_case("mmdit-video", "mmdit-video", "--shard-bytes 40000");
    trainhost_refuses("add --overwrite", "weights export folder folder --format diffusers");
    export_case("mmdit-video", "mmdit-video", "--overwrite --dtype bf16");
    FolderListing listing;
    EXPECT_OK(folder_list("folder", &listing, &error));
    assert_int_equal(listing.names.count, 2);
    folder_listing_free(&listing);
    assert_int_equal(
        tensor_named(read_tensors("folder/" WEIGHTS ".safetensors"), "proj_out.weight")->dtype,
        TH_BF16);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_published_size_is_the_default),
        SCRATCH_TEST(a_new_table_of_positions_is_upstream_s),
        SCRATCH_TEST(the_last_text_queries_only_decay),
        SCRATCH_TEST(the_longest_clip_decides_whatever_comes_first),
        SCRATCH_TEST(what_is_not_supported_is_refused),
        SCRATCH_TEST(it_trains_on_raw_frames_too),
        SCRATCH_TEST(a_folder_holds_the_whole_model),
        SCRATCH_TEST(an_export_leaves_no_old_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
