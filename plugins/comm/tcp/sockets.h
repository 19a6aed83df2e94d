/* TCP sockets that do not block, and calls on them that end by a deadline. Failures set errno. */
#ifndef TCP_SOCKETS_H
#define TCP_SOCKETS_H

#include <netinet/in.h>
#include <trainhost/base.h>

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

uint16_t address_port(const Address *address);
Address address_at_port(Address address, uint16_t port);
bool address_is_loopback(const Address *address);
/* Every interface of the same family, at the same port. */
Address address_widened(Address address);
Address socket_own_address(int socket);
Address socket_peer_address(int socket);

/* Deadlines are on this clock. */
double seconds_now(void);
int milliseconds_until(double deadline);

/* Each gives a socket, or -1. */
int socket_listen(const Address *address);
int socket_accept(int listener);
int socket_connect(const Address *address, double deadline);
/* Sets it to -1, which it may be already. */
void socket_close(int *socket);

/* Sends or receives what it can at once of the bytes from `*moved` on. */
bool socket_move(int socket, bool is_send, void *data, int64_t bytes, int64_t *moved);
bool socket_move_all(int socket, bool is_send, void *data, int64_t bytes, double deadline);

#endif
