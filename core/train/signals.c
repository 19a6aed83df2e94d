#include "train/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_int received;

static void note(int number) {
    int none = 0;
    atomic_compare_exchange_strong(&received, &none, number);
}

void signals_catch(void) {
    struct sigaction noting = {.sa_handler = note, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGTERM, &noting, NULL);
    sigaction(SIGUSR1, &noting, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &noting, NULL);
    noting.sa_flags |= SA_RESETHAND;
    sigaction(SIGINT, &noting, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signal_received(void) {
    return received;
}
