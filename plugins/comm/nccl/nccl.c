/* Collectives in the memory of NVIDIA GPUs. Those of all groups run on one stream of their own, so
 * they overlap the back end's kernels but never each other, which could deadlock. */
#include <nccl.h>
#include <pthread.h>
#include <time.h>
#include <trainhost/communicator.h>
#include <trainhost/heap.h>

enum { MOST_GROUPS = 16 };

/* Marks the end of a collective. Its place in the list is the ticket. */
typedef struct Marker {
    cudaEvent_t event;
    bool is_taken;
} Marker;

typedef struct Nccl {
    const ThHost *host;
    int gpu;
    cudaStream_t stream;
    cudaEvent_t inputs_ready, last_awaited;
    Marker *markers;
    int64_t marker_count, marker_capacity;

    pthread_mutex_t lock; /* held in calls of NCCL, during which no other thread may abort */
    ncclComm_t groups[MOST_GROUPS];
    int64_t group_count;
} Nccl;

static const ThOption options[] = {TH_NO_OPTIONS};

static ThStatus check_cuda(cudaError_t result, ThError *error) {
    return result == cudaSuccess ? TH_OK
                                 : th_fail(error, "CUDA failed: %s", cudaGetErrorString(result));
}

static ThStatus check_nccl(ncclResult_t result, ThError *error) {
    if (result == ncclSuccess)
        return TH_OK;
    const char *detail = ncclGetLastError(NULL);
    return th_fail(error, "NCCL failed: %s%s%s", ncclGetErrorString(result), detail[0] ? ": " : "",
                   detail);
}

/* The current GPU is a setting of the thread. */
static ThStatus select_gpu(const Nccl *nccl, ThError *error) {
    return check_cuda(cudaSetDevice(nccl->gpu), error);
}

static ThStatus make_event(cudaEvent_t *event, ThError *error) {
    return check_cuda(cudaEventCreateWithFlags(event, cudaEventDisableTiming), error);
}

/* ---- Groups ---- */

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Nccl *nccl = self;
    nccl->host = host;
    return pthread_mutex_init(&nccl->lock, NULL) == 0 ? TH_OK : th_out_of_memory(error);
}

static ThStatus connect_ranks(void *self, const ThBootstrap *bootstrap, ThError *error) {
    Nccl *nccl = self;
    const ThHost *host = nccl->host;
    TH_TRY(check_cuda(cudaGetDevice(&nccl->gpu), error));
    TH_TRY(check_cuda(cudaStreamCreateWithFlags(&nccl->stream, cudaStreamNonBlocking), error));
    TH_TRY(make_event(&nccl->inputs_ready, error));
    TH_TRY(make_event(&nccl->last_awaited, error));

    ncclUniqueId id = {{0}};
    if (host->rank == 0)
        TH_TRY(check_nccl(ncclGetUniqueId(&id), error));
    TH_TRY(bootstrap->broadcast(bootstrap, &id, sizeof id, error));
    pthread_mutex_lock(&nccl->lock);
    ncclResult_t result =
        ncclCommInitRank(nccl->groups, (int)host->rank_count, id, (int)host->rank);
    nccl->group_count = result == ncclSuccess;
    pthread_mutex_unlock(&nccl->lock);
    ThStatus status = check_nccl(result, error);
    if (result == ncclInvalidUsage)
        return th_refuse(error, "%s; each rank needs a GPU of its own", error->message);
    return status;
}

static ThStatus split(void *self, int64_t colour, int64_t *group, ThError *error) {
    Nccl *nccl = self;
    if (nccl->group_count == MOST_GROUPS || colour < 0 || colour > INT32_MAX)
        return th_fail(error, "nccl takes up to %d groups, with colours from 0 to 2^31 - 1",
                       MOST_GROUPS);
    TH_TRY(select_gpu(nccl, error));
    TH_TRY(check_cuda(cudaStreamSynchronize(nccl->stream), error)); /* none may be under way */
    pthread_mutex_lock(&nccl->lock);
    *group = nccl->group_count;
    ncclResult_t result = ncclCommSplit(nccl->groups[0], (int)colour, (int)nccl->host->rank,
                                        &nccl->groups[*group], NULL);
    nccl->group_count += result == ncclSuccess;
    pthread_mutex_unlock(&nccl->lock);
    return check_nccl(result, error);
}

/* If the rank's own thread hangs in a call, only the end of the process frees the GPU. */
static void abandon(void *self, int32_t exit_status) {
    (void)exit_status;
    Nccl *nccl = self;
    struct timespec until = {time(NULL) + 2};
    if (pthread_mutex_timedlock(&nccl->lock, &until) != 0)
        return;
    while (nccl->group_count > 0)
        (void)ncclCommAbort(nccl->groups[--nccl->group_count]);
    pthread_mutex_unlock(&nccl->lock);
}

static void stop(void *self) {
    Nccl *nccl = self;
    if (nccl->stream) {
        (void)cudaSetDevice(nccl->gpu);
        (void)cudaStreamSynchronize(nccl->stream);
        while (nccl->group_count > 0)
            (void)ncclCommDestroy(nccl->groups[--nccl->group_count]);
        (void)cudaStreamDestroy(nccl->stream);
    }
    for (int64_t i = 0; i < nccl->marker_count; i++)
        (void)cudaEventDestroy(nccl->markers[i].event);
    if (nccl->inputs_ready)
        (void)cudaEventDestroy(nccl->inputs_ready);
    if (nccl->last_awaited)
        (void)cudaEventDestroy(nccl->last_awaited);
    free(nccl->markers);
    pthread_mutex_destroy(&nccl->lock);
}

/* ---- Collectives ---- */

/* ncclNumTypes if it has none such. */
static ncclDataType_t type_of(ThDtype dtype) {
    switch (dtype) {
    case TH_BOOL:
    case TH_U8: return ncclUint8;
    case TH_I8: return ncclInt8;
    case TH_I32: return ncclInt32;
    case TH_U32: return ncclUint32;
    case TH_I64: return ncclInt64;
    case TH_U64: return ncclUint64;
    case TH_F16: return ncclFloat16;
    case TH_BF16: return ncclBfloat16;
    case TH_F32: return ncclFloat32;
    case TH_F64: return ncclFloat64;
    default: return ncclNumTypes;
    }
}

static ncclResult_t enqueue(const Nccl *nccl, const ThCollective *c) {
    if (c->group < 0 || c->group >= nccl->group_count)
        return ncclInvalidArgument;
    ncclComm_t group = nccl->groups[c->group];
    ncclDataType_t type = type_of(c->dtype);
    ncclRedOp_t op = c->combine == TH_COMBINE_MAX ? ncclMax : ncclSum;
    size_t count = (size_t)c->count;
    switch (c->kind) {
    case TH_ALL_REDUCE:
        return ncclAllReduce(c->send, c->receive, count, type, op, group, nccl->stream);
    case TH_REDUCE_SCATTER:
        return ncclReduceScatter(c->send, c->receive, count, type, op, group, nccl->stream);
    case TH_ALL_GATHER: return ncclAllGather(c->send, c->receive, count, type, group, nccl->stream);
    case TH_BROADCAST:
        return ncclBroadcast(c->send, c->receive, count, type, (int)c->root, group, nccl->stream);
    default: return ncclInvalidArgument;
    }
}

static ThStatus take_marker(Nccl *nccl, int64_t *ticket, ThError *error) {
    for (*ticket = 0; *ticket < nccl->marker_count && nccl->markers[*ticket].is_taken;)
        ++*ticket;
    if (*ticket == nccl->marker_count) {
        if (!th_grow(&nccl->markers, nccl->marker_count, &nccl->marker_capacity, sizeof(Marker)))
            return th_out_of_memory(error);
        TH_TRY(make_event(&nccl->markers[*ticket].event, error));
        nccl->marker_count++;
    }
    nccl->markers[*ticket].is_taken = true;
    return TH_OK;
}

static ThStatus begin(void *self, const ThCollective *collective, int64_t *ticket, ThError *error) {
    Nccl *nccl = self;
    TH_TRY(select_gpu(nccl, error));
    TH_TRY(take_marker(nccl, ticket, error));
    TH_TRY(check_cuda(cudaEventRecord(nccl->inputs_ready, collective->stream), error));
    TH_TRY(check_cuda(cudaStreamWaitEvent(nccl->stream, nccl->inputs_ready, 0), error));
    pthread_mutex_lock(&nccl->lock);
    ncclResult_t result = collective->count ? enqueue(nccl, collective) : ncclSuccess;
    pthread_mutex_unlock(&nccl->lock);
    TH_TRY(check_nccl(result, error));
    return check_cuda(cudaEventRecord(nccl->markers[*ticket].event, nccl->stream), error);
}

static ThStatus await(void *self, int64_t ticket, void *stream, ThError *error) {
    Nccl *nccl = self;
    if (ticket < 0 || ticket >= nccl->marker_count || !nccl->markers[ticket].is_taken)
        return th_fail(error, "nccl: no collective has the ticket %lld", (long long)ticket);
    TH_TRY(select_gpu(nccl, error));
    nccl->markers[ticket].is_taken = false; /* a wait holds on to what the event marks now */
    TH_TRY(check_cuda(cudaStreamWaitEvent(stream, nccl->markers[ticket].event, 0), error));
    return check_cuda(cudaEventRecord(nccl->last_awaited, stream), error);
}

static ThStatus poll_awaited(void *self, bool *done, ThError *error) {
    Nccl *nccl = self;
    TH_TRY(select_gpu(nccl, error));
    cudaError_t state = cudaEventQuery(nccl->last_awaited);
    *done = state == cudaSuccess;
    TH_TRY(check_cuda(state == cudaErrorNotReady ? cudaSuccess : state, error));
    ncclResult_t result = ncclSuccess, reported = ncclSuccess;
    pthread_mutex_lock(&nccl->lock);
    for (int64_t i = 0; i < nccl->group_count && result == ncclSuccess && reported == ncclSuccess;
         i++)
        result = ncclCommGetAsyncError(nccl->groups[i], &reported);
    bool is_abandoned = nccl->group_count == 0;
    pthread_mutex_unlock(&nccl->lock);
    return is_abandoned ? th_fail(error, "nccl: the collectives were abandoned")
                        : check_nccl(result != ncclSuccess ? result : reported, error);
}

TH_COMMUNICATOR_PLUGIN("nccl", Nccl, options, .summary = "Collectives between NVIDIA GPUs",
                       .start = start, .stop = stop, .connect = connect_ranks, .split = split,
                       .begin = begin, .await = await, .poll = poll_awaited, .abandon = abandon)
