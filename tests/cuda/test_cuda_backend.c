/* What the op table cannot show of the cuda back end: it is called here as the host calls it. */
#include <math.h>
#include <trainhost/random.h>

#include "emulator/emulator.h"
#include "fixture.h"
#include "runtime/strides.h"
#include "support/workbench.h"

#define VIEWS(...) (ThView[]){__VA_ARGS__}, TH_COUNT(((ThView[]){__VA_ARGS__}))
#define NONE ((ThView){0})
#define BACKEND_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

static Workbench bench;
static LIST(void *) allocations;

static void close_backend(void) {
    for (int64_t i = 0; i < allocations.count; i++)
        device_release(&bench.device, allocations.items[i]);
    LIST_FREE(allocations);
    workbench_close(&bench);
    bench = (Workbench){0};
}

static void open_backend(const char *setting) {
    close_backend();
    EXPECT_OK(workbench_open(&bench, EMULATED_CUDA, 1, setting, &error));
    begin_trace();
}

static int leave(void **state) {
    close_backend();
    return leave_emulator(state);
}

static ThView tensor(ThDtype dtype, ThShape shape) {
    ThView view = view_dense(dtype, shape);
    EXPECT_OK(device_allocate(&bench.device, th_shape_count(&shape) * th_dtype_size(dtype),
                              &view.data, &error));
    assert_true(LIST_PUSH(allocations, view.data));
    return view;
}

/* Dense views only. */
static void fill(ThView view, uint64_t seed) {
    int64_t count = th_shape_count(&view.shape);
    double *values = POOL_NEW(scratch_pool(), double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = th_random_normal(seed, (uint64_t)i);
    EXPECT_OK(device_upload(&bench.device, view.data, view.dtype, values, TH_F64, count, &error));
}

static ThView normal(ThShape shape, uint64_t seed) {
    ThView view = tensor(TH_F32, shape);
    fill(view, seed);
    return view;
}

static ThFloats read_back(ThView view) {
    int64_t count = th_shape_count(&view.shape);
    double *values = POOL_NEW(scratch_pool(), double, count);
    EXPECT_OK(device_download(&bench.device, values, TH_F64, view.data, view.dtype, count, &error));
    return (ThFloats){count, values};
}

static double largest_difference(ThFloats a, ThFloats b) {
    double largest = 0;
    for (int64_t i = 0; i < a.count; i++)
        largest = isnan(a.items[i] - b.items[i]) ? INFINITY
                                                 : fmax(largest, fabs(a.items[i] - b.items[i]));
    return largest;
}

static void launch(ThOpCode op, ThAttributes attributes, const ThView *inputs, int64_t input_count,
                   const ThView *outputs, int64_t output_count) {
    const Device *device = &bench.device;
    ThCall call = {sizeof call, op,        (int32_t)input_count, (int32_t)output_count, inputs,
                   outputs,     attributes};
    ThPrepared prepared = {sizeof prepared};
    EXPECT_OK(device->backend->prepare(device->self, &call, &prepared, &error));
    assert_int_equal(prepared.dense_inputs, 0);
    if (prepared.workspace_bytes)
        call.workspace = tensor(TH_U8, TH_SHAPE(prepared.workspace_bytes)).data;
    EXPECT_OK(device->backend->launch(device->self, prepared.kernel, &call, &error));
}

static const ThAttributes PLAIN = {.flags = 0};

/* ---- Ranks ---- */

static ThStatus open_as_rank(const char *gpus, int64_t rank, int64_t ranks, ThError *error) {
    setenv("EMULATED_CUDA_GPUS", gpus, 1);
    open_backend(NULL);
    device_close(&bench.device);
    bench.host.services.local_rank = rank;
    bench.host.services.local_rank_count = ranks;
    return device_open(&bench.device, &bench.host, error);
}

static void each_rank_takes_its_own_gpu(void **state) {
    ThError refusal;
    EXPECT_OK(open_as_rank("4", 2, 4, &error));
    assert_contains(bench.device.backend->describe(bench.device.self), "GPU 2,");
    assert_int_equal(cudaSetDevice(0), cudaSuccess); /* as it is on a new thread */
    assert_near(read_back(normal(TH_SHAPE(1), 1)).items[0], th_random_normal(1, 0), 1e-6);
    close_backend();
    EXPECT_OK(open_as_rank("1", 2, 4, &error));
    assert_contains(bench.device.backend->describe(bench.device.self), "GPU 0,");
    assert_int_equal(open_as_rank("2", 0, 3, &refusal), TH_BAD_INPUT);
    assert_contains(refusal.message, "3 ranks but 2 GPUs");
}

/* ---- Memory ---- */

static void uploads_wait_only_when_the_staging_is_full(void **state) {
    enum { PIECES = 23, PIECE = 100003 };
    char *sent = POOL_NEW(scratch_pool(), char, PIECE),
         *got = POOL_NEW(scratch_pool(), char, (int64_t)PIECES *PIECE);
    open_backend("backend.staging_mib=1");
    ThView all = tensor(TH_U8, TH_SHAPE(PIECES, PIECE));
    for (int64_t i = 0; i < PIECES; i++) {
        memset(sent, (int)i, PIECE);
        EXPECT_OK(device_upload(&bench.device, (char *)all.data + i * PIECE, TH_U8, sent, TH_U8,
                                PIECE, &error));
        assert_int_equal(traced("wait") > 0, (i + 1) * PIECE > 1 << 20);
    }
    EXPECT_OK(device_download(&bench.device, got, TH_U8, all.data, TH_U8, (int64_t)PIECES * PIECE,
                              &error));
    for (int64_t i = 0; i < (int64_t)PIECES * PIECE; i++)
        assert_int_equal(got[i], i / PIECE);
}

static void running_out_of_memory_is_told_and_survived(void **state) {
    ThError failure;
    void *memory;
    setenv("EMULATED_CUDA_MIB", "100", 1);
    open_backend(NULL);
    int64_t available = bench.device.backend->free_bytes(bench.device.self);
    assert_int_equal(device_allocate(&bench.device, available + 1, &memory, &failure), TH_FAILED);
    assert_contains(failure.message, "of 100 MiB are free");
    ThView x = normal(TH_SHAPE(250), 1);
    launch(TH_OP_NEG, PLAIN, VIEWS(x), VIEWS(x));
    assert_near(read_back(x).items[0], -th_random_normal(1, 0), 1e-6);
    assert_int_equal(bench.device.backend->free_bytes(bench.device.self), available - 1000);
}

/* One after another, for x [1, 2, 1, 16]. */
static ThView results_of_many_ops(ThView x) {
    ThView all = tensor(TH_F32, TH_SHAPE(8, 2, 1, 16)), out[8], index = tensor(TH_I64, TH_SHAPE(2));
    ThView angles = normal(TH_SHAPE(2, 8), 3), gate = normal(TH_SHAPE(16), 4);
    EXPECT_OK(
        device_upload(&bench.device, index.data, TH_I64, (int64_t[]){1, 0}, TH_I64, 2, &error));
    index = (ThView){index.data, TH_I64, x.shape, {0, 1, 0, 0}};
    for (int64_t i = 0; i < TH_COUNT(out); i++)
        out[i] = (ThView){(float *)all.data + 32 * i, TH_F32, x.shape, {32, 16, 16, 1}};
    launch(TH_OP_EXP, PLAIN, VIEWS(x), VIEWS(out[0]));
    launch(TH_OP_SOFTMAX, PLAIN, VIEWS(x), VIEWS(out[1]));
    launch(TH_OP_NORM, PLAIN, VIEWS(x, NONE, NONE, NONE), VIEWS(out[2]));
    launch(TH_OP_GATED, PLAIN, VIEWS(x, gate, x, NONE), VIEWS(out[3]));
    launch(TH_OP_ROPE, PLAIN, VIEWS(x, angles, angles), VIEWS(out[4]));
    launch(TH_OP_GATHER, (ThAttributes){.axis = 1}, VIEWS(x, index), VIEWS(out[5]));
    launch(TH_OP_SCATTER_ADD, (ThAttributes){.axis = 1, .count = 2}, VIEWS(x, index),
           VIEWS(out[6]));
    ThView log_sums = tensor(TH_F32, TH_SHAPE(1, 1, 2));
    launch(TH_OP_ATTENTION, (ThAttributes){.value = 0.1}, VIEWS(x, x, x, NONE, NONE, NONE),
           VIEWS(out[7], log_sums));
    out[0].shape.dims[1] = 1;
    launch(TH_OP_SUM, (ThAttributes){.axis = 1, .count = 1}, VIEWS(x), VIEWS(out[0]));
    return all;
}

/* The rows are more than 2^31 elements apart. The emulator touches only the pages in use. */
static void offsets_have_64_bits(void **state) {
    const int64_t far = ((int64_t)1 << 31) + 8;
    open_backend(NULL);
    ThView near = normal(TH_SHAPE(1, 2, 1, 16), 1),
           apart = tensor(TH_F32, TH_SHAPE(1, 2, 1, far / 2 + 16));
    apart = (ThView){apart.data, TH_F32, near.shape, {0, far, 16, 1}};
    launch(TH_OP_CAST, PLAIN, VIEWS(near), VIEWS(apart));
    assert_near(largest_difference(read_back(results_of_many_ops(apart)),
                                   read_back(results_of_many_ops(near))),
                0, 0);
}

/* ---- Collected launches ---- */

/* Random calls on runs of one buffer, which often read, overwrite or reuse each other's. */
static ThFloats after_tangled_updates(const char *setting) {
    enum { SIZE = 600, CALLS = 400, RUN = 11 };
    open_backend(setting);
    ThView all = normal(TH_SHAPE(SIZE), 1), t = tensor(TH_F32, TH_SCALAR_SHAPE);
    EXPECT_OK(device_upload(&bench.device, t.data, TH_F32, &(float){0.25F}, TH_F32, 1, &error));
    for (uint64_t call = 0; call < CALLS; call++) {
        ThView runs[3]; /* each in another third, since a call's own tensors do not overlap */
        for (uint64_t i = 0; i < 3; i++) {
            int64_t start =
                (int64_t)((call + i) % 3 * SIZE / 3) + th_random_below(call, i, SIZE / 3 - RUN);
            runs[i] = (ThView){(float *)all.data + start, TH_F32, TH_SHAPE(RUN), {1}};
        }
        launch(TH_OP_LERP, PLAIN, VIEWS(runs[0], runs[1], t), VIEWS(runs[call % 5 ? 2 : 0]));
    }
    return read_back(all);
}

static void collected_launches_keep_their_dependencies(void **state) {
    ThFloats one_by_one = after_tangled_updates("backend.multi_tensor=false");
    int64_t calls = traced("kernel lerp");
    for (int i = 0; i < 2; i++) {
        setenv("EMULATED_CUDA_ORDER", i ? "descending" : "ascending", 1);
        assert_near(largest_difference(after_tangled_updates(NULL), one_by_one), 0, 0);
        assert_in_range(traced("kernel lerp"), 20, calls / 2);
    }
}

static void more_tensors_than_one_table_holds(void **state) {
    enum { COUNT = 2100 };
    open_backend(NULL);
    ThView x = normal(TH_SHAPE(COUNT), 1), squares = tensor(TH_F64, TH_SHAPE(COUNT));
    for (int64_t i = 0; i < COUNT; i++) {
        ThView one = {(float *)x.data + i, TH_F32}, sum = {(double *)squares.data + i, TH_F64};
        launch(TH_OP_SUM_SQUARES, PLAIN, VIEWS(one), VIEWS(sum));
    }
    assert_int_equal(traced("kernel sum_squares"), 1);
    assert_non_null(bench.device.backend->stream(bench.device.self));
    assert_int_equal(traced("kernel sum_squares"), 2);
    ThFloats given = read_back(x), got = read_back(squares);
    for (int64_t i = 0; i < COUNT; i++)
        assert_near(got.items[i], given.items[i] * given.items[i], 0);
}

/* ---- Products ---- */

static ThFloats product(const char *setting, uint32_t flags) {
    open_backend(setting);
    ThView a = normal(TH_SHAPE(8, 8), 1), out = tensor(TH_F32, a.shape);
    launch(TH_OP_MATMUL, (ThAttributes){.flags = flags}, VIEWS(a, a), VIEWS(out));
    return read_back(out);
}

static void tf32_is_an_option_that_a_product_can_refuse(void **state) {
    ThFloats exact = product(NULL, 0);
    assert_near(largest_difference(product("backend.tf32=true", 0), exact), 0.005, 0.0049);
    assert_near(largest_difference(product("backend.tf32=true", TH_FULL_PRECISION), exact), 0, 0);
}

/* The layer's output, and then the activation's. The latter may replace the layer's input. */
static ThFloats layer(const char *setting, int64_t width, ThActivation kind, bool reuses_input) {
    open_backend(setting);
    ThView both = normal(TH_SHAPE(2, 5, width), 1),
           y = {both.data, TH_F32, TH_SHAPE(5, width), {width, 1}}, z = y;
    z.data = (float *)both.data + 5 * width;
    ThView x = reuses_input ? z : normal(y.shape, 2), weight = normal(TH_SHAPE(width, width), 3),
           bias = normal(TH_SHAPE(width), 4);
    launch(TH_OP_LINEAR, PLAIN, VIEWS(x, weight, bias), VIEWS(y));
    launch(TH_OP_ACTIVATION, (ThAttributes){.flags = kind}, VIEWS(y), VIEWS(z));
    return read_back(both);
}

static void expect_fusions(int64_t fusions, int64_t width, ThActivation kind, bool reuses_input) {
    ThFloats unfused = layer("backend.bias_epilogue=false", width, kind, reuses_input);
    assert_int_equal(traced("product in float32\n"), 1);
    assert_near(
        largest_difference(layer("backend.gelu_epilogue=true", width, kind, reuses_input), unfused),
        0, 4e-6);
    assert_int_equal(traced("product in float32 with bias and gelu"), fusions);
    assert_int_equal(traced("kernel activate"), 1 - fusions);
}

static void a_gelu_joins_its_layer_only_where_it_can(void **state) {
    expect_fusions(1, 16, TH_GELU_TANH, false);
    expect_fusions(0, 16, TH_GELU, false);
    expect_fusions(0, 16, TH_GELU_TANH, true);
    expect_fusions(0, 12, TH_GELU_TANH, false);
    setenv("EMULATED_CUBLASLT_KERNELS", "1", 1);
    expect_fusions(0, 16, TH_GELU_TANH, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BACKEND_TEST(each_rank_takes_its_own_gpu),
        BACKEND_TEST(uploads_wait_only_when_the_staging_is_full),
        BACKEND_TEST(running_out_of_memory_is_told_and_survived),
        BACKEND_TEST(offsets_have_64_bits),
        BACKEND_TEST(collected_launches_keep_their_dependencies),
        BACKEND_TEST(more_tensors_than_one_table_holds),
        BACKEND_TEST(tf32_is_an_option_that_a_product_can_refuse),
        BACKEND_TEST(a_gelu_joins_its_layer_only_where_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
