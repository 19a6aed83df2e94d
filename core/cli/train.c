#include "cli/command.h"
#include "train/trainer.h"

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (argument(arguments, "--output")) {
        TH_TRY(config_set_text(&host->config, "output", argument(arguments, "--output"), error));
        TH_TRY(host_read_settings(host, error));
    }
    return train(host, argument(arguments, "--overwrite") != NULL, error);
}

const Command train_command = {
    .name = "train",
    .summary = "Trains a model",
    .example = "--plugin dit.so --config examples/dit.json --output runs/shapes",
    .flags = (const Flag[]){{"--output", "DIR", "The run's folder, in place of the config's"},
                            {"--overwrite", NULL, "Replaces a run that is already there"},
                            {0}},
    .uses_config = true,
    .run = run,
};
