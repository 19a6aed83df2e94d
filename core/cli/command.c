#include "cli/command.h"

#include <sys/stat.h>

#include "model/weights.h"
#include "plugins/pretrained.h"
#include "support/names.h"
#include "weights/locate.h"

static const Flag config_flags[] = {
    {"--config", "FILE", "The run's configuration, in JSON"},
    {"--set", "KEY=VALUE", "Overrides a key, as in train.steps=100", .repeatable = true},
    {"--plugin", "FILE", "Loads a plugin, and uses it where the config names none",
     .repeatable = true},
    {"--threads", "N", "Limits the threads; by default one for each core"},
    {0},
};

static const Flag ranks_flag = {"--ranks", "N", "Starts so many processes on this machine"};

const Flag *command_flag(const Command *command, int64_t index) {
    for (const Flag *flag = command->flags; flag && flag->name; flag++)
        if (index-- == 0)
            return flag;
    if (command->uses_ranks && index-- == 0)
        return &ranks_flag;
    return command->uses_config && index < TH_COUNT(config_flags) - 1 ? &config_flags[index] : NULL;
}

static ThStatus find_flag(const Command *command, const char *name, const Flag **flag,
                          ThError *error) {
    Suggestion suggestion = {.wrong = name};
    for (int64_t i = 0; (*flag = command_flag(command, i)); i++) {
        if (!strcmp((*flag)->name, name))
            return TH_OK;
        suggestion_offer(&suggestion, (*flag)->name);
    }
    const char *hint = suggestion_hint(&suggestion);
    return th_refuse(error, "%s has no option %s%s", command->name, name,
                     hint[0] ? hint : "; see --help");
}

/* Reads "--flag", "--flag=value" or "--flag value" at `*at`, and moves on to its last word. */
static ThStatus parse_flag(Arguments *arguments, const Command *command, int count, char **words,
                           int *at, ThError *error) {
    const char *word = words[*at], *equals = strchr(word, '=');
    Given given = {.value = equals ? equals + 1 : ""};
    TH_TRY(find_flag(command, path_format("%.*s", (int)strcspn(word, "="), word).text, &given.flag,
                     error));
    const Flag *flag = given.flag;
    if (flag->value && !equals && *at + 1 < count && strncmp(words[*at + 1], "--", 2) != 0)
        given.value = words[++*at];
    if (flag->value && !given.value[0])
        return th_refuse(error, "%s needs a value: %s %s", flag->name, flag->name, flag->value);
    if (!flag->value && equals)
        return th_refuse(error, "%s takes no value", flag->name);
    return LIST_PUSH(arguments->flags, given) ? TH_OK : th_out_of_memory(error);
}

ThStatus arguments_parse(Arguments *arguments, const Command *command, int count, char **words,
                         ThError *error) {
    *arguments = (Arguments){command};
    bool takes_flags = true;
    for (int at = 0; at < count && !arguments->wants_help; at++) {
        const char *word = words[at];
        if (takes_flags && !strcmp(word, "--"))
            takes_flags = false;
        else if (takes_flags && (!strcmp(word, "--help") || !strcmp(word, "-h")))
            arguments->wants_help = true;
        else if (takes_flags && word[0] == '-' && word[1])
            TH_TRY(parse_flag(arguments, command, count, words, &at, error));
        else if (!command->inputs)
            return th_refuse(
                error, "%s does not take \"%s\"; a command comes before its options, see --help",
                command->name, word);
        else if (!LIST_PUSH(arguments->inputs, word))
            return th_out_of_memory(error);
    }
    const Flag *flag;
    for (int64_t i = 0; !arguments->wants_help && (flag = command_flag(command, i)); i++)
        if (flag->required && !argument(arguments, flag->name))
            return th_refuse(error, "%s needs %s %s", command->name, flag->name, flag->value);
    return TH_OK;
}

void arguments_free(Arguments *arguments) {
    LIST_FREE(arguments->flags);
    LIST_FREE(arguments->inputs);
}

const char *argument(const Arguments *arguments, const char *flag) {
    for (int64_t i = arguments->flags.count - 1; i >= 0; i--)
        if (!strcmp(arguments->flags.items[i].flag->name, flag))
            return arguments->flags.items[i].value;
    return NULL;
}

ThStatus argument_number(const Arguments *arguments, const char *flag, int64_t least, int64_t most,
                         int64_t *number, ThError *error) {
    const char *text = argument(arguments, flag);
    char *end;
    if (!text)
        return TH_OK;
    *number = strtoll(text, &end, 10);
    if (*end || *number < least || *number > most)
        return th_refuse(error, "%s takes a whole number from %lld to %lld, not \"%s\"", flag,
                         (long long)least, (long long)most, text);
    return TH_OK;
}

ThStatus command_configure(Host *host, const Arguments *arguments, ThError *error) {
    const Given *flags = arguments->flags.items;
    TH_TRY(argument_number(arguments, "--threads", 1, 4096, &host->services.threads, error));
    host->has_chosen_threads = argument(arguments, "--threads") != NULL;
    TH_TRY(host_default_loggers(host, error));
    for (int64_t i = 0; i < arguments->flags.count; i++)
        if (!strcmp(flags[i].flag->name, "--set"))
            TH_TRY(config_override(&host->config, flags[i].value, error));
    for (int64_t i = 0; i < arguments->flags.count; i++)
        if (!strcmp(flags[i].flag->name, "--plugin"))
            TH_TRY(host_add_plugin(host, flags[i].value, error));
    TH_TRY(host_read_settings(host, error));
    return arguments->command->finds_model_in_weights
               ? TH_OK
               : pretrained_apply(host, arguments->command->loads_no_weights, error);
}

static Path chosen_weights(const Host *host, const Arguments *arguments) {
    const json_t *adapters = json_object_get(json_object_get(host->config.root, "lora"), "init");
    if (argument(arguments, "--weights"))
        return path_format("%s", argument(arguments, "--weights"));
    return config_text(&host->config, adapters) ? config_path(&host->config, adapters)
                                                : starting_weights(host);
}

ThStatus command_open_weights(TensorFile *file, Host *host, const Arguments *arguments,
                              ThError *error) {
    Path path = chosen_weights(host, arguments);
    *file = (TensorFile){0};
    if (!path.text[0])
        return th_refuse(
            error,
            "give the weights with --weights, or as train.init or model.pretrained in the config");
    TH_TRY(weights_open(file, path.text, argument(arguments, "--use"), argument(arguments, "--key"),
                        error));
    return weights_read_setup(file, host, error);
}

const char *flag_remark(const Flag *flag) {
    return flag->required ? " (required)" : flag->repeatable ? " (repeatable)" : "";
}

void command_print_help(const Command *command) {
    printf("%s.\n\nUsage: trainhost %s [OPTION...]%s%s\n\n", command->summary, command->name,
           command->inputs ? " " : "", command->inputs ? command->inputs : "");
    const Flag *flag;
    for (int64_t i = 0; (flag = command_flag(command, i)); i++)
        printf("  %-24s %s%s\n",
               path_format("%s %s", flag->name, flag->value ? flag->value : "").text, flag->help,
               flag_remark(flag));
    printf("\nExample:\n  trainhost %s\n", command->example);
}

ThStatus out_spares_input(const char *out, const char *input, ThError *error) {
    struct stat first, second;
    if (out && input && stat(out, &first) == 0 && stat(input, &second) == 0 &&
        first.st_dev == second.st_dev && first.st_ino == second.st_ino)
        return th_refuse(error, "--out would replace the input %s; choose another name", out);
    return TH_OK;
}
