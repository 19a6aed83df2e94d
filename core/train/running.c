#include "train/running.h"

#include <math.h>

ThStatus running_open(Running *running, Journal *journal, const Meters *meters, int64_t steps,
                      ThError *error) {
    *running = (Running){steps ? 1 - 1 / (double)steps : 0};
    for (int64_t i = 0; steps && i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        if (!meter_is_named(meter) || meter->is_plain_sum)
            continue;
        if (!LIST_PUSH(running->totals, (RunningTotal){meter, journal->row.count}))
            return th_out_of_memory(error);
        TH_TRY(journal_add_column(journal, path_format("running_%s", meter->name).text, error));
    }
    return TH_OK;
}

void running_close(Running *running) {
    LIST_FREE(running->totals);
}

void running_add_step(Running *running, Journal *journal, const ThProgress *progress) {
    double kept = progress->steps_done % progress->steps_per_epoch ? running->kept : 0;
    for (int64_t i = 0; i < running->totals.count; i++) {
        RunningTotal *item = &running->totals.items[i];
        Mean *total = &item->total;
        double sum = item->meter->value * item->meter->count;
        *total = (Mean){kept * total->sum, kept * total->count};
        if (isfinite(total->sum + sum)) /* one NaN must not spoil the rest of the epoch */
            *total = (Mean){total->sum + sum, total->count + item->meter->count};
        if (total->count > 0)
            journal_set(journal, item->column, total->sum / total->count);
    }
}

json_t *running_save(const Running *running) {
    json_t *saved = json_object();
    for (int64_t i = 0; saved && i < running->totals.count; i++) {
        const RunningTotal *item = &running->totals.items[i];
        if (json_object_set_new(saved, item->meter->name,
                                json_pack("[ff]", item->total.sum, item->total.count))) {
            json_decref(saved);
            return NULL;
        }
    }
    return saved;
}

void running_load(Running *running, const json_t *saved) {
    for (int64_t i = 0; i < running->totals.count; i++) {
        const json_t *total = json_object_get(saved, running->totals.items[i].meter->name);
        running->totals.items[i].total = (Mean){json_number_value(json_array_get(total, 0)),
                                                json_number_value(json_array_get(total, 1))};
    }
}
