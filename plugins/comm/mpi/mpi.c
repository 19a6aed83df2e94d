/* Links the ranks that mpirun has started, over whatever network MPI finds. */
#include <mpi.h>
#include <trainhost/communicator.h>

typedef struct Mpi {
    const ThHost *host;
    bool is_initialised, allows_threads;
    MPI_Request *requests; /* for each peer and channel, a receive and a send */
    int64_t request_count;
} Mpi;

static const ThOption options[] = {TH_NO_OPTIONS};

static ThStatus check(int code, ThError *error) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (code == MPI_SUCCESS)
        return TH_OK;
    MPI_Error_string(code, text, &length);
    return th_fail(error, "%s", text);
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Mpi *mpi = self;
    int64_t count = host->rank_count * TH_CHANNELS * 2;
    mpi->host = host;
    if (!(mpi->requests = calloc((size_t)count, sizeof(MPI_Request))))
        return th_out_of_memory(error);
    while (mpi->request_count < count)
        mpi->requests[mpi->request_count++] = MPI_REQUEST_NULL;
    return TH_OK;
}

static ThStatus meet(void *self, const ThMeeting *meeting, ThError *error) {
    (void)meeting;
    Mpi *mpi = self;
    int granted, rank, size;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &granted) != MPI_SUCCESS)
        return th_fail(error, "MPI cannot start");
    mpi->is_initialised = true;
    mpi->allows_threads = granted == MPI_THREAD_MULTIPLE;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank != mpi->host->rank || size != mpi->host->rank_count)
        return th_refuse(
            error,
            "the launcher calls this rank %lld of %lld, but MPI calls it %d of %d; use "
            "the mpirun of the MPI that mpi.so was built with",
            (long long)mpi->host->rank, (long long)mpi->host->rank_count, rank, size);
    return TH_OK;
}

static ThStatus transfer(void *self, ThTransfer *message, ThError *error) {
    Mpi *mpi = self;
    MPI_Request *request =
        &mpi->requests[(message->peer * TH_CHANNELS + message->channel) * 2 + message->is_send];
    int bytes = (int)message->bytes, peer = (int)message->peer, tag = (int)message->channel,
        is_done;
    if (*request == MPI_REQUEST_NULL)
        TH_TRY(check(
            message->is_send
                ? MPI_Isend(message->data, bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request)
                : MPI_Irecv(message->data, bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request),
            error));
    /* A message that is longer than expected is cut, and the host sees from its start why. */
    int code = MPI_Test(request, &is_done, MPI_STATUS_IGNORE), kind = MPI_SUCCESS;
    MPI_Error_class(code, &kind);
    if (kind != MPI_ERR_TRUNCATE)
        TH_TRY(check(code, error));
    if (is_done || kind == MPI_ERR_TRUNCATE)
        message->moved = message->bytes;
    return TH_OK;
}

/* The watchdog's thread calls this. Where MPI forbids that, the rank's exit ends the job. */
static void abandon(void *self, int32_t exit_status) {
    const Mpi *mpi = self;
    if (mpi->allows_threads)
        MPI_Abort(MPI_COMM_WORLD, exit_status);
}

static void stop(void *self) {
    Mpi *mpi = self;
    for (int64_t i = 0; i < mpi->request_count; i++)
        if (mpi->requests[i] != MPI_REQUEST_NULL) { /* only after a failure */
            MPI_Cancel(&mpi->requests[i]);
            MPI_Request_free(&mpi->requests[i]);
        }
    if (mpi->is_initialised)
        MPI_Finalize();
    free(mpi->requests);
}

TH_COMMUNICATOR_PLUGIN("mpi", Mpi, options, .summary = "Links ranks that mpirun has started",
                       .start = start, .stop = stop, .meet = meet, .transfer = transfer,
                       .abandon = abandon)
