#include "model/meters.h"

typedef struct FigureName {
    char text[128];
} FigureName;

static bool is_unnamed(const ThFigure *figure) {
    return !figure->name[0] || (figure->is_loss && !strcmp(figure->name, "loss"));
}

static FigureName name_of(const Graph *graph, int64_t index) {
    const ThFigure *figures = graph->figures.items;
    FigureName name;
    int64_t earlier = 0;
    for (int64_t i = 0; i < index; i++)
        earlier += is_unnamed(&figures[i]);
    if (is_unnamed(&figures[index]))
        snprintf(name.text, sizeof name.text, "#%lld", (long long)earlier);
    else
        snprintf(name.text, sizeof name.text, "%s", figures[index].name);
    return name;
}

/* NULL if that figure of the graph has none. */
static Meter *meter_for(const Meters *meters, const Graph *graph, int64_t index) {
    FigureName name = name_of(graph, index);
    for (int64_t i = 0; i < meters->list.count; i++)
        if (!strcmp(meters->list.items[i].name, name.text))
            return &meters->list.items[i];
    return NULL;
}

ThStatus meters_declare(Meters *meters, const Graph *graph, ThError *error) {
    for (int64_t i = 0; i < graph->figures.count; i++) {
        const ThFigure *figure = &graph->figures.items[i];
        Meter meter = {pool_copy_text(&meters->store.pool, name_of(graph, i).text), figure->is_loss,
                       figure->count == TH_PLAIN_SUM};
        if (!meter.name || (!meter_for(meters, graph, i) && !LIST_PUSH(meters->list, meter)))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static int64_t total_count(const Meters *meters) {
    return meters->list.count + 2;
}

ThStatus meters_close_list(Meters *meters, ThError *error) {
    int64_t count = total_count(meters), room = count * (1 + meters->team->size);
    if (!(meters->totals = store_declare(&meters->store, "<totals>", TH_F64, TH_SHAPE(count))) ||
        !(meters->read_back = POOL_NEW(&meters->store.pool, double, room)))
        return th_out_of_memory(error);
    return TH_OK;
}

void meters_free(Meters *meters) {
    LIST_FREE(meters->list);
    store_free(&meters->store);
}

void meters_reset(Meters *meters) {
    meters->totals->is_written = false;
    for (int64_t i = 0; i < meters->list.count; i++)
        meters->list.items[i].count = 0;
}

ThStatus meters_count(Meters *meters, const Graph *graph, ThError *error) {
    for (int64_t i = 0; i < graph->figures.count; i++) {
        const ThFigure *figure = &graph->figures.items[i];
        Meter *meter = meter_for(meters, graph, i);
        if (!meter || meter->is_loss != figure->is_loss ||
            meter->is_plain_sum != (figure->count == TH_PLAIN_SUM))
            return th_refuse(error,
                             "the loss or metric \"%s\" was not declared in this form: take "
                             "every branch when th_declaring",
                             name_of(graph, i).text);
        meter->weight = figure->weight;
        meter->count = meter->is_plain_sum ? 1 : meter->count + figure->count;
    }
    return TH_OK;
}

ThStatus meters_share_counts(Meters *meters, ThError *error) {
    double *counts = meters->read_back;
    for (int64_t i = 0; i < meters->list.count; i++)
        counts[i] = meters->list.items[i].count;
    TH_TRY(team_combine(meters->team, TH_COMBINE_SUM, counts, meters->list.count, error));
    for (int64_t i = 0; i < meters->list.count; i++) {
        Meter *meter = &meters->list.items[i];
        meter->count = meter->is_plain_sum ? fmin(counts[i], 1) : counts[i];
    }
    return TH_OK;
}

void meters_attach(const Meters *meters, Graph *graph, bool with_gradients) {
    ThScope root = graph_root(graph);
    int64_t count = total_count(meters);
    ThTensor *sums = graph_allocate(graph, count, sizeof *sums);
    for (int64_t i = 0; sums && i < count; i++)
        sums[i] = th_zeros(root, TH_F64, TH_SHAPE(1));
    for (int64_t i = 0; sums && i < graph->figures.count; i++) {
        ThFigure figure = graph->figures.items[i];
        const Meter *meter = meter_for(meters, graph, i);
        if (figure.count == 0) /* its sum may be the NaN of an empty mean */
            continue;
        ThTensor sum = th_reshape(th_cast(th_stop_gradient(figure.sum), TH_F64), TH_SHAPE(1));
        ThTensor *slot = &sums[1 + meter - meters->list.items];
        *slot = th_add(*slot, sum);
        if (!figure.is_loss)
            continue;
        double share = figure.weight / meter->count;
        sums[0] = th_add(sums[0], th_scale(sum, share));
        if (with_gradients)
            graph_seed(figure.sum,
                       th_broadcast(th_scale(th_loss_scale(root), share), th_shape(figure.sum)));
    }
    if (!sums)
        return;
    ThTensor totals = th_concat(0, sums, count);
    if (meters->totals->is_written)
        totals = th_add(graph_read(root, meters->totals), totals);
    graph_write(meters->totals, totals);
}

void meters_attach_extra(const Meters *meters, ThTensor extra) {
    ThTensor others =
        th_slice(graph_read(th_scope_of(extra), meters->totals), 0, 0, total_count(meters) - 1);
    graph_write(meters->totals, th_concat(0, TH_TENSORS(others, th_reshape(extra, TH_SHAPE(1)))));
}

static double sum_over_ranks(const Meters *meters, const double *totals, int64_t ranks,
                             int64_t index) {
    double sum = 0;
    for (int64_t rank = 0; rank < ranks; rank++)
        sum += totals[rank * total_count(meters) + index];
    return sum;
}

static void take_totals(Meters *meters, const double *totals, int64_t ranks) {
    int64_t count = total_count(meters);
    meters->loss = sum_over_ranks(meters, totals, ranks, 0);
    for (int64_t i = 0; i < meters->list.count; i++) {
        Meter *meter = &meters->list.items[i];
        meter->value =
            meter->count > 0 ? sum_over_ranks(meters, totals, ranks, 1 + i) / meter->count : NAN;
    }
    meters->extra_sum = sum_over_ranks(meters, totals, ranks, count - 1);
    meters->extra_max = -INFINITY;
    meters->bad_rank = -1;
    for (int64_t rank = ranks - 1; rank >= 0; rank--) {
        meters->extra_max = fmax(meters->extra_max, totals[rank * count + count - 1]);
        meters->bad_rank = isfinite(totals[rank * count]) ? meters->bad_rank : rank;
    }
}

ThStatus meters_read(Meters *meters, ThError *error) {
    TH_TRY(team_settle(meters->team, error));
    TH_TRY(variable_read(meters->store.device, meters->totals, TH_F64, meters->read_back, error));
    take_totals(meters, meters->read_back, 1);
    return TH_OK;
}

ThStatus meters_read_shared(Meters *meters, ThError *error) {
    double *all = meters->read_back + total_count(meters);
    TH_TRY(meters_read(meters, error));
    TH_TRY(
        team_gather(meters->team, meters->read_back, all, variable_bytes(meters->totals), error));
    take_totals(meters, all, meters->team->size);
    return TH_OK;
}
