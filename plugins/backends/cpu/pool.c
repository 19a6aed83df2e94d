#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    CACHE_LINE = 64,
    SPINS_PER_YIELD = 512,
    SPINS_BEFORE_SLEEP = 8 * SPINS_PER_YIELD, /* about 0.1 ms: longer than the gap between ops */
};

/* A thread starts on its own run of tasks and then helps the others with theirs. It thus tends to
 * meet the same rows in one op after another, and finds them in its cache. */
typedef struct Worker {
    alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
    Pool *pool;
    pthread_t thread;
} Worker;

struct Pool {
    _Atomic uint64_t epoch; /* odd while a job may be joined */
    _Atomic int64_t joined, sleepers;
    atomic_bool stopping;
    Task *task;
    const void *job;
    int64_t threads;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    Worker workers[];
};

/* Yields now and then, since the thread that is awaited may need this core. */
static void spin(int64_t turn) {
    if (turn % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void run_tasks(Pool *pool, int64_t thread) {
    for (int64_t i = 0; i < pool->threads; i++) {
        Worker *owner = &pool->workers[(thread + i) % pool->threads];
        for (int64_t task; owner->next < owner->end && (task = owner->next++) < owner->end;)
            pool->task(pool->job, task, thread);
    }
}

static uint64_t await_change(Pool *pool, uint64_t seen) {
    for (int64_t turn = 1; turn < SPINS_BEFORE_SLEEP && pool->epoch == seen; turn++)
        spin(turn);
    if (pool->epoch == seen) {
        pthread_mutex_lock(&pool->mutex);
        pool->sleepers++;
        while (pool->epoch == seen)
            pthread_cond_wait(&pool->changed, &pool->mutex);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->mutex);
    }
    return pool->epoch;
}

static void announce(Pool *pool) {
    pool->epoch++;
    if (pool->sleepers) {
        pthread_mutex_lock(&pool->mutex);
        pthread_cond_broadcast(&pool->changed);
        pthread_mutex_unlock(&pool->mutex);
    }
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    for (uint64_t epoch = 0; !pool->stopping;) {
        epoch = await_change(pool, epoch);
        if (epoch % 2 == 0 || pool->stopping)
            continue;
        pool->joined++;
        if (pool->epoch == epoch) /* otherwise the job ended first, and its memory is gone */
            run_tasks(pool, worker - pool->workers);
        pool->joined--;
    }
    return NULL;
}

void pool_run(Pool *pool, int64_t tasks, Task *task, const void *job) {
    if (!pool || pool->threads == 1 || tasks <= 1) {
        for (int64_t i = 0; i < tasks; i++)
            task(job, i, 0);
        return;
    }
    pool->task = task;
    pool->job = job;
    for (int64_t i = 0; i < pool->threads; i++) {
        int64_t first = th_ceil_div(tasks * i, pool->threads);
        atomic_store_explicit(&pool->workers[i].next, first, memory_order_relaxed);
        pool->workers[i].end = th_ceil_div(tasks * (i + 1), pool->threads);
    }
    announce(pool);
    run_tasks(pool, 0);
    pool->epoch++; /* a thread that has not woken by now is not waited for */
    for (int64_t turn = 1; pool->joined; turn++)
        spin(turn);
}

ThStatus pool_start(Pool **started, int64_t threads, ThError *error) {
    Pool *pool = aligned_alloc(CACHE_LINE, sizeof(Pool) + (size_t)threads * sizeof(Worker));
    if (!(*started = pool))
        return th_out_of_memory(error);
    *pool = (Pool){
        .threads = 1, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    for (; pool->threads < threads; pool->threads++) {
        Worker *worker = &pool->workers[pool->threads];
        worker->pool = pool;
        int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return th_fail(error, "cannot start %lld threads: %s", (long long)threads,
                           strerror(failure));
    }
    return TH_OK;
}

void pool_stop(Pool *pool) {
    if (!pool)
        return;
    pool->stopping = true;
    announce(pool);
    for (int64_t i = 1; i < pool->threads; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}
