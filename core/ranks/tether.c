#include "ranks/tether.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ranks/place.h"

#define TETHER_VARIABLE "TRAINHOST_LAUNCHER"

static const int streams[] = {STDOUT_FILENO, STDERR_FILENO};

static int tied = -1;

/* A rank that ends by itself sends only the status. */
typedef struct Report {
    ThStatus status;
    ThError crash;
} Report;

/* A message of one byte, with room for the streams. It must not move. */
typedef struct Parcel {
    struct msghdr message;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof streams)];
    char byte;
} Parcel;

static void parcel_prepare(Parcel *parcel) {
    *parcel = (Parcel){.message = {.msg_iov = &parcel->part,
                                   .msg_iovlen = 1,
                                   .msg_control = parcel->control,
                                   .msg_controllen = sizeof parcel->control},
                       .part = {&parcel->byte, 1}};
}

static bool take_streams(int socket) {
    Parcel parcel;
    parcel_prepare(&parcel);
    if (recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC) != 1)
        return false;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (!header || header->cmsg_len != CMSG_LEN(sizeof streams))
        return false;
    int given[TH_COUNT(streams)];
    memcpy(given, CMSG_DATA(header), sizeof given);
    for (int64_t i = 0; i < TH_COUNT(streams); i++) {
        dup2(given[i], streams[i]);
        close(given[i]);
    }
    return true;
}

static bool give_streams(int socket) {
    Parcel parcel;
    parcel_prepare(&parcel);
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof streams), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), streams, sizeof streams);
    return sendmsg(socket, &parcel.message, MSG_NOSIGNAL) == 1;
}

/* The launcher sends nothing more, so the only event left is its end. The kernel answers that with
 * SIGKILL, even to a process that is stopped. */
static bool die_with_launcher(int socket) {
    char byte;
    return fcntl(socket, F_SETOWN, getpid()) == 0 && fcntl(socket, F_SETSIG, SIGKILL) == 0 &&
           fcntl(socket, F_SETFL, O_ASYNC) == 0 && recv(socket, &byte, 1, MSG_DONTWAIT) < 0;
}

ThStatus tether_tie(ThError *error) {
    const char *name = getenv(TETHER_VARIABLE);
    if (!name)
        return TH_OK;
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    size_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    unsetenv(TETHER_VARIABLE); /* a program that a plugin starts is no rank */
    Place place;
    TH_TRY(place_find(&place, error));
    int end = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (end >= 0 && connect(end, (struct sockaddr *)&address, (socklen_t)length) == 0 &&
        send(end, &place.rank, sizeof place.rank, MSG_NOSIGNAL) > 0 && take_streams(end) &&
        die_with_launcher(end)) {
        tied = end;
        return TH_OK;
    }
    return th_fail(error, "rank %lld cannot reach the process that started it",
                   (long long)place.rank);
}

bool tether_is_tied(void) {
    return tied >= 0;
}

int tether_report(ThStatus status) {
    return tied >= 0 && send(tied, &status, sizeof status, MSG_NOSIGNAL) > 0 ? 0 : status;
}

bool tether_report_crash(ThStatus status, const char *text) {
    Report report = {status};
    memcpy(report.crash.message, text, strnlen(text, sizeof report.crash.message - 1));
    return tied >= 0 && send(tied, &report, sizeof report, MSG_NOSIGNAL) > 0;
}

ThStatus tether_listen(int *listener, ThError *error) {
    struct sockaddr_un address = {AF_UNIX};
    socklen_t length = sizeof address;
    *listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    /* Bound to no name, it gets an unused abstract one, which leaves no file behind. */
    if (*listener < 0 || bind(*listener, (struct sockaddr *)&address, sizeof(sa_family_t)) != 0 ||
        listen(*listener, SOMAXCONN) != 0 ||
        getsockname(*listener, (struct sockaddr *)&address, &length) != 0 ||
        setenv(TETHER_VARIABLE, address.sun_path + 1, 1) != 0)
        return th_fail(error, "cannot open a socket for the ranks: %s", strerror(errno));
    return TH_OK;
}

bool tether_accept(int listener, Tether *tether) {
    struct ucred caller = {0};
    socklen_t length = sizeof caller;
    int end = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (end < 0)
        return false;
    if (getsockopt(end, SOL_SOCKET, SO_PEERCRED, &caller, &length) == 0 &&
        caller.uid == geteuid() &&
        recv(end, &tether->rank, sizeof tether->rank, 0) == sizeof tether->rank &&
        give_streams(end)) {
        tether->socket = end;
        tether->process = caller.pid;
        return true;
    }
    close(end);
    return false;
}

bool tether_receive(const Tether *tether, ThStatus *status, ThError *crash) {
    Report report = {0};
    bool has_come = recv(tether->socket, &report, sizeof report, 0) >= (ssize_t)sizeof *status;
    *status = report.status;
    *crash = report.crash;
    return has_come;
}
