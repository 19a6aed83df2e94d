/* LoRA. The tests of resuming, sharding, precision and cuda have it through support/models.c, and
 * tests/interop compares it with PEFT. */
#include <math.h>

#include "formats/convert.h"
#include "support/eeg_mae.h"
#include "support/files.h"
#include "support/latents.h"
#include "support/reference.h"
#include "support/runs.h"
#include "support/zipformer.h"

#define LOOM "--config run.json --set device=reference " /* the quickest to start */
#define FP32_BASE "--set lora.base_dtype=fp32 "

static double loss_of(const char *arguments, const char *weights) {
    return printed_number(trainhost_ok("eval %s --weights %s", arguments, weights), "loss");
}

/* ---- The numbers ---- */

/* The layer's gradient G, through the merged weight, gives A's as s B'G and B's as s G A'. */
static void assert_chain_rule(const Batch *adapters, const Batch *ours, const Batch *merged,
                              const char *module) {
    const ThArray *g = tensor_named(merged, path_format("grad.%s.weight", module).text);
    int64_t rows = g->shape.dims[0], columns = th_shape_count(&g->shape) / rows, rank = 2;
    Path down = path_format("grad.%s.lora_A.weight", module),
         up = path_format("grad.%s.lora_B.weight", module);
    const float *a = tensor_named(adapters, down.text + strlen("grad."))->data,
                *b = tensor_named(adapters, up.text + strlen("grad."))->data, *whole = g->data;
    double of_down[2 * 7] = {0}, of_up[12 * 2] = {0}, size = 0;
    for (int64_t i = 0; i < rows * columns * rank; i++) {
        int64_t k = i % rank, column = i / rank % columns, row = i / rank / columns;
        of_down[k * columns + column] += 1.5 * b[row * rank + k] * whole[i / rank];
        of_up[row * rank + k] += 1.5 * a[k * columns + column] * whole[i / rank];
        size = fmax(size, fabsf(whole[i / rank]));
    }
    assert_true(size > 0);
    for (int64_t i = 0; i < rank * columns; i++)
        assert_near(tensor_value(ours, down.text, i), of_down[i], 1e-5 * size);
    for (int64_t i = 0; i < rows * rank; i++)
        assert_near(tensor_value(ours, up.text, i), of_up[i], 1e-5 * size);
}

static void gradients_are_those_of_the_merged_weights(void **state) {
    const char *layers[] = {"top",         "left",   "right", "cube", "turned",
                            "input_first", "scaled", "cut",   "twice"};
    const char *devices[] = {"cpu", "reference"};
    write_loom();
    trainhost_ok(LOOM FP32_BASE "--output run --set optimizer.lr=0.05");
    trainhost_ok("weights export run merged.safetensors --format upstream --plugin loom");
    trainhost_ok("data " LOOM "--count 1 --output batches");
    const char *grad = "grad " LOOM "--batch batches/000.safetensors";
    trainhost_ok("%s --set lora=null --weights merged.safetensors --out whole.safetensors", grad);
    const Batch *whole = read_tensors("whole.safetensors");
    for (int64_t i = 0; i < TH_COUNT(devices); i++) {
        trainhost_ok("%s " FP32_BASE "--weights run --out ours.safetensors --set device=%s", grad,
                     devices[i]);
        const Batch *ours = read_tensors("ours.safetensors");
        assert_near(tensor_value(ours, "loss", 0), tensor_value(whole, "loss", 0), 1e-5);
        assert_near(relative_error(ours, whole, NULL, "grad.blocks.1.norm."), 0, 1e-5);
        assert_null(th_batch_find(&ours->handle, "grad.blocks.0.norm.weight"));
        for (int64_t j = 0; j < TH_COUNT(layers); j++)
            assert_chain_rule(read_tensors("run/model.safetensors"), ours, whole,
                              path_format("blocks.0.%s", layers[j]).text);
    }
}

/* On all of a model's linear layers, from its initial weights. */
static void assert_merges(const char *arguments) {
    const char *run = "--set lora.targets=* --set optimizer.lr=0.03 --set scheduler={} --overwrite";
    trainhost_ok("%s %s " FP32_BASE "--set train.steps=2 --set seed=5 --output run", arguments,
                 run);
    trainhost_ok("%s --set train.steps=0 --set seed=5 --output base --overwrite", arguments);
    trainhost_ok("weights export run merged.safetensors --format upstream --overwrite");
    double adapted = loss_of(arguments, "run"), base = loss_of(arguments, "base");
    assert_near(loss_of(arguments, "merged.safetensors"), adapted, 2e-5 * adapted);
    assert_true(fabs(adapted - base) > 2e-3 * adapted);
}

static void every_model_gives_what_its_merged_weights_give(void **state) {
    skip_if_sanitized();
    assert_merges(TINY_DIT " --set dataset.count=4");
    assert_merges(TINY_VIDEOMAE " --set dataset.count=4");
    assert_merges(tiny_eeg_mae().text);
    assert_merges(tiny_zipformer_transducer().text);
}

static void a_bf16_base_is_the_rounded_one_in_any_precision(void **state) {
    const char *ways[] = {"fp32", "bf16 --set train.recompute=all", "fp16 --set train.loss_scale=8",
                          "fp32 --set device=reference"};
    write_loom();
    trainhost_ok("weights export base rounded.safetensors --format upstream --dtype bf16");
    for (int64_t i = 0; i < TH_COUNT(ways); i++) {
        Path run =
            path_format(LOOM "--overwrite --set device=cpu --set train.precision=%s", ways[i]);
        trainhost_ok("%s --set train.init=rounded.safetensors --output narrow", run.text);
        trainhost_ok("%s --set train.init=rounded.safetensors --output wide " FP32_BASE, run.text);
        assert_near(relative_error(read_tensors("narrow/model.safetensors"),
                                   read_tensors("wide/model.safetensors"), NULL, ""),
                    0, 0);
    }
}

static void float32_rounds_to_bf16_as_a_double_does(void **state) {
    const uint32_t lower_halves[] = {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff};
    for (uint32_t i = 0; i < 0x10000 * TH_COUNT(lower_halves); i++) {
        uint32_t bits = i << 16 | lower_halves[i >> 16];
        double wide = element_load(&bits, TH_F32, 0);
        uint16_t direct, expected;
        elements_convert(&direct, TH_BF16, &bits, TH_F32, 1);
        elements_convert(&expected, TH_BF16, &wide, TH_F64, 1);
        assert_int_equal(direct, expected);
    }
}

static void dropout_acts_in_training_alone(void **state) {
    write_loom();
    trainhost_ok(LOOM "--output plain");
    trainhost_ok(LOOM "--output run --set lora.dropout=0.5");
    assert_near(logged("loss", 1), csv_value("plain/metrics.csv", "loss", 1), 0); /* B is zero */
    assert_true(logged("loss", 2) != csv_value("plain/metrics.csv", "loss", 2));
    assert_near(loss_of(LOOM "--set lora.dropout=0.5", "run"), loss_of(LOOM, "run"), 0);
}

/* ---- Files ---- */

static void files_hold_only_what_changes(void **state) {
    write_loom();
    trainhost_ok(LOOM "--output run " BOTH_AVERAGES);
    const char *files[] = {"model", "model-ema", "checkpoint-3/model", "checkpoint-3/model-ema"};
    for (int64_t i = 0; i < TH_COUNT(files); i++) {
        const Batch *tensors = read_tensors(path_format("run/%s.safetensors", files[i]).text);
        assert_int_equal(tensors->fields.count, 2 * 9 * 2 + 2 + 1);
        tensor_named(tensors, "blocks.1.norm.bias");
        tensor_named(tensors, "mean");
    }
    assert_int_equal(read_tensors("run/checkpoint-3/optimizer.safetensors")->fields.count,
                     2 * (2 * 9 * 2 + 2));
}

static void the_base_is_found_again_or_refused(void **state) {
    const char *uses[] = {"eval --weights run " LOOM, LOOM "--output run --set train.steps=4",
                          "weights export run merged.safetensors --format upstream --plugin loom"};
    write_loom();
    trainhost_ok(LOOM "--output run");
    double loss = loss_of(LOOM, "run");
    assert_near(loss_of(LOOM "--set train.init=null --set lora=null", "run"), loss, 0);
    trainhost_ok("weights convert base moved.pt");
    EXPECT_OK(file_remove("base", &error));
    for (int64_t i = 0; i < TH_COUNT(uses); i++)
        trainhost_refuses("the base of the adapters is missing", "%s", uses[i]);
    trainhost_ok(LOOM "--output base --set lora=null --set train.init=moved.pt");
    for (int64_t i = 0; i < TH_COUNT(uses); i++)
        trainhost_refuses("is not the base that the adapters were trained on", "%s", uses[i]);
    assert_near(loss_of(LOOM "--set train.init=moved.pt", "run"), loss, 0);
    for (int64_t i = 0; i < TH_COUNT(uses); i++)
        trainhost_ok("%s --set train.init=moved.pt", uses[i]);
}

static void adapters_start_another_run_in_either_form(void **state) {
    const char *run = MLP " --set dataset.count=8 --set train.steps=3 --set train.init=base "
                          "--set lora.targets=layers --set lora.train_in_full=*.bias";
    trainhost_ok(MLP " --set train.steps=0 --output base");
    trainhost_ok("%s --output run", run);
    trainhost_ok("weights export run peft --format peft");
    assert_near(loss_of(MLP " --set dataset.count=8 --set train.init=base", "peft"),
                loss_of(run, "run"), 0);
    assert_near(printed_number(trainhost_ok("eval %s --set lora.init=run", run), "loss"),
                loss_of(run, "run"), 0);
    trainhost_ok("%s --output a --set lora.init=run --set train.init=null", run);
    trainhost_ok("%s --output b --set lora.init=peft", run);
    assert_true(files_equal("a/model.safetensors", "b/model.safetensors"));
    assert_true(csv_value("a/metrics.csv", "loss", 1) < logged("loss", 1));

    trainhost_refuses("set lora.alpha to 8",
                      "%s --output c --set lora.init=peft --set lora.alpha=4", run);
    trainhost_refuses("lora.rank make that", "%s --output c --set lora.init=run --set lora.rank=4",
                      run);
    trainhost_refuses("does not say what its base is", "eval " MLP " --weights peft");
    write_text("peft/adapter_config.json", "{\"peft_type\": \"LORA\", \"use_dora\": true}");
    trainhost_refuses("use_dora is set", "eval %s --weights peft", run);
}

static void mistakes_are_refused(void **state) {
    const char *cases[][2] = {
        {"lora.targets=[\"blocks\",\"*.nothing\"]", "\"*.nothing\" matches no linear layer"},
        {"lora.targets=*.norm", "matches no linear layer"},
        {"lora.targets=twice", "did you mean \"*.twice\"?"},
        {"lora.targets=*", "tied.weight also goes into add"},
        {"lora.train_in_full=head", "lora.train_in_full: \"head\" matches no parameter"},
        {"lora.train_in_full=*", "no layer is left to adapt"},
        {"lora={}", "lora.targets: this key is required"},
        {"lora.init=base", "holds no adapters"},
        {"train.init=run", "give it as lora.init"},
        {"lora=null --set train.init=run", "holds only adapters"},
        {"lora.alpha=4 --output run", "lora.alpha was 3"},
        {"lora=null --output run", "was trained with the section \"lora\""},
        {"seed=0 --output base", "was trained without the section \"lora\""},
        {"seed=0 --output base --overwrite", "the base of its adapters; choose another"},
        {"seed=0 --resume base/model.safetensors", "only from a checkpoint's folder"},
    };
    write_loom();
    trainhost_ok(LOOM "--output run");
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][1], LOOM "--output new --set %s", cases[i][0]);
    trainhost_refuses("PEFT would take the other way round",
                      "weights export run out --format peft --plugin loom");
    trainhost_refuses("--format peft writes a folder", "weights export run out.pt --format peft");
    trainhost_refuses("PEFT reads no shards",
                      "weights export run out --format peft --shard-bytes 9");
    trainhost_refuses(
        "is the base that the adapters need",
        "weights export run base/model.safetensors --format upstream --overwrite --plugin loom");
}

static void what_the_base_lacks_must_train(void **state) {
    const char *run = TINY_VIDEOMAE " --set model.num_classes=6 --set train.init=base "
                                    "--set train.steps=1 --set lora.targets=*.qkv --output run";
    trainhost_ok(TINY_VIDEOMAE " --set train.steps=0 --output base");
    trainhost_refuses("add it to lora.train_in_full", "%s", run);
    trainhost_ok("%s --set lora.train_in_full=[\"head\",\"fc_norm\"]", run);
    trainhost_ok("weights export run hf --format hf");
    assert_near(tensor_value(read_tensors("hf/model.safetensors"), "classifier.bias", 1),
                final_value("head.bias", 1), 0);
}

static void a_sharded_diffusers_folder_is_a_base_and_the_result_of_a_merge(void **state) {
    const char *run =
        "--config mmdit.json --set 'model={\"plugin\": \"dit\", \"pretrained\": \"hub\"}' "
        "--set lora.targets=*.attn --set optimizer.lr=0.1 --set train.steps=2 " FP32_BASE;
    trainhost_ok("%s --set train.steps=3 --set optimizer.lr=0.05 --output base", tiny_mmdit().text);
    trainhost_ok("weights export base hub --format diffusers --shard-bytes 50000");
    trainhost_ok("%s --output run --ranks 2 --set parallel.strategy=zero3", run);
    trainhost_refuses("index.json is the base",
                      "weights export run hub --format diffusers --overwrite");
    trainhost_ok("weights export run merged --format diffusers");
    assert_true(files_equal("hub/config.json", "merged/config.json"));
    double adapted = loss_of(run, "run");
    assert_near(loss_of(run, "merged"), adapted, 2e-5 * adapted);
    assert_true(fabs(adapted - loss_of(run, "hub")) > 2e-3 * adapted);
}

/* ---- Memory ---- */

static void the_plan_has_two_bytes_for_each_frozen_parameter(void **state) {
    const char *ways[] = {"fp32", "bf16", "fp32 --set device=reference",
                          "fp32 --ranks 8 --set parallel.strategy=zero3"};
    write_text("run.json", LOOM_CONFIG);
    for (int64_t i = 0; i < TH_COUNT(ways); i++) {
        Outcome plan = trainhost_ok("plan --json " LOOM "--set device=cpu --set model.width=1024 "
                                    "--set model.depth=24 --set train.precision=%s",
                                    ways[i]);
        double trained = printed_number(plan, "trained_parameters"), real = i == 2 ? 8 : 4,
               frozen = printed_number(plan, "parameters") - trained;
        double share = 1 / printed_number(plan, "ranks");
        assert_near(printed_number(plan, "bytes.weights"), share * (2 * frozen + real * trained),
                    0.01 * share * frozen);
        assert_near(printed_number(plan, "bytes.optimizer"), share * 2 * real * trained, 4e5);
        assert_near(printed_number(plan, "checkpoint_bytes"), 3 * real * trained, 1e3);
        /* To keep just one of each block's weights widened would take an eighth of all. */
        assert_true(printed_number(plan, "bytes.activations") < real * frozen / 8);
    }
}

static void the_published_recipes_fit_their_gpus(void **state) {
    skip_if_sanitized();
    const char *plan = "plan --json --set device=cpu --config " TEST_SOURCE_DIR
                       "/examples/published/miniflux-384p";
    Outcome lora = trainhost_ok("%s-lora.json", plan), full = trainhost_ok("%s-full.json", plan);
    double trained = printed_number(lora, "trained_parameters");
    assert_true(printed_number(lora, "peak_bytes") < 24e9 && trained < 40e6);
    assert_true(printed_number(full, "peak_bytes") < 80e9);
    assert_near(printed_number(lora, "parameters") - trained,
                printed_number(full, "trained_parameters"), 0);
    assert_near(printed_number(full, "trained_parameters"), 1972059200, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(gradients_are_those_of_the_merged_weights),
        SCRATCH_TEST(every_model_gives_what_its_merged_weights_give),
        SCRATCH_TEST(a_bf16_base_is_the_rounded_one_in_any_precision),
        cmocka_unit_test(float32_rounds_to_bf16_as_a_double_does),
        SCRATCH_TEST(dropout_acts_in_training_alone),
        SCRATCH_TEST(files_hold_only_what_changes),
        SCRATCH_TEST(the_base_is_found_again_or_refused),
        SCRATCH_TEST(adapters_start_another_run_in_either_form),
        SCRATCH_TEST(mistakes_are_refused),
        SCRATCH_TEST(what_the_base_lacks_must_train),
        SCRATCH_TEST(a_sharded_diffusers_folder_is_a_base_and_the_result_of_a_merge),
        SCRATCH_TEST(the_plan_has_two_bytes_for_each_frozen_parameter),
        SCRATCH_TEST(the_published_recipes_fit_their_gpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
