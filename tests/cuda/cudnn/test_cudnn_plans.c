/* The installed cuDNN has plans for the published models on an H100. A plan shows that a graph is
 * supported, not that its numbers are right. */
#include "fixture.h"
#include "runtime/strides.h"
#include "support/command.h"
#include "support/workbench.h"

#define HOPPER_KERNEL(direction)                                                                   \
    "cudnn kernel cudnn_generated_fort_native_sdpa_sm90_flash_" direction "_wgmma"

static void plan_for_an_h100(void) {
    require_plugin(EMULATED_CUDA);
    setenv("EMULATED_CUDNN", "h100", 1);
    setenv("EMULATED_CUDA_MIB", "81000", 1);
    begin_trace();
}

/* Every plan must be a fused Hopper kernel. Returns the peak memory. */
static double plan_model(const char *config, const char *settings, int64_t shapes) {
    plan_for_an_h100();
    Outcome outcome = trainhost_ok("plan --json --config " TEST_SOURCE_DIR
                                   "/examples/published/%s " ON_EMULATED_CUDA
                                   " --set backend.cublas=false --set train.precision=bf16 %s",
                                   config, settings);
    assert_null(strstr(outcome.err, "no plan"));
    assert_int_equal(traced(HOPPER_KERNEL("bprop")), shapes);
    assert_true(traced(HOPPER_KERNEL("fprop")) >= shapes);
    assert_int_equal(traced("cudnn plan"), traced(HOPPER_KERNEL("fprop")) + shapes);
    return printed_number(outcome, "peak_bytes");
}

static void miniflux_has_plans_with_and_without_determinism(void **state) {
    double deterministic = plan_model("miniflux-384p.json", "", 1);
    double free_order =
        plan_model("miniflux-384p.json", "--set backend.deterministic_attention=false", 1);
    assert_true(deterministic - free_order > 1e9);
}

static void videomae_has_plans(void **state) {
    plan_model("videomae-base-k400.json", "--set train.batch_size=64", 2);
}

static void the_eeg_model_has_plans_in_float16(void **state) {
    plan_model("eeg.json", "--set train.precision=fp16", 2);
}

/* ---- Calls that no shipped recipe makes ---- */

static void expect_plan(Workbench *bench, ThOpCode op, const ThView *inputs, int32_t input_count,
                        const ThView *outputs, int32_t output_count, ThWindow window) {
    ThCall call = {sizeof call, op, input_count, output_count, inputs, outputs, {.window = window}};
    ThPrepared prepared = {sizeof prepared};
    int64_t before = traced("cudnn plan");
    EXPECT_OK(bench->device.backend->prepare(bench->device.self, &call, &prepared, &error));
    if (traced("cudnn plan") == before)
        fail_because("op %d has no plan for %s", op, th_shape_text(&inputs[0].shape).text);
}

static ThView bf16(ThShape shape) {
    return view_dense(TH_BF16, shape);
}

static void expect_convolution_plans(Workbench *bench, ThShape x, ThShape weight, ThShape y,
                                     ThWindow window) {
    ThView dx = bf16(x), dy = bf16(y), dweight = bf16(weight);
    expect_plan(bench, TH_OP_CONVOLUTION,
                (ThView[]){dx, bf16(weight), bf16(TH_SHAPE(weight.dims[0]))}, 3, &dy, 1, window);
    expect_plan(bench, TH_OP_CONVOLUTION_INPUT_GRAD, (ThView[]){dy, bf16(weight)}, 2, &dx, 1,
                window);
    expect_plan(bench, TH_OP_CONVOLUTION_WEIGHT_GRAD, (ThView[]){dx, dy}, 2, &dweight, 1, window);
}

static void convolutions_and_lengths_have_plans(void **state) {
    Workbench bench;
    plan_for_an_h100();
    EXPECT_OK(workbench_open(&bench, EMULATED_CUDA, 1, "backend.cublas=false", &error));
    /* ResNet-50's layer2, Zipformer's subsampling, and a causal video VAE. */
    expect_convolution_plans(&bench, TH_SHAPE(100, 56, 56, 128), TH_SHAPE(128, 128, 3, 3),
                             TH_SHAPE(100, 28, 28, 128),
                             (ThWindow){.stride = {2, 2}, .before = {1, 1}, .after = {1, 1}});
    expect_convolution_plans(&bench, TH_SHAPE(100, 498, 39, 32), TH_SHAPE(128, 32, 3, 3),
                             TH_SHAPE(100, 496, 19, 128), (ThWindow){.stride = {1, 2}});
    expect_convolution_plans(&bench, TH_SHAPE(1, 9, 96, 160, 128), TH_SHAPE(128, 128, 3, 3, 3),
                             TH_SHAPE(1, 9, 96, 160, 128),
                             (ThWindow){.before = {2, 1, 1}, .after = {0, 1, 1}});

    ThView q = bf16(TH_SHAPE(8, 250, 4, 12)), lengths = {NULL, TH_I32, TH_SHAPE(8, 250), {1, 0}};
    expect_plan(&bench, TH_OP_ATTENTION, (ThView[]){q, q, q, {0}, lengths, {0}}, 6,
                (ThView[]){q, view_dense(TH_F32, TH_SHAPE(8, 4, 250))}, 2, (ThWindow){0});
    workbench_close(&bench);
}

/* The launch gets as far as running the plan, which is where a GPU would be needed. */
static void the_addresses_of_a_launch_are_accepted(void **state) {
    Workbench bench;
    ThError failure;
    plan_for_an_h100();
    EXPECT_OK(workbench_open(&bench, EMULATED_CUDA, 1, "backend.cublas=false", &error));
    ThView x = bf16(TH_SHAPE(2, 64, 4, 64)), log_sums = view_dense(TH_F32, TH_SHAPE(2, 4, 64));
    EXPECT_OK(device_allocate(&bench.device, 1 << 20, &x.data, &error));
    log_sums.data = x.data;
    ThCall call = {
        sizeof call,        TH_OP_ATTENTION, 6, 2, (ThView[6]){x, x, x}, (ThView[]){x, log_sums},
        .workspace = x.data};
    ThPrepared prepared = {sizeof prepared};
    EXPECT_OK(bench.device.backend->prepare(bench.device.self, &call, &prepared, &error));
    assert_int_equal(
        bench.device.backend->launch(bench.device.self, prepared.kernel, &call, &failure),
        TH_FAILED);
    assert_int_equal(traced("cudnn was given a variant pack"), 1);
    device_release(&bench.device, x.data);
    workbench_close(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EMULATED_TEST(miniflux_has_plans_with_and_without_determinism),
        EMULATED_TEST(videomae_has_plans),
        EMULATED_TEST(the_eeg_model_has_plans_in_float16),
        EMULATED_TEST(convolutions_and_lengths_have_plans),
        EMULATED_TEST(the_addresses_of_a_launch_are_accepted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
