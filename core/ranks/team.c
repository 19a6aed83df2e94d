/* Joining and leaving a team. */
#include <trainhost/random.h>
#include <unistd.h>

#include "ranks/links.h"
#include "ranks/place.h"
#include "support/files.h"
#include "support/message.h"

enum {
    SECONDS_TO_PART_AFTER_FAILURE = 30, /* a failure is not kept from the user for longer */
    SECONDS_TO_SHARE_FAILURE = 5,
    SECONDS_BETWEEN_LOGGED_NOTES = 10,
};

/* ---- Joining ---- */

static uint64_t digest_run(const Host *host, const Place *place) {
    const json_t *model = json_object_get(json_object_get(host->config.root, "model"), "plugin");
    uint64_t digest = th_random_fork(place->job, host->services.seed);
    digest = th_random_named(digest, host->services.output ? host->services.output : "");
    digest = th_random_named(digest, json_is_string(model) ? json_string_value(model) : "");
    return th_random_fork(digest, (uint64_t)place->size);
}

static ThStatus meet(Links *links, const Place *place, ThError *error) {
    Instance *communicator = &links->communicator;
    TH_TRY(instance_start_named(communicator, links->host, TH_KIND_COMMUNICATOR,
                                place->communicator, NULL, error));
    if (!communicator->plugin->communicator.meet)
        return th_refuse(error, "the communicator %s cannot link processes; use mpi or tcp",
                         place->communicator);
    TH_TRY(exchange_open(&links->exchange, communicator, place->rank, place->size, error));
    TH_TRY(farewells_open(&links->farewells, communicator, place->rank, place->size, error));
    ThMeeting meeting = {sizeof meeting,
                         place->address,
                         place->port,
                         place->is_on_one_machine,
                         digest_run(links->host, place),
                         links->timeout - fmin(links->timeout / 8, 1)};
    watchdog_arm(&links->dog);
    ThStatus status = communicator->plugin->communicator.meet(communicator->self, &meeting, error);
    watchdog_disarm(&links->dog);
    links->has_met = status == TH_OK;
    if (links->has_met)
        watchdog_set_link(&links->dog, LINK_OF_HOST, communicator);
    return status;
}

static ThStatus take_seat(Team *team, const Place *place, ThError *error) {
    Links *links = team->links;
    Member own = member_of_this_process(links->dog.descriptor);
    links->roster = (Roster){NEW(Member, team->size), team->size, team->rank};
    if (!links->roster.members)
        return th_out_of_memory(error);
    TH_TRY(team_gather(team, &own, links->roster.members, sizeof own, error));
    watchdog_set_roster(&links->dog, links->roster);

    ThHost *services = &links->host->services;
    double cores = roster_core_share(&links->roster);
    links->is_crowded = cores < 1;
    if (!links->host->has_chosen_threads)
        services->threads = th_max_int((int64_t)cores, 1);
    team->local_size =
        place->local_size > 0 ? place->local_size : roster_neighbours(&links->roster, team->size);
    team->local_rank =
        place->local_rank >= 0 ? place->local_rank : roster_neighbours(&links->roster, team->rank);
    services->local_rank = team->local_rank;
    services->local_rank_count = team->local_size;
    message_log("process %lld on %s, local rank %lld of %lld, %lld thread%s, linked by %s",
                (long long)own.process, own.host_name, (long long)team->local_rank,
                (long long)team->local_size, (long long)services->threads,
                services->threads == 1 ? "" : "s", place->communicator);
    return TH_OK;
}

/* `cause` is what to say if the others do not come. */
static ThStatus join(Team *team, Host *host, const Place *place, const Fate *cause, double timeout,
                     ThError *error) {
    Links *links = NEW(Links, 1);
    if (!links)
        return th_out_of_memory(error);
    *team = (Team){place->rank, place->size, .local_size = 1, .links = links};
    links->host = host;
    links->timeout = timeout;
    host->services.rank = place->rank;
    host->services.rank_count = place->size;
    message_set_rank(place->rank, place->size);
    TH_TRY(watchdog_start(&links->dog, place->rank, place->size, timeout, error));
    watchdog_set_cause(&links->dog, cause->status, cause->error.message, timeout);
    TH_TRY(meet(links, place, error));
    return take_seat(team, place, error);
}

ThStatus team_join(Team *team, Host *host, const TeamSettings *settings, ThError *error) {
    Place place;
    *team = TEAM_OF_ONE;
    TH_TRY(place_find(&place, error));
    if (place.size == 1)
        return TH_OK;
    Fate absence = {TH_FAILED};
    Path where = path_format(" at %s:%lld", place.address, (long long)place.port);
    th_set_error(
        &absence.error,
        "rank %lld: not all %lld ranks have met%s within %g s (parallel.timeout); were all "
        "started, and can they reach each other?",
        (long long)place.rank, (long long)place.size,
        strcmp(place.communicator, "mpi") != 0 ? where.text : "", settings->timeout);
    ThStatus status = join(team, host, &place, &absence, settings->timeout, error);
    if (status == TH_OK)
        watchdog_set_cause(&team->links->dog, TH_FAILED, "", settings->timeout);
    else if (team->links)
        links_break(team->links, status, error);
    return status;
}

ThStatus team_use_folder(Team *team, const char *folder, ThError *error) {
    Path logs = path_format("%s/log", folder);
    TH_TRY(folder_make(logs.text, error));
    Path log = path_format("%s/rank-%lld.log", logs.text, (long long)team->rank);
    TH_TRY(file_check_in_place(log.text, error));
    TH_TRY(message_open_log(log.text, error));
    /* A job that was killed may have had more ranks. */
    for (int64_t rank = team->size > 1 ? team->size : 0; team->rank == 0; rank++)
        if (unlink(pulse_path(logs.text, rank).text) != 0)
            break;
    return team->links ? watchdog_set_folder(&team->links->dog, logs.text, error) : TH_OK;
}

void team_note(Team *team, int64_t step, const char *phase) {
    Links *links = team->links;
    if (!links)
        return;
    watchdog_note(&links->dog, step, phase);
    if (clock_seconds() >= links->note_is_due_at) {
        message_log("step %lld, %s", (long long)step, phase);
        links->note_is_due_at = clock_seconds() + SECONDS_BETWEEN_LOGGED_NOTES;
    }
}

bool team_is_broken(const Team *team) {
    return team->links && team->links->breakdown.status != TH_OK;
}

/* ---- Leaving ---- */

static Farewell own_farewell(const Links *links, ThStatus status, const ThError *error) {
    Farewell own = {{status}, links->exchange.finished, links->settled};
    if (status == TH_OK ||
        (links->breakdown.is_derived && strstr(error->message, links->breakdown.error.message)))
        own.fate = links->breakdown;
    else
        th_set_error(&own.fate.error, "%s", error->message);
    return own;
}

/* The lowest rank that is still there prints the job's failure, and the others log it. */
static ThStatus part(Team *team, ThStatus status, const ThError *error) {
    Links *links = team->links;
    Farewells *farewells = &links->farewells;
    Farewell own = own_farewell(links, status, error);
    if (own.fate.status != TH_OK) {
        Path name = path_format("rank %lld: ", (long long)team->rank);
        Path cause =
            path_format("%s%s", own.fate.is_derived ? "" : name.text, own.fate.error.message);
        watchdog_set_cause(&links->dog, own.fate.status, cause.text,
                           fmin(links->timeout, SECONDS_TO_PART_AFTER_FAILURE));
    }
    links_part(links, &own);

    bool prints = true;
    for (int64_t rank = 0; rank < team->size; rank++) {
        Fate *fate = &farewells->all[rank].fate;
        if (farewell_of(farewells, rank)) {
            prints &= rank > team->rank;
        } else if (rank != team->rank) {
            *fate = (Fate){TH_FAILED, true, {"its connection has closed"}};
            watchdog_explain_loss(&links->dog, rank, &fate->error);
        }
    }
    Fate fate = fate_of_all(&farewells->all->fate, sizeof(Farewell), team->size);
    if (fate.status != TH_OK && prints && !links->dog.has_heard_verdict)
        message_error(&fate.error);
    else if (fate.status != TH_OK)
        message_log("%s", fate.error.message);
    return fate.status;
}

ThStatus team_leave(Team *team, ThStatus status, ThError *error) {
    Links *links = team->links;
    if (!links)
        return status;
    team_detach(team);
    if (links->has_met) {
        status = part(team, status, error);
        error->message[0] = 0;
    }
    watchdog_set_link(&links->dog, LINK_OF_HOST, NULL);
    watchdog_arm(&links->dog);
    instance_stop(&links->communicator);
    watchdog_stop(&links->dog);
    exchange_free(&links->exchange);
    farewells_free(&links->farewells);
    memory_free(links->roster.members);
    memory_free(links);
    team->links = NULL;
    return status;
}

ThStatus team_share_failure(Host *host, ThStatus status, ThError *error) {
    Place place;
    ThError ignored;
    if (host->services.rank_count > 1 || place_find(&place, &ignored) != TH_OK || place.size == 1)
        return status;
    if (!host->facts && host_open(host, NULL, &ignored) != TH_OK)
        return status;
    Team team = TEAM_OF_ONE;
    join(&team, host, &place, &(Fate){status, false, *error}, SECONDS_TO_SHARE_FAILURE, &ignored);
    return team_leave(&team, status, error);
}
