#include "train/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <trainhost/base.h>
#include <unistd.h>

static atomic_int received;

static void note(int number) {
    int none = 0;
    atomic_compare_exchange_strong(&received, &none, number);
}

static void *listen_forever(void *unused) {
    while (true)
        pause();
    return unused;
}

/* A handler runs on the stack of the thread that it interrupts, and a library's generated kernel
 * may have pointed that at a buffer of its own. So one idle thread takes every signal, and this one
 * and all that it starts block them. */
static void hand_over_to_listener(const sigset_t *signals) {
    pthread_t listener;
    if (pthread_create(&listener, NULL, listen_forever, NULL) != 0)
        return; /* they must still be heard */
    pthread_detach(listener);
    pthread_sigmask(SIG_BLOCK, signals, NULL);
}

static void catch_once(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGUSR1, SIGHUP};
    sigset_t caught;
    sigemptyset(&caught);
    for (int64_t i = 0; i < TH_COUNT(numbers); i++) {
        struct sigaction noting = {.sa_handler = note, .sa_flags = SA_RESTART}, before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] == SIGHUP && before.sa_handler == SIG_IGN) /* as under nohup */
            continue;
        if (numbers[i] == SIGINT)
            noting.sa_flags |= SA_RESETHAND;
        sigaction(numbers[i], &noting, NULL);
        sigaddset(&caught, numbers[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    hand_over_to_listener(&caught);
}

void signals_catch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_once);
}

int signal_received(void) {
    return received;
}
