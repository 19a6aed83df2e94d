/* What a command is, and how its arguments reach it. */
#ifndef CORE_CLI_COMMAND_H
#define CORE_CLI_COMMAND_H

#include "formats/tensor_file.h"
#include "plugins/host.h"

typedef struct Flag {
    const char *name;  /* with its dashes */
    const char *value; /* what stands for its value in the help; NULL for a switch */
    const char *help;
    bool required, repeatable;
} Flag;

typedef struct Given {
    const Flag *flag;
    const char *value;
} Given;

typedef struct Arguments {
    const struct Command *command;
    char **words; /* as typed after the program's name, to start further ranks with */
    LIST(Given) flags;
    LIST(const char *) inputs;
    bool wants_help;
} Arguments;

typedef struct Command {
    const char *name; /* one word or two */
    const char *summary;
    const char *inputs; /* what stands for them in the help; NULL if it takes none */
    const char *example;
    const Flag *flags;           /* ends with a zeroed entry */
    bool uses_config;            /* takes --config, --set, --plugin and --threads */
    bool uses_ranks;             /* takes --ranks, and joins a team */
    bool configures_itself;      /* calls command_configure */
    bool loads_no_weights;       /* so model.pretrained need not be at hand */
    bool finds_model_in_weights; /* and only then calls pretrained_apply */
    ThStatus (*run)(Host *host, const Arguments *arguments, ThError *error);
} Command;

/* The command's own flags, then the shared ones; NULL past the last. */
const Flag *command_flag(const Command *command, int64_t index);

/* Call arguments_free whatever the result. */
ThStatus arguments_parse(Arguments *arguments, const Command *command, int count, char **words,
                         ThError *error);
void arguments_free(Arguments *arguments);
/* What follows a flag's help. */
const char *flag_remark(const Flag *flag);
void command_print_help(const Command *command);

/* NULL if the flag was not given; "" for a switch that was. */
const char *argument(const Arguments *arguments, const char *flag);
/* Leaves `number` as it is if the flag was not given. */
ThStatus argument_number(const Arguments *arguments, const char *flag, int64_t least, int64_t most,
                         int64_t *number, ThError *error);

/* Applies --threads, --set and --plugin to the host's config, and checks its top level. */
ThStatus command_configure(Host *host, const Arguments *arguments, ThError *error);

/* Refuses an --out that leads to that input's file. Either may be NULL. */
ThStatus out_spares_input(const char *out, const char *input, ThError *error);

/* clang-format off */
#define WEIGHTS_FLAGS \
    {"--weights", "PATH", "A tensor file, a checkpoint or a run's folder; else the config's"}, \
    {"--use", "NAME", "Which weights of a folder: model, or an averager such as ema"}, \
    {"--key", "KEY", "Where in a file the weights are, if that is not plain"}
/* clang-format on */

/* Opens the weights that WEIGHTS_FLAGS name, and gives the host their facts. Call tensor_file_close
 * whatever the result. */
ThStatus command_open_weights(TensorFile *file, Host *host, const Arguments *arguments,
                              ThError *error);

extern const Command train_command, plan_command, eval_command, grad_command, predict_command,
    prepare_command, data_command, inspect_command, report_command, sync_command, plugins_command,
    new_command, check_plugin_command;
extern const Command weights_list_command, weights_convert_command, weights_export_command,
    weights_average_command;
extern const Command schema_command, manual_command, complete_command;

#endif
