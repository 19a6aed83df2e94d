#include "ranks/exchange.h"

#include <trainhost/random.h>

#include "ranks/combine.h"

enum {
    HEADER_BYTES = 64, /* holds the signature, and keeps the payload aligned */
    LEAST_PIECE_BYTES = 16 << 10,
    MOST_PIECE_BYTES = 512 << 10,
    ROUND_BYTES = 4 << 20,
    MOST_DIRECT_BYTES = 16 << 10, /* up to here, every rank sums all of an all-reduce itself */
};

ThStatus exchange_open(Exchange *exchange, const Instance *communicator, int64_t rank, int64_t size,
                       ThError *error) {
    int64_t piece = th_max_int(ROUND_BYTES / size / 64 * 64, LEAST_PIECE_BYTES);
    *exchange =
        (Exchange){communicator, rank, size, th_min_int(piece, MOST_PIECE_BYTES), .lost_rank = -1};
    Pool *pool = &exchange->pool;
    int64_t stride = HEADER_BYTES + exchange->piece_bytes, group;
    char *boxes = POOL_NEW(pool, char, 2 * size * stride);
    const int64_t *one_colour = POOL_NEW(pool, int64_t, size);
    exchange->sends = POOL_NEW(pool, ThTransfer, size);
    exchange->receives = POOL_NEW(pool, ThTransfer, size);
    exchange->parts = POOL_NEW(pool, const void *, size);
    if (!boxes || !one_colour || !exchange->sends || !exchange->receives || !exchange->parts)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < size; i++) {
        exchange->sends[i] =
            (ThTransfer){sizeof(ThTransfer), .is_send = true, .data = boxes + 2 * i * stride};
        exchange->receives[i] =
            (ThTransfer){sizeof(ThTransfer), .data = boxes + (2 * i + 1) * stride};
    }
    return exchange_add_group(exchange, one_colour, &group, error);
}

void exchange_free(Exchange *exchange) {
    LIST_FREE(exchange->groups);
    LIST_FREE(exchange->queue);
    pool_free(&exchange->pool);
}

ThStatus exchange_add_group(Exchange *exchange, const int64_t *colours, int64_t *group,
                            ThError *error) {
    int64_t *ranks = POOL_NEW(&exchange->pool, int64_t, exchange->size);
    Group added = {ranks};
    for (int64_t rank = 0; ranks && rank < exchange->size; rank++) {
        if (rank == exchange->rank)
            added.own = added.count;
        if (colours[rank] == colours[exchange->rank])
            ranks[added.count++] = rank;
    }
    *group = exchange->groups.count;
    return ranks && LIST_PUSH(exchange->groups, added) ? TH_OK : th_out_of_memory(error);
}

ThStatus exchange_begin(Exchange *exchange, const ThCollective *collective, int64_t *ticket,
                        ThError *error) {
    if (collective->kind < TH_ALL_REDUCE || collective->kind > TH_BROADCAST ||
        collective->count < 0 || !th_dtype_size(collective->dtype) || collective->group < 0 ||
        collective->group >= exchange->groups.count || collective->root < 0 ||
        collective->root >= exchange->groups.items[collective->group].count)
        return th_fail(error, "a collective has a bad kind, count, type, group or root");
    if (exchange->next == exchange->queue.count)
        exchange->next = exchange->queue.count = 0;
    if (!LIST_PUSH(exchange->queue, *collective))
        return th_out_of_memory(error);
    *ticket = exchange->begun++;
    return TH_OK;
}

/* ---- What goes where ---- */

/* The first collective of the queue, at one of its rounds. A large all-reduce has two phases: each
 * member sums one slice, and then hands it round. */
typedef struct Round {
    const ThCollective *collective;
    const Group *group;
    int64_t offset, piece_bytes;
    int64_t whole_bytes, slice_bytes;
    bool is_sliced, reduces;
} Round;

typedef struct Span {
    char *data;
    int64_t bytes;
} Span;

static Round current_round(const Exchange *exchange) {
    const ThCollective *collective = &exchange->queue.items[exchange->next];
    const Group *group = &exchange->groups.items[collective->group];
    int64_t size = th_dtype_size(collective->dtype);
    Round round = {collective, group, exchange->offset, exchange->piece_bytes,
                   collective->count * size};
    round.is_sliced = collective->kind == TH_ALL_REDUCE && round.whole_bytes > MOST_DIRECT_BYTES;
    round.slice_bytes =
        round.is_sliced ? th_ceil_div(collective->count, group->count) * size : round.whole_bytes;
    round.reduces = exchange->phase == 0 &&
                    (collective->kind == TH_ALL_REDUCE || collective->kind == TH_REDUCE_SCATTER);
    return round;
}

/* This round's piece of a buffer's nth slice. */
static Span piece_of(const Round *round, const void *buffer, int64_t slice) {
    int64_t start = slice * round->slice_bytes + round->offset;
    int64_t bytes = th_min_int(round->slice_bytes - round->offset, round->piece_bytes);
    if (round->is_sliced)
        bytes = th_min_int(bytes, round->whole_bytes - start);
    return bytes > 0 ? (Span){(char *)buffer + start, bytes} : (Span){0};
}

static Span going_to(const Round *round, int64_t member) {
    const ThCollective *collective = round->collective;
    if (collective->kind == TH_BROADCAST && round->group->own != collective->root)
        return (Span){0};
    if (round->is_sliced && !round->reduces)
        return piece_of(round, collective->receive, round->group->own);
    bool scatters = round->is_sliced || collective->kind == TH_REDUCE_SCATTER;
    return piece_of(round, collective->send, scatters ? member : 0);
}

static Span coming_from(const Round *round, int64_t member) {
    const ThCollective *collective = round->collective;
    if (collective->kind == TH_BROADCAST)
        return member == collective->root ? piece_of(round, collective->receive, 0) : (Span){0};
    if (round->reduces)
        return piece_of(round, collective->receive, round->is_sliced ? round->group->own : 0);
    return piece_of(round, collective->receive, member);
}

/* Opens every message, so that ranks that are out of step fail rather than mix up their data. */
static uint64_t signature(const Round *round) {
    const ThCollective *c = round->collective;
    const int64_t fields[] = {c->kind, c->combine, c->dtype, c->group, c->root, c->count};
    uint64_t digest = 0;
    for (int64_t i = 0; i < TH_COUNT(fields); i++)
        digest = th_random_bits(digest, (uint64_t)fields[i]);
    return digest;
}

/* ---- A round ---- */

static char *payload(const ThTransfer *transfer) {
    return (char *)transfer->data + HEADER_BYTES;
}

static void open_round(Exchange *exchange, const Round *round) {
    uint64_t header = signature(round);
    for (int64_t member = 0; member < round->group->count; member++) {
        if (member == round->group->own)
            continue;
        ThTransfer *send = &exchange->sends[member], *receive = &exchange->receives[member];
        Span out = going_to(round, member);
        memcpy(send->data, &header, sizeof header);
        if (out.bytes)
            memcpy(payload(send), out.data, (size_t)out.bytes);
        send->peer = receive->peer = round->group->ranks[member];
        send->moved = receive->moved = 0;
        send->bytes = HEADER_BYTES + out.bytes;
        receive->bytes = HEADER_BYTES + coming_from(round, member).bytes;
    }
    exchange->is_in_round = true;
}

static ThStatus move(Exchange *exchange, ThTransfer *transfer, ThError *error) {
    const Instance *communicator = exchange->communicator;
    int64_t before = transfer->moved;
    if (before == transfer->bytes)
        return TH_OK;
    ThStatus status =
        communicator->plugin->communicator.transfer(communicator->self, transfer, error);
    exchange->bytes_moved += transfer->moved - before;
    if (status != TH_OK)
        exchange->lost_rank = transfer->peer;
    return status;
}

static ThStatus move_all(Exchange *exchange, const Round *round, bool *is_done, ThError *error) {
    const Group *group = round->group;
    uint64_t header = signature(round);
    *is_done = true;
    /* Each starts with its neighbour, so that not all send to the same rank at once. */
    for (int64_t i = 1; i < group->count; i++) {
        int64_t member = (group->own + i) % group->count;
        ThTransfer *send = &exchange->sends[member], *receive = &exchange->receives[member];
        TH_TRY(move(exchange, send, error));
        TH_TRY(move(exchange, receive, error));
        if (receive->moved >= HEADER_BYTES && memcmp(receive->data, &header, sizeof header) != 0)
            return th_fail(error,
                           "ranks %lld and %lld are out of step; do all run the same program with "
                           "the same config?",
                           (long long)exchange->rank, (long long)receive->peer);
        *is_done &= send->moved == send->bytes && receive->moved == receive->bytes;
    }
    return TH_OK;
}

static void deliver(Exchange *exchange, const Round *round) {
    const Group *group = round->group;
    for (int64_t member = 0; member < group->count; member++) {
        const void *part = member == group->own ? going_to(round, member).data
                                                : payload(&exchange->receives[member]);
        Span in = coming_from(round, member);
        exchange->parts[member] = part;
        if (!round->reduces && in.bytes && part && part != in.data)
            memcpy(in.data, part, (size_t)in.bytes);
    }
    const ThCollective *collective = round->collective;
    Span total = coming_from(round, group->own);
    if (round->reduces)
        combine_parts(total.data, exchange->parts, group->count, collective->combine,
                      collective->dtype, total.bytes / th_dtype_size(collective->dtype));
}

static void close_round(Exchange *exchange, const Round *round) {
    exchange->is_in_round = false;
    exchange->offset += round->piece_bytes;
    if (exchange->offset < round->slice_bytes)
        return;
    exchange->offset = 0;
    exchange->phase = round->is_sliced && round->reduces;
    if (exchange->phase == 0) {
        exchange->next++;
        exchange->finished++;
    }
}

ThStatus exchange_advance(Exchange *exchange, ThError *error) {
    while (exchange->finished < exchange->begun) {
        Round round = current_round(exchange);
        bool is_done;
        if (!exchange->is_in_round)
            open_round(exchange, &round);
        TH_TRY(move_all(exchange, &round, &is_done, error));
        if (!is_done)
            break;
        deliver(exchange, &round);
        close_round(exchange, &round);
    }
    return TH_OK;
}
