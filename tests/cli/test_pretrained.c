/* model.pretrained: sizes and weights from a folder as Transformers and Diffusers save one. */

#include "support/files.h"
#include "support/reference.h"
#include "support/runs.h"

#define SHORT MLP " --set dataset.count=32 --set train.steps=2"
#define FROM_FOLDER SHORT " --set model.pretrained=published "

/* A model that is narrower than the default, with its weights under `file_name`. */
static void publish(const char *file_name) {
    trainhost_ok(SHORT " --output first --overwrite --set model.width=5 --set model.depth=1");
    write_text("published/config.json", "{\"_class_name\": \"Mlp\", \"width\": 5, \"depth\": 1, "
                                        "\"classes\": null, \"plugin\": \"other\"}");
    trainhost_ok("weights convert first published/%s", file_name);
}

static void the_folder_gives_sizes_and_weights(void **state) {
    const char *names[] = {"model.safetensors", "diffusion_pytorch_model.safetensors",
                           "pytorch_model.bin", "diffusion_pytorch_model.bin"};
    for (int64_t i = 0; i < TH_COUNT(names); i++) {
        EXPECT_OK(file_remove("published", &error));
        publish(names[i]);
        assert_string_equal(trainhost_ok("eval " FROM_FOLDER).out,
                            trainhost_ok("eval --config first/config.json --weights first").out);
    }
}

static void the_config_comes_first(void **state) {
    publish("model.safetensors");
    trainhost_refuses("does not fit the model as configured", FROM_FOLDER "--set model.width=6");
    trainhost_ok(SHORT " --output other --set model.width=6 --set model.depth=1");
    trainhost_ok("eval " FROM_FOLDER "--set model.width=6 --set train.init=other");
}

static void a_run_outlives_the_folder(void **state) {
    publish("model.safetensors");
    trainhost_ok(FROM_FOLDER "--output run");
    EXPECT_OK(file_remove("published", &error));
    trainhost_ok("--config run/config.json --set train.steps=3");
    assert_true(logged("loss", 3) > 0);
    trainhost_ok("weights export run out.pt --format upstream");
}

static void another_folder_replaces_the_one_in_a_run_s_config(void **state) {
    publish("model.safetensors");
    trainhost_ok(FROM_FOLDER "--output run");
    write_text("other/config.json", "{}");
    trainhost_ok("weights convert run other/model.safetensors");
    assert_string_equal(
        trainhost_ok("eval --config run/config.json --set model.pretrained=other").out,
        trainhost_ok("eval --config run/config.json --weights run").out);
}

static void adapters_follow_a_folder_that_has_moved(void **state) {
    const char *export = "weights export run --format upstream";
    publish("model.safetensors");
    trainhost_ok(FROM_FOLDER "--output run --set lora.targets=*");
    trainhost_ok("%s before.safetensors", export);
    assert_int_equal(rename("published", "moved"), 0);
    trainhost_refuses("give the right one as train.init or model.pretrained",
                      "%s after.safetensors", export);
    trainhost_ok("%s after.safetensors --set model.pretrained=moved", export);
    assert_near(relative_error(read_tensors("after.safetensors"),
                               read_tensors("before.safetensors"), NULL, ""),
                0, 0);
    trainhost_ok("--config run/config.json --set model.pretrained=moved --set train.steps=3");
}

static void a_wrong_folder_is_named(void **state) {
    trainhost_refuses("model.pretrained: there is no folder", FROM_FOLDER);
    assert_contains(trainhost_ok("plan " FROM_FOLDER).err, "there is no ");
    write_text("published/README.md", "");
    trainhost_refuses("published has no config.json", FROM_FOLDER);
    write_text("published/config.json", "{\"width\": \"wide\"}");
    trainhost_refuses("published/config.json: width: expected a whole number", FROM_FOLDER);
    write_text("published/config.json", "[]");
    trainhost_refuses("published/config.json: expected an object", FROM_FOLDER);
    write_text("published/config.json", "{}");
    trainhost_refuses("has neither model.safetensors nor", FROM_FOLDER);
    trainhost_refuses("model.pretrained: expected a path", MLP " --set model.pretrained=[]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_folder_gives_sizes_and_weights),
        SCRATCH_TEST(the_config_comes_first),
        SCRATCH_TEST(a_run_outlives_the_folder),
        SCRATCH_TEST(another_folder_replaces_the_one_in_a_run_s_config),
        SCRATCH_TEST(adapters_follow_a_folder_that_has_moved),
        SCRATCH_TEST(a_wrong_folder_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
