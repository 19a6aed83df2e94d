/* The emulator finds what it should: each test plants a mistake, beside the right code. */
#include <cublasLt.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "fixture.h"
#include "planted_bugs.h"

#define CUDA_OK(call) assert_int_equal(call, cudaSuccess)

typedef struct Floats {
    float at[PLANTED_THREADS];
} Floats;

static const dim3 ONE_BLOCK = {1, 1, 1};
static cudaStream_t stream;
static float *in, *out;

static Floats inputs(void) {
    Floats values;
    for (int i = 0; i < PLANTED_THREADS; i++)
        values.at[i] = 1 / (float)(i + 1);
    return values;
}

static void open_gpu(const char *order) {
    Floats values = inputs();
    setenv("EMULATED_CUDA_ORDER", order, 1);
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA_OK(cudaMalloc((void **)&in, sizeof values));
    CUDA_OK(cudaMalloc((void **)&out, sizeof values));
    CUDA_OK(cudaMemcpyAsync(in, &values, sizeof values, cudaMemcpyHostToDevice, stream));
}

/* Whether there was a fault. */
static bool close_gpu(void) {
    (void)cudaFree(in);
    (void)cudaFree(out);
    bool has_faulted = cudaStreamDestroy(stream) != cudaSuccess;
    CUDA_OK(cudaDeviceReset());
    return has_faulted;
}

static Floats download(void) {
    Floats values = {{0}};
    (void)cudaMemcpyAsync(&values, out, sizeof values, cudaMemcpyDeviceToHost, stream);
    return values;
}

static bool are_equal(Floats a, Floats b) {
    for (int i = 0; i < PLANTED_THREADS; i++)
        if (a.at[i] != b.at[i])
            return false;
    return true;
}

/* ---- Kernels ---- */

static Floats run(Bug bug, const char *order, bool faults) {
    open_gpu(order);
    start_planted(bug, ONE_BLOCK, PLANTED_THREADS, out, in, stream);
    Floats values = download();
    assert_int_equal(close_gpu(), faults);
    return values;
}

static void the_right_kernel_runs_in_both_orders(void **state) {
    Floats given = inputs(), expected;
    for (int i = 0; i < PLANTED_THREADS; i++)
        expected.at[i] = 2 * (given.at[i] + given.at[i ^ 1]);
    assert_true(are_equal(run(NO_BUG, "ascending", false), expected));
    assert_true(are_equal(run(NO_BUG, "descending", false), expected));
}

static void races_make_the_orders_differ(void **state) {
    for (Bug bug = NO_BARRIER_BEFORE_READING; bug <= FLOAT_ATOMICS; bug++)
        assert_false(are_equal(run(bug, "ascending", false), run(bug, "descending", false)));
}

static void what_was_never_written_is_nan(void **state) {
    for (Bug bug = SHARED_NEVER_WRITTEN; bug <= OUTPUT_NEVER_WRITTEN; bug++) {
        run(NO_BUG, "ascending", false); /* which leaves the right values behind */
        Floats values = run(bug, "ascending", false);
        assert_true(isnan(values.at[0]) && !isnan(values.at[1]));
    }
}

static void threads_that_miss_a_meeting_fault(void **state) {
    run(LANE_MISSES_SHUFFLE, "ascending", true);
    run(WARP_MISSES_BARRIER, "descending", true);
    the_right_kernel_runs_in_both_orders(state);
}

static void launch_limits_hold(void **state) {
    const dim3 grids[] = {{0, 1, 1}, {1U << 31, 1, 1}, {1, 65536, 1}, {1, 1, 65536}, ONE_BLOCK};
    open_gpu("ascending");
    for (int64_t i = 0; i < TH_COUNT(grids); i++) {
        start_planted(NO_BUG, grids[i], i + 1 < TH_COUNT(grids) ? PLANTED_THREADS : 1025, out, in,
                      stream);
        assert_int_equal(cudaGetLastError(), cudaErrorInvalidConfiguration);
    }
    start_planted(NO_BUG, ONE_BLOCK, PLANTED_THREADS, out, in, NULL);
    assert_int_equal(cudaGetLastError(), cudaErrorInvalidResourceHandle);
    assert_false(close_gpu());
}

/* ---- Mistakes that end the process ---- */

static bool is_fatal(void (*act)(Bug bug), Bug bug) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL); /* in place of CMocka's */
        signal(SIGILL, SIG_DFL);
        close(STDERR_FILENO);
        open_gpu("ascending");
        act(bug);
        _exit(close_gpu());
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status != 0;
}

static void launch(Bug bug) {
    start_planted(bug, ONE_BLOCK, PLANTED_THREADS, out, in, stream);
}

static void stray_accesses_are_fatal(void **state) {
    assert_false(is_fatal(launch, NO_BUG));
    assert_true(is_fatal(launch, WRITE_PAST_THE_END));
    assert_true(is_fatal(launch, MISALIGNED_VECTOR));
    assert_true(is_fatal(launch, SHARED_OVERRUN));
    if (TEST_SANITIZED)
        assert_true(is_fatal(launch, READ_PAST_THE_END));
    else /* it reads the guard */
        assert_true(run(READ_PAST_THE_END, "ascending", false).at[PLANTED_THREADS - 1] < -1e38);
}

static void read_on_the_host(Bug bug) {
    launch(bug);
    CUDA_OK(cudaStreamSynchronize(stream));
    (void)*(volatile float *)out;
}

static void the_host_cannot_touch_device_memory(void **state) {
    assert_true(is_fatal(read_on_the_host, NO_BUG));
}

/* ---- The runtime ---- */

static void copies_must_go_the_way_they_say_and_fit(void **state) {
    Floats values = inputs();
    open_gpu("ascending");
    assert_int_equal(cudaMemcpyAsync(out, &values, 4, cudaMemcpyDeviceToHost, stream),
                     cudaErrorInvalidValue);
    assert_int_equal(cudaMemcpyAsync(out, in, 4, cudaMemcpyHostToDevice, stream),
                     cudaErrorInvalidValue);
    assert_int_equal(cudaMemcpyAsync(out + 1, in, sizeof values, cudaMemcpyDeviceToDevice, stream),
                     cudaErrorInvalidValue);
    assert_int_equal(cudaFree(out + 1), cudaErrorInvalidValue);
    assert_false(close_gpu());
}

static void pinned_memory_that_is_reused_too_soon_spoils_the_copy(void **state) {
    float *pinned;
    open_gpu("ascending");
    CUDA_OK(cudaMallocHost((void **)&pinned, sizeof *pinned));
    *pinned = 1;
    CUDA_OK(cudaMemcpyAsync(out, pinned, sizeof *pinned, cudaMemcpyHostToDevice, stream));
    *pinned = 2;
    assert_near(download().at[0], 2, 0);
    CUDA_OK(cudaFreeHost(pinned));
    assert_false(close_gpu());
}

static void a_stream_sees_only_what_it_waits_for(void **state) {
    cudaStream_t other;
    cudaEvent_t done;
    open_gpu("ascending");
    CUDA_OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    CUDA_OK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
    start_planted(NO_BUG, ONE_BLOCK, PLANTED_THREADS, out, in, other);
    CUDA_OK(cudaEventRecord(done, other));
    assert_true(isnan(download().at[0]));
    CUDA_OK(cudaStreamWaitEvent(stream, done, 0));
    assert_near(download().at[0], 3, 0);
    CUDA_OK(cudaEventDestroy(done));
    CUDA_OK(cudaStreamDestroy(other));
    assert_false(close_gpu());
}

/* ---- cuBLASLt ---- */

/* Of column-major matrices [2, 2], but for what a field changes. */
typedef struct Attempt {
    const float *a;
    float *d;
    int64_t less_leading, more_rows;
    uint32_t alignment;
    cudaDataType b_type;
} Attempt;

static cublasStatus_t multiply(Attempt attempt) {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t best;
    int count;
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatrixLayoutCreate(&a, CUDA_R_32F, 2, 2, 2 - attempt.less_leading);
    cublasLtMatrixLayoutCreate(&b, attempt.b_type, (uint64_t)(2 + attempt.more_rows), 2,
                               2 + attempt.more_rows);
    cublasLtMatrixLayoutCreate(&d, CUDA_R_32F, 2, 2, 2);
    cublasLtMatmulPreferenceCreate(&preference);
    if (attempt.alignment)
        cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                             &attempt.alignment, sizeof attempt.alignment);
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, d, d, preference, 1, &best, &count);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = cublasLtMatmul(handle, operation, &(float){1}, attempt.a, a, in, b, &(float){0},
                                attempt.d, d, attempt.d, d, &best.algo, NULL, 0, stream);
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtMatrixLayoutDestroy(a), cublasLtMatrixLayoutDestroy(b), cublasLtMatrixLayoutDestroy(d);
    cublasLtMatmulDescDestroy(operation);
    cublasLtDestroy(handle);
    return status;
}

static void the_library_is_column_major_and_keeps_its_rules(void **state) {
    _Alignas(256) static float on_the_host[4];
    open_gpu("ascending");
    assert_int_equal(multiply((Attempt){in + 1, out, .alignment = 4}), CUBLAS_STATUS_SUCCESS);
    assert_near(download().at[1], 1.0 / 3 * 1 + 1.0 / 5 / 2, 1e-7);
    const Attempt wrong[] = {{in + 1, out},
                             {on_the_host, out},
                             {in, in},
                             {in + PLANTED_THREADS - 3, out, .alignment = 4},
                             {in, out, .less_leading = 1},
                             {in, out, .more_rows = 1},
                             {in, out, .b_type = CUDA_R_16BF}};
    for (int64_t i = 0; i < TH_COUNT(wrong); i++)
        assert_int_equal(multiply(wrong[i]), CUBLAS_STATUS_INVALID_VALUE);
    assert_false(close_gpu());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_right_kernel_runs_in_both_orders),
        cmocka_unit_test(races_make_the_orders_differ),
        cmocka_unit_test(what_was_never_written_is_nan),
        cmocka_unit_test(threads_that_miss_a_meeting_fault),
        cmocka_unit_test(launch_limits_hold),
        cmocka_unit_test(stray_accesses_are_fatal),
        cmocka_unit_test(the_host_cannot_touch_device_memory),
        cmocka_unit_test(copies_must_go_the_way_they_say_and_fit),
        cmocka_unit_test(pinned_memory_that_is_reused_too_soon_spoils_the_copy),
        cmocka_unit_test(a_stream_sees_only_what_it_waits_for),
        cmocka_unit_test(the_library_is_column_major_and_keeps_its_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
