/* A team's collectives. Those of a device go to the communicator that its back end names, if it has
 * memory of its own; all others go through the exchange. */
#include "ranks/links.h"

/* ---- In the host's memory ---- */

static ThStatus begin_on_host(Links *links, const ThCollective *collective, int64_t *ticket,
                              ThError *error) {
    TH_TRY(links_check(links, error));
    TH_TRY(links_break(links, exchange_begin(&links->exchange, collective, ticket, error), error));
    return links_advance(links, error);
}

static ThStatus run_on_host(Team *team, ThCollective collective, ThError *error) {
    int64_t ticket;
    if (!team->links)
        return TH_OK;
    TH_TRY(begin_on_host(team->links, &collective, &ticket, error));
    return links_await(team->links, ticket, error);
}

ThStatus team_combine(Team *team, ThCombine combine, double *values, int64_t count,
                      ThError *error) {
    return run_on_host(team,
                       (ThCollective){.kind = TH_ALL_REDUCE,
                                      .combine = combine,
                                      .dtype = TH_F64,
                                      .count = count,
                                      .send = values,
                                      .receive = values},
                       error);
}

ThStatus team_broadcast(Team *team, void *data, int64_t bytes, ThError *error) {
    return run_on_host(
        team,
        (ThCollective){
            .kind = TH_BROADCAST, .dtype = TH_U8, .count = bytes, .send = data, .receive = data},
        error);
}

ThStatus team_gather(Team *team, const void *own, void *all, int64_t bytes, ThError *error) {
    if (!team->links && bytes)
        memmove(all, own, (size_t)bytes);
    return run_on_host(
        team,
        (ThCollective){
            .kind = TH_ALL_GATHER, .dtype = TH_U8, .count = bytes, .send = own, .receive = all},
        error);
}

static ThStatus gather_fates(Team *team, const Fate *own, Fate *common, ThError *error) {
    Fate *all = NEW(Fate, team->size);
    ThStatus status = all ? team_gather(team, own, all, sizeof(Fate), error)
                          : links_break(team->links, th_out_of_memory(error), error);
    if (status == TH_OK)
        *common = fate_of_all(all, sizeof(Fate), team->size);
    memory_free(all);
    return status;
}

ThStatus team_agree(Team *team, ThStatus status, ThError *error) {
    if (!team->links)
        return status;
    Fate own = {status}, common = {TH_OK};
    if (status != TH_OK)
        th_set_error(&own.error, "%s", error->message);
    /* In a type of its own, so as not to match a collective that a failed rank has skipped. */
    int32_t has_failed = status != TH_OK;
    ThStatus link = run_on_host(team,
                                (ThCollective){.kind = TH_ALL_REDUCE,
                                               .combine = TH_COMBINE_MAX,
                                               .dtype = TH_I32,
                                               .count = 1,
                                               .send = &has_failed,
                                               .receive = &has_failed},
                                error);
    if (link == TH_OK && has_failed)
        link = gather_fates(team, &own, &common, error);
    if (link != TH_OK && status == TH_OK)
        return link;
    const Fate *fate = link == TH_OK ? &common : &own;
    if (fate->status != TH_OK)
        *error = fate->error;
    return fate->status;
}

/* ---- In the device's memory ---- */

typedef struct Bootstrap {
    ThBootstrap table; /* first */
    Team *team;
} Bootstrap;

static ThStatus lend_broadcast(const ThBootstrap *table, void *data, int64_t bytes,
                               ThError *error) {
    Team *team = ((const Bootstrap *)table)->team;
    ThStatus status = team_broadcast(team, data, bytes, error);
    watchdog_arm(&team->links->dog); /* for the rest of `connect` */
    return status;
}

/* NULL if the exchange serves the device. */
static const ThCommunicator *device_table(const Links *links) {
    return links->device_communicator.plugin ? &links->device_communicator.plugin->communicator
                                             : NULL;
}

/* Also makes the back end start the launches that it has collected. */
static void *device_stream(const Links *links) {
    const Device *device = links->device;
    return device && device->backend->stream ? device->backend->stream(device->self) : NULL;
}

static ThStatus start_device_communicator(Links *links, const char *name, ThError *error) {
    ThStatus status = instance_start_named(&links->device_communicator, links->host,
                                           TH_KIND_COMMUNICATOR, name, NULL, error);
    if (status == TH_OK && !device_table(links)->connect)
        return th_refuse(error, "the communicator %s cannot reach a device's memory", name);
    return status;
}

ThStatus team_attach(Team *team, const Device *device, ThError *error) {
    Links *links = team->links;
    if (!links)
        return TH_OK;
    links->device = device;
    const char *name = device->backend->communicator;
    if (!name && device->backend->free_bytes)
        return th_refuse(error,
                         "the back end %s names no communicator, so it runs on one rank only",
                         device->name);
    TH_TRY(team_agree(team, name ? start_device_communicator(links, name, error) : TH_OK, error));
    if (!name)
        return TH_OK;
    device_stream(links);
    Bootstrap bootstrap = {{sizeof(ThBootstrap), lend_broadcast}, team};
    watchdog_set_link(&links->dog, LINK_OF_DEVICE, &links->device_communicator);
    watchdog_arm(&links->dog);
    ThStatus status =
        device_table(links)->connect(links->device_communicator.self, &bootstrap.table, error);
    watchdog_disarm(&links->dog);
    return links_break(links, th_within(name, status, error), error);
}

void team_detach(Team *team) {
    Links *links = team->links;
    if (!links || !links->device)
        return;
    ThError error;
    if (links->exchange.finished < links->exchange.begun || links->awaited < links->begun)
        links_break(links, th_fail(&error, "stopped in the middle of a collective"), &error);
    team_settle(team, &error); /* a failure stays with the team */
    watchdog_set_link(&links->dog, LINK_OF_DEVICE, NULL);
    watchdog_arm(&links->dog);
    instance_stop(&links->device_communicator);
    watchdog_disarm(&links->dog);
    watchdog_guard(&links->dog, links->begun, false);
    links->device = NULL;
}

static ThStatus split_on_host(Team *team, int64_t colour, int64_t *group, ThError *error) {
    int64_t *colours = NEW(int64_t, team->size);
    ThStatus status = colours ? team_gather(team, &colour, colours, sizeof colour, error)
                              : th_out_of_memory(error);
    if (status == TH_OK)
        status = exchange_add_group(&team->links->exchange, colours, group, error);
    memory_free(colours);
    return status;
}

ThStatus team_split(Team *team, int64_t colour, int64_t *group, ThError *error) {
    Links *links = team->links;
    *group = 0;
    if (!links)
        return TH_OK;
    const ThCommunicator *table = device_table(links);
    if (!table)
        return links_break(links, split_on_host(team, colour, group, error), error);
    /* A rank that failed is seen here. */
    TH_TRY(team_combine(team, TH_COMBINE_SUM, NULL, 0, error));
    watchdog_arm(&links->dog);
    ThStatus status = table->split(links->device_communicator.self, colour, group, error);
    watchdog_disarm(&links->dog);
    return links_break(links, status, error);
}

ThStatus team_begin(Team *team, ThCollective collective, int64_t *ticket, ThError *error) {
    Links *links = team->links;
    *ticket = 0;
    if (!links)
        return TH_OK;
    collective.size = sizeof collective;
    collective.stream = device_stream(links);
    const ThCommunicator *table = device_table(links);
    if (!table)
        return begin_on_host(links, &collective, ticket, error);
    TH_TRY(links_check(links, error));
    watchdog_guard(&links->dog, ++links->begun, true);
    return links_break(
        links, table->begin(links->device_communicator.self, &collective, ticket, error), error);
}

ThStatus team_progress(Team *team, ThError *error) {
    return team->links ? links_advance(team->links, error) : TH_OK;
}

ThStatus team_await(Team *team, int64_t ticket, ThError *error) {
    Links *links = team->links;
    if (!links)
        return TH_OK;
    TH_TRY(links_check(links, error));
    const ThCommunicator *table = device_table(links);
    if (!table)
        return links_await(links, ticket, error);
    links->awaited++;
    return links_break(
        links, table->await(links->device_communicator.self, ticket, device_stream(links), error),
        error);
}

ThStatus team_settle(Team *team, ThError *error) {
    Links *links = team->links;
    if (!links)
        return TH_OK;
    TH_TRY(links_check(links, error));
    return links->settled < links->awaited ? links_settle(links, error) : TH_OK;
}
