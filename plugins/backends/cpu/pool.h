/* Threads that share the numbered tasks of one job at a time. Which thread runs a task is left to
 * chance, so no result may depend on it. */
#ifndef CPU_POOL_H
#define CPU_POOL_H

#include <trainhost/base.h>

typedef struct Pool Pool;

/* `thread` counts from 0, the caller, and is for choosing scratch memory. */
typedef void Task(const void *job, int64_t task, int64_t thread);

/* `threads` includes the caller. `pool_stop` is due even after a failure. */
ThStatus pool_start(Pool **pool, int64_t threads, ThError *error);
void pool_stop(Pool *pool);

/* Returns when all tasks are done. With no pool, the caller runs them in order. */
void pool_run(Pool *pool, int64_t tasks, Task *task, const void *job);

#endif
