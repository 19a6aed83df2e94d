/* drill NAME [ranks=N] [victim=N] [timeout=N] [device=NAME] [seed=N] [folder=0] [settle=0] */
#include "drill.h"

#include <signal.h>
#include <unistd.h>

#include "ranks/launcher.h"
#include "ranks/tether.h"
#include "support/message.h"

static const char *setting(char **words, const char *key, const char *fallback) {
    for (size_t length = strlen(key); *words; words++)
        if (!strncmp(*words, key, length) && (*words)[length] == '=')
            return *words + length + 1;
    return fallback;
}

static int64_t number(char **words, const char *key, const char *fallback) {
    return strtoll(setting(words, key, fallback), NULL, 10);
}

static ThStatus collectives(Drill *drill, ThError *error) {
    TH_TRY(drill_host_collectives(drill, error));
    return drill_device_collectives(drill, error);
}

static ThStatus seats(Drill *drill, ThError *error) {
    (void)error;
    const ThHost *host = &drill->host.services;
    message(TH_INFO, "an ordinary message");
    printf("rank %lld/%lld local %lld/%lld threads %lld\n", (long long)host->rank,
           (long long)host->rank_count, (long long)host->local_rank,
           (long long)host->local_rank_count, (long long)host->threads);
    return TH_OK;
}

/* ---- Mishaps, each of which befalls the victim at step 3 ---- */

static ThStatus hang(Drill *drill, ThError *error) {
    (void)drill;
    (void)error;
    return sleep(600) ? TH_FAILED : TH_OK;
}

static ThStatus stop(Drill *drill, ThError *error) {
    (void)drill;
    (void)error;
    return kill(getpid(), SIGSTOP);
}

static ThStatus die(Drill *drill, ThError *error) {
    (void)drill;
    (void)error;
    return kill(getpid(), SIGKILL);
}

static ThStatus refuse(Drill *drill, ThError *error) {
    (void)drill;
    return th_refuse(error, "a bad file");
}

static ThStatus stray(Drill *drill, ThError *error) {
    return team_broadcast(&drill->team, (char[99]){0}, 99, error);
}

static ThStatus sum(Drill *drill, int64_t count, ThError *error) {
    ThCollective collective = {.kind = TH_ALL_REDUCE,
                               .dtype = TH_F32,
                               .count = count,
                               .send = drill->memory,
                               .receive = drill->memory};
    int64_t ticket;
    TH_TRY(team_begin(&drill->team, collective, &ticket, error));
    TH_TRY(team_await(&drill->team, ticket, error));
    if (drill->settles)
        TH_TRY(team_settle(&drill->team, error));
    return device_download(&drill->device, &(float){0}, TH_F32, drill->memory, TH_F32, 1, error);
}

static ThStatus miscount(Drill *drill, ThError *error) {
    return sum(drill, 2, error);
}

typedef struct Scenario {
    const char *name;
    ThStatus (*run)(Drill *drill, ThError *error);
    bool is_mishap;
} Scenario;

static ThStatus take_steps(Drill *drill, const Scenario *mishap, ThError *error) {
    Team *team = &drill->team;
    TH_TRY(device_allocate(&drill->device, 2 * sizeof(float), &drill->memory, error));
    TH_TRY(device_upload(&drill->device, drill->memory, TH_F32, (float[2]){0}, TH_F32, 2, error));
    for (int64_t step = 1; step <= 5; step++) {
        team_note(team, step, "reading");
        if (step == 3 && (team->rank == drill->victim || drill->victim < 0))
            TH_TRY(mishap->run(drill, error));
        team_note(team, step, "summing");
        TH_TRY(sum(drill, 1, error));
    }
    return TH_OK;
}

static const Scenario scenarios[] = {
    {"collectives", collectives}, {"huge", drill_huge_broadcast}, {"seats", seats},
    {"hang", hang, true},         {"stop", stop, true},           {"die", die, true},
    {"refuse", refuse, true},     {"stray", stray, true},         {"miscount", miscount, true},
};

static ThStatus take_part(Drill *drill, char **words, ThError *error) {
    TeamSettings settings = {.timeout = (double)number(words, "timeout", "120")};
    drill->victim = number(words, "victim", "1");
    drill->settles = number(words, "settle", "1");
    drill->host.device = setting(words, "device", "reference");
    drill->host.services.seed = (uint64_t)number(words, "seed", "0");
    TH_TRY(team_join(&drill->team, &drill->host, &settings, error));
    TH_TRY(device_open(&drill->device, &drill->host, error));
    TH_TRY(team_attach(&drill->team, &drill->device, error));
    if (number(words, "folder", "1"))
        TH_TRY(team_use_folder(&drill->team, ".", error));
    for (const Scenario *s = scenarios; s < scenarios + TH_COUNT(scenarios); s++)
        if (!strcmp(s->name, words[0]))
            return s->is_mishap ? take_steps(drill, s, error) : s->run(drill, error);
    return th_refuse(error, "there is no drill %s", words[0]);
}

static ThStatus run(Drill *drill, char **words, ThError *error) {
    TH_TRY(tether_tie(error));
    TH_TRY(host_open(&drill->host, NULL, error));
    if (number(words, "ranks", "0") && !tether_is_tied())
        return launch_ranks(&drill->host, number(words, "ranks", "0"), words, error);
    ThStatus status = take_part(drill, words, error);
    team_detach(&drill->team);
    device_release(&drill->device, drill->memory);
    device_close(&drill->device);
    return team_leave(&drill->team, status, error);
}

int main(int count, char **words) {
    const char *folders = getenv("TRAINHOST_PLUGIN_PATH");
    setenv("TRAINHOST_PLUGIN_PATH", path_format("%s:" TEST_PLUGIN_DIR, folders ? folders : "").text,
           1);
    Drill drill = {0};
    ThError error = {"name a drill"};
    ThStatus status = count > 1 ? run(&drill, words + 1, &error) : TH_BAD_INPUT;
    host_close(&drill.host);
    fflush(stdout);
    if (status != TH_OK)
        message_error(&error);
    return tether_report(status);
}
