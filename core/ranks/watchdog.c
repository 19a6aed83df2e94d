#include "ranks/watchdog.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "ranks/tether.h"
#include "support/message.h"

enum { MOST_NAMED = 4, SECONDS_TO_ABANDON = 10 };

/* A rank is late if its pulse does not beat during this last part of the wait. */
static double listening_seconds(const Watchdog *dog) {
    return fmin(dog->timeout / 2, 4);
}

static double tick_seconds(const Watchdog *dog) {
    return listening_seconds(dog) / 8;
}

static void show_pulse(const Watchdog *dog) {
    pulse_write(dog->descriptor, dog->rank, dog->rank_count, &dog->pulse);
}

static Path describe_rank(const Watchdog *dog, int64_t rank, const Pulse *pulse) {
    const Member *member = &dog->roster.members[rank];
    return path_format("(process %lld on %s%s%s)", (long long)member->process, member->host_name,
                       pulse->doing[0] ? "; last seen at " : "", pulse->doing);
}

/* ---- Giving up ---- */

typedef struct Suspect {
    int64_t earlier_beats; /* shortly before the deadline */
    Pulse now;
    bool is_late;
} Suspect;

typedef struct Verdict {
    Path names;
    int64_t late_count, first_late;
    bool is_first_witness; /* no lower rank waits too */
} Verdict;

/* Those that do not wait. If all do, those that have given their device fewer collectives. */
static void find_late_ranks(Watchdog *dog) {
    int64_t most = dog->pulse.collectives;
    bool has_found = false;
    for (int64_t rank = 0; rank < dog->roster.count; rank++) {
        Suspect *suspect = &dog->suspects[rank];
        const Pulse *now = &suspect->now;
        suspect->now = pulse_read(&dog->roster, dog->folder.text, rank);
        suspect->is_late = rank != dog->rank && now->doing[0] && now->blamed < 0 &&
                           now->beats == suspect->earlier_beats;
        has_found |= suspect->is_late;
        most = th_max_int(most, now->collectives);
    }
    for (int64_t rank = 0; rank < dog->roster.count && !has_found; rank++) {
        Suspect *suspect = &dog->suspects[rank];
        suspect->is_late = suspect->now.doing[0] && suspect->now.collectives < most;
    }
}

static Verdict judge(Watchdog *dog) {
    Verdict verdict = {.first_late = -1};
    find_late_ranks(dog);
    verdict.is_first_witness = !dog->suspects[dog->rank].is_late;
    for (int64_t rank = 0; rank < dog->roster.count; rank++) {
        const Suspect *suspect = &dog->suspects[rank];
        if (!suspect->is_late) {
            verdict.is_first_witness &= rank >= dog->rank || !suspect->now.doing[0];
            continue;
        }
        if (verdict.late_count++ == 0)
            verdict.first_late = rank;
        if (verdict.late_count <= MOST_NAMED)
            verdict.names = path_format("%s%srank %lld is late %s", verdict.names.text,
                                        verdict.late_count > 1 ? ", " : "", (long long)rank,
                                        describe_rank(dog, rank, &suspect->now).text);
    }
    if (verdict.late_count > MOST_NAMED)
        verdict.names = path_format("%s, and so are %lld more", verdict.names.text,
                                    (long long)(verdict.late_count - MOST_NAMED));
    return verdict;
}

static ThError word_verdict(const Watchdog *dog, const Verdict *verdict) {
    ThError error = dog->cause;
    if (!error.message[0])
        th_set_error(&error, "%s: rank %lld waited %g s (parallel.timeout) at %s; the job is ended",
                     verdict->late_count ? verdict->names.text
                                         : "a link hangs, or a rank whose status cannot be read",
                     (long long)dog->rank, dog->timeout, dog->pulse.doing);
    return error;
}

/* The rank that some watchdog has given up on, or -1. */
static int64_t blamed_rank(const Watchdog *dog) {
    for (int64_t rank = 0; rank < dog->roster.count; rank++) {
        int64_t blamed = pulse_read(&dog->roster, dog->folder.text, rank).blamed;
        if (blamed >= 0 && blamed < dog->roster.count)
            return blamed;
    }
    return -1;
}

/* Keeps the lock, so that the rank's own thread stands still at its next call. */
_Noreturn static void give_up(Watchdog *dog, const Verdict *verdict) {
    ThError error = word_verdict(dog, verdict);
    if (verdict->is_first_witness || blamed_rank(dog) < 0)
        message_error(&error);
    else
        message_log("%s", error.message);
    dog->pulse.blamed = verdict->first_late;
    show_pulse(dog);
    pulse_flush(dog->descriptor);
    tether_report(dog->status);
    signal(SIGALRM, SIG_DFL);
    alarm(SECONDS_TO_ABANDON);
    for (int64_t i = 0; i < TH_COUNT(dog->links); i++)
        if (dog->links[i] && dog->links[i]->plugin->communicator.abandon)
            dog->links[i]->plugin->communicator.abandon(dog->links[i]->self, dog->status);
    for (int64_t rank = 0; rank < dog->roster.count; rank++)
        if (dog->suspects[rank].is_late && rank != dog->rank)
            pulse_kill(&dog->roster, rank);
    _exit(dog->status);
}

/* ---- The thread ---- */

static void sleep_one_tick(Watchdog *dog) {
    double until = clock_seconds() + tick_seconds(dog);
    struct timespec when = {(time_t)until, (long)(1e9 * fmod(until, 1))};
    pthread_cond_clockwait(&dog->woken, &dog->lock, CLOCK_MONOTONIC, &when);
}

static void count_wait(Watchdog *dog, double seconds) {
    bool was_early = dog->waited < dog->timeout - listening_seconds(dog);
    dog->waited += seconds;
    dog->pulse.beats++;
    show_pulse(dog);
    if (was_early && dog->waited >= dog->timeout - listening_seconds(dog))
        for (int64_t rank = 0; rank < dog->roster.count; rank++)
            dog->suspects[rank].earlier_beats =
                pulse_read(&dog->roster, dog->folder.text, rank).beats;
    if (dog->waited < dog->timeout)
        return;
    /* The others leave it to the first witness for a while, so that it is said once. */
    Verdict verdict = judge(dog);
    if (verdict.is_first_witness || dog->waited >= dog->timeout + listening_seconds(dog))
        give_up(dog, &verdict);
}

static void *watch(void *argument) {
    Watchdog *dog = argument;
    pthread_mutex_lock(&dog->lock);
    while (!dog->must_stop) {
        double before = clock_seconds();
        sleep_one_tick(dog);
        /* The time for which a whole job is suspended does not count. */
        if (dog->is_waiting || dog->is_guarding)
            count_wait(dog, fmin(clock_seconds() - before, 2 * tick_seconds(dog)));
        pthread_mutex_unlock(&dog->lock);
        pulse_flush(dog->descriptor);
        pthread_mutex_lock(&dog->lock);
    }
    pthread_mutex_unlock(&dog->lock);
    return NULL;
}

ThStatus watchdog_start(Watchdog *dog, int64_t rank, int64_t rank_count, double timeout,
                        ThError *error) {
    *dog = (Watchdog){.rank = rank,
                      .rank_count = rank_count,
                      .descriptor = pulse_open(),
                      .woken = PTHREAD_COND_INITIALIZER,
                      .suspects = NEW(Suspect, rank_count),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .timeout = timeout,
                      .pulse = {"the start", .blamed = -1},
                      .status = TH_FAILED};
    show_pulse(dog);
    dog->is_running = dog->suspects && dog->descriptor >= 0 &&
                      pthread_create(&dog->thread, NULL, watch, dog) == 0;
    return dog->is_running ? TH_OK : th_fail(error, "cannot start the watchdog's thread");
}

/* ---- The rank's own thread ---- */

#define LOCKED(dog, statement)                                                                     \
    do {                                                                                           \
        pthread_mutex_lock(&(dog)->lock);                                                          \
        statement;                                                                                 \
        pthread_mutex_unlock(&(dog)->lock);                                                        \
    } while (0)

void watchdog_stop(Watchdog *dog) {
    if (dog->is_running) {
        LOCKED(dog, dog->must_stop = true; pthread_cond_signal(&dog->woken));
        pthread_join(dog->thread, NULL);
    }
    if (dog->descriptor >= 0)
        close(dog->descriptor);
    if (dog->folder.text[0])
        unlink(pulse_path(dog->folder.text, dog->rank).text);
    memory_free(dog->suspects);
}

void watchdog_set_link(Watchdog *dog, LinkKind kind, const Instance *communicator) {
    LOCKED(dog, dog->links[kind] = communicator);
}

void watchdog_set_roster(Watchdog *dog, Roster roster) {
    LOCKED(dog, dog->roster = roster);
}

ThStatus watchdog_set_folder(Watchdog *dog, const char *folder, ThError *error) {
    TH_TRY(pulse_move(dog->descriptor, folder, dog->rank, error));
    LOCKED(dog, dog->folder = path_format("%s", folder); show_pulse(dog));
    return TH_OK;
}

void watchdog_set_cause(Watchdog *dog, ThStatus status, const char *cause, double timeout) {
    pthread_mutex_lock(&dog->lock);
    dog->status = status;
    dog->timeout = timeout;
    th_set_error(&dog->cause, "%s", cause);
    pthread_mutex_unlock(&dog->lock);
}

void watchdog_note(Watchdog *dog, int64_t step, const char *phase) {
    pthread_mutex_lock(&dog->lock);
    snprintf(dog->pulse.doing, sizeof dog->pulse.doing, "step %lld, %s", (long long)step, phase);
    dog->waited = 0;
    show_pulse(dog);
    pthread_mutex_unlock(&dog->lock);
}

void watchdog_arm(Watchdog *dog) {
    LOCKED(dog, dog->is_waiting = true; dog->waited = 0);
}

void watchdog_disarm(Watchdog *dog) {
    LOCKED(dog, dog->is_waiting = false);
}

void watchdog_guard(Watchdog *dog, int64_t collectives_begun, bool are_under_way) {
    pthread_mutex_lock(&dog->lock);
    dog->pulse.collectives = collectives_begun;
    dog->is_guarding = are_under_way;
    dog->waited = 0;
    pthread_mutex_unlock(&dog->lock);
}

ThStatus watchdog_explain_loss(Watchdog *dog, int64_t rank, ThError *error) {
    if (!dog->roster.count)
        return th_within(path_format("rank %lld is gone", (long long)rank).text, TH_FAILED, error);
    int64_t late = blamed_rank(dog), named = late >= 0 ? late : rank;
    Pulse pulse = pulse_read(&dog->roster, dog->folder.text, named);
    dog->has_heard_verdict |= late >= 0;
    return th_fail(error, "rank %lld is %s %s: %s", (long long)named, late >= 0 ? "late" : "gone",
                   describe_rank(dog, named, &pulse).text,
                   late >= 0 ? "another rank has ended the job" : error->message);
}
