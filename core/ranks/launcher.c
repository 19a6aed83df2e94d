#include "ranks/launcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ranks/place.h"
#include "ranks/spawning.h"
#include "ranks/tether.h"
#include "support/message.h"

enum { SECONDS_TO_END = 5 }; /* for the other ranks once one has failed, and then for mpirun */

typedef struct Launch {
    int64_t ranks, tied_count, reported_count;
    Tether tethers[MOST_LAUNCHED_RANKS]; /* a socket is -1 once its rank has ended */
    bool has_reported[MOST_LAUNCHED_RANKS];
    Brood brood;
    int listener, signals;
    int news; /* an epoll of the tethers, which tells in what order the ranks spoke or ended */
    int passed_signal;
    bool has_children;
    double deadline; /* infinite until the job is over */
    ThStatus status;
    ThError *error;
} Launch;

ThStatus launcher_is_needed(int64_t ranks, bool *is_needed, ThError *error) {
    Place place;
    TH_TRY(place_find(&place, error));
    *is_needed = ranks != place.size;
    if (*is_needed && place.size > 1)
        return th_refuse(
            error, "--ranks is %lld, but a launcher has started %lld ranks already; leave it out",
            (long long)ranks, (long long)place.size);
    return TH_OK;
}

static void signal_ranks(const Launch *launch, int number) {
    for (int64_t i = 0; i < launch->tied_count; i++)
        if (launch->tethers[i].socket >= 0)
            kill(launch->tethers[i].process, number);
}

/* The first failure is the job's. */
static void settle(Launch *launch, ThStatus status, const char *cause) {
    if (launch->status != TH_OK)
        return;
    launch->status = status;
    launch->deadline = clock_seconds() + SECONDS_TO_END;
    th_set_error(launch->error, "%s", cause);
}

static void kill_ranks(Launch *launch) {
    signal_ranks(launch, SIGKILL);
    if (launch->listener >= 0) /* one that has yet to tie itself gives up */
        close(launch->listener);
    launch->listener = -1;
}

static void end_by_signal(Launch *launch) {
    settle(launch, 128 + launch->passed_signal,
           path_format("%s: the ranks were ended", strsignal(launch->passed_signal)).text);
    kill_ranks(launch);
}

/* ---- Events ---- */

/* A rank that ends a late one reports first, but that may be heard second. */
static bool has_unheard_failure(const Launch *launch) {
    ThStatus status;
    for (int64_t i = 0; i < launch->tied_count; i++)
        if (recv(launch->tethers[i].socket, &status, sizeof status, MSG_PEEK | MSG_DONTWAIT) ==
                sizeof status &&
            status != TH_OK)
            return true;
    return false;
}

static void hear_rank(Launch *launch, int64_t index) {
    Tether *tether = &launch->tethers[index];
    ThStatus status;
    ThError crash;
    if (tether_receive(tether, &status, &crash)) {
        launch->reported_count += !launch->has_reported[index];
        launch->has_reported[index] = true;
        if (status != TH_OK)
            settle(launch, status, "");
        if (crash.message[0]) { /* the cause of whatever the others have reported */
            launch->status = status;
            th_set_error(launch->error, "rank %lld: %s", (long long)tether->rank, crash.message);
        }
        return;
    }
    close(tether->socket);
    tether->socket = -1;
    if (launch->has_reported[index] || launch->status != TH_OK || has_unheard_failure(launch))
        return; /* the rest have their deadline */
    if (launch->passed_signal)
        end_by_signal(launch);
    settle(launch, TH_FAILED,
           path_format(
               "rank %lld is gone (process %d): it was killed, or it crashed; the job is ended",
               (long long)tether->rank, tether->process)
               .text);
    kill_ranks(launch);
}

/* Orphans of mpirun come to this process too, so none is left when there is nothing to reap. */
static void reap(Launch *launch) {
    int outcome;
    pid_t child;
    while ((child = waitpid(-1, &outcome, WNOHANG)) > 0) {
        for (int64_t i = 0; i < launch->brood.children.count; i++)
            if (launch->brood.children.items[i] == child)
                launch->brood.children.items[i] = 0;
        if (outcome != 0)
            launch->deadline = fmin(launch->deadline, clock_seconds() + SECONDS_TO_END);
    }
    launch->has_children = child == 0;
}

static void take_signal(Launch *launch) {
    struct signalfd_siginfo info;
    if (read(launch->signals, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    if (number == SIGCHLD) {
        reap(launch);
    } else if (number == SIGTSTP) {
        signal_ranks(launch, SIGSTOP);
        raise(SIGSTOP);
        signal_ranks(launch, SIGCONT);
    } else {
        launch->passed_signal = number;
        signal_ranks(launch, number);
        if (launch->tied_count < launch->ranks) /* there is nothing to save yet */
            end_by_signal(launch);
    }
}

/* First the ranks; if that does not end mpirun, then it as well. False if nothing was left. */
static bool end_stragglers(Launch *launch) {
    bool has_found_any = launch->listener >= 0;
    for (int64_t i = 0; launch->listener < 0 && i < launch->brood.children.count; i++)
        if (launch->brood.children.items[i])
            has_found_any |= kill(launch->brood.children.items[i], SIGKILL) == 0;
    kill_ranks(launch);
    launch->deadline = clock_seconds() + SECONDS_TO_END;
    return has_found_any;
}

static void tie_rank(Launch *launch) {
    Tether *tether = &launch->tethers[launch->tied_count];
    struct epoll_event event = {EPOLLIN, {.u64 = (uint64_t)launch->tied_count}};
    if (!tether_accept(launch->listener, tether))
        return;
    launch->tied_count++;
    if (epoll_ctl(launch->news, EPOLL_CTL_ADD, tether->socket, &event) != 0) {
        settle(launch, TH_FAILED, path_format("cannot watch the ranks: %s", strerror(errno)).text);
        kill_ranks(launch);
    }
}

static void supervise(Launch *launch) {
    for (int heard = 1; launch->has_children || heard > 0;) {
        struct pollfd events[] = {
            {launch->signals, POLLIN}, {launch->listener, POLLIN}, {launch->news, POLLIN}};
        struct epoll_event news[MOST_LAUNCHED_RANKS];
        poll(events, TH_COUNT(events), launch->has_children ? 1000 : 0);
        heard = epoll_wait(launch->news, news, MOST_LAUNCHED_RANKS, 0);
        for (int i = 0; i < heard; i++)
            hear_rank(launch, (int64_t)news[i].data.u64);
        if (events[1].revents && launch->listener >= 0 && launch->tied_count < launch->ranks)
            tie_rank(launch);
        if (events[0].revents)
            take_signal(launch);
        if (clock_seconds() >= launch->deadline && !end_stragglers(launch))
            return;
    }
}

/* ---- From start to end ---- */

static ThStatus catch_signals(Launch *launch, ThError *error) {
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGUSR1, SIGTSTP};
    struct sigaction hangup;
    sigset_t set;
    sigemptyset(&set);
    for (int64_t i = 0; i < TH_COUNT(numbers); i++)
        sigaddset(&set, numbers[i]);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&set, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    launch->signals = signalfd(-1, &set, SFD_CLOEXEC);
    return launch->signals < 0 ? th_fail(error, "cannot catch signals: %s", strerror(errno))
                               : TH_OK;
}

static void show_output(int file) {
    char text[4096];
    ssize_t length;
    for (off_t at = 0; (length = pread(file, text, sizeof text, at)) > 0; at += length)
        fwrite(text, 1, (size_t)length, stderr);
}

static ThStatus spawn_and_supervise(Launch *launch, Host *host, char **words) {
    ThError error;
    ThStatus status = brood_spawn(&launch->brood, host, launch->ranks, words, &error);
    if (status != TH_OK) {
        settle(launch, status, error.message);
        kill_ranks(launch);
    }
    launch->has_children = launch->brood.children.count > 0;
    supervise(launch);
    if (launch->status == TH_OK && launch->reported_count < launch->ranks) {
        show_output(launch->brood.output);
        settle(launch, TH_FAILED,
               "not all ranks could be started; if MPI is at fault, set the variable "
               "TRAINHOST_COMMUNICATOR to tcp");
    }
    brood_free(&launch->brood);
    return launch->status;
}

ThStatus launch_ranks(Host *host, int64_t ranks, char **words, ThError *error) {
    Launch launch = {.ranks = ranks, .deadline = INFINITY, .error = error};
    host->services.rank_count = ranks; /* this process is none of them, and joins no team */
    TH_TRY(catch_signals(&launch, error));
    TH_TRY(tether_listen(&launch.listener, error));
    if ((launch.news = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return th_fail(error, "cannot watch the ranks: %s", strerror(errno));
    return spawn_and_supervise(&launch, host, words);
}
