#include "ranks/farewells.h"

enum { FAREWELL_CHANNEL = 1 };

Fate fate_of_all(const Fate *first, size_t stride, int64_t count) {
    Fate fate = {TH_OK};
    int64_t source = 0;
    bool is_shared = true;
    for (int64_t rank = 0; rank < count; rank++) {
        const Fate *next = (const Fate *)((const char *)first + (size_t)rank * stride);
        is_shared &= next->status != TH_OK && !strcmp(next->error.message, first->error.message);
        if (next->status != TH_OK &&
            (fate.status == TH_OK || (fate.is_derived && !next->is_derived))) {
            fate = *next;
            source = rank;
        }
    }
    if (fate.status != TH_OK && !is_shared && !fate.is_derived)
        th_set_error(&fate.error, "rank %lld: %s", (long long)source, fate.error.message);
    return fate;
}

ThStatus farewells_open(Farewells *farewells, const Instance *communicator, int64_t rank,
                        int64_t size, ThError *error) {
    *farewells = (Farewells){communicator, rank, size};
    Pool *pool = &farewells->pool;
    Farewell *all = farewells->all = POOL_NEW(pool, Farewell, size);
    farewells->sends = POOL_NEW(pool, ThTransfer, size);
    farewells->receives = POOL_NEW(pool, ThTransfer, size);
    farewells->is_lost = POOL_NEW(pool, bool, size);
    if (!all || !farewells->sends || !farewells->receives || !farewells->is_lost)
        return th_out_of_memory(error);
    for (int64_t peer = 0; peer < size; peer++) {
        farewells->sends[peer] = (ThTransfer){
            sizeof(ThTransfer), peer, FAREWELL_CHANNEL, true, &all[rank], sizeof(Farewell)};
        farewells->receives[peer] = (ThTransfer){
            sizeof(ThTransfer), peer, FAREWELL_CHANNEL, false, &all[peer], sizeof(Farewell)};
    }
    return TH_OK;
}

void farewells_free(Farewells *farewells) {
    pool_free(&farewells->pool);
}

void farewells_say(Farewells *farewells, const Farewell *own) {
    farewells->all[farewells->rank] = *own;
    farewells->has_spoken = true;
}

/* False if the link has failed. */
static bool move(const Farewells *farewells, ThTransfer *transfer) {
    const Instance *communicator = farewells->communicator;
    ThError error;
    return transfer->moved == transfer->bytes || communicator->plugin->communicator.transfer(
                                                     communicator->self, transfer, &error) == TH_OK;
}

bool farewells_advance(Farewells *farewells) {
    bool is_done = farewells->has_spoken;
    for (int64_t peer = 0; peer < farewells->size; peer++) {
        ThTransfer *send = &farewells->sends[peer], *receive = &farewells->receives[peer];
        if (peer == farewells->rank || farewells->is_lost[peer])
            continue;
        if (!move(farewells, receive) || (farewells->has_spoken && !move(farewells, send)))
            farewells->is_lost[peer] = true;
        else
            is_done &= send->moved == send->bytes && receive->moved == receive->bytes;
    }
    return is_done;
}

const Farewell *farewell_of(const Farewells *farewells, int64_t rank) {
    const ThTransfer *receive = &farewells->receives[rank];
    return receive->moved == receive->bytes ? &farewells->all[rank] : NULL;
}
