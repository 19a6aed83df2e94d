#include "cli/command.h"
#include "prepare/preparation.h"
#include "train/settings.h"
#include "train/signals.h"

static ThStatus prepare(Host *host, Team *team, const char *folder, ThError *error) {
    TrainSettings settings;
    TH_TRY(settings_join_team(host, team, error));
    TH_TRY(settings_read(host, &settings, error));
    return prepare_dataset(host, team, folder, settings.max_bad_share, error);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Team team;
    signals_catch();
    return team_leave(&team, prepare(host, &team, argument(arguments, "--output"), error), error);
}

const Command prepare_command = {
    .name = "prepare",
    .summary = "Runs a model's frozen encoders over a dataset, and stores the results",
    .example = "prepare --config examples/published/pyramid-flow-prepare.json --output latents",
    .flags = (const Flag[]){{"--output", "DIR", "Where they go; what it holds is not done again",
                             .required = true},
                            {0}},
    .uses_config = true,
    .uses_ranks = true,
    .run = run,
};
