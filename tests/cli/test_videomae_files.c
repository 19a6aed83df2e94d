/* VideoMAE's files: weights in and out, and what predict writes. */
#include "cli/test_videomae_fixture.h"

static void assert_same_tensor(const Batch *a, const char *a_name, const Batch *b,
                               const char *b_name) {
    const ThArray *one = tensor_named(a, a_name), *other = tensor_named(b, b_name);
    assert_true(th_shape_equal(&one->shape, &other->shape));
    assert_memory_equal(one->data, other->data, (size_t)th_array_bytes(one));
}

static const Batch *train(const char *model) {
    trainhost_ok("%s --set train.steps=3 --output run --overwrite", model);
    return read_tensors("run/model.safetensors");
}

/* ---- Weights ---- */

static void a_classifier_starts_from_a_pretrained_encoder(void **state) {
    const char *smaller = "run --set dataset.frames=2 --set dataset.height=8 --set dataset.width=8";
    const char *origins[] = {"run", "hf", smaller};
    const Batch *pretrained = train(AUTOENCODER), *fresh = starting_weights(CLASSIFIER, "new", "");
    trainhost_ok("weights export run hf --format hf");
    for (int64_t i = 0; i < TH_COUNT(origins); i++) {
        const Batch *start = starting_weights(CLASSIFIER, "new",
                                              path_format("--set train.init=%s", origins[i]).text);
        for (int64_t j = 0; j < start->fields.count; j++) {
            const char *name = start->fields.items[j].name;
            if (!strncmp(name, "head.", 5) || !strncmp(name, "fc_norm.", 8))
                assert_same_tensor(start, name, fresh, name);
            else
                assert_same_tensor(start, name, pretrained, path_format("encoder.%s", name).text);
        }
    }
}

static void only_a_head_of_another_shape_starts_afresh(void **state) {
    const Batch *trained = train(CLASSIFIER);
    assert_same_tensor(starting_weights(CLASSIFIER, "new", "--set train.init=run"), "head.weight",
                       trained, "head.weight");
    const Batch *start =
        starting_weights(CLASSIFIER, "new", "--set train.init=run --set model.num_classes=9");
    assert_same_tensor(start, "fc_norm.weight", trained, "fc_norm.weight");
    assert_near(moments(floats(start, "head.bias"), 9).largest, 0, 0);
    trainhost_refuses("head.weight is [8,12] but should be [9,12]",
                      "eval " CLASSIFIER " --weights run --set model.num_classes=9");
}

static void ranks_that_share_a_model_adapt_a_file_alike(void **state) {
    require_plugin("mpi");
    train(AUTOENCODER);
    trainhost_ok("weights export run hf --format hf");
    starting_weights(CLASSIFIER, "one", "--set train.init=hf");
    starting_weights(CLASSIFIER, "three",
                     "--set train.init=hf --ranks 3 --set parallel.strategy=zero3");
    assert_true(files_equal("one/model.safetensors", "three/model.safetensors"));
}

static void weights_of_the_wrong_kind_are_refused(void **state) {
    train(CLASSIFIER);
    trainhost_refuses("it holds a classifier", "eval " AUTOENCODER " --weights run");
    train(AUTOENCODER);
    trainhost_refuses("it holds no classifier", "eval " CLASSIFIER " --weights run");
    Outcome deeper = trainhost(CLASSIFIER " --set train.init=run --set model.depth=3 --output new");
    assert_int_equal(deeper.status, 2);
    assert_contains(deeper.err, "blocks.2.norm1.weight is missing");
}

static void hugging_faces_layout_comes_back_unchanged(void **state) {
    const char *models[] = {AUTOENCODER, CLASSIFIER, AUTOENCODER " --set model.qkv_bias=false"};
    const char *name = "videomae.encoder.layer.1.attention.attention.key.weight";
    for (int64_t i = 0; i < TH_COUNT(models); i++) {
        const Batch *own = train(models[i]);
        trainhost_ok("weights export run hf --format hf --overwrite");
        const float *qkv = floats(own, &"encoder.blocks.1.attn.qkv.weight"[i == 1 ? 8 : 0]);
        assert_memory_equal(floats(read_tensors("hf/model.safetensors"), name),
                            qkv + (int64_t)WIDTH * WIDTH, sizeof(float) * WIDTH * WIDTH);
        assert_contains(read_text("hf/config.json"),
                        i == 1 ? "\"use_mean_pooling\": true" : "\"use_mean_pooling\": false");
        trainhost_ok("weights export hf back.safetensors --format upstream --overwrite %s",
                     models[i]);
        const Batch *back = read_tensors("back.safetensors");
        assert_int_equal(back->fields.count, own->fields.count);
        for (int64_t j = 0; j < own->fields.count; j++)
            assert_same_tensor(back, own->fields.items[j].name, own, own->fields.items[j].name);
    }
}

static void an_export_harms_nothing_and_hides_nothing(void **state) {
    train(AUTOENCODER);
    const char *config = read_text("run/config.json");
    assert_int_equal(remove("run/metrics.csv"), 0); /* as without the csv logger */
    trainhost_refuses("is a run's folder", "weights export run run --format hf --overwrite");
    assert_contains(
        trainhost_ok("weights export run run/hf.safetensors --format hf --overwrite").err,
        "config.json is left as it is");
    assert_string_equal(read_text("run/config.json"), config);
    trainhost_refuses("has no adapters for --format peft", "weights export run out --format peft");
    trainhost_refuses("--under needs a PyTorch file",
                      "weights export run a.safetensors --format upstream --under model");
    train(AUTOENCODER " --set model.k_bias=true");
    trainhost_refuses("no place for the encoder_to_decoder.bias",
                      "weights export run out --format hf");
}

/* ---- predict ---- */

#define ON_FILES                                                                                   \
    " --set 'dataset={\"plugin\": \"video\", \"frames\": 4, \"height\": 16, \"width\": 16, "       \
    "\"clips_per_video\": 3}'"

static void assert_array_shape(const char *path, ThShape shape) {
    assert_string_equal(th_shape_text(&tensor_named(read_tensors(path), "")->shape).text,
                        th_shape_text(&shape).text);
}

static void files_become_pictures_and_features(void **state) {
    require_plugin("video");
    require_plugin("ffmpeg");
    Path clips = shared_path("data/video/clips");
    Path run = path_format("predict " AUTOENCODER ON_FILES " --weights run %s/bird_1.mp4 "
                           "%s/car_1.mp4 --set predict.zoom=2 --set predict.pictures=2",
                           clips.text, clips.text);
    train(AUTOENCODER);
    trainhost_ok("%s --output a --set predict.batch_size=2", run.text);
    assert_array_shape("a/features.npy", TH_SHAPE(6, WIDTH));
    assert_contains(read_text("a/samples.csv"), "car_1.mp4\",1\n5,");
    assert_true(path_exists("a/004-car_1.gif") && !path_exists("a/005-car_1.gif"));
    trainhost_ok("inspect a/000-bird_1.gif --plugin video --out seen.safetensors");
    assert_true(th_shape_equal(&tensor_named(read_tensors("seen.safetensors"), "video")->shape,
                               &TH_SHAPE(FRAMES, 2L * SIDE, 6L * SIDE, 3)));
    trainhost_ok("%s --output b --set predict.tokens=true --set predict.format=png", run.text);
    assert_array_shape("b/features.npy", TH_SHAPE(6, TOKENS, WIDTH));
    assert_true(path_exists("b/000-bird_1.png"));
    const float *tokens = floats(read_tensors("b/features.npy"), "") + 5L * TOKENS * WIDTH;
    double mean = 0;
    for (int64_t i = 0; i < TOKENS; i++)
        mean += tokens[i * WIDTH] / TOKENS;
    assert_near(tensor_value(read_tensors("a/features.npy"), "", 5L * WIDTH), mean, 1e-5);
    trainhost_refuses("name clips", "predict " AUTOENCODER " --weights run --output c");
}

static void files_become_class_scores(void **state) {
    require_plugin("video");
    Path clip = shared_path("data/video/clips/bird_1.mp4");
    train(CLASSIFIER);
    trainhost_ok("predict " CLASSIFIER ON_FILES " --weights run --output out %s", clip.text);
    assert_array_shape("out/scores.npy", TH_SHAPE(3, CLASSES));
    Moments last = moments(floats(read_tensors("out/scores.npy"), "") + 2L * CLASSES, CLASSES);
    assert_near(last.mean * CLASSES, 1, 1e-5);
    assert_near(csv_value("out/samples.csv", "score_1", 3), last.largest, 1e-5);
    assert_true(csv_value("out/samples.csv", "score_2", 3) < last.largest - 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_classifier_starts_from_a_pretrained_encoder),
        SCRATCH_TEST(only_a_head_of_another_shape_starts_afresh),
        SCRATCH_TEST(ranks_that_share_a_model_adapt_a_file_alike),
        SCRATCH_TEST(weights_of_the_wrong_kind_are_refused),
        SCRATCH_TEST(hugging_faces_layout_comes_back_unchanged),
        SCRATCH_TEST(an_export_harms_nothing_and_hides_nothing),
        SCRATCH_TEST(files_become_pictures_and_features),
        SCRATCH_TEST(files_become_class_scores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
