/* Weights & Biases. The host's history is the spool: the server says which step it has reached, and
 * the host feeds the rest. So the logger keeps no file, and offline it has nothing to do. */
#include "media.h"
#include "row.h"

typedef struct Wandb {
    Settings settings; /* first, as the options are offsets into it */
    Http http;
    RemoteRun remote;
    Stream stream;
    Media media;
    bool has_curl, is_sending;
} Wandb;

static const ThOption options[] = {
    TH_STRING(Settings, project, NULL, "By default WANDB_PROJECT, or \"uncategorized\""),
    TH_STRING(Settings, entity, NULL, "A user or team; by default WANDB_ENTITY, or the key's own"),
    TH_STRING(Settings, name, NULL, "The name shown; by default WANDB_NAME, or the run's folder"),
    TH_STRING(Settings, id, NULL,
              "Which run on the server; by default WANDB_RUN_ID, or this run's own id"),
    TH_STRING(Settings, group, NULL, "By default WANDB_RUN_GROUP"),
    TH_STRING(Settings, job_type, NULL, "By default WANDB_JOB_TYPE"),
    TH_STRING(Settings, notes, NULL, "By default WANDB_NOTES"),
    TH_STRINGS(Settings, tags, "[]", "By default WANDB_TAGS"),
    TH_CHOICE(Settings, mode, "auto",
              "auto follows WANDB_MODE; offline leaves the sending to `sync`",
              .range = "auto|online|offline|disabled"),
    TH_INT(Settings, every, 1,
           "Steps between rows; those with more than the usual figures are always sent",
           .range = TH_POSITIVE),
    TH_FLOAT(Settings, send_seconds, 15, "Time between batches of rows", .range = "(0, 60]"),
    TH_FLOAT(Settings, retry_seconds, 2,
             "The first wait after a failure; it doubles, up to 30 times this",
             .range = "(0, 3600]"),
    TH_FLOAT(Settings, timeout_seconds, 30, "How long a query may take; a batch gets 6 times this",
             .range = "(0, 3600]"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Wandb *wandb = self;
    wandb->http = (Http){.host = host, .settings = &wandb->settings};
    wandb->media.stream = &wandb->stream;
    TH_TRY(settings_complete(&wandb->settings, error));
    wandb->has_curl = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    return wandb->has_curl ? TH_OK : th_fail(error, "libcurl could not start");
}

static void stop(void *self) {
    Wandb *wandb = self;
    stream_free(&wandb->stream);
    remote_run_free(&wandb->remote);
    http_close(&wandb->http);
    settings_free(&wandb->settings);
    if (wandb->has_curl)
        curl_global_cleanup();
}

static ThStatus open_run(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Wandb *wandb = self;
    const ThHost *host = wandb->http.host;
    int64_t mode = run->is_trial    ? MODE_DISABLED
                   : run->is_replay ? MODE_ONLINE
                                    : wandb->settings.chosen_mode;
    wandb->http.run = run;
    if (mode == MODE_OFFLINE)
        th_message(host, TH_INFO, "wandb: offline; `trainhost sync %s` sends the run",
                   host->output);
    if (mode != MODE_ONLINE)
        return TH_OK;

    TH_TRY(http_open(&wandb->http, error));
    TH_TRY(api_join_run(&wandb->http, &wandb->remote, error));
    TH_TRY(stream_open(&wandb->stream, &wandb->http, &wandb->remote, error));
    wandb->is_sending = true;
    *last_step = wandb->remote.last_step;
    th_message(host, TH_INFO, "wandb: %s", wandb->remote.page);
    if (*last_step > run->valid_steps)
        th_message(host, TH_INFO,
                   "wandb: the server already has steps up to %lld; they stay as they are",
                   (long long)*last_step);
    return TH_OK;
}

static bool is_due(const Wandb *wandb, const ThRecord *record) {
    for (int64_t i = record->host_count; i < record->count; i++)
        if (record->scalars[i].present && !strncmp(record->scalars[i].name, "val_", 4))
            return true;
    return record->step % wandb->settings.every == 0 || record->epoch_means ||
           record->attachment_count > 0 || record->step == wandb->http.run->total_steps;
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Wandb *wandb = self;
    if (!wandb->is_sending || !is_due(wandb, record))
        return TH_OK;
    json_t *row = row_of(record);
    if (!row)
        return th_out_of_memory(error);
    ThStatus status = media_upload(&wandb->media, record, row, error);
    if (status == TH_OK)
        status = stream_add(&wandb->stream, row, error);
    json_decref(row);
    /* Uploads can keep the logger from ever catching up, and so from being flushed. */
    return status == TH_OK && record->attachment_count > 0
               ? stream_send_if_due(&wandb->stream, error)
               : status;
}

static ThStatus flush(void *self, ThError *error) {
    Wandb *wandb = self;
    return wandb->is_sending ? stream_send_if_due(&wandb->stream, error) : TH_OK;
}

/* The exit codes are the official client's: 255 is what it sends after Ctrl-C. */
static ThStatus close_run(void *self, ThOutcome outcome, ThError *error) {
    Wandb *wandb = self;
    int exit_code = outcome == TH_RUN_INTERRUPTED ? 255 : outcome != TH_RUN_FINISHED;
    return wandb->is_sending ? stream_finish(&wandb->stream, exit_code, error) : TH_OK;
}

TH_LOGGER_PLUGIN("wandb", Wandb, options, .summary = "Sends the run to Weights & Biases",
                 .start = start, .stop = stop, .open = open_run, .log = log_record, .flush = flush,
                 .close = close_run)
