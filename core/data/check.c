#include "data/check.h"

#include "formats/convert.h"
#include "formats/utf8.h"
#include "support/message.h"
#include "support/progress.h"
#include "support/threads.h"

/* The samples of one file. */
typedef struct File {
    const Member *members;
    int64_t count, bad_count;
    char *cause; /* of the first bad one */
} File;

/* What the fields, or the figures, of one name came to. */
typedef struct Tally {
    const char *name;
    ThDtype dtype;
    ThShape smallest, largest;
    int64_t count;
    double least, most, total; /* of scalars */
} Tally;

typedef LIST(Tally) Tallies;

typedef struct Check {
    const Source *source;
    Member *members;
    LIST(File) files;
    int64_t unopened;     /* bad files that the dataset left out as it started */
    pthread_mutex_t lock; /* of all that follows */
    int64_t next, done, bad;
    ProgressBar bar;
    Tallies fields, figures;
    Pool pool;
    ThStatus status;
    ThError error;
} Check;

static ThStatus group_by_file(Check *check, ThError *error) {
    int64_t count = check->source->order.dataset_count;
    Member *members = check->members = NEW(Member, count);
    if (!members)
        return th_out_of_memory(error);
    order_sort_by_origin(&check->source->dataset, members, count);
    for (int64_t i = 0; i < count; i++)
        if (i > 0 && members[i].key == members[i - 1].key)
            check->files.items[check->files.count - 1].count++;
        else if (!LIST_PUSH(check->files, (File){&members[i], 1}))
            return th_out_of_memory(error);
    return TH_OK;
}

static bool tally_field(Tallies *tallies, const Field *field, Pool *pool) {
    const ThArray *array = &field->array;
    int64_t at = 0;
    while (at < tallies->count && strcmp(tallies->items[at].name, field->name) != 0)
        at++;
    if (at == tallies->count) {
        Tally first = {pool_copy_text(pool, field->name),
                       array->dtype,
                       array->shape,
                       array->shape,
                       .least = INFINITY,
                       .most = -INFINITY};
        if (!first.name || !LIST_PUSH(*tallies, first))
            return false;
    }
    Tally *tally = &tallies->items[at];
    for (int64_t axis = 0; axis < array->shape.rank; axis++) {
        int64_t size = array->shape.dims[axis];
        tally->smallest.dims[axis] = th_min_int(tally->smallest.dims[axis], size);
        tally->largest.dims[axis] = th_max_int(tally->largest.dims[axis], size);
    }
    double value = NAN;
    if (array->shape.rank == 0)
        elements_convert(&value, TH_F64, array->data, array->dtype, 1);
    if (isfinite(value)) {
        tally->count++;
        tally->least = fmin(tally->least, value);
        tally->most = fmax(tally->most, value);
        tally->total += value;
    }
    return true;
}

/* Empties the batch, and hands on the status of the call that filled it. */
static ThStatus tally_batch(Check *check, Tallies *tallies, Batch *batch, ThStatus status,
                            ThError *error) {
    pthread_mutex_lock(&check->lock);
    for (int64_t i = 0; status == TH_OK && i < batch->fields.count; i++)
        if (!tally_field(tallies, &batch->fields.items[i], &check->pool))
            status = th_out_of_memory(error);
    pthread_mutex_unlock(&check->lock);
    batch_clear(batch);
    return status;
}

static ThStatus note_cause(File *file, int64_t samples, ThStatus status, ThError *error) {
    if (status != TH_BAD_INPUT)
        return status;
    file->bad_count += samples;
    if (!file->cause && !(file->cause = memory_copy_text(error->message)))
        return th_out_of_memory(error);
    return TH_OK;
}

static ThStatus check_file(Check *check, File *file, ThError *error) {
    const Source *source = check->source;
    const ThDataset *table = &source->dataset.plugin->dataset;
    const void *self = source->dataset.self;
    Batch batch = batch_new();
    if (table->survey) {
        ThStatus status = table->survey(self, file->members->sample, &batch.handle, error);
        status = tally_batch(check, &check->figures, &batch, status, error);
        if (status != TH_OK)
            return note_cause(file, file->count, status, error);
    }
    for (const Member *member = file->members; member < file->members + file->count; member++) {
        uint64_t key = th_random_fork(source->settings.order.seed, (uint64_t)member->sample);
        ThSampleRequest request = {sizeof request, member->sample, key, source->settings.training};
        ThStatus status = table->read(self, &request, &batch.handle, error);
        status = tally_batch(check, &check->fields, &batch, status, error);
        TH_TRY(note_cause(file, 1, status, error));
    }
    return TH_OK;
}

static void *work(void *context) {
    Check *check = context;
    pthread_mutex_lock(&check->lock);
    while (check->status == TH_OK && check->next < check->files.count) {
        File *file = &check->files.items[check->next++];
        pthread_mutex_unlock(&check->lock);
        ThError error = {"the dataset gave no reason"};
        ThStatus status = check_file(check, file, &error);
        pthread_mutex_lock(&check->lock);
        if (status != TH_OK) {
            check->status = status;
            check->error = error;
        }
        check->done++;
        check->bad += file->cause != NULL;
        progress_bar_show(&check->bar, check->done, check->files.count + check->unopened, "files",
                          check->bad);
    }
    pthread_mutex_unlock(&check->lock);
    return NULL;
}

static ThStatus read_all(Check *check, int64_t threads, ThError *error) {
    threads_share(threads, work, check);
    message_end_progress();
    *error = check->error;
    return check->status;
}

/* Rounded, since the order of adding is the threads'. */
static json_t *json_figure(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.9g", value);
    return value == rint(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                        : json_real(strtod(text, NULL));
}

static json_t *describe_tally(const Tally *tally) {
    if (tally->count == 0)
        return json_pack("{s:s, s:s, s:s}", "type", th_dtype_name(tally->dtype), "smallest",
                         th_shape_text(&tally->smallest).text, "largest",
                         th_shape_text(&tally->largest).text);
    return json_pack("{s:o, s:o, s:o, s:o}", "least", json_figure(tally->least), "mean",
                     json_figure(tally->total / (double)tally->count), "most",
                     json_figure(tally->most), "total", json_figure(tally->total));
}

static bool report_tallies(json_t *report, const char *key, const Tallies *tallies) {
    json_t *object = json_object();
    bool failed = json_object_set_new(report, key, object) != 0;
    for (int64_t i = 0; !failed && i < tallies->count; i++)
        failed = json_object_set_new(object, tallies->items[i].name,
                                     describe_tally(&tallies->items[i])) != 0;
    return !failed;
}

/* Warns of it too. A file's name need not be UTF-8, but JSON must. */
static bool list_cause(json_t *report, const char *key, const char *cause,
                       const char *consequence) {
    message(TH_WARNING, "%s%s", cause, consequence);
    Path text = path_format("%s", cause);
    utf8_mend(text.text);
    return json_array_append_new(json_object_get(report, key), json_string(text.text)) == 0;
}

static void note_omission(const ThHost *services, ThOmission kind, const char *cause) {
    json_t *report = ((const Host *)services)->check_report;
    bool is_bad = kind == TH_BAD_FILE;
    if (!list_cause(report, is_bad ? "bad_files" : "left_out", cause,
                    is_bad ? "" : "; it is left out"))
        json_object_clear(report); /* so that source_check fails for lack of memory too */
}

ThStatus check_begin(Host *host, json_t *report, ThError *error) {
    json_t *empty = json_pack("{s:i, s:i, s:i, s:[], s:[]}", "files", 0, "samples", 0,
                              "bad_samples", 0, "bad_files", "left_out");
    bool failed = json_object_update(report, empty) != 0;
    json_decref(empty);
    host->check_report = report;
    host->services.note_omission = note_omission;
    return failed ? th_out_of_memory(error) : TH_OK;
}

static bool write_report(const Check *check, json_t *report) {
    int64_t bad_samples = 0;
    bool failed = json_object_size(report) == 0;
    for (int64_t i = 0; i < check->files.count; i++) {
        const File *file = &check->files.items[i];
        bad_samples += file->bad_count;
        failed |= file->cause && !list_cause(report, "bad_files", file->cause, "");
    }
    json_t *counts = json_pack(
        "{s:I, s:I, s:I}", "files", (json_int_t)check->files.count + check->unopened, "samples",
        (json_int_t)check->source->order.dataset_count, "bad_samples", (json_int_t)bad_samples);
    failed |= json_object_update(report, counts) != 0;
    json_decref(counts);
    return !failed && report_tallies(report, "per_file", &check->figures) &&
           report_tallies(report, "fields", &check->fields);
}

ThStatus source_check(const Source *source, int64_t threads, json_t *report, ThError *error) {
    Check check = {source, .lock = PTHREAD_MUTEX_INITIALIZER};
    check.unopened = check.done = check.bad =
        (int64_t)json_array_size(json_object_get(report, "bad_files"));
    ThStatus status = group_by_file(&check, error);
    if (status == TH_OK)
        status = read_all(&check, threads, error);
    if (status == TH_OK && !write_report(&check, report))
        status = th_out_of_memory(error);
    for (int64_t i = 0; i < check.files.count; i++)
        memory_free(check.files.items[i].cause);
    LIST_FREE(check.files);
    LIST_FREE(check.fields);
    LIST_FREE(check.figures);
    memory_free(check.members);
    pool_free(&check.pool);
    return status;
}
