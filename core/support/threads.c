#include "support/threads.h"

#include <pthread.h>

enum { MOST_HELPERS = 255 };

void threads_share(int64_t threads, void *(*work)(void *), void *argument) {
    pthread_t helpers[MOST_HELPERS];
    int64_t started = 0;
    while (started < threads - 1 && started < MOST_HELPERS &&
           !pthread_create(&helpers[started], NULL, work, argument))
        started++;
    work(argument);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
