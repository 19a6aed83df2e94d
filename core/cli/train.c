#include "cli/command.h"
#include "train/trainer.h"

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (argument(arguments, "--output")) {
        TH_TRY(config_set_text(&host->config, "output", argument(arguments, "--output"), error));
        TH_TRY(host_read_settings(host, error));
    }
    return train(host,
                 (RunRequest){argument(arguments, "--resume"),
                              argument(arguments, "--overwrite") != NULL,
                              argument(arguments, "--profile") != NULL},
                 error);
}

const Command train_command = {
    .name = "train",
    .summary = "Trains a model, or goes on from the checkpoint in its folder",
    .example = "--plugin dit.so --config examples/dit.json --output runs/shapes",
    .flags =
        (const Flag[]){
            {"--output", "DIR", "The run's folder, in place of the config's"},
            {"--resume", "STEP|PATH|never",
             "By default the folder's newest sound checkpoint; PATH may be PyTorch's"},
            {"--overwrite", NULL,
             "Replaces what the folder holds; without --resume, starts afresh"},
            {"--profile", NULL,
             "Prints the time of each op and module, and writes profile.json for Perfetto"},
            {0}},
    .uses_config = true,
    .uses_ranks = true,
    .run = run,
};
