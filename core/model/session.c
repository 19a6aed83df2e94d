#include "model/session.h"

#include "formats/numpy.h"
#include "formats/safetensors.h"
#include "model/samples.h"
#include "plugins/clips.h"
#include "support/message.h"

struct Session {
    ThSession handle; /* first, so that a ThSession * is a Session * */
    Model *model;
    SessionSetup setup;
    Graph graph;
    /* A graph reads `results` and writes `fresh`; then the two trade their memory. Their variables
     * stay where they are, so that a loop keeps finding its plan. */
    Store results, fresh;
    Samples samples;
    Batch read, kept; /* the samples read last; the tensors of prediction.safetensors */
    void *fetched;
    void *scoring_options; /* NULL unless it serves `score` */
};

static const Batch *current_batch(const Session *session) {
    return session->setup.batch && !session->read.fields.count ? session->setup.batch
                                                               : &session->read;
}

static const ThBatch *batch(ThSession *handle) {
    return &current_batch((Session *)handle)->handle;
}

static ThScope begin(ThSession *handle) {
    Session *session = (Session *)handle;
    GraphSetup setup =
        model_graph_setup(session->model, current_batch(session), (ThPass){.training = false});
    if (session->scoring_options) { /* each rank searches alone, for as long as it needs */
        setup.store = NULL;
        setup.exchange = (Exchange){0};
    }
    setup.results = &session->results;
    graph_free(&session->graph);
    graph_begin(&session->graph, setup);
    return graph_root(&session->graph);
}

static Variable *find_or_declare(Store *store, const char *name) {
    Variable *known = store_find(store, name);
    return known ? known : store_declare(store, name, TH_F32, TH_SCALAR_SHAPE);
}

static ThStatus prepare_output(Session *session, ThNamedTensor output, ThError *error) {
    const Device *device = &session->model->device;
    Variable *fresh = find_or_declare(&session->fresh, output.name);
    if (!fresh)
        return th_out_of_memory(error);
    int64_t had = fresh->data ? variable_bytes(fresh) : -1;
    fresh->dtype = th_dtype(output.tensor);
    fresh->shape = th_shape(output.tensor);
    if (variable_bytes(fresh) != had && !session->setup.rehearsal) {
        device_release(device, fresh->data);
        TH_TRY(device_allocate(device, variable_bytes(fresh), &fresh->data, error));
    }
    graph_write(fresh, output.tensor);
    return TH_OK;
}

ThStatus session_capture(Session *session, Graph *graph, ThError *error) {
    for (int64_t i = 0; i < graph->outputs.count; i++)
        TH_TRY(prepare_output(session, graph->outputs.items[i], error));
    return TH_OK;
}

static ThStatus publish_outputs(Session *session, ThError *error) {
    for (int64_t i = 0; i < session->fresh.variables.count; i++) {
        Variable *fresh = session->fresh.variables.items[i];
        if (!fresh->is_written)
            continue;
        Variable *result = find_or_declare(&session->results, fresh->name);
        if (!result)
            return th_out_of_memory(error);
        Variable old = *result;
        *result = *fresh;
        *fresh = old;
        result->is_written = fresh->is_written = false;
    }
    return TH_OK;
}

static ThStatus rehearse(Session *session, Rehearsal *most, ThError *error) {
    Graph *graph = &session->graph;
    most->result_bytes = th_max_int(most->result_bytes,
                                    store_bytes(&session->results) + store_bytes(&session->fresh));
    for (int64_t i = 0; i < graph->outputs.count; i++)
        store_find(&session->fresh, graph->outputs.items[i].name)->is_written = true;
    return executor_measure(&session->model->executor, graph, &most->arena_bytes, error);
}

static ThStatus run(ThSession *handle, ThError *error) {
    Session *session = (Session *)handle;
    Graph *graph = &session->graph;
    if (!graph->handle.api)
        return th_fail(error, "th_run was called without a th_begin");
    ThStatus status = graph_check(graph, error);
    if (status == TH_OK)
        status = session_capture(session, graph, error);
    if (status == TH_OK)
        status = session->setup.rehearsal ? rehearse(session, session->setup.rehearsal, error)
                                          : executor_run(&session->model->executor, graph, error);
    graph_free(graph);
    *graph = (Graph){0};
    return status == TH_OK ? publish_outputs(session, error) : status;
}

static ThStatus describe_result(const Session *session, const char *name, const Variable **result,
                                ThArray *array, ThError *error) {
    if (!(*result = store_find(&session->results, name)))
        return th_fail(error, "no graph has had the output \"%s\"", name);
    *array = (ThArray){NULL, th_dtype_is_float((*result)->dtype) ? TH_F32 : (*result)->dtype,
                       (*result)->shape};
    return TH_OK;
}

/* Into zeroed memory. */
static ThStatus read_result(const Session *session, const Variable *result, const ThArray *to,
                            ThError *error) {
    if (session->setup.rehearsal)
        return TH_OK;
    return variable_read(&session->model->device, result, to->dtype, to->data, error);
}

static ThStatus fetch(ThSession *handle, const char *name, ThArray *array, ThError *error) {
    Session *session = (Session *)handle;
    const Variable *result;
    TH_TRY(describe_result(session, name, &result, array, error));
    memory_free(session->fetched);
    if (!(array->data = session->fetched = NEW(char, th_array_bytes(array))))
        return th_out_of_memory(error);
    return read_result(session, result, array, error);
}

static void *keep_array(ThSession *handle, const char *name, ThDtype dtype, ThShape shape,
                        ThError *error) {
    Session *session = (Session *)handle;
    Batch *kept = session->setup.kept ? session->setup.kept : &session->kept;
    return th_batch_add(&kept->handle, name, dtype, shape, error);
}

static ThStatus keep(ThSession *handle, const char *name, ThError *error) {
    Session *session = (Session *)handle;
    const Variable *result;
    ThArray array;
    TH_TRY(describe_result(session, name, &result, &array, error));
    array.data = keep_array(handle, name, array.dtype, array.shape, error);
    return array.data ? read_result(session, result, &array, error) : TH_FAILED;
}

static ThStatus output_path(const Session *session, const char *file_name, Path *path,
                            ThError *error) {
    if (!session->setup.output)
        return th_fail(error, "only `predict` can write a file such as \"%s\"", file_name);
    if (strchr(file_name, '/'))
        return th_fail(error, "\"%s\" is not the name of a file in the output folder", file_name);
    *path = path_format("%s/%s", session->setup.output, file_name);
    return folder_make(session->setup.output, error);
}

static void announce(const Path *path) {
    message_end_progress();
    puts(path->text);
}

static ThStatus write_array(ThSession *handle, const char *file_name, const ThArray *array,
                            ThError *error) {
    Path path;
    TH_TRY(output_path((Session *)handle, file_name, &path, error));
    TH_TRY(npy_write(path.text, array, error));
    announce(&path);
    return TH_OK;
}

static ThStatus write_text(ThSession *handle, const char *file_name, const char *text,
                           ThError *error) {
    Path path;
    TH_TRY(output_path((Session *)handle, file_name, &path, error));
    TH_TRY(file_write(path.text, text, (int64_t)strlen(text), error));
    announce(&path);
    return TH_OK;
}

static ThStatus write_clip(ThSession *handle, const char *file_name, const ThArray *frames,
                           double frames_per_second, ThError *error) {
    Session *session = (Session *)handle;
    Path path;
    TH_TRY(output_path(session, file_name, &path, error));
    TH_TRY(clip_write(session->model->host, path.text, frames, frames_per_second, error));
    announce(&path);
    return TH_OK;
}

static ThStatus write_kept(const Session *session, ThError *error) {
    Path path;
    TH_TRY(output_path(session, "prediction.safetensors", &path, error));
    TH_TRY(safetensors_write_batch(path.text, &session->kept.handle, error));
    announce(&path);
    return TH_OK;
}

static ThStatus open_samples(ThSession *handle, const char *path, int64_t *count, ThError *error) {
    Session *session = (Session *)handle;
    if (!session->setup.output && !session->setup.rehearsal) /* it would change the run's config */
        return th_fail(error, "only `predict` can open %s; here the batch is the input", path);
    samples_close(&session->samples);
    TH_TRY(samples_open(&session->samples, session->model->host, path, error));
    *count = session->samples.count;
    return TH_OK;
}

static ThStatus read_samples(ThSession *handle, int64_t first, int64_t count, ThError *error) {
    Session *session = (Session *)handle;
    if (session->graph.handle.api)
        return th_fail(error, "th_read_samples was called between th_begin and th_run");
    batch_clear(&session->read);
    return samples_read(&session->samples, first, count, &session->read, error);
}

static ThBatch *new_batch(ThSession *handle) {
    Session *session = (Session *)handle;
    batch_clear(&session->read);
    return &session->read.handle;
}

static int64_t sample_origin(ThSession *handle, int64_t index) {
    return samples_origin(&((Session *)handle)->samples, index);
}

static const char *sample_fact(ThSession *handle, const char *name) {
    const Session *session = (Session *)handle;
    const json_t *facts = session->samples.facts;
    return json_string_value(json_object_get(facts ? facts : session->model->host->facts, name));
}

static void log_item(ThSession *handle, const char *name, const char *text, const ThArray *frames,
                     double frames_per_second) {
    const SessionSetup *setup = &((Session *)handle)->setup;
    if (setup->log)
        setup->log(setup->context, name, text, frames, frames_per_second);
}

static void release_results(Store *store) {
    for (int64_t i = 0; i < store->variables.count; i++)
        device_release(store->device, store->variables.items[i]->data);
    store_free(store);
}

ThStatus session_read_options(Model *model, void **options, ThError *error) {
    Host *host = model->host;
    const ThOptionTable *table = &model->instance.plugin->model.predict_options;
    if (!(*options = pool_allocate(&host->pool, 1, table->struct_size)))
        return th_out_of_memory(error);
    return options_bind(&host->config, "predict", table, *options, &host->pool, error);
}

static Session *session_new(Model *model, SessionSetup setup) {
    Session *session = NEW(Session, 1);
    if (session)
        *session =
            (Session){.handle = {sizeof(ThSession), setup.arguments, setup.argument_count,
                                 setup.batch != NULL, begin, run, fetch, keep, write_clip,
                                 write_array, open_samples, read_samples, sample_origin,
                                 sample_fact, write_text, batch, log_item, keep_array, new_batch},
                      .model = model,
                      .setup = setup,
                      .results = store_new(&model->device),
                      .fresh = store_new(&model->device),
                      .read = batch_new(),
                      .kept = batch_new()};
    return session;
}

void session_close(Session *session) {
    if (!session)
        return;
    graph_free(&session->graph);
    release_results(&session->results);
    release_results(&session->fresh);
    samples_close(&session->samples);
    batch_clear(&session->read);
    batch_clear(&session->kept);
    memory_free(session->fetched);
    memory_free(session);
}

ThStatus session_predict(Model *model, const void *options, SessionSetup setup, ThError *error) {
    const Plugin *plugin = model->instance.plugin;
    __typeof__(plugin->model.predict) call =
        setup.log ? plugin->model.preview : plugin->model.predict;
    if (!call)
        return th_refuse(error, "the model %s has no predict function", plugin->name);
    Session *session = session_new(model, setup);
    if (!session)
        return th_out_of_memory(error);
    ThStatus status = th_within(
        plugin->name, call(model->instance.self, options, &session->handle, error), error);
    if (status == TH_OK && session->kept.fields.count && !setup.rehearsal)
        status = write_kept(session, error);
    session_close(session);
    return status;
}

ThStatus session_open_for_scoring(Session **session, Model *model, ThError *error) {
    if (!(*session = session_new(model, (SessionSetup){0})))
        return th_out_of_memory(error);
    (*session)->handle.has_batch = true;
    return session_read_options(model, &(*session)->scoring_options, error);
}

ThStatus session_score(Session *session, const Batch *scored, ThScorecard *card, ThError *error) {
    const Instance *model = &session->model->instance;
    TH_TRY(publish_outputs(session, error));
    batch_clear(&session->read); /* one that the last call made would hide `scored` */
    session->setup.batch = scored;
    ThStatus status = model->plugin->model.score(model->self, session->scoring_options,
                                                 &session->handle, card, error);
    session->setup.batch = NULL;
    return th_within(model->plugin->name, status, error);
}
