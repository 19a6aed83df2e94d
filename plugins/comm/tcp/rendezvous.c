#include "rendezvous.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>

#include "sockets.h"

#define GREETING UINT64_C(0x0174736f6e696172) /* also tells another version or byte order */

enum { MOST_ADDRESSES = 8, MOST_CALLERS = 64, MOST_NAMED = 8, MILLISECONDS_BETWEEN_CALLS = 20 };
static const double seconds_per_call = 5; /* so that one dead address does not hide the next */

/* A caller's first words. */
typedef struct Hello {
    uint64_t greeting, run;
    int64_t rank, channel, port;
} Hello;

typedef enum Verdict { WELCOME = 1, OTHER_RUN, RANK_IS_TAKEN } Verdict;

typedef struct Answer {
    uint64_t greeting;
    int64_t verdict;
} Answer;

typedef struct Caller {
    int socket;
    Hello hello;
    int64_t heard;
} Caller;

typedef struct Rendezvous {
    const ThHost *host;
    const ThMeeting *meeting;
    double deadline;
    int *sockets;
    Address *addresses; /* where each rank listens */
    int listener;
    Caller callers[MOST_CALLERS]; /* a ring: one that says nothing is dropped when its turn comes */
    int64_t call_count;
} Rendezvous;

/* ---- Addresses ---- */

/* Returns how many, or 0 and a reason. */
static int64_t resolve(const ThMeeting *meeting, Address found[MOST_ADDRESSES],
                       const char **reason) {
    struct addrinfo *list;
    int64_t count = 0;
    int code =
        getaddrinfo(meeting->address, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    *reason = gai_strerror(code);
    if (code != 0)
        return 0;
    for (struct addrinfo *item = list; item && count < MOST_ADDRESSES; item = item->ai_next) {
        Address address = {.v6 = {0}};
        memcpy(&address, item->ai_addr, (size_t)th_min_int(item->ai_addrlen, sizeof address));
        found[count++] = address_at_port(address, (uint16_t)meeting->port);
    }
    freeaddrinfo(list);
    return count;
}

/* A rank listens on the one address by which the job knows it. But on Debian a machine's own name
 * stands for loopback, which says nothing of the interface that other machines will call. */
static int listen_at(const ThMeeting *meeting, Address address) {
    struct in6_addr number;
    bool is_machine_name = strcmp(meeting->address, "localhost") != 0 &&
                           inet_pton(AF_INET, meeting->address, &number) != 1 &&
                           inet_pton(AF_INET6, meeting->address, &number) != 1;
    if (is_machine_name && !meeting->is_on_one_machine && address_is_loopback(&address))
        address = address_widened(address);
    return socket_listen(&address);
}

/* ---- Taking calls ---- */

static Verdict judge(const Rendezvous *r, const Hello *hello) {
    if (hello->run != r->meeting->run || hello->rank <= r->host->rank ||
        hello->rank >= r->host->rank_count || hello->channel < 0 || hello->channel >= TH_CHANNELS)
        return OTHER_RUN;
    return r->sockets[hello->rank * TH_CHANNELS + hello->channel] < 0 ? WELCOME : RANK_IS_TAKEN;
}

/* True if it has joined. */
static bool hear(Rendezvous *r, Caller *caller) {
    const Hello *hello = &caller->hello;
    bool is_alive =
        socket_move(caller->socket, false, &caller->hello, sizeof *hello, &caller->heard);
    if (is_alive && caller->heard < (int64_t)sizeof *hello)
        return false;
    Answer answer = {GREETING, judge(r, hello)};
    if (is_alive && hello->greeting == GREETING &&
        socket_move_all(caller->socket, true, &answer, sizeof answer, r->deadline) &&
        answer.verdict == WELCOME) {
        r->sockets[hello->rank * TH_CHANNELS + hello->channel] = caller->socket;
        if (r->host->rank == 0)
            r->addresses[hello->rank] =
                address_at_port(socket_peer_address(caller->socket), (uint16_t)hello->port);
        caller->socket = -1;
        return true;
    }
    if (is_alive)
        th_message(r->host, TH_WARNING, "turned away a process that is not of this job");
    socket_close(&caller->socket);
    return false;
}

static ThStatus name_the_absent(const Rendezvous *r, ThError *error) {
    char names[MOST_NAMED * 24] = "";
    int64_t count = 0;
    for (int64_t rank = r->host->rank + 1; rank < r->host->rank_count; rank++)
        if (r->sockets[(rank + 1) * TH_CHANNELS - 1] < 0 && count++ < MOST_NAMED)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%srank %lld",
                     count > 1 ? ", " : "", (long long)rank);
    return th_fail(error,
                   "%s%s did not come to %s:%lld in time (parallel.timeout); were all %lld ranks "
                   "started, with the same config?",
                   names, count > MOST_NAMED ? " and more" : "", r->meeting->address,
                   (long long)r->meeting->port, (long long)r->host->rank_count);
}

static ThStatus admit_higher_ranks(Rendezvous *r, ThError *error) {
    for (int64_t due = (r->host->rank_count - 1 - r->host->rank) * TH_CHANNELS; due > 0;) {
        struct pollfd events[MOST_CALLERS + 1] = {[MOST_CALLERS] = {r->listener, POLLIN}};
        for (int64_t i = 0; i < MOST_CALLERS; i++)
            events[i] = (struct pollfd){r->callers[i].socket, POLLIN};
        if (seconds_now() >= r->deadline)
            return name_the_absent(r, error);
        poll(events, MOST_CALLERS + 1, milliseconds_until(r->deadline));
        for (int64_t i = 0; i < MOST_CALLERS; i++)
            due -= events[i].revents && hear(r, &r->callers[i]);
        int socket = events[MOST_CALLERS].revents ? socket_accept(r->listener) : -1;
        if (socket >= 0) {
            Caller *caller = &r->callers[r->call_count++ % MOST_CALLERS];
            socket_close(&caller->socket);
            *caller = (Caller){socket};
        } else if (events[MOST_CALLERS].revents && errno == EMFILE) {
            return th_fail(error, "too few files may be open for so many ranks; raise `ulimit -n`");
        }
    }
    return TH_OK;
}

/* ---- Calling ---- */

/* Rank 0 may not be up yet, nor its name known. Returns a socket, or -1 and a reason. */
static int dial(const Rendezvous *r, int64_t peer, const char **reason) {
    Address addresses[MOST_ADDRESSES] = {r->addresses[peer]};
    int64_t count = peer == 0 ? resolve(r->meeting, addresses, reason) : 1;
    for (int64_t i = 0; i < count; i++) {
        int socket =
            socket_connect(&addresses[i], fmin(r->deadline, seconds_now() + seconds_per_call));
        if (socket >= 0)
            return socket;
        *reason = strerror(errno);
    }
    return -1;
}

/* On the address from which its first call went out. */
static ThStatus listen_beside(Rendezvous *r, int socket, ThError *error) {
    if (r->listener < 0 &&
        (r->listener = listen_at(r->meeting, address_at_port(socket_own_address(socket), 0))) < 0)
        return th_fail(error, "rank %lld cannot listen for the other ranks: %s",
                       (long long)r->host->rank, strerror(errno));
    return TH_OK;
}

/* False if the line went dead. */
static bool introduce(const Rendezvous *r, int socket, int64_t channel, Answer *answer) {
    Address own = socket_own_address(r->listener);
    Hello hello = {GREETING, r->meeting->run, r->host->rank, channel, address_port(&own)};
    return socket_move_all(socket, true, &hello, sizeof hello, r->deadline) &&
           socket_move_all(socket, false, answer, sizeof *answer, r->deadline);
}

static ThStatus call(Rendezvous *r, int64_t peer, int64_t channel, ThError *error) {
    const char *address = r->meeting->address, *reason = "";
    long long own = r->host->rank, port = r->meeting->port;
    int *socket = &r->sockets[peer * TH_CHANNELS + channel];
    Answer answer = {0};
    for (;;) {
        if ((*socket = dial(r, peer, &reason)) >= 0) {
            TH_TRY(listen_beside(r, *socket, error));
            if (introduce(r, *socket, channel, &answer))
                break;
            reason = strerror(errno);
            socket_close(socket);
        }
        poll(NULL, 0, MILLISECONDS_BETWEEN_CALLS);
        if (seconds_now() >= r->deadline)
            return th_fail(
                error,
                "rank %lld could not reach rank %lld in time (parallel.timeout), meeting "
                "at %s:%lld: %s",
                own, (long long)peer, address, port, reason);
    }
    if (answer.greeting == GREETING && answer.verdict == RANK_IS_TAKEN)
        return th_refuse(error,
                         "the job at %s:%lld has a rank %lld already; give each process a "
                         "RANK of its own",
                         address, port, own);
    if (answer.greeting != GREETING || answer.verdict != WELCOME)
        return th_refuse(error,
                         "rank %lld was turned away at %s:%lld, where another run meets; give each "
                         "job a MASTER_PORT of its own, and all its ranks the same config",
                         own, address, port);
    return TH_OK;
}

static ThStatus call_rank(Rendezvous *r, int64_t peer, ThError *error) {
    for (int64_t channel = 0; channel < TH_CHANNELS; channel++)
        TH_TRY(call(r, peer, channel, error));
    return TH_OK;
}

/* ---- The two roles ---- */

static bool move_addresses(Rendezvous *r, int64_t peer) {
    return socket_move_all(r->sockets[peer * TH_CHANNELS], peer != 0, r->addresses,
                           r->host->rank_count * (int64_t)sizeof(Address), r->deadline);
}

static ThStatus convene(Rendezvous *r, ThError *error) {
    const ThMeeting *meeting = r->meeting;
    Address addresses[MOST_ADDRESSES];
    const char *reason;
    int64_t count = resolve(meeting, addresses, &reason);
    bool is_taken = false;
    for (int64_t i = 0; i < count && r->listener < 0 && !is_taken; i++) {
        r->listener = listen_at(meeting, addresses[i]);
        is_taken = r->listener < 0 && errno == EADDRINUSE;
        reason = strerror(errno);
    }
    if (r->listener < 0)
        return th_refuse(error, "rank 0 cannot listen at %s:%lld: %s; %s", meeting->address,
                         (long long)meeting->port, reason,
                         is_taken ? "give each job a MASTER_PORT of its own"
                                  : "MASTER_ADDR must be an address of rank 0's machine");
    TH_TRY(admit_higher_ranks(r, error));
    for (int64_t peer = 1; peer < r->host->rank_count; peer++)
        if (!move_addresses(r, peer))
            return th_fail(error, "rank %lld left as the ranks met: %s", (long long)peer,
                           strerror(errno));
    return TH_OK;
}

static ThStatus attend(Rendezvous *r, ThError *error) {
    TH_TRY(call_rank(r, 0, error));
    if (!move_addresses(r, 0))
        return th_fail(error, "rank %lld came to %s:%lld, but not all others did: %s",
                       (long long)r->host->rank, r->meeting->address, (long long)r->meeting->port,
                       strerror(errno));
    Address first = socket_peer_address(r->sockets[0]);
    for (int64_t peer = 1; peer < r->host->rank; peer++) {
        Address *address = &r->addresses[peer];
        if (address_is_loopback(address) && !address_is_loopback(&first)) /* beside rank 0 */
            *address = address_at_port(first, address_port(address));
        TH_TRY(call_rank(r, peer, error));
    }
    return admit_higher_ranks(r, error);
}

ThStatus rendezvous(const ThHost *host, const ThMeeting *meeting, int *sockets, ThError *error) {
    Rendezvous r = {host,
                    meeting,
                    seconds_now() + meeting->seconds,
                    sockets,
                    calloc((size_t)host->rank_count, sizeof(Address)),
                    .listener = -1};
    if (!r.addresses)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < MOST_CALLERS; i++)
        r.callers[i].socket = -1;
    ThStatus status = host->rank == 0 ? convene(&r, error) : attend(&r, error);
    for (int64_t i = 0; i < MOST_CALLERS; i++)
        socket_close(&r.callers[i].socket);
    socket_close(&r.listener);
    free(r.addresses);
    return status;
}
