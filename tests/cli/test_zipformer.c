/* The Zipformer, beyond its reference cases. tests/interop has its random devices. */
#include <math.h>

#include "formats/safetensors.h"
#include "support/reference.h"
#include "support/runs.h"
#include "support/zipformer.h"

#define PUBLISHED TEST_SOURCE_DIR "/examples/published/zipformer-"
#define CASE REFERENCE_CASES "/zipformer/ctc-gradient-regularizers"
#define LAYER "encoder.encoders.1.encoder.layers."
#define CTC_ONLY "--set model.use_ctc=1 --set model.use_transducer=0"
#define TINY "--config zipformer.json --threads 1 "
#define UNTRAINED TINY "--set train.steps=0 --overwrite "

static void the_published_sizes_have_icefall_s_parameter_counts(void **state) {
    require_plugin("speech");
    const struct {
        const char *name, *arguments;
        double parameters;
    } sizes[] = {
        {"small", CTC_ONLY, 22118279},     {"small", "", 23285615},
        {"medium", CTC_ONLY, 64250603},    {"medium", "", 65549011},
        {"large", CTC_ONLY, 147010094},    {"large", "", 148439574},
        {"streaming", CTC_ONLY, 64812523}, {"streaming", "", 66110931},
        {"cr-ctc", "", 64250603},
    };
    for (int64_t i = 0; i < TH_COUNT(sizes); i++) {
        Outcome plan =
            trainhost_ok("plan --json --config " PUBLISHED "%s.json --set train.recompute=off "
                         "--set train.memory_limit=1000GB %s",
                         sizes[i].name, sizes[i].arguments);
        assert_near(printed_number(plan, "parameters"), sizes[i].parameters, 0);
    }
}

static bool are_equal(const ThArray *a, const ThArray *b) {
    return th_shape_equal(&a->shape, &b->shape) &&
           !memcmp(a->data, b->data, (size_t)th_array_bytes(a));
}

static double largest_magnitude(const Batch *weights, const char *name) {
    double largest = 0;
    for (int64_t i = 0; i < th_shape_count(&tensor_named(weights, name)->shape); i++)
        largest = fmax(largest, fabs(tensor_value(weights, name, i)));
    return largest;
}

static void weights_begin_as_icefall_s(void **state) {
    tiny_zipformer();
    trainhost_ok(
        UNTRAINED
        "--output run --set model.num_encoder_layers=2 --set model.encoder_dim=64 "
        "--set model.layer3_channels=64 --set model.feedforward_dim=256 --set model.causal=1 "
        "--set model.query_head_dim=16 --set model.pos_dim=16");
    const Batch *weights = read_tensors("run/model.safetensors");
    const struct {
        const char *name;
        double bound;
    } drawn[] = {
        {"encoder_embed.conv.7.weight", 1.0 / 6},
        {"encoder_embed.convnext.depthwise_conv.bias", 1.0 / 7},
        {"encoder_embed.convnext.pointwise_conv2.weight", 0.01 / sqrt(192)},
        {"encoder_embed.convnext.pointwise_conv2.bias", 0.001},
        {"encoder_embed.out_norm.log_scale", 1},
        {"encoder.downsample_output.bias", 0},
        {LAYER "0.bypass.bypass_scale", 0.5},
        {LAYER "0.self_attn_weights.in_proj.weight", 0.5 / 8},
        {LAYER "0.self_attn_weights.in_proj.bias", 0.05},
        {LAYER "0.self_attn_weights.linear_pos.weight", 0.05 / 4},
        {LAYER "0.feed_forward2.in_proj.bias", 1.0 / 8},
        {LAYER "0.feed_forward2.out_proj.weight", 0.1 / 16},
        {LAYER "0.feed_forward2.out_proj.bias", 0.01},
        {LAYER "0.self_attn1.out_proj.bias", 0.005},
        {LAYER "0.nonlin_attention.out_proj.bias", 0.005},
        {LAYER "0.conv_module1.out_proj.weight", 0.05 / 8},
        {LAYER "0.conv_module1.depthwise_conv.causal_conv.bias", 0.1},
        {LAYER "0.conv_module1.depthwise_conv.chunkwise_conv_scale", 0},
    };
    for (int64_t i = 0; i < TH_COUNT(drawn); i++)
        assert_near(largest_magnitude(weights, drawn[i].name), 0.951 * drawn[i].bound,
                    0.05 * drawn[i].bound);

    const ThArray *first = tensor_named(weights, LAYER "0.self_attn1.in_proj.weight");
    assert_true(are_equal(first, tensor_named(weights, LAYER "1.self_attn1.in_proj.weight")));
    assert_false(are_equal(first, tensor_named(weights, LAYER "0.self_attn2.in_proj.weight")));
    assert_false(are_equal(
        first, tensor_named(weights, "encoder.encoders.0.layers.0.self_attn1.in_proj.weight")));
    trainhost_ok(UNTRAINED "--output one --set seed=1");
    trainhost_ok(UNTRAINED "--output two --set seed=2");
    assert_false(files_equal("one/model.safetensors", "two/model.safetensors"));
}

/* ---- Single passes ---- */

enum { FRAMES = 135, BINS = 12, VOCABULARY = 4 };

/* One utterance, whose features are `bump` higher in the frames from `from` to before `to`. */
typedef struct Utterance {
    int64_t from, to, length, token, token_count;
    float bump;
} Utterance;

static void write_batch(Utterance u) {
    Batch batch = batch_new();
    ThError error;
    float *features =
        th_batch_add(&batch.handle, "features", TH_F32, TH_SHAPE(1, FRAMES, BINS), &error);
    for (int i = 0; i < FRAMES * BINS; i++)
        features[i] = sinf((float)(i * i)) + (i / BINS >= u.from && i / BINS < u.to ? u.bump : 0);
    *(int64_t *)th_batch_add(&batch.handle, "feature_lens", TH_I64, TH_SHAPE(1), &error) = u.length;
    *(int64_t *)th_batch_add(&batch.handle, "tokens", TH_I64, TH_SHAPE(1, 1), &error) = u.token;
    *(int64_t *)th_batch_add(&batch.handle, "token_lens", TH_I64, TH_SHAPE(1), &error) =
        u.token_count;
    assert_int_equal(safetensors_write_batch("batch.safetensors", &batch.handle, &error), TH_OK);
    batch_clear(&batch);
}

#define PASS "grad " TINY "--batch batch.safetensors --out g.safetensors --set model.vocab_size=4 "

/* The first output frame that differs once the features change from this frame on. */
static int64_t first_affected(int64_t frame, const char *arguments) {
    const float *outputs[2];
    for (int i = 0; i < 2; i++) {
        write_batch((Utterance){frame, FRAMES, FRAMES, 1, 1, .bump = (float)(5 * i)});
        trainhost_ok(PASS "--set model.regularizers=none %s", arguments);
        outputs[i] = tensor_named(read_tensors("g.safetensors"), "out.ctc_output")->data;
    }
    int at = 0;
    while (at < (FRAMES - 7) / 4 * VOCABULARY && outputs[0][at] == outputs[1][at])
        at++;
    return at / VOCABULARY;
}

/* The front end's frame t reads the features up to 2 t + 8, and faintly up to 2 t + 14. */
static void a_causal_model_sees_to_the_end_of_its_chunk(void **state) {
    tiny_zipformer();
    const char *chunks_of_16 = "--set model.causal=1 --set model.chunk_size=16";
    assert_int_equal(first_affected(2 * 31 + 8, chunks_of_16), 8);
    assert_int_equal(first_affected(2 * 31 + 15, chunks_of_16), 16);
    assert_int_equal(first_affected(2 * 31 + 15, "--set model.causal=1 --set model.chunk_size=-1"),
                     0);
    assert_int_equal(first_affected(2 * 31 + 15, ""), 0);
}

static void bad_batches_are_refused(void **state) {
    tiny_zipformer();
    const struct {
        Utterance utterance;
        const char *cause;
    } cases[] = {
        {{.length = 8, 1, 1}, "has 8 frames, but needs at least 9"},
        {{.length = FRAMES + 1, 1, 1}, "at most the 135"},
        {{.length = 50, 4, 1}, "has the token 4, but vocab_size allows 1 to 3"},
        {{.length = 50, 0, 1}, "has the token 0"},
        {{.length = 50, 1, 2}, "token_lens has 2"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        write_batch(cases[i].utterance);
        trainhost_refuses(cases[i].cause, PASS);
    }
}

static void bad_options_are_refused(void **state) {
    tiny_zipformer();
    const char *cases[][2] = {
        {"encoder_dim=[8,8,8]", "encoder_dim has 3 entries"},
        {"downsampling_factor=[]", "from 1 to 16 stacks"},
        {"encoder_unmasked_dim=14", "encoder_unmasked_dim has 14 for an encoder_dim of 12"},
        {"cnn_module_kernel=4", "must be odd"},
        {"pos_dim=7", "must be even"},
        {"use_ctc=0", "no head"},
        {"use_ctc=0 --set model.use_transducer=1 --set model.use_cr_ctc=1", "needs a CTC head"},
        {"vocab_size=3", "the data has"},
        {"feature_dim=13", "the features have 12 bins"},
        {"causal=1 --set model.chunk_size=[4,5]", "chunk_size has 5"},
        {"causal=1 --set model.chunk_size=0", "chunk_size has 0"},
        {"causal=1 --set model.chunk_size=[]", "each need an entry"},
        {"causal=1 --set model.cnn_module_kernel=71", "give at least 80"},
    };
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][1], UNTRAINED "--output run --set model.%s", cases[i][0]);
}

/* The score penalty is the one device whose term does not grow with the gradient by itself. */
static void the_loss_scale_changes_no_device(void **state) {
    const char *run =
        "--config " CASE "/run.json --set dataset.plugin=replay --set dataset.path=batches "
        "--set optimizer.plugin=sgd --set optimizer.lr=1 --set train.steps=1 --set "
        "train.precision=fp16";
    write_text("batches/.keep", "");
    EXPECT_OK(safetensors_write_batch("batches/0.safetensors",
                                      &read_tensors(CASE "/batch.safetensors")->handle, &error));
    trainhost_ok("%s --output low --set train.loss_scale=1", run);
    trainhost_ok("%s --output high --set train.loss_scale=256", run);
    assert_near(csv_value("high/metrics.csv", "skipped", 1), 0, 0);
    assert_near(relative_error(read_tensors("low/model.safetensors"),
                               read_tensors("high/model.safetensors"),
                               read_tensors(CASE "/weights.safetensors"),
                               "encoder.encoders.0.layers.0.self_attn_weights."),
                0, 0.02);
}

/* ---- Runs ---- */

static bool is_unchanged(const char *name) {
    return are_equal(tensor_named(read_tensors("new/model.safetensors"), name),
                     tensor_named(read_tensors("old/model.safetensors"), name));
}

static void weights_are_fine_tuned_with_other_tokens_or_heads(void **state) {
    tiny_zipformer();
    write_tones("more", 20, 2, 5);
    trainhost_ok(TINY "--output old --set train.steps=3");
    trainhost_ok("weights export old/model.safetensors old.pt --format upstream");
#define FINE_TUNED UNTRAINED "--output new --set train.init=old.pt "
    trainhost_ok(FINE_TUNED);
    assert_true(is_unchanged("ctc_output.1.weight"));

    assert_contains(trainhost_ok(FINE_TUNED "--set dataset.path=more.jsonl").err,
                    "afresh: ctc_output.1.weight, ctc_output.1.bias\n");
    assert_true(is_unchanged(LAYER "0.norm.bias"));
    assert_int_equal(
        tensor_named(read_tensors("new/model.safetensors"), "ctc_output.1.bias")->shape.dims[0],
        tensor_named(read_tensors("old/model.safetensors"), "ctc_output.1.bias")->shape.dims[0] +
            2);

    assert_contains(
        trainhost_ok(FINE_TUNED "--set model.use_ctc=0 --set model.use_transducer=1").err,
        "joiner.output_linear.weight");
    assert_true(is_unchanged(LAYER "0.norm.bias"));

    trainhost_ok(FINE_TUNED "--set model.init_modules=encoder");
    assert_true(is_unchanged(LAYER "0.norm.bias"));
    assert_false(is_unchanged("encoder_embed.out.bias") || is_unchanged("ctc_output.1.weight"));
    trainhost_refuses("init_modules has \"encode\"", FINE_TUNED "--set model.init_modules=encode");
    trainhost_refuses("does not fit", FINE_TUNED "--set model.pos_dim=8");
}

static void leaving_idle_hooks_out_of_the_plan_changes_no_bit(void **state) {
    tiny_zipformer();
    write_tones("tones", 1, 1, 1);
    const char *run = TINY "--set train.steps=8 --set model.batch_count=0";
    trainhost_ok("%s --output old --set train.batch_size=1", run);
    trainhost_ok("%s --output new --set train.batch_size=null --set train.max_duration=1", run);
    const Batch *old = read_tensors("old/model.safetensors");
    for (int64_t i = 0; i < old->fields.count; i++)
        assert_true(is_unchanged(old->fields.items[i].name));
}

/* Nearly every batch has a shape of its own, and so needs a plan of its own. */
static void changing_lengths_stay_within_the_planned_memory(void **state) {
    skip_if_sanitized();
    tiny_zipformer();
    write_tones("long", 90, 30, 3);
    const char *run =
        TINY "--set dataset.path=long.jsonl --set dataset.speeds=[0.9,1,1.1] "
             "--set train.batch_size=null --set train.max_duration=20 --set model.num_heads=4 "
             "--set model.causal=1 --set train.steps";
    double planned = printed_number(trainhost_ok("plan --json %s=100", run), "peak_bytes");
    double early = (double)trainhost_ok("%s=40 --output short", run).peak_bytes;
    double late = (double)trainhost_ok("%s=100 --output run", run).peak_bytes;
    print_message("planned %.0f bytes; 40 steps took %.0f, and 100 steps %.0f\n", planned, early,
                  late);
    assert_true(late <= planned && late > 0.7 * planned);
    assert_near(late / early, 1, 0.05);
}

static void it_learns_to_tell_tones(void **state) {
    skip_if_sanitized();
    tiny_zipformer();
    write_tones("tones", 60, 3, 3);
    write_tones("unheard", 20, 3, 3);
    trainhost_ok(
        TINY
        "--output run --set train.steps=250 --set train.batch_size=8 --set model.batch_count=20000 "
        "--set optimizer.plugin=scaled_adam --set optimizer.lr=0.04 --set dataset.pad_frames=100 "
        "--set dataset.pad_tokens=3 --set validation.dataset.path=unheard.jsonl");
    assert_true(logged("ctc_loss", 1) > 0.3);
    assert_near(logged("val_wer", 250), 0, 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_published_sizes_have_icefall_s_parameter_counts),
        SCRATCH_TEST(weights_begin_as_icefall_s),
        SCRATCH_TEST(a_causal_model_sees_to_the_end_of_its_chunk),
        SCRATCH_TEST(bad_batches_are_refused),
        SCRATCH_TEST(bad_options_are_refused),
        SCRATCH_TEST(the_loss_scale_changes_no_device),
        SCRATCH_TEST(weights_are_fine_tuned_with_other_tokens_or_heads),
        SCRATCH_TEST(leaving_idle_hooks_out_of_the_plan_changes_no_bit),
        SCRATCH_TEST(changing_lengths_stay_within_the_planned_memory),
        SCRATCH_TEST(it_learns_to_tell_tones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
