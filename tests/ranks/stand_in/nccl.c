/* NCCL for the emulated GPU, between processes that share a file in memory. It holds its caller to
 * NCCL's documented rules:
 * - All ranks join with the id of a process that is still there, each with a GPU of its own.
 * - All give a communicator the same collectives in the same order, with equal counts and types.
 * - Buffers are the device's, and either do not overlap or are in place in NCCL's sense.
 * - The stream is of the communicator's GPU, and collectives are under way on one stream only.
 * - Nothing is under way when it is split. It is ended once, and not used afterwards.
 *
 * A collective whose peer is missing waits for ever, as the real one does.
 *
 * EMULATED_NCCL_FAILS_AT=n makes the nth collective of a process fail as if the network had. */
#include <fcntl.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <trainhost/communicator.h>
#include <unistd.h>

#include "emulator/emulator.h"
#include "ranks/combine.h"

enum { MOST_RANKS = 8, MOST_COMMUNICATORS = 32, MOST_BYTES = 1 << 28, PAUSE_MICROSECONDS = 200 };

typedef struct Signature {
    int64_t kind, count, type, op, root;
} Signature;

typedef struct Offer { /* to a split */
    atomic_bool is_made;
    int colour, key;
    ncclUniqueId id;
} Offer;

/* What one rank shows the others. */
typedef struct Seat {
    atomic_bool is_taken, is_joined;
    int count;
    char gpu[64];
    Offer offers[MOST_COMMUNICATORS];
    atomic_long sent, received; /* counts of collectives */
    Signature signature;
    _Alignas(64) char data[MOST_BYTES];
} Seat;

struct ncclComm {
    atomic_bool is_alive;
    Seat *seats;
    int rank, count, gpu, splits;
    long queued, done;
    ncclResult_t failure;
};

static struct ncclComm communicators[MOST_COMMUNICATORS];
static int communicator_count;
static long collective_count;
static cudaStream_t last_stream;
static ThError last_error;

#define REFUSE(result, ...) (th_set_error(&last_error, __VA_ARGS__), result)
#define REQUIRE_ALIVE(comm)                                                                        \
    if (!(comm) || !(comm)->is_alive)                                                              \
    return REFUSE(ncclInvalidArgument, "the communicator is destroyed, or was never made")

const char *ncclGetLastError(ncclComm_t comm) {
    return last_error.message;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidArgument ? "invalid argument"
           : result == ncclInvalidUsage  ? "invalid usage"
           : result == ncclRemoteError   ? "remote process exited or there was a network error"
                                         : "unhandled system error";
}

/* ---- Communicators ---- */

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    int file = memfd_create("nccl", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, MOST_RANKS * sizeof(Seat)) != 0)
        return ncclSystemError;
    snprintf(id->internal, sizeof id->internal, "/proc/%d/fd/%d", getpid(), file);
    return ncclSuccess;
}

static ncclResult_t meet_the_others(ncclComm_t comm) {
    Seat *seats = comm->seats, *own = &seats[comm->rank];
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (atomic_exchange(&own->is_taken, true))
        return REFUSE(ncclInvalidArgument, "rank %d has used this id already", comm->rank);
    snprintf(own->gpu, sizeof own->gpu, "%d of %s", comm->gpu, visible ? visible : "all");
    own->count = comm->count;
    own->is_joined = true;
    for (int rank = 0; rank < comm->count; rank++) {
        while (!seats[rank].is_joined)
            usleep(PAUSE_MICROSECONDS);
        if (seats[rank].count != comm->count)
            return REFUSE(ncclInvalidArgument, "the ranks differ on how many they are");
    }
    for (int a = 0; a < comm->count; a++)
        for (int b = a + 1; b < comm->count; b++)
            if (!strcmp(seats[a].gpu, seats[b].gpu))
                return REFUSE(ncclInvalidUsage, "ranks %d and %d are on the same GPU", a, b);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int count, ncclUniqueId id, int rank) {
    if (rank < 0 || rank >= count || count > MOST_RANKS || communicator_count == MOST_COMMUNICATORS)
        return REFUSE(ncclInvalidArgument, "there is no rank %d of %d", rank, count);
    int file = open(id.internal, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return REFUSE(ncclSystemError, "the id is not that of a living process");
    Seat *seats =
        mmap(NULL, MOST_RANKS * sizeof(Seat), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    ncclComm_t comm = &communicators[communicator_count++];
    *comm = (struct ncclComm){.seats = seats, .rank = rank, .count = count};
    if (seats == MAP_FAILED || cudaGetDevice(&comm->gpu) != cudaSuccess)
        return ncclSystemError;
    ncclResult_t result = meet_the_others(comm);
    comm->is_alive = result == ncclSuccess;
    *made = comm->is_alive ? comm : NULL;
    return result;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int colour, int key, ncclComm_t *made,
                           ncclConfig_t *config) {
    REQUIRE_ALIVE(comm);
    if (comm->done < comm->queued || colour < 0 || config)
        return REFUSE(ncclInvalidUsage, "a split needs a colour, and no collective under way");
    int split = comm->splits++, count = 0, rank = 0;
    Offer *own = &comm->seats[comm->rank].offers[split];
    if (ncclGetUniqueId(&own->id) != ncclSuccess)
        return ncclSystemError;
    own->colour = colour;
    own->key = key;
    own->is_made = true;
    const Offer *first = own;
    for (int other = 0; other < comm->count; other++) {
        const Offer *offer = &comm->seats[other].offers[split];
        while (!offer->is_made)
            usleep(PAUSE_MICROSECONDS);
        if (offer->colour != colour)
            continue;
        first = count++ ? first : offer;
        rank += offer->key < key || (offer->key == key && other < comm->rank);
    }
    return ncclCommInitRank(made, count, first->id, rank);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *failure) {
    REQUIRE_ALIVE(comm);
    *failure = comm->failure;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (!comm || !atomic_exchange(&comm->is_alive, false))
        emulator_fault("a communicator was ended twice");
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    if (comm && (comm->done < comm->queued || comm->failure != ncclSuccess))
        emulator_fault("a communicator that is busy or has failed was destroyed, not aborted");
    return ncclCommAbort(comm);
}

__attribute__((destructor)) static void check_all_were_ended(void) {
    for (int i = 0; i < communicator_count; i++)
        if (communicators[i].is_alive)
            emulator_fault("a communicator was neither destroyed nor aborted");
}

/* ---- Collectives ---- */

typedef struct Work {
    ncclComm_t comm;
    Signature signature;
    const char *send;
    char *receive;
    bool fails;
} Work;

static ThDtype dtype_of(int64_t type) {
    static const ThDtype dtypes[ncclNumTypes] = {
        [ncclInt8] = TH_I8,      [ncclUint8] = TH_U8,    [ncclInt32] = TH_I32,
        [ncclUint32] = TH_U32,   [ncclInt64] = TH_I64,   [ncclUint64] = TH_U64,
        [ncclFloat16] = TH_F16,  [ncclFloat32] = TH_F32, [ncclFloat64] = TH_F64,
        [ncclBfloat16] = TH_BF16};
    return type >= 0 && type < ncclNumTypes ? dtypes[type] : 0;
}

static size_t part_bytes(const Work *work) {
    return (size_t)(work->signature.count * th_dtype_size(dtype_of(work->signature.type)));
}

static size_t sent_bytes(const Work *work) {
    if (work->signature.kind == TH_BROADCAST && work->signature.root != work->comm->rank)
        return 0;
    return part_bytes(work) * (work->signature.kind == TH_REDUCE_SCATTER ? work->comm->count : 1);
}

static size_t received_bytes(const Work *work) {
    return part_bytes(work) * (work->signature.kind == TH_ALL_GATHER ? work->comm->count : 1);
}

static void receive(const Work *work) {
    const struct ncclComm *comm = work->comm;
    const Signature *s = &work->signature;
    size_t bytes = part_bytes(work);
    const void *parts[MOST_RANKS];
    for (int rank = 0; rank < comm->count; rank++) {
        const Seat *seat = &comm->seats[rank];
        if (memcmp(&seat->signature, s, sizeof *s) != 0) {
            emulator_fault("ranks %d and %d differ on collective %ld", comm->rank, rank,
                           comm->done);
            return;
        }
        parts[rank] = seat->data + (s->kind == TH_REDUCE_SCATTER ? comm->rank * bytes : 0);
        if (s->kind == TH_ALL_GATHER)
            memcpy(work->receive + rank * bytes, seat->data, bytes);
    }
    if (s->kind == TH_BROADCAST)
        memcpy(work->receive, comm->seats[s->root].data, bytes);
    else if (s->kind != TH_ALL_GATHER)
        combine_parts(work->receive, parts, comm->count,
                      s->op == ncclMax ? TH_COMBINE_MAX : TH_COMBINE_SUM, dtype_of(s->type),
                      s->count);
}

static bool run(void *context) {
    const Work *work = context;
    ncclComm_t comm = work->comm;
    Seat *own = &comm->seats[comm->rank];
    if (!comm->is_alive)
        return true;
    if (work->fails) {
        comm->failure = ncclRemoteError;
        return false;
    }
    if (own->sent == comm->done) {
        for (int rank = 0; rank < comm->count; rank++)
            if (comm->seats[rank].received < comm->done) /* it still reads the last one */
                return false;
        own->signature = work->signature;
        if (sent_bytes(work))
            memcpy(own->data, work->send, sent_bytes(work));
        own->sent++;
    }
    for (int rank = 0; rank < comm->count; rank++)
        if (comm->seats[rank].sent <= comm->done)
            return false;
    receive(work);
    own->received = ++comm->done;
    return true;
}

static bool overlaps_wrongly(const Work *work) {
    int64_t kind = work->signature.kind;
    size_t own = part_bytes(work) * (size_t)work->comm->rank;
    uintptr_t from = (uintptr_t)work->send, to = (uintptr_t)work->receive;
    bool is_in_place =
        from + (kind == TH_REDUCE_SCATTER ? own : 0) == to + (kind == TH_ALL_GATHER ? own : 0);
    return !is_in_place && sent_bytes(work) && from < to + received_bytes(work) &&
           to < from + sent_bytes(work);
}

static ncclResult_t queue(Work work, cudaStream_t stream) {
    ncclComm_t comm = work.comm;
    const Signature *s = &work.signature;
    int gpu = -1;
    REQUIRE_ALIVE(comm);
    if (!dtype_of(s->type) || (s->op != ncclSum && s->op != ncclMax) || s->root < 0 ||
        s->root >= comm->count || sent_bytes(&work) > MOST_BYTES)
        return REFUSE(ncclInvalidArgument, "a bad type, operation, root or count");
    if ((sent_bytes(&work) && !emulator_is_device_memory(work.send, sent_bytes(&work))) ||
        !emulator_is_device_memory(work.receive, received_bytes(&work)))
        return REFUSE(ncclInvalidArgument, "a buffer is not within the device's memory");
    if (overlaps_wrongly(&work))
        return REFUSE(ncclInvalidArgument, "the buffers overlap, but are not in place");
    for (int i = 0; i < communicator_count && stream != last_stream; i++)
        if (communicators[i].is_alive && communicators[i].done < communicators[i].queued)
            return REFUSE(ncclInvalidUsage, "collectives on two streams at once may deadlock");
    work.fails = ++collective_count == emulator_setting("EMULATED_NCCL_FAILS_AT", 0);
    if (cudaGetDevice(&gpu) != cudaSuccess || gpu != comm->gpu ||
        emulator_enqueue(stream, run, &work, sizeof work) != cudaSuccess)
        return REFUSE(ncclInvalidArgument, "the stream is not one of the communicator's GPU");
    emulator_trace("collective %lld of %zu bytes", (long long)s->kind, part_bytes(&work));
    last_stream = stream;
    comm->queued++;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *send, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return queue((Work){comm, {TH_ALL_REDUCE, (int64_t)count, type, op}, send, to}, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
    return queue((Work){comm, {TH_REDUCE_SCATTER, (int64_t)count, type, op}, send, to}, stream);
}

ncclResult_t ncclAllGather(const void *send, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    return queue((Work){comm, {TH_ALL_GATHER, (int64_t)count, type}, send, to}, stream);
}

ncclResult_t ncclBroadcast(const void *send, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    return queue((Work){comm, {TH_BROADCAST, (int64_t)count, type, .root = root}, send, to},
                 stream);
}
