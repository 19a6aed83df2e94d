/* The `cuda` back end: finding a GPU, and the table that the host calls. */
#include "gpu.h"

enum { OLDEST_MAJOR = 8 };

static const ThOption options[] = {
    TH_FLAG(Gpu, tf32, false, "Let float32 products round their inputs to TF32, for tensor cores"),
    TH_FLAG(Gpu, cublas, true, "Multiply with cuBLASLt; false takes a plain, slow kernel"),
    TH_FLAG(Gpu, bias_epilogue, true, "Have cuBLASLt add a linear layer's bias"),
    TH_FLAG(Gpu, gelu_epilogue, false, "Have cuBLASLt apply a tanh GELU after a linear layer"),
    TH_FLAG(Gpu, multi_tensor, true, "Run the norm, AdamW and averages of all tensors together"),
    TH_FLAG(Gpu, cudnn_attention, true, "Run 16-bit attention with cuDNN; false is much slower"),
    TH_FLAG(Gpu, deterministic_attention, true,
            "Repeatable gradients from cuDNN; false saves 2 bytes for each head, query and key"),
    TH_FLAG(Gpu, cudnn_convolution, true,
            "Run 16-bit convolutions with cuDNN, not as products of patches"),
    TH_FLOAT(Gpu, workspace_mib, 4096,
             "Attention and convolution work in parts, to need about this much at most",
             .range = "(0, 1e6]"),
    TH_INT(Gpu, staging_mib, 256, "Pinned memory for uploads; a larger batch makes the host wait",
           .range = "[1, 65536]"),
};

ThStatus gpu_check(cudaError_t result, const char *doing, ThError *error) {
    if (result == cudaSuccess)
        return TH_OK;
    (void)cudaGetLastError(); /* so that it is not blamed on the next launch as well */
    return th_fail(error, "CUDA failed while %s: %s", doing, cudaGetErrorString(result));
}

/* ---- Starting ---- */

static ThStatus count_gpus(int *count, ThError *error) {
    int driver = 0;
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess && *count > 0)
        return TH_OK;
    (void)cudaGetLastError();
    /* Without any driver, CUDA's own message blames an old one. */
    if (result == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess || !driver)
        return th_refuse(error, "no NVIDIA driver");
    if (result == cudaErrorInsufficientDriver)
        return th_refuse(error, "the NVIDIA driver is for CUDA %d.%d, but this build needs %d",
                         driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (result == cudaSuccess || result == cudaErrorNoDevice)
        return th_refuse(error, "the NVIDIA driver shows no GPU");
    return th_refuse(error, "the NVIDIA driver cannot start: %s", cudaGetErrorString(result));
}

static ThStatus read_properties(int index, struct cudaDeviceProp *properties, ThError *error) {
    TH_TRY(gpu_check(cudaGetDeviceProperties(properties, index), "asking about the GPU", error));
    if (properties->major < OLDEST_MAJOR)
        return th_refuse(error, "the %s has compute capability %d.%d, but %d.0 is needed",
                         properties->name, properties->major, properties->minor, OLDEST_MAJOR);
    return TH_OK;
}

static ThStatus probe(ThError *error) {
    int count;
    struct cudaDeviceProp properties;
    TH_TRY(count_gpus(&count, error));
    return read_properties(0, &properties, error);
}

static ThStatus choose_gpu(Gpu *gpu, ThError *error) {
    int count;
    const ThHost *host = gpu->host;
    if (count_gpus(&count, error) != TH_OK)
        return th_refuse(error, "%s; set \"device\" to \"cpu\" to do without a GPU",
                         error->message);
    /* A scheduler may show each rank only its own. */
    if (count > 1 && host->local_rank_count > count)
        return th_refuse(error, "this machine has %lld ranks but %d GPUs; start one for each GPU",
                         (long long)host->local_rank_count, count);
    gpu->index = count > 1 ? (int)host->local_rank : 0;
    return read_properties(gpu->index, &gpu->properties, error);
}

/* The current GPU is a setting of the thread, and the host may call from any. */
static ThStatus select_gpu(const Gpu *gpu, ThError *error) {
    return gpu_check(cudaSetDevice(gpu->index), "selecting the GPU", error);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Gpu *gpu = self;
    gpu->host = host;
    TH_TRY(choose_gpu(gpu, error));
    snprintf(gpu->description, sizeof gpu->description, "GPU %d, %s%s", gpu->index,
             gpu->properties.name, gpu->tf32 ? ", TF32" : "");
    TH_TRY(select_gpu(gpu, error));
    TH_TRY(gpu_check(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking),
                     "making a stream", error));
    TH_TRY(memory_start(gpu, error));
    TH_TRY(updates_start(gpu, error));
    return products_start(gpu, error);
}

static void stop(void *self) {
    Gpu *gpu = self;
    if (!gpu->stream)
        return;
    (void)cudaSetDevice(gpu->index);
    (void)cudaStreamSynchronize(gpu->stream);
    cudnn_stop(gpu);
    products_stop(gpu);
    updates_stop(gpu);
    memory_stop(gpu);
    (void)cudaStreamDestroy(gpu->stream);
}

static const char *describe(const void *self) {
    return ((const Gpu *)self)->description;
}

/* ---- Calls ---- */

static ThStatus enter(Gpu *gpu, ThError *error) {
    if (gpu->late_status == TH_OK)
        return select_gpu(gpu, error);
    *error = gpu->late_error;
    return gpu->late_status;
}

static void flush_and_keep_failure(Gpu *gpu) {
    if (gpu->late_status == TH_OK)
        gpu->late_status = select_gpu(gpu, &gpu->late_error);
    if (gpu->late_status == TH_OK)
        gpu->late_status = ops_flush(gpu, &gpu->late_error);
}

static ThStatus allocate(void *self, int64_t bytes, void **memory, ThError *error) {
    TH_TRY(enter(self, error));
    return memory_allocate(bytes, memory, error);
}

static void release(void *self, void *memory) {
    flush_and_keep_failure(self);
    (void)cudaFree(memory); /* which waits for the stream */
}

static int64_t free_bytes(const void *self) {
    size_t available, total;
    bool is_known = cudaSetDevice(((const Gpu *)self)->index) == cudaSuccess &&
                    cudaMemGetInfo(&available, &total) == cudaSuccess;
    return is_known ? (int64_t)available : 0;
}

static ThStatus upload(void *self, void *to, const void *from, int64_t bytes, ThError *error) {
    TH_TRY(enter(self, error));
    TH_TRY(ops_flush(self, error));
    return memory_upload(self, to, from, bytes, error);
}

static ThStatus download(void *self, void *to, const void *from, int64_t bytes, ThError *error) {
    TH_TRY(enter(self, error));
    TH_TRY(ops_flush(self, error));
    return memory_download(self, to, from, bytes, error);
}

static ThStatus launch(void *self, const void *kernel, const ThCall *call, ThError *error) {
    TH_TRY(enter(self, error));
    return ops_launch(self, kernel, call, error);
}

static void *stream(void *self) {
    flush_and_keep_failure(self);
    return ((Gpu *)self)->stream;
}

TH_BACKEND_PLUGIN("cuda", Gpu, options, .summary = "NVIDIA GPUs, from Ampere on", .start = start,
                  .stop = stop, .real = TH_F32, .allocate = allocate, .release = release,
                  .upload = upload, .download = download, .prepare = ops_prepare, .launch = launch,
                  .accepts = ops_accept, .stream = stream, .describe = describe,
                  .free_bytes = free_bytes, .communicator = "nccl", .has_narrow_types = true,
                  .probe = probe)
