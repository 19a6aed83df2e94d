#include "train/journal.h"

#include "history/marks.h"
#include "history/media.h"
#include "report/report.h"
#include "support/machine.h"
#include "support/message.h"

static const char *const column_names[HOST_COLUMNS] = {
    "loss",         "lr",      "grad_norm",          "skipped",  "epoch", "min_lr",
    "weight_decay", "elapsed", "samples_per_second", "data_wait"};

int64_t journal_column(const Journal *journal, const char *name) {
    for (int64_t i = 0; i < journal->row.count; i++)
        if (!strcmp(journal->row.items[i].name, name))
            return i;
    return -1;
}

ThStatus journal_add_column(Journal *journal, const char *name, ThError *error) {
    if (!strcmp(name, "step") || journal_column(journal, name) >= 0)
        return th_refuse(error, "the model has a figure called \"%s\", as the host has", name);
    ThScalar scalar = {.name = pool_copy_text(&journal->pool, name)};
    return scalar.name && LIST_PUSH(journal->epoch, (Mean){0}) &&
                   LIST_PUSH(journal->means, scalar) && LIST_PUSH(journal->row, scalar)
               ? TH_OK
               : th_out_of_memory(error);
}

ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error) {
    *journal = (Journal){host};
    if (host->services.rank == 0)
        TH_TRY(feeds_start(&journal->feeds, host, error));
    for (int64_t i = 0; i < HOST_COLUMNS; i++)
        TH_TRY(journal_add_column(journal, column_names[i], error));
    for (int64_t i = 0; i < meters->list.count; i++)
        if (meter_is_named(&meters->list.items[i]))
            TH_TRY(journal_add_column(journal, meters->list.items[i].name, error));
    return TH_OK;
}

static ThRecord record_of(const Journal *journal, int64_t step) {
    return (ThRecord){
        sizeof(ThRecord),   step,        unix_seconds(), journal->memory_bytes, journal->row.items,
        journal->row.count, HOST_COLUMNS};
}

static ThStatus note_start(Journal *journal, JournalStart start, ThError *error) {
    const Host *host = journal->host;
    ThRecord layout = record_of(journal, start.progress->steps_done);
    json_t *facts = json_pack("{s:f, s:I, s:I, s:I, s:s, s:O}", "time", layout.wall_time,
                              "total_steps", (json_int_t)start.progress->total_steps, "ranks",
                              (json_int_t)host->services.rank_count, "planned_bytes",
                              (json_int_t)start.planned_bytes, "device", start.device, "config",
                              host->config.root);
    bool is_written = facts && records_write_start(feeds_history(journal->feeds), facts, &layout);
    json_decref(facts);
    return is_written ? TH_OK : th_out_of_memory(error);
}

ThStatus journal_open(Journal *journal, const LogSettings *settings, JournalStart start,
                      ThError *error) {
    const char *output = journal->host->services.output;
    int64_t step = journal->last_step = start.progress->steps_done;
    for (int64_t i = 0; i < journal->row.count; i++) {
        const json_t *mean =
            json_object_get(json_object_get(start.saved, "epoch"), journal->row.items[i].name);
        journal->epoch.items[i] = (Mean){json_number_value(json_array_get(mean, 0)),
                                         json_number_value(json_array_get(mean, 1))};
    }
    FeedSettings feeding = {journal->host->config.root, step, start.progress->total_steps,
                            .valid_steps = start.earlier_output == output ? step : 0,
                            .patience = settings->wait_seconds};
    TH_TRY(marks_lower(output, feeding.valid_steps, error));
    TH_TRY(history_begin(feeds_history(journal->feeds), output, start.earlier_output, step, error));
    TH_TRY(media_begin(output, start.earlier_output, step, error));
    TH_TRY(note_start(journal, start, error));
    TH_TRY(feeds_run(journal->feeds, feeding, error));
    journal->is_open = true;
    return TH_OK;
}

json_t *journal_save(Journal *journal) {
    if (journal->is_open)
        history_make_durable(feeds_history(journal->feeds));
    json_t *saved = json_pack("{s:{}}", "epoch");
    bool is_whole = saved != NULL;
    for (int64_t i = 0; is_whole && i < journal->row.count; i++) {
        Mean mean = journal->epoch.items[i];
        is_whole = !json_object_set_new(json_object_get(saved, "epoch"), journal->row.items[i].name,
                                        json_pack("[ff]", mean.sum, mean.count));
    }
    if (!is_whole)
        json_decref(saved);
    return is_whole ? saved : NULL;
}

void journal_finish(Journal *journal, const TrainSettings *settings, ThOutcome outcome) {
    if (!journal->is_open)
        return;
    journal->is_open = false;
    ThError error;
    History *history = feeds_history(journal->feeds);
    records_write_end(history, journal->last_step, outcome);
    /* The other ranks are waiting for this one. */
    double most = settings->ranks > 1 ? settings->timeout / 4 : INFINITY;
    feeds_finish(journal->feeds, outcome, fmin(settings->log.wait_seconds, most), &error);
    message_end_progress();
    Path report = path_format("%s/" REPORT_NAME, journal->host->services.output);
    if (settings->log.report && report_write(report.text, history, 1, &error) != TH_OK)
        message(TH_WARNING, "there is no report: %s", error.message);
}

void journal_close(Journal *journal) {
    feeds_close(journal->feeds);
    LIST_FREE(journal->row);
    LIST_FREE(journal->epoch);
    LIST_FREE(journal->means);
    LIST_FREE(journal->attachments.list);
    pool_free(&journal->pool);
    *journal = (Journal){0};
}

/* Gives its means, and begins the next. */
static const ThScalar *end_epoch(Journal *journal) {
    for (int64_t i = 0; i < journal->row.count; i++) {
        Mean *mean = &journal->epoch.items[i];
        ThScalar *scalar = &journal->means.items[i];
        *scalar = i == COLUMN_EPOCH || i == COLUMN_ELAPSED
                      ? journal->row.items[i]
                      : (ThScalar){scalar->name, mean->sum / fmax(mean->count, 1), mean->count > 0};
        *mean = (Mean){0};
    }
    return journal->means.items;
}

void journal_attach(Journal *journal, const ThAttachment *attachment) {
    if (journal->is_open)
        attachment_encode(&journal->attachments, attachment);
}

void journal_set(Journal *journal, int64_t column, double value) {
    journal->row.items[column].value = value;
    journal->row.items[column].present = true;
}

void journal_begin_row(Journal *journal, const double values[HOST_COLUMNS], const Meters *meters) {
    for (int64_t i = 0; i < journal->row.count; i++)
        journal->row.items[i].present = false;
    for (int64_t i = 0; i < HOST_COLUMNS; i++)
        journal_set(journal, i, values[i]);
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        if (meter_is_named(meter) && meter->count > 0)
            journal_set(journal, journal_column(journal, meter->name), meter->value);
    }
}

void journal_send_row(Journal *journal, const ThProgress *progress) {
    for (int64_t i = 0; i < journal->row.count; i++) {
        const ThScalar *scalar = &journal->row.items[i];
        Mean *mean = &journal->epoch.items[i];
        if (scalar->present &&
            isfinite(mean->sum + scalar->value)) /* one overflow must not hide an epoch */
            *mean = (Mean){mean->sum + scalar->value, mean->count + 1};
    }
    if (clock_seconds() >= journal->memory_read_at + 1) {
        journal->memory_bytes = th_max_int(resident_bytes(), 0);
        journal->memory_read_at = clock_seconds();
    }
    ThRecord record = record_of(journal, journal->last_step = progress->steps_done);
    if (progress->steps_done % progress->steps_per_epoch == 0)
        record.epoch_means = end_epoch(journal);
    if (journal->is_open)
        records_write_step(feeds_history(journal->feeds), &record, &journal->attachments);
    LIST_FREE(journal->attachments.list);
    journal->attachments.is_cut = false;
}
