/* The weights commands and the running mean. */
#include "checkpoint/manifest.h"
#include "formats/tensor_file.h"
#include "support/command.h"
#include "support/faults.h"
#include "weights/average.h"

#define REFERENCE TEST_SOURCE_DIR "/tests/reference/optim/interval-average"
#define FACTS "{\"classes\": \"3\"}"

static FileRecord write_weights(const char *folder, const char *name, ThArray weight,
                                int64_t count) {
    TensorToWrite tensors[] = {{"w", weight}, {"count", {&count, TH_I64, TH_SCALAR_SHAPE}}};
    json_t *metadata = json_pack("{s:s}", "trainhost.facts", FACTS);
    EXPECT_OK(folder_make(folder, &error));
    EXPECT_OK(tensor_file_write(path_format("%s/%s.safetensors", folder, name).text,
                                &(TensorSource){tensors, 2, .metadata = metadata}, &error));
    json_decref(metadata);
    FileRecord record;
    EXPECT_OK(manifest_measure(folder, path_format("%s.safetensors", name).text, &record, &error));
    return record;
}

/* The weight after a step is the step itself, and the running mean takes it in every 10. */
static void write_checkpoint(const char *run, int step, bool is_pruned) {
    Path folder = checkpoint_path(run, step);
    float weight = (float)step, ema = -weight;
    double mean = (step - step % 10 + 10) / 2.0;
    FileRecord files[3] = {0};
    files[0] = write_weights(folder.text, "model-running_mean",
                             (ThArray){&mean, TH_F64, TH_SHAPE(1)}, step);
    if (!is_pruned) {
        files[1] =
            write_weights(folder.text, "model", (ThArray){&weight, TH_F32, TH_SHAPE(1)}, step);
        files[2] =
            write_weights(folder.text, "model-ema", (ThArray){&ema, TH_F32, TH_SHAPE(1)}, step);
    }
    json_t *root =
        json_pack("{s:i, s:{s:[{s:s, s:i}, {s:s, s:i}]}}", "step", step, "config", "averaging",
                  "plugin", "ema", "every", 1, "plugin", "running_mean", "every", 10);
    EXPECT_OK(manifest_write(folder.text, root, files, TH_COUNT(files), &error));
    json_decref(root);
}

static void write_run(void) {
    write_checkpoint("run/averages", 25, true);
    write_checkpoint("run/averages", 50, true);
    for (int step = 50; step <= 125; step += 25)
        write_checkpoint("run", step, false);
}

static double weight_in(const char *path) {
    return tensor_value(read_tensors(path), "w", 0);
}

static double converted(const char *input) {
    trainhost_ok("weights convert %s out.pt --overwrite", input);
    return weight_in("out.pt");
}

static double averaged(const char *inputs) {
    trainhost_ok("weights average %s --out out.pt --overwrite", inputs);
    return weight_in("out.pt");
}

static void assert_has_facts(const char *path) {
    TensorFile file;
    EXPECT_OK(tensor_file_open(&file, path, &error));
    const char *facts = json_string_value(json_object_get(file.metadata, "trainhost.facts"));
    assert_string_equal(facts ? facts : "", FACTS);
    tensor_file_close(&file);
}

/* ---- list, convert and export ---- */

static void the_commands_are_listed(void **state) {
    const char *listing = trainhost_ok("weights").out;
    assert_contains(listing, "weights average");
    assert_null(strstr(listing, "predict"));
    trainhost_refuses("did you mean \"weights list\"", "weights lsit");
    trainhost_refuses("one file or folder", "weights list");
}

static void a_folder_means_its_final_or_newest_sound_weights(void **state) {
    write_run();
    assert_string_equal(trainhost_ok("weights list run").out,
                        "count  int64     []\nw      float32   [1]\n");
    assert_near(converted("run"), 125, 0);
    assert_near(converted("run --use ema"), -125, 0);
    assert_near(converted("run/checkpoint-75 --use running_mean"), 40, 0);
    trainhost_refuses("has no model-swa.safetensors", "weights list run --use swa");
    trainhost_refuses("needs a run's folder", "weights list out.pt --use ema");
    trainhost_refuses("no tensors under \"model_avg\"", "weights list out.pt --use running_mean");

    ThArray other = {&(float){7}, TH_F32, TH_SHAPE(1)};
    write_weights("run/checkpoint-125", "model", other, 125);
    trainhost_refuses("checksum does not match", "weights list run/checkpoint-125");
    trainhost_refuses("checksum does not match", "weights average run --out mean.pt");
    assert_contains(trainhost_ok("weights list run").err, "passing over");
    assert_near(converted("run"), 100, 0);
    write_weights("run", "model", other, 125);
    assert_near(converted("run"), 7, 0);
}

static void a_round_trip_through_pt_loses_nothing(void **state) {
    write_run();
    trainhost_ok("weights convert run new/a.pt");
    trainhost_ok("weights convert new/a.pt b.safetensors");
    assert_true(files_equal("b.safetensors", "run/checkpoint-125/model.safetensors"));
}

static void export_changes_only_the_floats(void **state) {
    write_run();
    trainhost_ok("weights export run out.pt --format upstream --dtype bf16");
    assert_int_equal(tensor_named(read_tensors("out.pt"), "w")->dtype, TH_BF16);
    assert_int_equal(tensor_named(read_tensors("out.pt"), "count")->dtype, TH_I64);
    assert_near(weight_in("out.pt"), 125, 0);
    assert_has_facts("out.pt");
    trainhost_refuses("--config", "weights export out.pt a.pt --format diffusers");
    trainhost_refuses("--format takes", "weights export run a.pt --format onnx");
    trainhost_refuses("--dtype takes", "weights export run a.pt --format upstream --dtype int8");
}

static void a_value_that_the_type_cannot_hold_is_refused(void **state) {
    write_weights(".", "large", (ThArray){&(float){1e5F}, TH_F32, TH_SHAPE(1)}, 0);
    trainhost_refuses("w has the value 100000, which float16 cannot hold",
                      "weights export large.safetensors a.pt --format upstream --dtype float16");
    trainhost_refuses("float16 cannot hold",
                      "weights average large.safetensors --out a.pt --dtype float16");
}

/* Only the dataset told this model its number of classes. */
static void grad_takes_the_facts_of_its_weights(void **state) {
    const char *mlp = "--config " TEST_SOURCE_DIR "/examples/mlp.json";
    trainhost_ok("%s --output run --set train.steps=0", mlp);
    trainhost_ok("data %s --count 1 --output batches", mlp);
    trainhost_ok("grad %s --weights run --batch batches/000.safetensors --out g.safetensors", mlp);
    assert_true(tensor_value(read_tensors("g.safetensors"), "loss", 0) > 0);
}

static void outputs_are_guarded(void **state) {
    write_run();
    write_text("out.pt", "precious");
    trainhost_refuses("--overwrite", "weights convert run out.pt");
    trainhost_refuses("--overwrite", "weights export run out.pt --format upstream");
    trainhost_refuses("--overwrite", "weights average run --out out.pt");
    trainhost_refuses(".safetensors or .pt", "weights convert run out.npz");
    trainhost_refuses("is not a folder", "weights convert run out.pt/a.pt");
}

/* ---- average ---- */

static void checkpoints_are_chosen_by_step(void **state) {
    write_run();
    assert_near(averaged("run"), 87.5, 0);
    assert_near(averaged("run --last 2 --use ema"), -112.5, 0);
    assert_near(averaged("run --from 75"), 100, 0);
    assert_near(averaged("run --to 100 --last 2"), 87.5, 0);
    assert_near(tensor_value(read_tensors("out.pt"), "count", 0), 100, 0);
    assert_has_facts("out.pt");
    assert_near(averaged("run/checkpoint-125 run/checkpoint-50 --coefficients -1,2"), -25, 0);
    assert_near(tensor_value(read_tensors("out.pt"), "count", 0), 125, 0);
    trainhost_refuses("has 4 to choose from", "weights average run --last 5 --out a.pt");
    trainhost_refuses("span 50 to 125", "weights average run --from 126 --out a.pt");
    trainhost_refuses("each of 4", "weights average run --coefficients 1,2 --out a.pt");
    trainhost_refuses("takes numbers", "weights average run --coefficients 1,x --out a.pt");
    trainhost_refuses("give --steps", "weights average out.pt --last 1 --out a.pt");
    trainhost_refuses("holds no checkpoints", "weights average . --out a.pt");
}

static void sums_are_in_double_and_of_like_tensors(void **state) {
    write_weights(".", "a", (ThArray){&(float){1e9F}, TH_F32, TH_SHAPE(1)}, 0);
    write_weights(".", "b", (ThArray){&(float){1}, TH_F32, TH_SHAPE(1)}, 0);
    write_weights(".", "c", (ThArray){&(float){1}, TH_F32, TH_SHAPE(1, 1)}, 0);
    assert_near(averaged("a.safetensors b.safetensors a.safetensors --coefficients 1,1,-1"), 1, 0);
    trainhost_refuses("w is float32 [1,1] in c.safetensors",
                      "weights average a.safetensors c.safetensors --out a.pt");
    trainhost_refuses("lacks", "weights average out.pt '" REFERENCE "/end.safetensors' --out a.pt");
}

static void intervals_reach_back_to_pruned_checkpoints(void **state) {
    write_run();
    assert_near(averaged("run --interval"), 75, 0);                  /* 30 to 120 */
    assert_near(averaged("run --interval --last 1"), 115, 0);        /* 110 and 120 */
    assert_near(averaged("run --interval --last 2 --to 99"), 50, 0); /* 30 to 70 */
    assert_near(averaged("run/checkpoint-100 run/checkpoint-50 --interval"), 80, 0);
    trainhost_refuses("needs two", "weights average run --interval --from 125 --out a.pt");
    trainhost_refuses("period 10, not 5", "weights average run --interval --every 5 --out a.pt");
    write_checkpoint("run", 129, false);
    trainhost_refuses("was not updated", "weights average run --interval --last 1 --out a.pt");
}

static void the_interval_average_matches_icefall(void **state) {
#define ENDS "weights average '" REFERENCE "/start.safetensors' '" REFERENCE "/end.safetensors' "
    trainhost_refuses("give --steps", ENDS "--interval --out out.pt");
    trainhost_refuses("give --every", ENDS "--interval --steps 1130,2870 --out out.pt");
    trainhost_ok(ENDS "--interval --steps 1130,2870 --every 200 --out out.pt");
    const Batch *actual = read_tensors("out.pt");
    const Batch *expected = read_tensors(REFERENCE "/expected.safetensors");
    const char *const names[] = {"a.weight", "a.bias", "log_scale"};
    for (int64_t n = 0; n < TH_COUNT(names); n++)
        for (int64_t i = 0; i < th_shape_count(&tensor_named(expected, names[n])->shape); i++)
            assert_near(tensor_value(actual, names[n], i), tensor_value(expected, names[n], i),
                        1e-6);
}

static ThStatus average_run(bool is_interval, ThError *error) {
    Snapshots snapshots = {0};
    Averaging averaging = {&snapshots, .to = {"out.safetensors"}};
    ThStatus status = snapshots_add(&snapshots, "run", is_interval, error);
    if (status == TH_OK)
        status = is_interval ? average_interval(&averaging, 0, error)
                             : average_snapshots(&averaging, NULL, error);
    snapshots_free(&snapshots);
    return status;
}

static void every_failing_call_of_an_average_is_reported(void **state) {
    write_run();
    for (int trial = 0; trial < 2 * FAULT_KINDS; trial++) {
        FaultKind kind = trial / 2;
        for (int64_t nth = 1;; nth++) {
            ThError error = {""};
            fault_arm(kind, nth);
            ThStatus status = average_run(trial % 2, &error);
            bool has_struck = fault_disarm(kind);
            assert_int_equal(status != TH_OK, has_struck);
            if (!has_struck)
                break;
            assert_contains(error.message, kind == FAULT_FILE ? "cannot " : "out of memory");
        }
        assert_near(weight_in("out.safetensors"), trial % 2 ? 75 : 87.5, 0);
    }
}

/* ---- running_mean ---- */

static void the_running_mean_is_the_mean_of_every_nth_step(void **state) {
    write_text("run.json",
               "{\"model\": {\"plugin\": \"mlp\"}, \"train\": {\"batch_size\": 4},"
               "\"dataset\": {\"plugin\": \"shapes\", \"frames\": 1, \"height\": 8, \"width\": 8},"
               "\"optimizer\": {\"plugin\": \"adamw\", \"lr\": 0.01},"
               "\"scheduler\": {\"plugin\": \"constant\"},"
               "\"averaging\": [{\"plugin\": \"running_mean\", \"every\": 2}]}");
    for (int steps = 2; steps <= 7; steps += steps < 6 ? 2 : 1)
        trainhost_ok("train --config run.json --output run%d --set train.steps=%d", steps, steps);
    const Batch *mean = read_tensors("run7/model-running_mean.safetensors");
    const Batch *snapshots[] = {read_tensors("run2/model.safetensors"),
                                read_tensors("run4/model.safetensors"),
                                read_tensors("run6/model.safetensors")};
    const char *name = th_batch_name(&mean->handle, 0);
    assert_false(files_equal("run2/model.safetensors", "run4/model.safetensors"));
    for (int64_t i = 0; i < th_shape_count(&tensor_named(mean, name)->shape); i++) {
        double sum = 0;
        for (int64_t j = 0; j < TH_COUNT(snapshots); j++)
            sum += tensor_value(snapshots[j], name, i);
        assert_near(tensor_value(mean, name, i), sum / 3, 1e-7);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_commands_are_listed),
        SCRATCH_TEST(a_folder_means_its_final_or_newest_sound_weights),
        SCRATCH_TEST(a_round_trip_through_pt_loses_nothing),
        SCRATCH_TEST(export_changes_only_the_floats),
        SCRATCH_TEST(a_value_that_the_type_cannot_hold_is_refused),
        SCRATCH_TEST(grad_takes_the_facts_of_its_weights),
        SCRATCH_TEST(outputs_are_guarded),
        SCRATCH_TEST(checkpoints_are_chosen_by_step),
        SCRATCH_TEST(sums_are_in_double_and_of_like_tensors),
        SCRATCH_TEST(intervals_reach_back_to_pruned_checkpoints),
        SCRATCH_TEST(the_interval_average_matches_icefall),
        SCRATCH_TEST(every_failing_call_of_an_average_is_reported),
        SCRATCH_TEST(the_running_mean_is_the_mean_of_every_nth_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
