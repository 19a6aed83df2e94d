/* The t5 and clip plugins against Transformers' tokens and features, and on bad input. */
#include <math.h>

#include "formats/safetensors.h"
#include "support/files.h"
#include "support/reference.h"

#define CASES REFERENCE_CASES "/text"

typedef struct Case {
    const char *plugin, *name;
} Case;

static const Case cases[] = {{"t5", "t5-gated"},
                             {"t5", "t5-relu"},
                             {"clip", "clip-legacy"},
                             {"clip", "clip-projection"},
                             {"clip", "clip-whole"}};
static const Case *const t5 = &cases[0], *const clip = &cases[2];

static Path case_file(const Case *c, const char *name) {
    return path_format("%s/%s/%s", relocated(CASES).text, c->name, name);
}

static Path predict(const Case *c) {
    require_plugin(c->plugin);
    return path_format("predict --output out --plugin %s --set model.pretrained=%s", c->plugin,
                       case_file(c, "").text);
}

/* The ids and masks must be equal. Returns the largest error of the features. */
static double compare(const Case *c, const char *expected_name) {
    const Batch *ours = read_tensors("out/prediction.safetensors");
    const Batch *expected = read_tensors(case_file(c, expected_name).text);
    double worst = 0;
    assert_int_equal(ours->fields.count, expected->fields.count);
    for (int64_t i = 0; i < expected->fields.count; i++) {
        const Field *field = &expected->fields.items[i];
        const ThArray *own = tensor_named(ours, field->name);
        assert_true(own->dtype == field->array.dtype &&
                    th_shape_equal(&own->shape, &field->array.shape));
        double error = own->dtype == TH_F32 ? relative_error(ours, expected, NULL, field->name) : 0;
        if (own->dtype != TH_F32)
            assert_memory_equal(own->data, field->array.data, (size_t)th_array_bytes(own));
        assert_false(isnan(error));
        worst = fmax(worst, error);
    }
    return worst;
}

static double error_on_text(const Case *c, const char *arguments) {
    trainhost_ok("%s --set predict.max_length=40 --batch %s/text.safetensors %s", predict(c).text,
                 CASES, arguments);
    return compare(c, "expected.safetensors");
}

static void check_device(const char *arguments) {
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        assert_near(error_on_text(&cases[i], arguments), 0, 1e-5);
        Path narrow = path_format("%s --set train.precision=bf16", arguments);
        double error = error_on_text(&cases[i], narrow.text);
        assert_true(error > 1e-4 && error < 3e-2);
    }
}

static void on_cpu(void **state) {
    check_device("--set device=cpu");
}

static void on_reference(void **state) {
    skip_if_sanitized();
    check_device("--set device=reference");
}

static void on_emulated_cuda(void **state) {
    skip_if_sanitized();
    require_plugin(EMULATED_CUDA);
    check_device(ON_EMULATED_CUDA);
}

static void write_batch(TensorToWrite *tensors, int64_t count) {
    EXPECT_OK(safetensors_write("in.safetensors", &(TensorSource){tensors, count}, &error));
}

static void ids_may_be_given_with_any_mask(void **state) {
    for (const Case *c = cases; c < cases + TH_COUNT(cases); c++) {
        trainhost_ok("%s --batch %s", predict(c).text, case_file(c, "ids.safetensors").text);
        assert_near(compare(c, "expected-of-ids.safetensors"), 0, 1e-5);
    }
}

static void prompts_may_be_on_the_command_line(void **state) {
    for (const Case *const *c = (const Case *[]){t5, clip, NULL}; *c; c++) {
        trainhost_ok("%s 'A cat walks.' ''", predict(*c).text); /* the cases' first two */
        const Batch *ours = read_tensors("out/prediction.safetensors");
        const Batch *expected = read_tensors(case_file(*c, "expected.safetensors").text);
        int64_t length = *c == t5 ? 128 : 48;
        assert_true(th_shape_equal(&tensor_named(ours, "input_ids")->shape, &TH_SHAPE(2, length)));
        for (int64_t i = 0; i < 80; i++)
            assert_near(tensor_value(ours, "input_ids", i / 40 * length + i % 40),
                        tensor_value(expected, "input_ids", i), 0);
    }
}

static void fixed_text_gives_the_tokens_of_transformers_4(void **state) {
    trainhost_ok("%s --set predict.max_length=40 --set model.fix_text=true --batch %s",
                 predict(clip).text, CASES "/text.safetensors");
    const ThArray *expected =
        tensor_named(read_tensors(case_file(clip, "fixed.safetensors").text), "input_ids");
    assert_memory_equal(tensor_named(read_tensors("out/prediction.safetensors"), "input_ids")->data,
                        expected->data, (size_t)th_array_bytes(expected));
}

static double planned_parameters(const char *model) {
    return printed_number(trainhost_ok("plan --json --set 'model={%s}'", model), "parameters");
}

#define T5_XXL                                                                                     \
    "\"plugin\": \"t5\", \"d_model\": 4096, \"d_ff\": 10240, \"num_layers\": 24, "                 \
    "\"num_heads\": 64, \"feed_forward_proj\": \"gated-gelu\""

static double planned_peak_of_t5_xxl(const char *precision) {
    return printed_number(trainhost_ok("plan --json --batch in.safetensors --set 'model={%s}' "
                                       "--set train.precision=%s",
                                       T5_XXL, precision),
                          "peak_bytes");
}

static void t5_xxl_fits_24_gb_and_in_bf16_half_of_it(void **state) {
    static int64_t ids[16][128];
    require_plugin("t5");
    write_batch(&(TensorToWrite){"input_ids", {ids, TH_I64, TH_SHAPE(16, 128)}}, 1);
    assert_in_range(planned_peak_of_t5_xxl("fp32"), 19e9, 20e9);
    assert_in_range(planned_peak_of_t5_xxl("bf16"), 9.5e9, 11e9);
}

static void plan_counts_the_published_sizes(void **state) {
    require_plugin("t5");
    assert_near(planned_parameters(T5_XXL), 4762310656, 0);
    assert_near(planned_parameters("\"plugin\": \"clip\", \"hidden_size\": 768, "
                                   "\"intermediate_size\": 3072, \"num_attention_heads\": 12"),
                123060480, 0);
    assert_near(planned_parameters("\"plugin\": \"clip\", \"hidden_size\": 1280, "
                                   "\"intermediate_size\": 5120, \"num_attention_heads\": 20, "
                                   "\"num_hidden_layers\": 32, \"projection_dim\": 1280, "
                                   "\"architectures\": \"CLIPTextModelWithProjection\""),
                694659840, 0);
}

/* ---- Bad input ---- */

/* Copies a share of one of the case's files into the folder "own". */
static void copy_part(const Case *c, const char *name, double share) {
    char *bytes;
    int64_t count;
    EXPECT_OK(folder_make("own", &error));
    EXPECT_OK(file_read_text(case_file(c, name).text, 1 << 20, &bytes, &count, &error));
    EXPECT_OK(file_write(path_format("own/%s", name).text, bytes, (int64_t)(share * (double)count),
                         &error));
    memory_free(bytes);
}

static void refuses_own_tokenizer(const Case *c, const char *cause) {
    trainhost_refuses(cause, "%s --set model.tokenizer=own cat", predict(c).text);
}

static void damaged_files_of_t5_are_named(void **state) {
    refuses_own_tokenizer(t5, "neither spiece.model nor tokenizer.json");
    copy_part(&cases[1], "tokenizer.json", 0.5);
    refuses_own_tokenizer(t5, "own: tokenizer.json is damaged at line");
    write_text("own/tokenizer.json", "{\"model\": {\"vocab\": {\"a\": 0}}}");
    refuses_own_tokenizer(t5, "tokenizer.json: it is not a unigram model");
    write_text("own/tokenizer.json", "{\"model\": {\"vocab\": [[\"a\", 0]]}, \"normalizer\": "
                                     "{\"precompiled_charsmap\": \"/////wAA\"}}");
    refuses_own_tokenizer(t5, "rules for normalising text are damaged");
    write_text("own/tokenizer.json", "{\"model\": {\"vocab\": [[\"a\", 0]]}, \"normalizer\": "
                                     "{\"precompiled_charsmap\": \"?\"}}");
    refuses_own_tokenizer(t5, "precompiled_charsmap is not base64");
    write_text("own/tokenizer.json", "{\"model\": {\"vocab\": [[\"a\", 0], [\"\", 0]]}}");
    refuses_own_tokenizer(t5, "tokenizer.json: piece 1 is damaged");
    EXPECT_OK(file_remove("own/tokenizer.json", &error));
    write_text("own/spiece.model", "version 1 of a pointer to a large file\n");
    refuses_own_tokenizer(t5, "is no SentencePiece model");
    for (int quarters = 0; quarters < 4; quarters++) {
        copy_part(t5, "spiece.model", quarters / 4.0);
        refuses_own_tokenizer(t5, quarters ? "own: spiece.model: it is cut short"
                                           : "the file is empty");
    }
    copy_part(t5, "spiece.model", 1);
    write_text("own/tokenizer_config.json", "{\"pad_token\": \"[PAD]\"}");
    refuses_own_tokenizer(t5,
                          "config.json: pad_token: the token \"[PAD]\" is not in the vocabulary");
    write_text("own/tokenizer_config.json", "{\"padding_side\": \"left\"}");
    refuses_own_tokenizer(t5, "padding_side is \"left\"");
    write_text("own/tokenizer_config.json", "{\"added_tokens_decoder\": []}");
    refuses_own_tokenizer(t5, "tokenizer_config.json: added_tokens_decoder must be an object");
}

static void damaged_files_of_clip_are_named(void **state) {
    copy_part(clip, "vocab.json", 0.5);
    refuses_own_tokenizer(clip, "own: vocab.json is damaged at line");
    write_text("own/vocab.json", "{\"a\": -1}");
    refuses_own_tokenizer(clip, "vocab.json: the piece \"a\" has no id");
    copy_part(clip, "vocab.json", 1);
    refuses_own_tokenizer(clip, "merges.txt");
    write_text("own/merges.txt", "#version: 0.2\nt");
    refuses_own_tokenizer(clip, "merges.txt, line 2: \"t\" is not two pieces");
    write_text("own/merges.txt", "q z\n");
    refuses_own_tokenizer(clip, "line 1: the vocabulary lacks the pieces of the merge \"q z\"");
    write_text("own/merges.txt", "#version: 0.2\n");
    assert_contains(trainhost_ok("%s --set model.tokenizer=own cat", predict(clip).text).err,
                    "merges.txt has 0 merges");
    assert_contains(trainhost_ok("%s --set model.eos_token_id=7 cat", predict(clip).text).err,
                    "eos_token_id is 7, but the tokenizer ends a prompt with");
}

static void damaged_configs_are_named(void **state) {
    const struct {
        const Case *model;
        const char *config, *cause;
    } faults[] = {
        {t5, "{\"model_type\": \"umt5\"}", "config.json: model_type"},
        {t5, "{\"relative_attention_max_distance\": 8}", "must be above a quarter"},
        {clip, "{\"hidden_size\": 9}", "must be a multiple of num_attention_heads"},
        {clip, "{\"text_config\": 1}", "text_config: expected an object"},
        {clip, "{\"text_config\": {\"hidden_act\": 1}}", "hidden_act must be quick_gelu or gelu"},
        {clip, "{\"text_config\": {\"num_hidden_layers\": 2000000000}}",
         "num_hidden_layers must be a whole number in [1, 1000]"}};
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        copy_part(faults[i].model, "model.safetensors", 1);
        write_text("own/config.json", faults[i].config);
        trainhost_refuses(faults[i].cause, "%s --set model.pretrained=own cat",
                          predict(faults[i].model).text);
    }
}

static void bad_prompts_are_refused(void **state) {
    trainhost_refuses("give the prompts", "%s", predict(t5).text);
    trainhost_refuses("prompt 2: it is not valid UTF-8", "%s cat caf\xe9", predict(t5).text);
    trainhost_refuses("more than max_position_embeddings, 48", "%s --set predict.max_length=49 cat",
                      predict(clip).text);
    copy_part(t5, "config.json", 1);
    copy_part(t5, "model.safetensors", 1);
    trainhost_refuses("set model.tokenizer", "%s --set model.pretrained=own cat", predict(t5).text);

    int64_t ids[] = {5, 1, 100000, 1}, mask[] = {0, 0, 1, 1};
    TensorToWrite tensors[] = {{"input_ids", {ids, TH_I64, TH_SHAPE(2, 2)}},
                               {"attention_mask", {mask, TH_I64, TH_SHAPE(2, 2)}}};
    Path command = path_format("%s --batch in.safetensors", predict(t5).text);
    write_batch(tensors, 1);
    trainhost_refuses("prompt 2 has the id 100000", "%s", command.text);
    write_batch(tensors, 2);
    trainhost_refuses("hides all of prompt 1", "%s", command.text);
    write_batch(tensors + 1, 1);
    trainhost_refuses("either \"text\" or \"input_ids\"", "%s", command.text);
    tensors[1].array.shape = TH_SHAPE(4);
    write_batch(tensors, 2);
    trainhost_refuses("\"attention_mask\" must be [2,2]", "%s", command.text);
    tensors[0].name = "text";
    write_batch(tensors, 1);
    trainhost_refuses("\"text\" must be uint8", "%s", command.text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(on_cpu),
        SCRATCH_TEST(on_reference),
        SCRATCH_TEST(on_emulated_cuda),
        SCRATCH_TEST(ids_may_be_given_with_any_mask),
        SCRATCH_TEST(prompts_may_be_on_the_command_line),
        SCRATCH_TEST(fixed_text_gives_the_tokens_of_transformers_4),
        SCRATCH_TEST(plan_counts_the_published_sizes),
        SCRATCH_TEST(t5_xxl_fits_24_gb_and_in_bf16_half_of_it),
        SCRATCH_TEST(damaged_configs_are_named),
        SCRATCH_TEST(damaged_files_of_t5_are_named),
        SCRATCH_TEST(damaged_files_of_clip_are_named),
        SCRATCH_TEST(bad_prompts_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
