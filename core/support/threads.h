/* Short-lived threads, for work that comes once. */
#ifndef CORE_SUPPORT_THREADS_H
#define CORE_SUPPORT_THREADS_H

#include <stdint.h>

/* Calls `work` on up to so many threads at once, this one among them, and waits for all. Each call
 * must take work until none is left, so threads that cannot be started only cost time. */
void threads_share(int64_t threads, void *(*work)(void *), void *argument);

#endif
