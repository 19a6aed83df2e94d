/* The latents dataset: its lists, its buckets, and what it makes of bad files. */
#include <stdlib.h>

#include <math.h>

#include "formats/tensor_file.h"
#include "support/latents.h"

#define RUN "--config mmdit.json"
#define IN_ORDER RUN " --set train.shuffle=false --set train.batch_size=1"
#define FIRST_LINE "{\"latent\": \"latents/0.pt\", \"text_fea\": \"text/0.pt\"}\n"

static const Batch *batch_number(int number) {
    return read_tensors(path_format("look/%03d.safetensors", number).text);
}

static void look(const char *arguments, int count) {
    EXPECT_OK(file_remove("look", &error));
    trainhost_ok("data %s --count %d --output look", arguments, count);
}

/* The fixture's captions are the samples' numbers. */
static int sample_in(const Batch *batch, int64_t row) {
    const ThArray *text = tensor_named(batch, "text");
    return (int)strtol((const char *)text->data + row * text->shape.dims[1], NULL, 10);
}

static void assert_row_is(const Batch *batch, int64_t row, int sample, int64_t most_frames) {
    ThShape stored = mixed_latent_shape(sample), served = stored;
    served.dims[0] = 4;
    served.dims[2] = th_min_int(served.dims[2], most_frames);
    assert_true(th_shape_equal(&tensor_named(batch, "latents")->shape, &served));
    Path latent = path_format("set/latents/%d.pt", sample);
    Path text = path_format("set/text/%d.pt", sample);
    int64_t kept = th_shape_span(&served, 2, 5), whole = th_shape_span(&stored, 2, 5);
    for (int64_t i = 0; i < 2 * kept; i++)
        assert_near(tensor_value(batch, "latents", row * 2 * kept + i),
                    stored_value(latent.text, i / kept * whole + i % kept), 0);
    for (int64_t i = 0; i < 30; i++) {
        assert_near(tensor_value(batch, "prompt_embeds", row * 30 + i), stored_value(text.text, i),
                    0);
        assert_near(tensor_value(batch, "null_prompt_embeds", row * 30 + i),
                    stored_value("set/empty_prompt.pt", i), 0);
    }
    for (int64_t i = 0; i < 5; i++)
        assert_near(tensor_value(batch, "prompt_attention_mask", row * 5 + i), i < 2 + sample % 4,
                    0);
    assert_near(tensor_value(batch, "pooled_prompt_embeds", row * 4 + 3),
                stored_value(text.text, 3), 0);
}

static void an_epoch_has_each_sample_once_in_batches_of_one_shape(void **state) {
    tiny_mmdit();
    for (int most_frames = 2; most_frames <= 9; most_frames += 7) {
        int seen = 0;
        look(path_format(RUN " --set dataset.max_frames=%d", most_frames).text, 3);
        for (int number = 0; number < 3; number++)
            for (int64_t row = 0; row < 4; row++) {
                const Batch *batch = batch_number(number);
                assert_row_is(batch, row, sample_in(batch, row), most_frames);
                seen |= 1 << sample_in(batch, row);
            }
        assert_int_equal(seen, (1 << MIXED_LATENTS) - 1);
    }
}

static void files_are_found_beside_the_list_and_then_from_here(void **state) {
    tiny_mmdit();
    write_latent("latents/0.pt", TH_F32, mixed_latent_shape(0));
    write_text("set/a.jsonl", "\xef\xbb\xbf\r\n {\"latent\": \"latents/0.pt\", \"text_fea\": "
                              "\"text/0.pt\", \"shape\": [2, 1, 8, 8], \"frames\": [0]}\r\n\r\n");
    write_text("other/b.jsonl", "{\"latent\": \"latents/0.pt\", \"text_fea\": \"set/text/1.pt\"}");
    look(IN_ORDER " --set dataset.path=[\"set/a.jsonl\",\"other/b.jsonl\"]", 2);
    for (int64_t i = 0; i < 8; i++) {
        assert_near(tensor_value(batch_number(0), "latents", i),
                    stored_value("set/latents/0.pt", i), 0);
        assert_near(tensor_value(batch_number(1), "latents", i), stored_value("latents/0.pt", i),
                    0);
    }
}

static void a_wrong_list_is_refused_by_its_line(void **state) {
    const char *lines[][2] = {
        {"{\"latent\": \"latents/1.pt\"", "line 2: '}' expected"},
        {"{\"image\": \"a.jpg\", \"text\": \"a\"}", "line 2: expected an object whose \"latent\""},
        {"{\"latent\": \"latents/1.pt\"}", "line 2: it has no \"text_fea\", unlike the first"},
        {"{\"latent\": \"latents/1.pt\", \"text_fea\": 1}", "\"text_fea\" must be a string"},
        {"{\"latent\": \"a\", \"text_fea\": \"b\", \"shape\": [8, 8]}", "\"shape\" must be"}};
    tiny_mmdit();
    for (int64_t i = 0; i < TH_COUNT(lines); i++) {
        write_text("set/annotations.jsonl", path_format(FIRST_LINE "%s\n", lines[i][0]).text);
        trainhost_refuses(lines[i][1], RUN);
    }
    write_text("set/annotations.jsonl", "{\"latent\": \"gone.pt\"}\n");
    trainhost_refuses("no sample can be read", RUN);
    write_text("set/annotations.jsonl", "\n");
    trainhost_refuses("lists no sample", RUN);
    trainhost_refuses("has no annotations.jsonl", RUN " --set dataset.path=set/text");
}

static void text_dropout_needs_the_empty_prompt(void **state) {
    tiny_mmdit();
    write_features("narrow.pt", TH_F32, 1, 3);
    trainhost_refuses("with the same text encoders", RUN " --set dataset.empty_prompt=narrow.pt");
    EXPECT_OK(file_rename("set/empty_prompt.pt", "elsewhere.pt", &error));
    trainhost_refuses("as dataset.empty_prompt, or set model.cfg_rate to 0", RUN);
    trainhost_ok("plan " RUN " --set model.cfg_rate=0");
    trainhost_ok("plan " RUN " --set dataset.empty_prompt=elsewhere.pt");
}

static void bad_samples_are_named_and_replaced(void **state) {
    tiny_mmdit();
    write_text("set/latents/0.pt", "cut short");
    EXPECT_OK(file_remove("set/text/2.pt", &error));
    write_latent("set/latents/4.pt", TH_F32, TH_SHAPE(1, 3, 3, 16, 8));
    write_features("set/text/5.pt", TH_F32, 2, 7);
    write_features("set/text/8.pt", TH_F32, 0, 6);
    write_latent("set/latents/9.pt", TH_F32, TH_SHAPE(1, 2, 8, 16));
    float values[2 * 5 * 8 * 16] = {[77] = NAN};
    TensorToWrite broken = {"x", {values, TH_F32, mixed_latent_shape(10)}};
    EXPECT_OK(tensor_file_write("set/latents/10.pt", &(TensorSource){&broken, 1}, &error));
    write_text("set/annotations.jsonl",
               path_format("%s{\"latent\": \"latents/11.pt\", \"text_fea\": \"text/11.pt\", "
                           "\"shape\": [2, 1, 8, 8]}",
                           read_text("set/annotations.jsonl"))
                   .text);
    const char *causes[] = {
        "is not a tensor file",       "line 3: there is no text/2.pt",
        "4.pt has 3 channels",        "5.pt has features 7 and 4",
        "hides every token",          "but has float32 [1,2,8,16]",
        "values that are not finite", "line 13: latents/11.pt is [2,5,8,16], but was listed as"};
    Outcome check = trainhost("data " RUN " --check");
    assert_int_equal(check.status, 2);
    assert_near(printed_number(check, "bad_samples"), TH_COUNT(causes), 0);
    for (int64_t i = 0; i < TH_COUNT(causes); i++)
        assert_contains(check.out, causes[i]);
    Outcome run =
        trainhost_ok(RUN " --output run --set train.epochs=1 --set train.max_bad_share=1");
    for (int64_t i = 0; i < TH_COUNT(causes); i++)
        assert_contains(run.err, causes[i]);
}

static void clips_of_one_source_stay_on_one_side(void **state) {
    tiny_mmdit();
    const char *line =
        "{\"latent\": \"latents/0.pt\", \"text_fea\": \"text/0.pt\", \"%s\": \"a.mp4\"}\n";
    const char *split = "plan " RUN " --set validation.fraction=0.5";
    for (int i = 0; i < 3; i++) {
        Path one = path_format(line, (const char *[]){"source", "video", "other"}[i]);
        write_text("set/annotations.jsonl", path_format("%s%s", one.text, one.text).text);
        assert_int_equal(trainhost("%s", split).status, i < 2 ? 2 : 0);
    }
}

static void inspect_knows_the_three_kinds_of_file(void **state) {
    tiny_mmdit();
    Outcome list = trainhost_ok("inspect set/annotations.jsonl");
    assert_near(printed_number(list, "count"), MIXED_LATENTS, 0);
    assert_near(printed_number(list, "shapes.[2,3,16,8]"), 4, 0);
    assert_near(printed_number(trainhost_ok("inspect set/text/3.pt"), "width"), 6, 0);
    assert_contains(trainhost_ok("inspect set/latents/9.pt --out a.safetensors").out, "bfloat16");
    assert_near(tensor_value(read_tensors("a.safetensors"), "latents", 1279),
                stored_value("set/latents/9.pt", 1279), 0);
}

static void without_data_the_shapes_are_the_options(void **state) {
    tiny_mmdit();
    const char *plan = "plan " RUN " --set dataset.path=null";
    const char *own = trainhost_ok("%s --set dataset.shape=[3,9,8,16] --set dataset.max_frames=4 "
                                   "--set dataset.text_shape=[7,10,2]",
                                   plan)
                          .out;
    assert_contains(own, "latents float32 [4,3,4,8,16]");
    assert_contains(own, "null_prompt_embeds float32 [4,7,10]");
    assert_contains(trainhost_ok("%s --set model.latent_size=[16,8]", plan).out,
                    "latents float32 [4,16,16,16,8]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_epoch_has_each_sample_once_in_batches_of_one_shape),
        SCRATCH_TEST(files_are_found_beside_the_list_and_then_from_here),
        SCRATCH_TEST(a_wrong_list_is_refused_by_its_line),
        SCRATCH_TEST(text_dropout_needs_the_empty_prompt),
        SCRATCH_TEST(bad_samples_are_named_and_replaced),
        SCRATCH_TEST(clips_of_one_source_stay_on_one_side),
        SCRATCH_TEST(inspect_knows_the_three_kinds_of_file),
        SCRATCH_TEST(without_data_the_shapes_are_the_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
