#include "check/check.h"
#include "parallel/team.h"
#include "ranks/launcher.h"
#include "train/settings.h"

enum { RANKS = 3, MOST_VALUES = 1 << 19 };

/* ---- In each rank ---- */

static double value_of_rank(int64_t rank, int64_t count, int64_t index) {
    return (double)th_random_below((uint64_t)(rank + RANKS * count), (uint64_t)index, 1 << 30);
}

static ThStatus add_up(Team *team, double *values, int64_t count, ThError *error) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value_of_rank(team->rank, count, i);
    TH_TRY(team_combine(team, TH_COMBINE_SUM, values, count, error));
    for (int64_t i = 0; i < count; i++) {
        double sum = 0;
        for (int64_t rank = 0; rank < team->size; rank++)
            sum += value_of_rank(rank, count, i);
        if (values[i] != sum)
            return th_fail(error, "element %lld of a sum over %lld has not arrived intact",
                           (long long)i, (long long)count);
    }
    return TH_OK;
}

ThStatus check_communicator_as_rank(Host *host, ThError *error) {
    Team team = TEAM_OF_ONE;
    double *values = NEW(double, MOST_VALUES);
    ThStatus status = values ? TH_OK : th_out_of_memory(error);
    if (status == TH_OK &&
        !json_object_get(json_object_get(host->config.root, "parallel"), "timeout"))
        status = config_override(&host->config, "parallel.timeout=30", error);
    if (status == TH_OK)
        status = settings_join_team(host, &team, error);
    for (int64_t count = 1; status == TH_OK && count <= MOST_VALUES; count += count / 2 + 1)
        status = add_up(&team, values, count, error);
    memory_free(values);
    return team_leave(&team, status, error);
}

/* ---- In the process that starts them ---- */

static ThStatus test_messages(void *subject, ThError *finding) {
    const Check *check = subject;
    if (!check->plugin->communicator.meet)
        return rule_skipped(finding, "it serves a device; train with --ranks on that to try it");
    setenv("TRAINHOST_COMMUNICATOR", check->plugin->name, 1);
    if (launch_ranks(check->host, RANKS, check->command, finding) != TH_OK)
        return th_fail(finding,
                       "%s; `transfer` must go on from `moved` and raise it, never block, and keep "
                       "each peer's channels apart",
                       finding->message[0] ? finding->message : "see the ranks' message");
    return rule_holds(finding, "%d ranks meet, sum from 8 bytes to megabytes, and part", RANKS);
}

ThStatus check_communicator(Check *check, ThError *error) {
    (void)error;
    check_rules(check, &(Rule){"messages", test_messages}, 1, check);
    return TH_OK;
}
