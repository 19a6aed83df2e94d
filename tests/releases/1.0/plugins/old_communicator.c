/* A communicator passes messages between the ranks, and the host builds every collective from
 * them. This one links the processes of one machine by Unix sockets. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for struct ucred */
#endif
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <trainhost/communicator.h>
#include <unistd.h>

typedef struct Communicator {
    int64_t rank, link_count;
    int *links; /* a socket for each peer and channel, or -1 */
} Communicator;

static const ThOption options[] = {TH_NO_OPTIONS};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Communicator *c = self;
    c->rank = host->rank;
    if (!(c->links = malloc((size_t)host->rank_count * TH_CHANNELS * sizeof(int))))
        return th_out_of_memory(error);
    while (c->link_count < host->rank_count * TH_CHANNELS)
        c->links[c->link_count++] = -1;
    return TH_OK;
}

/* A name that starts with a zero leaves no file behind. */
static struct sockaddr_un address_of(const ThMeeting *meeting, int64_t rank) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "old_communicator-%llx-%lld",
             (unsigned long long)meeting->run, (long long)rank);
    return address;
}

/* Anyone on the machine can reach such a name. */
static bool is_own_user(int link) {
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

/* Tells the peer which of its links this is. The host ends a rank that waits too long. */
static bool call(Communicator *c, const ThMeeting *meeting, int64_t index) {
    struct sockaddr_un address = address_of(meeting, index / TH_CHANNELS);
    int64_t theirs = c->rank * TH_CHANNELS + index % TH_CHANNELS;
    int link = c->links[index] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connect(link, (struct sockaddr *)&address, sizeof address) != 0)
        if (errno != ECONNREFUSED || usleep(10000) != 0)
            return false;
    return is_own_user(link) && send(link, &theirs, sizeof theirs, MSG_NOSIGNAL) == sizeof theirs;
}

static bool answer(Communicator *c, int listener) {
    int64_t index;
    int link = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (link < 0)
        return false;
    if (!is_own_user(link) || recv(link, &index, sizeof index, MSG_WAITALL) != sizeof index ||
        index < 0 || index >= c->link_count) {
        close(link);
        return false;
    }
    c->links[index] = link;
    return true;
}

/* Each rank calls those below it, and answers those above. */
static ThStatus meet(void *self, const ThMeeting *meeting, ThError *error) {
    Communicator *c = self;
    if (!meeting->is_on_one_machine)
        return th_refuse(error, "old_communicator links only the ranks of one machine");
    struct sockaddr_un address = address_of(meeting, c->rank);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return th_fail(error, "cannot open a socket: %s", strerror(errno));
    bool is_well = bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(listener, SOMAXCONN) == 0;
    for (int64_t index = 0; is_well && index < c->link_count; index++)
        if (index / TH_CHANNELS != c->rank)
            is_well = index / TH_CHANNELS < c->rank ? call(c, meeting, index) : answer(c, listener);
    ThStatus status = is_well ? TH_OK : th_fail(error, "cannot meet: %s", strerror(errno));
    close(listener);
    return status;
}

/* Moves as much as it can without waiting; the host calls again for the rest. */
static ThStatus transfer(void *self, ThTransfer *message, ThError *error) {
    const Communicator *c = self;
    int link = c->links[message->peer * TH_CHANNELS + message->channel];
    char *rest = (char *)message->data + message->moved;
    size_t bytes = (size_t)(message->bytes - message->moved);
    ssize_t moved = message->is_send ? send(link, rest, bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
                                     : recv(link, rest, bytes, MSG_DONTWAIT);
    if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
        return th_fail(error, "%s", moved ? strerror(errno) : "its connection has closed");
    message->moved += moved > 0 ? moved : 0;
    return TH_OK;
}

static void stop(void *self) {
    Communicator *c = self;
    for (int64_t i = 0; i < c->link_count; i++)
        if (c->links[i] >= 0)
            close(c->links[i]);
    free(c->links);
}

TH_COMMUNICATOR_PLUGIN("old_communicator", Communicator, options, .summary = "Links ranks by Unix sockets",
                       .start = start, .stop = stop, .meet = meet, .transfer = transfer)
