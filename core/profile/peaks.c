#include "profile/profile.h"
#include "support/message.h"

enum { TRIALS = 6 };

typedef struct Trial {
    Executor executor;
    Store store;
    ThDtype narrow;
    ThOpCode op;
} Trial;

static ThStatus run_once(Trial *trial, ThError *error) {
    Variable *const *variables = trial->store.variables.items;
    Graph graph;
    double last;
    graph_begin(&graph, (GraphSetup){.device = trial->store.device, .narrow = trial->narrow});
    ThTensor a = graph_read(graph_root(&graph), variables[0]);
    graph_write(variables[2],
                th_binary(trial->op, a, graph_read(graph_root(&graph), variables[1])));
    ThStatus status = executor_run(&trial->executor, &graph, error);
    graph_free(&graph);
    TH_TRY(status);
    return device_download(trial->store.device, &last, TH_F64, variables[2]->data,
                           variables[2]->dtype, 1, error);
}

static ThStatus time_trials(Trial *trial, int64_t side, double *least, ThError *error) {
    for (const char *name = "abc"; *name; name++)
        if (!store_declare(&trial->store, name, TH_F32, TH_SHAPE(side, side)))
            return th_out_of_memory(error);
    TH_TRY(store_initialise(&trial->store, 0, error));
    *least = INFINITY;
    for (int i = 0; i < TRIALS; i++) {
        double began = clock_seconds();
        TH_TRY(run_once(trial, error));
        *least = fmin(*least, clock_seconds() - began);
    }
    return TH_OK;
}

static ThStatus least_seconds(const Device *device, ThDtype narrow, ThOpCode op, int64_t side,
                              double *seconds, ThError *error) {
    Trial trial = {{device}, store_new(device), narrow, op};
    ThStatus status = time_trials(&trial, side, seconds, error);
    executor_free(&trial.executor);
    store_free(&trial.store);
    return status;
}

ThStatus peaks_measure(Peaks *peaks, const Device *device, ThDtype narrow, ThError *error) {
    double seconds = 0;
    int64_t side = 96;
    /* As large as the device needs to show its best, and no larger: some are slow. */
    for (; seconds < 0.004 && side <= 6144; side *= 2) {
        TH_TRY(least_seconds(device, narrow, TH_OP_MATMUL, side, &seconds, error));
        peaks->operations = 2 * pow((double)side, 3) / seconds;
    }
    side = th_min_int(4 * side, 6144);
    TH_TRY(least_seconds(device, 0, TH_OP_ADD, side, &seconds, error));
    peaks->bytes =
        (double)(3 * side * side * th_dtype_size(device_dtype(device, TH_F32))) / seconds;
    return TH_OK;
}
