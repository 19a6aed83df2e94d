/* Event files for TensorBoard. A step is a single event, so a kill leaves all of it or none. */
#include <trainhost/logger.h>

#include "events.h"

/* Field numbers, from TensorBoard's message definitions. */
enum { SUMMARY_VALUE = 1 };
enum {
    VALUE_TAG = 1,
    VALUE_SCALAR = 2,
    VALUE_IMAGE = 4,
    VALUE_HISTOGRAM = 5,
    VALUE_TENSOR = 8,
    VALUE_METADATA = 9
};
enum { IMAGE_HEIGHT = 1, IMAGE_WIDTH, IMAGE_CHANNELS, IMAGE_BYTES };
enum {
    HISTOGRAM_MIN = 1,
    HISTOGRAM_MAX,
    HISTOGRAM_COUNT,
    HISTOGRAM_SUM,
    HISTOGRAM_SQUARES,
    HISTOGRAM_EDGES,
    HISTOGRAM_BINS
};
enum { TENSOR_TYPE = 1, TENSOR_SHAPE = 2, TENSOR_STRING = 8, TYPE_STRING = 7 };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1, PLUGIN_CONTENT = 2 };
enum {
    HPARAMS_START = 3,
    START_ENTRY = 1,
    ENTRY_NAME = 1,
    ENTRY_VALUE = 2,
    AS_NUMBER = 2,
    AS_STRING = 3
};

typedef struct Tensorboard {
    const char *folder;
    const ThHost *host;
    const ThRunInfo *untold; /* until its config has been written */
    Events events;
} Tensorboard;

static const ThOption options[] = {
    TH_STRING(Tensorboard, folder, "tensorboard", "Of the event files, in the run's folder"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Tensorboard *board = self;
    board->host = host;
    return th_check_log_file("folder", board->folder, error);
}

static ThStatus open_run(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Tensorboard *board = self;
    Events *events = &board->events;
    board->untold = run;
    snprintf(events->folder, sizeof events->folder, "%s/%s", board->host->output, board->folder);
    TH_TRY(events_open(events, run->valid_steps, error));
    *last_step = events->last_step;
    return TH_OK;
}

/* ---- Values ---- */

static size_t begin_value(Message *out, const char *prefix, const char *name) {
    size_t value = begin_field(out, SUMMARY_VALUE), tag = begin_field(out, VALUE_TAG);
    put_raw(out, prefix, strlen(prefix));
    put_raw(out, name, strlen(name));
    end_field(out, tag);
    return value;
}

static void put_scalar(Message *out, const char *prefix, const char *name, double number) {
    size_t value = begin_value(out, prefix, name);
    put_float(out, VALUE_SCALAR, (float)number);
    end_field(out, value);
}

/* A clip is a GIF in the place of the PNG. */
static void put_image(Message *out, const ThAttachment *picture) {
    size_t value = begin_value(out, "", picture->name), image = begin_field(out, VALUE_IMAGE);
    put_integer(out, IMAGE_HEIGHT, picture->height);
    put_integer(out, IMAGE_WIDTH, picture->width);
    put_integer(out, IMAGE_CHANNELS, 3);
    put_bytes(out, IMAGE_BYTES, picture->data, (size_t)picture->bytes);
    end_field(out, image);
    end_field(out, value);
}

static void put_histogram(Message *out, const char *name, const ThHistogram *h) {
    size_t value = begin_value(out, "", name), histogram = begin_field(out, VALUE_HISTOGRAM);
    put_double(out, HISTOGRAM_MIN, h->min);
    put_double(out, HISTOGRAM_MAX, h->max);
    put_double(out, HISTOGRAM_COUNT, h->count);
    put_double(out, HISTOGRAM_SUM, h->sum);
    put_double(out, HISTOGRAM_SQUARES, h->sum_of_squares);
    size_t edges = begin_field(out, HISTOGRAM_EDGES);
    for (int64_t i = 1; i <= h->bin_count; i++) {
        double right = h->min + (h->max - h->min) * (double)i / (double)h->bin_count;
        put_raw(out, &right, sizeof right);
    }
    end_field(out, edges);
    put_bytes(out, HISTOGRAM_BINS, h->bins, (size_t)h->bin_count * sizeof *h->bins);
    end_field(out, histogram);
    end_field(out, value);
}

static void put_hparams(Message *out, const ThRunInfo *run) {
    size_t content = begin_field(out, PLUGIN_CONTENT), session = begin_field(out, HPARAMS_START);
    for (int64_t i = 0; i < run->setting_count; i++) {
        const ThSetting *setting = &run->settings[i];
        size_t entry = begin_field(out, START_ENTRY);
        put_text(out, ENTRY_NAME, setting->name);
        size_t value = begin_field(out, ENTRY_VALUE);
        if (setting->is_number)
            put_double(out, AS_NUMBER, strtod(setting->text, NULL));
        else
            put_text(out, AS_STRING, setting->text);
        end_field(out, value);
        end_field(out, entry);
    }
    end_field(out, session);
    end_field(out, content);
}

/* Names the dashboard that shows a value. `run` is for that of hyperparameters, else NULL. */
static void put_metadata(Message *out, const char *dashboard, const ThRunInfo *run) {
    size_t metadata = begin_field(out, VALUE_METADATA), plugin = begin_field(out, METADATA_PLUGIN);
    put_text(out, PLUGIN_NAME, dashboard);
    if (run)
        put_hparams(out, run);
    end_field(out, plugin);
    end_field(out, metadata);
}

/* Text is read as Markdown, where indented lines stay as they are. */
static void put_plain_text(Message *out, const char *prefix, const char *name, const char *text) {
    size_t value = begin_value(out, prefix, name);
    put_metadata(out, "text", NULL);
    size_t tensor = begin_field(out, VALUE_TENSOR);
    put_integer(out, TENSOR_TYPE, TYPE_STRING);
    put_text(out, TENSOR_SHAPE, "");
    size_t string = begin_field(out, TENSOR_STRING);
    while (*text) {
        size_t length = strcspn(text, "\r\n");
        length += !strncmp(text + length, "\r\n", 2) ? 2 : text[length] != '\0';
        put_raw(out, "    ", 4);
        put_raw(out, text, length);
        text += length;
    }
    end_field(out, string);
    end_field(out, tensor);
    end_field(out, value);
}

static void put_attachment(Message *out, const ThAttachment *attachment) {
    bool is_picture = attachment->kind == TH_IMAGE || attachment->kind == TH_CLIP;
    if (is_picture)
        put_image(out, attachment);
    if (is_picture && attachment->text[0])
        put_plain_text(out, "captions/", attachment->name, attachment->text);
    if (attachment->kind == TH_HISTOGRAM)
        put_histogram(out, attachment->name, attachment->histogram);
    if (attachment->kind == TH_TEXT)
        put_plain_text(out, "", attachment->name, attachment->text);
}

static void put_config(Message *out, const ThRunInfo *run) {
    put_plain_text(out, "", "config", run->config);
    size_t value = begin_value(out, "", "_hparams_/session_start_info");
    put_metadata(out, "hparams", run);
    end_field(out, value);
}

/* ---- The plugin ---- */

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Tensorboard *board = self;
    Message *out = &board->events.event;
    TH_TRY(events_begin(&board->events, record->wall_time, record->step, error));
    size_t summary = begin_field(out, EVENT_SUMMARY);
    for (int64_t i = 0; i < record->count; i++) {
        const ThScalar *scalar = &record->scalars[i];
        if (scalar->present)
            put_scalar(out, "", th_scalar_tag(scalar->name).text, scalar->value);
        if (record->epoch_means && record->epoch_means[i].present)
            put_scalar(out, "epoch/", scalar->name, record->epoch_means[i].value);
    }
    if (record->memory_bytes)
        put_scalar(out, "system/", "memory_bytes", (double)record->memory_bytes);
    for (int64_t i = 0; i < record->attachment_count; i++)
        put_attachment(out, record->attachments[i]);
    if (board->untold)
        put_config(out, board->untold);
    board->untold = NULL;
    end_field(out, summary);
    return events_end(&board->events, error);
}

static ThStatus flush(void *self, ThError *error) {
    return events_flush(&((Tensorboard *)self)->events, error);
}

static void stop(void *self) {
    events_close(&((Tensorboard *)self)->events);
}

TH_LOGGER_PLUGIN("tensorboard", Tensorboard, options,
                 .summary = "Writes event files for TensorBoard", .start = start, .stop = stop,
                 .open = open_run, .log = log_record, .flush = flush)
