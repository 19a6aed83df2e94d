/* Every thread of the program starts here, those of plugins and their libraries too: only a thread
 * itself can ask for the spare stack on which its overflow is reported. A thread also remembers
 * the plugin that started it, which a library's worker has nowhere on its stack. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/crashes.h"

typedef struct Errand {
    void *(*work)(void *);
    void *argument;
    const Suspect *employer;
} Errand;

static void *begin(void *given) {
    Errand errand = *(Errand *)given;
    free(given);
    suspect_employ(errand.employer);
    crashes_guard_thread();
    return errand.work(errand.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                   void *argument) {
    __typeof__(&pthread_create) create;
    void *symbol = dlsym(RTLD_NEXT, "pthread_create");
    memcpy(&create, &symbol, sizeof create);
    if (!crashes_are_caught())
        return create(thread, attributes, work, argument);
    Errand *errand = malloc(sizeof *errand);
    if (!errand)
        return EAGAIN;
    *errand = (Errand){work, argument, suspect_of_thread()};
    int failure = create(thread, attributes, begin, errand);
    if (failure)
        free(errand);
    return failure;
}
