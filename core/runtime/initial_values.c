/* What variables start as. An element is a function of the seed, the name and its index alone, and
 * is made on the host, so every back end and every layout of ranks starts from the same weights. */
#include <stdatomic.h>
#include <trainhost/scalar.h>

#include "formats/convert.h"
#include "runtime/variables.h"
#include "support/threads.h"

enum { PIECE = 8192, PIECES_PER_UPLOAD = 128 };

static double truncated_normal(const ThInit *init, uint64_t key, uint64_t index) {
    double value = init->scale * th_random_normal(key, index);
    for (uint64_t attempt = 0; init->limit > 0 && fabs(value) > init->limit; attempt++) {
        /* Uniform within the limits, thinned to the normal's shape: quick however tight. */
        uint64_t retry = th_random_fork(th_random_fork(key, index), attempt);
        double candidate = init->limit * (2 * th_random_uniform(retry, 0) - 1);
        if (th_random_uniform(retry, 1) < exp(-0.5 * pow(candidate / init->scale, 2)))
            value = candidate;
    }
    return value;
}

static double initial_value(const ThInit *init, uint64_t key, int64_t index) {
    switch (init->kind) {
    case TH_INIT_UNIFORM: return init->scale * (2 * th_random_uniform(key, (uint64_t)index) - 1);
    case TH_INIT_NORMAL: return truncated_normal(init, key, (uint64_t)index);
    case TH_INIT_TABLE: return init->table(init->context, index);
    default: return init->scale;
    }
}

typedef struct Filling {
    const Variable *variable;
    uint64_t key;
    Span span;
    ThDtype dtype;
    char *to;
    _Atomic int64_t taken;
} Filling;

static void fill_piece(const Filling *filling, int64_t done) {
    union {
        float narrow[PIECE];
        double wide[PIECE];
    } piece;
    const ThInit init = filling->variable->init;
    int64_t first = filling->span.first + done,
            count = th_min_int(filling->span.count - done, PIECE);
    /* Rounded as a file would hold them, whatever the back end computes in. */
    ThDtype dtype = filling->variable->declared_dtype == TH_F32 ? TH_F32 : TH_F64;
    for (int64_t i = 0; i < count; i++)
        th_store(&piece, dtype, i, initial_value(&init, filling->key, first + i));
    elements_convert(filling->to + done * th_dtype_size(filling->dtype), filling->dtype, &piece,
                     dtype, count);
}

static void *fill_pieces(void *argument) {
    Filling *filling = argument;
    for (int64_t done; (done = atomic_fetch_add(&filling->taken, PIECE)) < filling->span.count;)
        fill_piece(filling, done);
    return NULL;
}

static void fill(const Variable *variable, uint64_t seed, Span span, ThDtype dtype, void *to,
                 int64_t threads) {
    uint64_t key = th_random_named(seed, "init");
    key = variable->init.draw ? th_random_fork(key, variable->init.draw)
                              : th_random_named(key, variable->name);
    bool calls_plugin = variable->init.kind == TH_INIT_TABLE;
    threads_share(calls_plugin ? 1 : th_min_int(threads, span.count / (8 * (int64_t)PIECE)),
                  fill_pieces, &(Filling){variable, key, span, dtype, to});
}

void variable_initial_values(const Variable *variable, uint64_t seed, ThDtype dtype, void *to) {
    fill(variable, seed, (Span){0, variable_count(variable)}, dtype, to, 1);
}

ThStatus variable_initialise(const Device *device, const Variable *variable, uint64_t seed,
                             ThError *error) {
    bool is_constant = variable->init.kind == TH_INIT_CONSTANT;
    Span held = variable_held(variable);
    int64_t size = th_dtype_size(variable->dtype),
            most = th_min_int(held.count, is_constant ? PIECE : PIECE * PIECES_PER_UPLOAD);
    char *values = memory_allocate(most, (size_t)size);
    ThStatus status = values ? TH_OK : th_out_of_memory(error);
    for (int64_t done = 0; status == TH_OK && done < held.count; done += most) {
        Span span = {held.first + done, th_min_int(held.count - done, most)};
        if (done == 0 || !is_constant)
            fill(variable, seed, span, variable->dtype, values, device->host_threads);
        status = device_upload(device, (char *)variable->data + done * size, variable->dtype,
                               values, variable->dtype, span.count, error);
    }
    memory_free(values);
    return status;
}

ThStatus store_initialise(Store *store, uint64_t seed, ThError *error) {
    TH_TRY(store_allocate(store, error));
    for (int64_t i = 0; i < store->variables.count; i++)
        TH_TRY(variable_initialise(store->device, store->variables.items[i], seed, error));
    return TH_OK;
}
