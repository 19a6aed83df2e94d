/* The ranks go through the dataset in rounds of one sample each, and meet before every round. So
 * all stop together, and none waits for longer than one sample takes. */
#include "prepare/preparation.h"

#include <trainhost/random.h>

#include "checkpoint/lock.h"
#include "prepare/shelf.h"
#include "support/message.h"
#include "support/progress.h"
#include "train/signals.h"

enum { SAMPLE_NONE, SAMPLE_BAD, SAMPLE_FOUND, SAMPLE_MADE, OUTCOMES };

/* What a rank tells the others of a round. */
typedef struct Turn {
    SampleName name;
    int64_t outcome, signal;
} Turn;

typedef struct Preparation {
    ThPreparation handle; /* first, so that a ThPreparation * is a Preparation * */
    Host *host;
    Team *team;
    const char *folder;
    double most_bad_share;
    Instance dataset, model;
    Lock lock;

    int64_t count, first; /* of the samples; that of rank 0 in this round */
    Turn turn, *turns;
    Batch sample, tensors;
    json_t *line, *files;

    int64_t totals[OUTCOMES];
    int signal;
    LIST(Shelved) shelved; /* on rank 0 */
    Pool pool;
    ProgressBar bar;
} Preparation;

/* ---- One sample ---- */

static ThDtype stored_dtype(const Preparation *job) {
    return job->host->frozen_dtype ? job->host->frozen_dtype : TH_F32;
}

static ThStatus set_key(Preparation *job, const char *key, json_t *value, ThError *error) {
    if (job->handle.sample)
        return json_object_set_new(job->line, key, value) == 0
                   ? TH_OK
                   : th_fail(error, "\"%s\" is not UTF-8 text, or memory ran out", key);
    json_decref(value);
    return th_fail(error, "\"%s\" was given while no sample is under way", key);
}

static ThStatus note_text(ThPreparation *handle, const char *key, const char *text,
                          ThError *error) {
    return set_key((Preparation *)handle, key, json_string(text), error);
}

static ThStatus note_shape(ThPreparation *handle, const char *key, ThShape shape, ThError *error) {
    return set_key((Preparation *)handle, key, json_loads(th_shape_text(&shape).text, 0, NULL),
                   error);
}

static ThStatus put_tensors(Preparation *job, const char *file, ThError *error) {
    ThStatus status = shelf_put_tensors(job->folder, file, &job->tensors, stored_dtype(job), error);
    batch_clear(&job->tensors);
    return status;
}

static ThStatus store(ThPreparation *handle, const char *key, const char *folder, ThError *error) {
    Preparation *job = (Preparation *)handle;
    Path file = shelf_file(folder, job->turn.name, ".pt");
    TH_TRY(note_text(handle, key, file.text, error));
    if (json_array_append_new(job->files, json_string(file.text)) != 0)
        return th_out_of_memory(error);
    return put_tensors(job, file.text, error);
}

static ThStatus store_shared(ThPreparation *handle, const char *file_name, ThError *error) {
    Preparation *job = (Preparation *)handle;
    if (job->team->rank == 0)
        return put_tensors(job, file_name, error);
    batch_clear(&job->tensors);
    return TH_OK;
}

static ThStatus read_turn(Preparation *job, ThError *error) {
    uint64_t seed = job->host->services.seed;
    ThSampleRequest request = {sizeof request, job->first + job->team->rank, seed};
    job->turn = (Turn){0};
    batch_clear(&job->sample);
    if (request.index >= job->count)
        return TH_OK;
    ThStatus status =
        job->dataset.plugin->dataset.read(job->dataset.self, &request, &job->sample.handle, error);
    if (status == TH_BAD_INPUT) {
        message_of_rank(TH_WARNING, "%s; it is left out", error->message);
        job->turn.outcome = SAMPLE_BAD;
        return TH_OK;
    }
    TH_TRY(status);
    SampleName content = shelf_name(&job->sample, seed);
    Path recipe = path_format("%s %s", th_dtype_name(stored_dtype(job)),
                              job->handle.recipe ? job->handle.recipe : "");
    job->handle.key = content.low; /* the same wherever the encoders lie */
    job->turn.name = (SampleName){th_random_named(content.high, recipe.text), content.low};
    job->turn.outcome = shelf_has(job->folder, job->turn.name) ? SAMPLE_FOUND : SAMPLE_MADE;
    return TH_OK;
}

/* ---- Rounds ---- */

static ThStatus shelve(Preparation *job, SampleName name, int64_t index, ThError *error) {
    Shelved sample = {name};
    if (job->dataset.plugin->dataset.locate) {
        ThLocation at = job->dataset.plugin->dataset.locate(job->dataset.self, index);
        sample.source = at.member ? pool_format(&job->pool, "%s/%s", at.path, at.member) : at.path;
    }
    return LIST_PUSH(job->shelved, sample) ? TH_OK : th_out_of_memory(error);
}

/* Of the ranks that have read the same content, the first prepares it. */
static void drop_repeats(Turn *turns, int64_t count) {
    for (int64_t rank = 0; rank < count; rank++)
        for (int64_t earlier = 0; turns[rank].outcome == SAMPLE_MADE && earlier < rank; earlier++)
            if (!memcmp(&turns[earlier].name, &turns[rank].name, sizeof(SampleName)))
                turns[rank].outcome = SAMPLE_FOUND;
}

static ThStatus begin_round(Preparation *job, ThError *error) {
    Team *team = job->team;
    TH_TRY(read_turn(job, error));
    job->turn.signal = signal_received();
    team_note(team, job->first, "preparing");
    TH_TRY(team_gather(team, &job->turn, job->turns, sizeof(Turn), error));
    progress_bar_show(&job->bar, job->first, job->count, "samples", job->totals[SAMPLE_BAD]);
    for (int64_t rank = 0; rank < team->size && !job->signal; rank++)
        job->signal = (int)job->turns[rank].signal;
    if (job->signal)
        return TH_OK;
    drop_repeats(job->turns, team->size);
    for (int64_t rank = 0; rank < team->size; rank++) {
        job->totals[job->turns[rank].outcome]++;
        if (team->rank == 0 && job->turns[rank].outcome >= SAMPLE_FOUND)
            TH_TRY(shelve(job, job->turns[rank].name, job->first + rank, error));
    }
    job->first += team->size;
    if ((double)job->totals[SAMPLE_BAD] > job->most_bad_share * (double)job->count)
        return th_refuse(error,
                         "%lld of %lld samples are bad, more than train.max_bad_share allows",
                         (long long)job->totals[SAMPLE_BAD], (long long)job->count);
    return TH_OK;
}

static ThStatus next(ThPreparation *handle, ThError *error) {
    Preparation *job = (Preparation *)handle;
    if (handle->sample)
        TH_TRY(shelf_put_note(job->folder, job->turn.name, job->line, job->files, error));
    handle->sample = NULL;
    json_object_clear(job->line);
    json_array_clear(job->files);
    while (!handle->sample && job->first < job->count && !job->signal) {
        TH_TRY(begin_round(job, error));
        if (!job->signal && job->turns[job->team->rank].outcome == SAMPLE_MADE)
            handle->sample = &job->sample.handle;
    }
    return TH_OK;
}

/* ---- The whole ---- */

static ThStatus start_plugins(Preparation *job, ThError *error) {
    job->host->services.purpose = TH_FOR_PREDICTION;
    TH_TRY(instance_start_section(&job->dataset, job->host, TH_KIND_DATASET, NULL, error));
    if ((job->count = job->dataset.plugin->dataset.count(job->dataset.self)) < 1)
        return th_refuse(error, "dataset: it holds no sample");
    TH_TRY(instance_start_section(&job->model, job->host, TH_KIND_MODEL, NULL, error));
    if (!job->model.plugin->model.prepare)
        return th_refuse(error,
                         "the model %s has nothing to prepare: it trains on the dataset as it is",
                         job->model.plugin->name);
    return shelf_check(job->folder, error);
}

static ThStatus claim_folder(Preparation *job, ThError *error) {
    if (job->team->rank != 0)
        return TH_OK;
    TH_TRY(shelf_make(job->folder, error));
    TH_TRY(lock_take(&job->lock, job->folder, error));
    return lock_sign(&job->lock, job->folder, error);
}

static ThStatus finish(Preparation *job, ThError *error) {
    const int64_t *totals = job->totals;
    if (job->signal) {
        th_set_error(error, "%s: stopped after %lld of %lld samples; the same command goes on",
                     strsignal(job->signal), (long long)job->first, (long long)job->count);
        return 128 + job->signal;
    }
    if (job->first < job->count || job->handle.sample)
        return th_fail(error, "the model %s left off before the last sample",
                       job->model.plugin->name);
    TH_TRY(team_combine(job->team, TH_COMBINE_SUM, NULL, 0, error));
    progress_bar_show(&job->bar, job->count, job->count, "samples", totals[SAMPLE_BAD]);
    if (job->team->rank != 0)
        return TH_OK;
    TH_TRY(shelf_write_index(job->folder, job->shelved.items, job->shelved.count, error));
    message(TH_INFO, "%lld samples prepared, %lld found ready, %lld left out",
            (long long)totals[SAMPLE_MADE], (long long)totals[SAMPLE_FOUND],
            (long long)totals[SAMPLE_BAD]);
    puts(shelf_index_path(job->folder).text);
    return TH_OK;
}

static ThStatus run(Preparation *job, ThError *error) {
    if (!job->turns || !job->line || !job->files)
        return th_out_of_memory(error);
    TH_TRY(team_agree(job->team, start_plugins(job, error), error));
    TH_TRY(team_agree(job->team, claim_folder(job, error), error));
    const Plugin *model = job->model.plugin;
    TH_TRY(
        th_within(model->name, model->model.prepare(job->model.self, &job->handle, error), error));
    return finish(job, error);
}

ThStatus prepare_dataset(Host *host, Team *team, const char *folder, double most_bad_share,
                         ThError *error) {
    Preparation job = {{sizeof(ThPreparation), .next = next, .tensors = &job.tensors.handle, store,
                        store_shared, note_text, note_shape},
                       host,
                       team,
                       folder,
                       most_bad_share,
                       .turns = NEW(Turn, team->size),
                       .sample = batch_new(),
                       .tensors = batch_new(),
                       .line = json_object(),
                       .files = json_array()};
    ThStatus status = run(&job, error);
    lock_release(&job.lock);
    LIST_FREE(job.shelved);
    pool_free(&job.pool);
    json_decref(job.files);
    json_decref(job.line);
    batch_clear(&job.tensors);
    batch_clear(&job.sample);
    memory_free(job.turns);
    instance_stop(&job.model);
    instance_stop(&job.dataset);
    return status;
}
