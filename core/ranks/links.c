/* Waiting for other ranks. */
#include "ranks/links.h"

#include <time.h>

#include "support/message.h"

/* ---- Pacing ---- */

typedef struct Pace {
    double idle_since, check_is_due_at;
} Pace;

static const double seconds_between_checks = 0.01;

static Pace pace_start(Links *links) {
    watchdog_arm(&links->dog);
    double now = clock_seconds();
    return (Pace){now, now + seconds_between_checks};
}

/* Spins at first, as the answer is usually close. Then it sleeps, for so small a part of the time
 * already spent that little is added to it. */
static void pace_idle(const Links *links, const Pace *pace) {
    double idle = clock_seconds() - pace->idle_since;
    if (idle < (links->is_crowded ? 100e-6 : 2e-3))
        sched_yield();
    else
        nanosleep(&(struct timespec){0, (long)(1e9 * fmin(idle / 100, 2e-3))}, NULL);
}

/* ---- Failures ---- */

static ThStatus break_down(Links *links, ThStatus status, bool is_derived, const ThError *error) {
    if (status == TH_OK || links->breakdown.status != TH_OK)
        return status;
    links->breakdown = (Fate){status, is_derived, *error};
    /* At once, or else whatever the rank asks of its device next would wait for them. */
    const Instance *device = &links->device_communicator;
    if (device->is_started && device->plugin->communicator.abandon) {
        watchdog_set_link(&links->dog, LINK_OF_DEVICE, NULL);
        watchdog_arm(&links->dog);
        device->plugin->communicator.abandon(device->self, status);
        watchdog_disarm(&links->dog);
    }
    return status;
}

ThStatus links_break(Links *links, ThStatus status, ThError *error) {
    return break_down(links, status, false, error);
}

static ThStatus break_by_other(Links *links, ThStatus status, ThError *error) {
    return break_down(links, status, true, error);
}

ThStatus links_check(const Links *links, ThError *error) {
    if (links->breakdown.status != TH_OK)
        *error = links->breakdown.error;
    return links->breakdown.status;
}

static ThStatus fail_like(Links *links, int64_t rank, const Fate *fate, ThError *error) {
    if (fate->status == TH_OK)
        return break_by_other(
            links, th_fail(error, "rank %lld has finished before the others", (long long)rank),
            error);
    if (fate->is_derived)
        *error = fate->error;
    else
        th_set_error(error, "rank %lld: %s", (long long)rank, fate->error.message);
    return break_by_other(links, fate->status, error);
}

/* Fails if a rank is gone, or has left before so many collectives were through. */
static ThStatus check_others(Links *links, Pace *pace, int64_t finished, int64_t settled,
                             ThError *error) {
    if (clock_seconds() < pace->check_is_due_at)
        return TH_OK;
    pace->check_is_due_at = clock_seconds() + seconds_between_checks;
    farewells_advance(&links->farewells);
    for (int64_t rank = 0; rank < links->farewells.size; rank++) {
        const Farewell *farewell = farewell_of(&links->farewells, rank);
        if (farewell && (farewell->finished < finished || farewell->settled < settled))
            return fail_like(links, rank, &farewell->fate, error);
        if (!farewell && links->farewells.is_lost[rank]) {
            th_set_error(error, "its connection has closed");
            return break_by_other(links, watchdog_explain_loss(&links->dog, rank, error), error);
        }
    }
    return TH_OK;
}

ThStatus links_advance(Links *links, ThError *error) {
    TH_TRY(links_check(links, error));
    ThStatus status = exchange_advance(&links->exchange, error);
    int64_t lost = links->exchange.lost_rank;
    if (status == TH_OK || lost < 0)
        return links_break(links, status, error);
    return break_by_other(links, watchdog_explain_loss(&links->dog, lost, error), error);
}

/* ---- Waits ---- */

ThStatus links_await(Links *links, int64_t ticket, ThError *error) {
    const Exchange *exchange = &links->exchange;
    if (exchange->finished > ticket)
        return TH_OK;
    Pace pace = pace_start(links);
    ThStatus status = TH_OK;
    while (status == TH_OK) {
        int64_t before = exchange->bytes_moved;
        status = links_advance(links, error);
        if (status != TH_OK || exchange->finished > ticket)
            break;
        if (exchange->bytes_moved != before)
            pace = pace_start(links);
        else
            pace_idle(links, &pace);
        status = check_others(links, &pace, ticket + 1, 0, error);
    }
    watchdog_disarm(&links->dog);
    return status;
}

ThStatus links_settle(Links *links, ThError *error) {
    const Instance *communicator = &links->device_communicator;
    Pace pace = pace_start(links);
    ThStatus status = links_check(links, error);
    while (status == TH_OK) {
        bool is_done = false;
        status = communicator->plugin->communicator.poll(communicator->self, &is_done, error);
        if (status != TH_OK || is_done)
            break;
        pace_idle(links, &pace);
        status = check_others(links, &pace, 0, links->awaited, error);
    }
    watchdog_disarm(&links->dog);
    if (status == TH_OK)
        links->settled = links->awaited;
    watchdog_guard(&links->dog, links->begun, links->settled < links->begun);
    return links_break(links, status, error);
}

void links_part(Links *links, const Farewell *own) {
    farewells_say(&links->farewells, own);
    for (Pace pace = pace_start(links); !farewells_advance(&links->farewells);)
        pace_idle(links, &pace);
    watchdog_disarm(&links->dog);
}
