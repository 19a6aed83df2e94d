#include "cli/sections.h"

#include "train/groups.h"
#include "train/settings.h"

const HostSection host_sections[] = {
    {"config", "The top level of the config", &host_options},
    {"train", "The section \"train\"", &train_options, true},
    {"groups", "Each item of \"optimizer.groups\"", &group_options},
    {"lora", "The section \"lora\"", &lora_options, true},
    {"validation", "The section \"validation\"", &validation_options, true},
    {"checkpoint", "The section \"checkpoint\"", &checkpoint_options, true},
    {"log", "The section \"log\"", &log_options, true},
    {"parallel", "The section \"parallel\"", &parallel_options, true},
    {0},
};

const PluginSection plugin_sections[] = {
    {"model", TH_KIND_MODEL},
    {"dataset", TH_KIND_DATASET},
    {"optimizer", TH_KIND_OPTIMIZER, "adamw"},
    {"scheduler", TH_KIND_SCHEDULER, "constant"},
    {"averaging", TH_KIND_AVERAGER, .is_list = true},
    {"loggers", TH_KIND_LOGGER, .is_list = true},
    {0},
};

typedef struct Pretrained {
    const char *pretrained;
} Pretrained;

static const ThOption pretrained[] = {
    TH_PATH(Pretrained, pretrained, NULL,
            "A Transformers or Diffusers folder: it gives the weights, and the options left out"),
};

const ThOptionTable *added_options(ThKind kind) {
    static const ThOptionTable none, of_models = TH_OPTION_TABLE(Pretrained, pretrained);
    return kind == TH_KIND_MODEL ? &of_models : kind == TH_KIND_OPTIMIZER ? &layer_options : &none;
}
