#include "data/loader.h"

/* A loader's nth micro-batch uses slot n mod depth. A failure waits here for its turn, as a batch
 * does. */
struct LoaderSlot {
    bool is_ready;
    Batch batch;
    ThStatus status;
    ThError error;
};

static int64_t number_of(const Loader *loader, int64_t index) {
    return loader->settings.first + index * (loader->settings.skipped + 1);
}

static void *work(void *context) {
    Loader *loader = context;
    /* So that taking a batch, which wakes this thread, does not hand it the taker's core. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&loader->lock);
    while (!loader->is_stopping && number_of(loader, loader->next_to_read) < loader->settings.end) {
        if (loader->next_to_read >= loader->next_to_take + loader->settings.depth) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        int64_t index = loader->next_to_read++;
        struct LoaderSlot *slot = &loader->slots[index % loader->settings.depth];
        pthread_mutex_unlock(&loader->lock);
        slot->batch = batch_new();
        slot->status =
            source_read(loader->source, number_of(loader, index), &slot->batch, &slot->error);
        pthread_mutex_lock(&loader->lock);
        slot->is_ready = true;
        pthread_cond_broadcast(&loader->changed);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

ThStatus loader_start(Loader *loader, Source *source, LoaderSettings settings, ThError *error) {
    *loader = (Loader){.source = source,
                       .settings = settings,
                       .slots = NEW(struct LoaderSlot, settings.depth),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    for (int64_t i = 0; i < settings.threads; i++) {
        if (!loader->slots || !LIST_PUSH(loader->workers, (pthread_t){0}))
            return th_out_of_memory(error);
        int failure = pthread_create(&loader->workers.items[i], NULL, work, loader);
        if (failure) {
            loader->workers.count--;
            return th_fail(error, "cannot start a loader thread: %s", strerror(failure));
        }
    }
    return TH_OK;
}

void loader_stop(Loader *loader) {
    if (!loader->source)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->is_stopping = true;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    for (int64_t i = 0; i < loader->workers.count; i++)
        pthread_join(loader->workers.items[i], NULL);
    for (int64_t i = 0; loader->slots && i < loader->settings.depth; i++)
        batch_clear(&loader->slots[i].batch);
    LIST_FREE(loader->workers);
    memory_free(loader->slots);
    *loader = (Loader){0};
}

ThStatus loader_take(Loader *loader, Batch *batch, ThError *error) {
    batch_clear(batch);
    *batch = batch_new();
    if (!loader->workers.count)
        return source_read(loader->source, number_of(loader, loader->next_to_take++), batch, error);
    pthread_mutex_lock(&loader->lock);
    struct LoaderSlot *slot = &loader->slots[loader->next_to_take % loader->settings.depth];
    while (!slot->is_ready)
        pthread_cond_wait(&loader->changed, &loader->lock);
    ThStatus status = slot->status;
    *batch = slot->batch;
    if (status != TH_OK)
        *error = slot->error;
    *slot = (struct LoaderSlot){0};
    loader->next_to_take++;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    return status;
}
