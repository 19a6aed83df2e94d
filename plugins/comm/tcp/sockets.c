#include "sockets.h"

#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

static bool is_v4(const Address *address) {
    return address->any.sa_family == AF_INET;
}

static socklen_t address_length(const Address *address) {
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

uint16_t address_port(const Address *address) {
    return ntohs(is_v4(address) ? address->v4.sin_port : address->v6.sin6_port);
}

Address address_at_port(Address address, uint16_t port) {
    *(is_v4(&address) ? &address.v4.sin_port : &address.v6.sin6_port) = htons(port);
    return address;
}

bool address_is_loopback(const Address *address) {
    return is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

Address address_widened(Address address) {
    return address_at_port((Address){.v6.sin6_family = address.any.sa_family},
                           address_port(&address));
}

Address socket_own_address(int socket) {
    Address address = {.v6 = {0}};
    getsockname(socket, &address.any, &(socklen_t){sizeof address});
    return address;
}

Address socket_peer_address(int socket) {
    Address address = {.v6 = {0}};
    getpeername(socket, &address.any, &(socklen_t){sizeof address});
    return address;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int milliseconds_until(double deadline) {
    return (int)fmin(fmax(ceil(1e3 * (deadline - seconds_now())), 0), INT32_MAX);
}

void socket_close(int *socket) {
    int cause = errno;
    if (*socket >= 0)
        close(*socket);
    *socket = -1;
    errno = cause;
}

static int without_delay(int socket) {
    if (socket >= 0)
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return socket;
}

static int open_for(const Address *address) {
    return without_delay(
        socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int socket_listen(const Address *address) {
    int socket = open_for(address);
    /* A restart must not have to wait for the last job's connections to expire. */
    if (socket >= 0 && (setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
                        bind(socket, &address->any, address_length(address)) != 0 ||
                        listen(socket, SOMAXCONN) != 0))
        socket_close(&socket);
    return socket;
}

int socket_accept(int listener) {
    return without_delay(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static bool wait_until_ready(int socket, bool is_send, double deadline) {
    struct pollfd event = {socket, is_send ? POLLOUT : POLLIN};
    while (poll(&event, 1, milliseconds_until(deadline)) <= 0)
        if (seconds_now() >= deadline) {
            errno = ETIMEDOUT;
            return false;
        }
    return true;
}

static int connect_in_time(const Address *address, double deadline) {
    int socket = open_for(address), failure = 0;
    if (socket < 0 || connect(socket, &address->any, address_length(address)) == 0)
        return socket;
    if (errno == EINPROGRESS && wait_until_ready(socket, true, deadline) &&
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) == 0) {
        if (!failure)
            return socket;
        errno = failure;
    }
    socket_close(&socket);
    return -1;
}

/* A call to a free port of this machine may be given that very port, and answer itself. */
int socket_connect(const Address *address, double deadline) {
    int socket = connect_in_time(address, deadline);
    if (socket < 0)
        return socket;
    Address own = socket_own_address(socket), peer = socket_peer_address(socket);
    if (memcmp(&own.any, &peer.any, address_length(&own)) == 0) {
        /* Reset, so that the port is free at once for the rank that is to listen there. */
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        errno = ECONNREFUSED;
        socket_close(&socket);
    }
    return socket;
}

bool socket_move(int socket, bool is_send, void *data, int64_t bytes, int64_t *moved) {
    char *at = (char *)data + *moved;
    size_t left = (size_t)(bytes - *moved);
    ssize_t count = is_send ? send(socket, at, left, MSG_NOSIGNAL) : recv(socket, at, left, 0);
    if (count == 0)
        errno = ECONNRESET;
    *moved += th_max_int(count, 0);
    return count > 0 || errno == EAGAIN || errno == EINTR;
}

bool socket_move_all(int socket, bool is_send, void *data, int64_t bytes, double deadline) {
    for (int64_t moved = 0; moved < bytes;)
        if (!wait_until_ready(socket, is_send, deadline) ||
            !socket_move(socket, is_send, data, bytes, &moved))
            return false;
    return true;
}
