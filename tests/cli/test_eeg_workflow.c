/* The EEG autoencoder with its dataset: from recordings to embeddings, and the examples. */
#include <math.h>

#include "support/eeg_mae.h"
#include "support/files.h"

#define EXAMPLES TEST_SOURCE_DIR "/examples"
#define PREDICT "predict --config run/config.json --weights run --output out "
#define NO_PLOT "--set predict.plot_windows=0 "

static void train_tiny(void) {
    trainhost_ok("%s --output run --set train.steps=3", tiny_eeg_mae().text);
}

static const ThArray *read_array(const char *path, ThShape shape) {
    const ThArray *array = &read_tensors(path)->fields.items[0].array;
    assert_string_equal(th_shape_text(&array->shape).text, th_shape_text(&shape).text);
    return array;
}

static void each_window_gets_its_embedding(void **state) {
    train_tiny();
    Outcome outcome =
        trainhost_ok(PREDICT NO_PLOT "--set predict.batch_size=2 recordings/ recordings/3.npy");
    assert_string_equal(outcome.out, "out/recordings.embeddings.npy\nout/recordings.windows.npy\n"
                                     "out/3.embeddings.npy\nout/3.windows.npy\n");
    const float *all = read_array("out/recordings.embeddings.npy", TH_SHAPE(15, 16))->data;
    const float *one = read_array("out/3.embeddings.npy", TH_SHAPE(3, 16))->data;
    const double(*places)[2] = read_array("out/recordings.windows.npy", TH_SHAPE(15, 2))->data;
    for (int row = 0; row < 15; row++) {
        assert_int_equal(places[row][0], row / 3);
        assert_int_equal(places[row][1], row % 3 * 16);
    }

    trainhost_ok("data --config run/config.json --count 1 --output batches --set train.shuffle=0 "
                 "--set train.batch_size=15 --set dataset.window_start=fixed");
    trainhost_ok(PREDICT "--batch batches/000.safetensors");
    const Batch *expected = read_tensors("out/prediction.safetensors");
    for (int i = 0; i < 15 * 16; i++)
        assert_near(all[i], tensor_value(expected, "embeddings", i), 1e-5);
    for (int i = 0; i < 3 * 16; i++)
        assert_near(one[i], all[9 * 16 + i], 1e-5);
}

static void inputs_of_one_name_do_not_overwrite_each_other(void **state) {
    train_tiny();
    trainhost_ok(PREDICT NO_PLOT "--set predict.global_pool=false recordings/0.npy "
                                 "recordings/1.npy ./recordings/0.npy");
    read_array("out/001-1.embeddings.npy", TH_SHAPE(3, 4, 16));
    assert_true(files_equal("out/000-0.embeddings.npy", "out/002-0.embeddings.npy"));
    assert_false(files_equal("out/000-0.embeddings.npy", "out/001-1.embeddings.npy"));
}

static void an_encoder_takes_windows_of_another_length(void **state) {
    train_tiny();
    trainhost_ok(PREDICT NO_PLOT "--set predict.global_pool=false --set dataset.length=24 "
                                 "--set model.time_len=24 --set model.use_nature_img_loss=false "
                                 "recordings/0.npy");
    read_array("out/0.embeddings.npy", TH_SHAPE(2, 6, 16));
}

/* The plot's red pixels, counted in each half of its width. */
static void count_red(const char *arguments, int64_t counts[2]) {
    trainhost_ok(PREDICT "--set predict.plot_windows=1 recordings/0.npy %s", arguments);
    trainhost_ok("inspect out/0.png --plugin images --out plot.safetensors");
    const ThArray *picture = tensor_named(read_tensors("plot.safetensors"), "video");
    const uint8_t(*pixels)[3] = picture->data;
    int64_t height = picture->shape.dims[1], width = picture->shape.dims[2], legend_height = 30,
            labels_width = 100;
    counts[0] = counts[1] = 0;
    for (int64_t i = legend_height * width; i < height * width; i++)
        counts[i % width > (width + labels_width) / 2] += pixels[i][0] > 200 && pixels[i][1] < 100;
    EXPECT_OK(file_remove("plot.safetensors", &error));
}

static void the_plot_has_a_reconstruction_only_where_the_signal_was_hidden(void **state) {
    require_plugin("images");
    train_tiny();
    int64_t red[2];
    count_red("--set model.focus_range=[0,8] --set model.focus_rate=1", red);
    assert_true(red[0] > 1000 && red[1] == 0);
    count_red("--set model.focus_range=[8,16] --set model.focus_rate=1", red);
    assert_true(red[0] == 0 && red[1] > 1000);
}

static void inputs_that_do_not_fit_are_refused(void **state) {
    train_tiny();
    trainhost_refuses("absent.edf", PREDICT "absent.edf");
    trainhost_refuses("the last window of recordings/0.npy is 2",
                      PREDICT "--set predict.plot_start=3 recordings/0.npy");
    trainhost_refuses("16 samples (time_len)", PREDICT "--set dataset.length=8 recordings/0.npy");
}

static void the_published_recipes_have_the_published_sizes(void **state) {
    require_plugin("eeg");
    const char *plan = "plan --json --set train.memory_limit=80GB --config " EXAMPLES "/published";
    assert_int_equal(printed_number(trainhost_ok("%s/eeg.json", plan), "trained_parameters"),
                     165181952);
    assert_int_equal(printed_number(trainhost_ok("%s/eeg-images.json", plan), "trained_parameters"),
                     169332496);
}

/* A short run on short windows. Predicting zero would score 1. */
static void the_example_learns_what_holds_for_other_subjects(void **state) {
    require_plugin("eeg");
    skip_if_sanitized();
    Path data = shared_path("data/eeg");
    trainhost_ok("--config " EXAMPLES "/eeg.json --output run --set dataset.path=%s/train "
                 "--set validation.dataset.path=%s/val --set train.steps=500 "
                 "--set dataset.length=16 --set scheduler.warmup_steps=10",
                 data.text, data.text);
    assert_true(csv_value("run/metrics.csv", "val_relative_error", 500) < 0.8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_window_gets_its_embedding),
        SCRATCH_TEST(inputs_of_one_name_do_not_overwrite_each_other),
        SCRATCH_TEST(an_encoder_takes_windows_of_another_length),
        SCRATCH_TEST(the_plot_has_a_reconstruction_only_where_the_signal_was_hidden),
        SCRATCH_TEST(inputs_that_do_not_fit_are_refused),
        SCRATCH_TEST(the_published_recipes_have_the_published_sizes),
        SCRATCH_TEST(the_example_learns_what_holds_for_other_subjects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
