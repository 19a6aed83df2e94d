/* The back end's code around cuDNN, on the stand-in: the op table in each of its other settings,
 * and what happens when cuDNN cannot take a call. */
#include <trainhost/random.h>

#include "fixture.h"
#include "ops/checks.h"

static Rigs rigs;

static int close_rigs(void **state) {
    rig_close(&rigs.reference);
    rig_close(&rigs.tested[0]);
    return leave_emulator(state);
}

static void open_rigs(const char *setting) {
    require_plugin(EMULATED_CUDA);
    begin_trace();
    rigs.count = 1;
    EXPECT_OK(rig_open(&rigs.reference, "reference", NULL, 1, &error));
    EXPECT_OK(rig_open(&rigs.tested[0], EMULATED_CUDA, setting, 1, &error));
}

/* ---- The op table ---- */

/* Those whose names contain `part`. Returns how often cuDNN ran. */
static int64_t check_cases(const CaseList *list, Check *check, const char *part) {
    int64_t before = traced("cudnn run"), count = 0;
    for (const Case *test = list->cases; test < list->cases + list->count; test++) {
        if (strstr(test->name, part) && ++count)
            EXPECT_OK(th_within(test->name, check(test, &rigs, &error), &error));
    }
    assert_true(count > 0);
    return traced("cudnn run") - before;
}

/* Each case runs in two types, forward and backward. One weight's gradient is float32. */
static void repeatable_engines_are_taken_by_default(void **state) {
    open_rigs(NULL);
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, "packed qkv"), 2 * 2);
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, "constant segments"), 2 * 2);
    assert_int_equal(check_cases(&convolution_cases, check_narrow_types, "of pictures"), 2 * 3 - 1);
    assert_int_equal(traced("cudnn run unrepeatably"), 0);
}

static void a_small_workspace_splits_the_work(void **state) {
    open_rigs("backend.workspace_mib=0.003");
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, "many samples"),
                     2 * (1 + 3));
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, "constant segments"),
                     2 * (5 + 5));
    check_cases(&attention_cases, check_narrow_types, "with lengths");
    check_cases(&attention_cases, check_narrow_types, "with a bias");
    check_cases(&convolution_cases, check_against_reference, "over many");
    assert_true(traced("kernel write_patches") > 2L * 3);
}

static void determinism_can_be_traded(void **state) {
    open_rigs("backend.deterministic_attention=false");
    check_cases(&attention_cases, check_narrow_types, "packed qkv");
    check_cases(&attention_cases, check_narrow_types, "every mask");
    assert_int_equal(traced("cudnn run unrepeatably"), 2 * 2);
}

static void each_use_has_a_switch(void **state) {
    setenv("EMULATED_CUDNN", "old", 1);
    open_rigs("backend={\"cudnn_attention\": false, \"cudnn_convolution\": false}");
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, ""), 0);
    assert_int_equal(check_cases(&convolution_cases, check_narrow_types, "with"), 0);
}

static void without_a_plan_the_own_kernels_run(void **state) {
    setenv("EMULATED_CUDNN", "planless", 1);
    open_rigs(NULL);
    assert_int_equal(check_cases(&attention_cases, check_narrow_types, "every mask"), 0);
    assert_int_equal(check_cases(&convolution_cases, check_narrow_types, "of pictures"), 0);
}

static void an_old_library_is_refused_with_the_cure(void **state) {
    ThError error;
    setenv("EMULATED_CUDNN", "old", 1);
    open_rigs(NULL);
    assert_int_equal(check_narrow_types(attention_cases.cases, &rigs, &error), TH_BAD_INPUT);
    assert_contains(error.message,
                    "version 9.1; install 9.16 or later; or set backend.cudnn_attention to false");
}

/* ---- Under the host's mixed precision ---- */

enum { TOKENS = 6, WIDTH = 8, COUNT = TOKENS * WIDTH };

/* x is [1, TOKENS, 1, WIDTH], and so is the result. */
typedef ThTensor Layer(ThTensor x);

/* x starts `offset` elements into its buffer. */
static ThStatus run_layer(Layer *layer, int64_t offset, double *results, ThError *error) {
    Workbench *bench = &rigs.tested[0].bench;
    double values[1 + COUNT] = {0};
    for (int64_t i = 0; i < COUNT; i++)
        values[offset + i] = th_random_normal(1, (uint64_t)i);
    Store store = store_new(&bench->device);
    Variable *result = store_declare(&store, "result", TH_F32, TH_SHAPE(COUNT));
    Graph graph;
    graph_begin(&graph, (GraphSetup){&bench->device, &store, .narrow = TH_F16});
    ThTensor x =
        th_slice(th_reals(graph_root(&graph), TH_SHAPE(1 + COUNT), values), 0, offset, COUNT);
    ThStatus status = result ? store_allocate(&store, error) : th_out_of_memory(error);
    if (status == TH_OK) {
        graph_write(result, layer(th_reshape(x, TH_SHAPE(1, TOKENS, 1, WIDTH))));
        status = rig_run(&rigs.tested[0], &graph, error);
    }
    if (status == TH_OK)
        status = variable_read(&bench->device, result, TH_F64, results, error);
    graph_free(&graph);
    store_free(&store);
    return status;
}

static ThTensor attend(ThTensor x) {
    return th_attention(x, x, x, TH_NO_MASK);
}

static ThTensor convolve(ThTensor x) {
    ThTensor weight = th_broadcast(th_like(x, 0.125), TH_SHAPE(WIDTH, WIDTH, 2, 1));
    return th_convolve(x, weight, TH_NONE, (ThWindow){.before = {1}});
}

static ThTensor attend_in_bad_segments(ThTensor x) {
    const int32_t bounds[] = {0, 400, TOKENS};
    return th_attention(x, x, x,
                        (ThMask){th_constant(th_scope_of(x), TH_I32, TH_SHAPE(3), bounds)});
}

static void a_misaligned_slice_goes_to_the_own_kernel(void **state) {
    Layer *layers[] = {attend, convolve};
    open_rigs(NULL);
    for (int64_t i = 0; i < TH_COUNT(layers); i++) {
        double aligned[COUNT] = {0}, misaligned[COUNT] = {0};
        EXPECT_OK(run_layer(layers[i], 0, aligned, &error));
        EXPECT_OK(run_layer(layers[i], 1, misaligned, &error));
        assert_int_equal(traced("cudnn run"), i + 1);
        for (int64_t at = 0; at < COUNT; at++)
            assert_near(misaligned[at], aligned[at], 0x1p-8);
    }
}

static void bad_segments_are_refused(void **state) {
    ThError error;
    double results[COUNT];
    open_rigs(NULL);
    assert_int_equal(run_layer(attend_in_bad_segments, 0, results, &error), TH_BAD_INPUT);
    assert_contains(error.message, "6 follows 400");
    assert_int_equal(traced("cudnn run"), 1);
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, close_rigs)

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(repeatable_engines_are_taken_by_default),
        RIG_TEST(a_small_workspace_splits_the_work),
        RIG_TEST(determinism_can_be_traded),
        RIG_TEST(each_use_has_a_switch),
        RIG_TEST(without_a_plan_the_own_kernels_run),
        RIG_TEST(an_old_library_is_refused_with_the_cure),
        RIG_TEST(a_misaligned_slice_goes_to_the_own_kernel),
        RIG_TEST(bad_segments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
