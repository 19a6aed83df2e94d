/* Links ranks that know only each other's numbers and the address of rank 0, which is too little
 * for MPI: those of srun, torchrun and the like. */
#include <errno.h>
#include <sys/resource.h>

#include "rendezvous.h"
#include "sockets.h"

typedef struct Tcp {
    const ThHost *host;
    int *sockets; /* for each peer and channel */
    int64_t socket_count;
} Tcp;

static const ThOption options[] = {TH_NO_OPTIONS};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Tcp *tcp = self;
    int64_t count = host->rank_count * TH_CHANNELS;
    tcp->host = host;
    if (!(tcp->sockets = calloc((size_t)count, sizeof(int))))
        return th_out_of_memory(error);
    while (tcp->socket_count < count)
        tcp->sockets[tcp->socket_count++] = -1;
    return TH_OK;
}

static ThStatus meet(void *self, const ThMeeting *meeting, ThError *error) {
    Tcp *tcp = self;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return rendezvous(tcp->host, meeting, tcp->sockets, error);
}

static ThStatus transfer(void *self, ThTransfer *message, ThError *error) {
    const Tcp *tcp = self;
    if (!socket_move(tcp->sockets[message->peer * TH_CHANNELS + message->channel], message->is_send,
                     message->data, message->bytes, &message->moved))
        return th_fail(error, "%s",
                       errno == ECONNRESET || errno == EPIPE ? "its connection has closed"
                                                             : strerror(errno));
    return TH_OK;
}

static void stop(void *self) {
    Tcp *tcp = self;
    for (int64_t i = 0; i < tcp->socket_count; i++)
        socket_close(&tcp->sockets[i]);
    free(tcp->sockets);
}

TH_COMMUNICATOR_PLUGIN(
    "tcp", Tcp, options,
    .summary = "Links ranks that srun, torchrun or RANK and WORLD_SIZE have started",
    .start = start, .stop = stop, .meet = meet, .transfer = transfer)
