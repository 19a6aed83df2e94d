/* log.watch: a histogram of each parameter and of its gradient. Each rank counts what it owns. */
#include "train/trainer.h"

enum { BINS = 64 };
enum { COUNT = BINS, SUM, SUM_OF_SQUARES, TOTALS };

typedef struct Watch {
    Trainer *trainer;
    float *values; /* room for what this rank owns of any tensor */
} Watch;

/* Of the copies that the ranks hold, one counts. */
static int64_t counted_values(const Trainer *trainer, const Variable *variable) {
    bool counts = variable->holding == HOLDS_ALL
                      ? trainer->team->rank == 0
                      : sharding_is_first_replica(&trainer->model.sharding);
    return counts ? variable_own(variable).count : 0;
}

static void add_values(const float *values, int64_t count, double scale, const ThHistogram *range,
                       double totals[TOTALS]) {
    double bins_per_unit = range->max > range->min ? BINS / (range->max - range->min) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value = values[i] * scale;
        if (!isfinite(value))
            continue;
        totals[th_min_int((int64_t)((value - range->min) * bins_per_unit), BINS - 1)]++;
        totals[COUNT]++;
        totals[SUM] += value;
        totals[SUM_OF_SQUARES] += value * value;
    }
}

static ThStatus watch_tensor(const Watch *watch, const char *name, const Variable *variable,
                             double scale, ThError *error) {
    Trainer *trainer = watch->trainer;
    int64_t count = counted_values(trainer, variable);
    if (count)
        TH_TRY(variable_read(&trainer->model.device, variable, TH_F32, watch->values, error));
    float least = INFINITY, most = -INFINITY;
    for (const float *value = watch->values; value < watch->values + count; value++) {
        least = *value < least && isfinite(*value) ? *value : least;
        most = *value > most && isfinite(*value) ? *value : most;
    }
    double ends[] = {-least * scale, most * scale}, totals[TOTALS] = {0};
    TH_TRY(team_combine(trainer->team, TH_COMBINE_MAX, ends, TH_COUNT(ends), error));
    ThHistogram histogram = {-ends[0], ends[1], .bin_count = ends[1] > -ends[0] ? BINS : 1, totals};
    add_values(watch->values, count, scale, &histogram, totals);
    TH_TRY(team_combine(trainer->team, TH_COMBINE_SUM, totals, TOTALS, error));
    histogram.count = totals[COUNT];
    histogram.sum = totals[SUM];
    histogram.sum_of_squares = totals[SUM_OF_SQUARES];
    if (histogram.count > 0)
        journal_attach(&trainer->journal,
                       &(ThAttachment){.kind = TH_HISTOGRAM, name, .histogram = &histogram});
    return TH_OK;
}

static ThStatus watch_all(const Watch *watch, double loss_scale, ThError *error) {
    const Store *model = &watch->trainer->model.store;
    int64_t wanted = watch->trainer->settings.log.watch;
    TH_TRY(team_settle(watch->trainer->team, error));
    for (int64_t i = 0; i < model->variables.count; i++) {
        const Variable *parameter = model->variables.items[i];
        if (parameter->gradient && wanted & WATCH_PARAMETERS)
            TH_TRY(watch_tensor(watch, path_format("parameters/%s", parameter->name).text,
                                parameter, 1, error));
        if (parameter->gradient && parameter->is_used && wanted & WATCH_GRADIENTS)
            TH_TRY(watch_tensor(watch, path_format("gradients/%s", parameter->name).text,
                                parameter->gradient, 1 / loss_scale, error));
    }
    return TH_OK;
}

ThStatus watch_step(Trainer *trainer, double loss_scale, ThError *error) {
    const LogSettings *settings = &trainer->settings.log;
    const Store *model = &trainer->model.store;
    if (settings->watch == WATCH_OFF ||
        (trainer->progress.steps_done + 1) % settings->watch_every != 0)
        return TH_OK;
    team_note(trainer->team, trainer->progress.steps_done + 1, "making histograms");
    int64_t largest = 0;
    for (int64_t i = 0; i < model->variables.count; i++)
        if (model->variables.items[i]->gradient)
            largest = th_max_int(largest, variable_own(model->variables.items[i]).count);
    Watch watch = {trainer, NEW(float, largest)};
    ThStatus status = watch.values ? watch_all(&watch, loss_scale, error) : th_out_of_memory(error);
    memory_free(watch.values);
    return status;
}
