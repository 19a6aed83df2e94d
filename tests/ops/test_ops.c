/* Runs the table of op cases on `reference` and on every other back end. */
#include "checks.h"
#include "graph/ops/ops.h"

typedef struct Backend {
    const char *device, *setting;
    const char *excuse;          /* a refusal with these words means that the machine lacks it */
    const char *library_kernels; /* see tests/cuda/cublaslt.c */
} Backend;

static Rigs rigs;

static void expect_success(ThStatus status, const ThError *error) {
    if (status != TH_OK)
        fail_because("%s", error->message);
}

static void check_every_case(Check *check) {
    int failures = 0;
    for (int64_t i = 0; case_at(i); i++) {
        const Case *test = case_at(i);
        ThError error;
        if (check(test, &rigs, &error) == TH_OK)
            continue;
        print_error("%s: %s\n", test->name, error.message);
        failures++;
    }
    assert_int_equal(failures, 0);
}

/* ---- The table and the reference ---- */

static bool has_a_case(ThOpCode code) {
    for (int64_t i = 0; case_at(i); i++)
        if (case_at(i)->op == code)
            return true;
    return false;
}

/* A fused op without a definition is another's gradient, and runs in that one's cases. */
static void every_op_has_a_case(void **state) {
    for (ThOpCode code = 0; code < TH_OP_CUSTOM; code++) {
        const BuiltinOp *builtin = builtin_op(code);
        if (builtin && (code < TH_OP_LINEAR || builtin->op.define) && !has_a_case(code))
            fail_because("%s has no case", builtin->op.name);
    }
}

static void reference_gives_the_stated_results(void **state) {
    check_every_case(check_stated_result);
}

static void reference_gradients_match_finite_differences(void **state) {
    check_every_case(check_finite_differences);
}

/* ---- The other back ends ---- */

static void open_tested(const Backend *backend) {
    require_plugin(backend->device);
    rigs.count = strcmp(backend->device, "cpu") != 0 ? 2 : THREAD_COUNTS;
    for (int i = 0; i < rigs.count; i++) {
        ThError error;
        setenv("EMULATED_CUDA_ORDER", i % 2 ? "descending" : "ascending", 1);
        ThStatus status =
            rig_open(&rigs.tested[i], backend->device, backend->setting, i + 1, &error);
        if (status == TH_BAD_INPUT && backend->excuse && strstr(error.message, backend->excuse))
            skip();
        expect_success(status, &error);
    }
}

/* Bits that would not survive a trip through a double: signalling NaN, and large integers. */
static ThStatus transpose_awkward_bits(Rig *rig, Store *store, Graph *graph, ThDtype dtype,
                                       ThError *error) {
    enum { SIDE = 19, COUNT = SIDE * SIDE };
    uint32_t before[2 * COUNT], after[2 * COUNT];
    int64_t words = th_dtype_size(dtype) / 4;
    for (uint32_t i = 0; i < 2 * COUNT; i++)
        before[i] = 0x7f800001 + i;
    Variable *from = store_declare(store, "from", dtype, TH_SHAPE(SIDE, SIDE));
    Variable *to = store_declare(store, "to", dtype, TH_SHAPE(SIDE, SIDE));
    TH_TRY(from && to ? store_allocate(store, error) : th_out_of_memory(error));
    TH_TRY(variable_write(&rig->bench.device, from, dtype, before, error));
    graph_write(to, th_transpose(graph_read(graph_root(graph), from), 0, 1));
    TH_TRY(rig_run(rig, graph, error));
    TH_TRY(variable_read(&rig->bench.device, to, dtype, after, error));
    for (int64_t i = 0; i < COUNT * words; i++)
        if (after[i] != before[(i / words % SIDE * SIDE + i / words / SIDE) * words + i % words])
            return th_fail(error, "a copy of %s changes its bits", th_dtype_name(dtype));
    return TH_OK;
}

static void expect_exact_copy(Rig *rig, ThDtype dtype) {
    Store store = store_new(&rig->bench.device);
    Graph graph;
    ThError error;
    graph_begin(&graph, (GraphSetup){&rig->bench.device, &store});
    ThStatus status = transpose_awkward_bits(rig, &store, &graph, dtype, &error);
    graph_free(&graph);
    store_free(&store);
    expect_success(status, &error);
}

static void backend_agrees_with_the_reference(void **state) {
    open_tested(*state);
    check_every_case(check_against_reference);
    check_every_case(check_narrow_types);
    for (ThOpCode code = TH_OP_CAST; code < TH_OP_CUSTOM; code++)
        if (builtin_op(code) && !rigs.tested[0].was_launched[code])
            fail_because("no case launched its kernel for %s", builtin_op(code)->op.name);
    for (ThDtype dtype = TH_I32; dtype <= TH_F64; dtype++)
        expect_exact_copy(&rigs.tested[0], dtype);
}

static ThStatus check_if_product(const Case *test, Rigs *all, ThError *error) {
    if (test->op != TH_OP_MATMUL && test->op != TH_OP_LINEAR)
        return TH_OK;
    TH_TRY(check_against_reference(test, all, error));
    return check_narrow_types(test, all, error);
}

static void products_fall_back(void **state) {
    const Backend *backend = *state;
    if (backend->library_kernels)
        setenv("EMULATED_CUBLASLT_KERNELS", backend->library_kernels, 1);
    open_tested(backend);
    check_every_case(check_if_product);
}

static int close_tested(void **state) {
    unsetenv("EMULATED_CUBLASLT_KERNELS");
    for (int i = 0; i < THREAD_COUNTS; i++)
        rig_close(&rigs.tested[i]);
    return 0;
}

/* clang-format off */
#define BACKEND(name, ...) {name, backend_agrees_with_the_reference, NULL, close_tested, &(Backend){__VA_ARGS__}}
#define FALLBACK(name, ...) {name, products_fall_back, NULL, close_tested, &(Backend){EMULATED_CUDA, __VA_ARGS__}}
/* clang-format on */

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_a_case),
        cmocka_unit_test(reference_gives_the_stated_results),
        cmocka_unit_test(reference_gradients_match_finite_differences),
        BACKEND("cpu_portable", "cpu", "backend.isa=portable"),
        BACKEND("cpu_avx2", "cpu", "backend.isa=avx2", "this processor has no"),
        BACKEND("cpu_avx512", "cpu", "backend.isa=avx512", "this processor has no"),
        BACKEND("cuda_emulated", EMULATED_CUDA),
        FALLBACK("cuda_with_epilogues_off", "backend.bias_epilogue=false"),
        FALLBACK("cuda_with_cublas_off", "backend.cublas=false"),
        FALLBACK("cuda_holding_linear_layers", "backend.gelu_epilogue=true"),
        FALLBACK("cuda_offered_no_epilogue", .library_kernels = "1"),
        FALLBACK("cuda_offered_no_kernel", .library_kernels = "0"),
        BACKEND("cuda", "cuda", NULL, "NVIDIA driver"),
    };
    ThError error;
    int failures = rig_open(&rigs.reference, "reference", NULL, 1, &error);
    if (failures)
        print_error("%s\n", error.message);
    else
        failures = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close(&rigs.reference);
    return failures != 0;
}
