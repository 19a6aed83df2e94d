#include "cli/commands.h"

#include "support/names.h"

static const Command *const listed[] = {
    &train_command,
    &plan_command,
    &eval_command,
    &predict_command,
    &grad_command,
    &data_command,
    &prepare_command,
    &inspect_command,
    &report_command,
    &sync_command,
    &weights_list_command,
    &weights_convert_command,
    &weights_export_command,
    &weights_average_command,
    &plugins_command,
    &schema_command,
    &new_command,
    &check_plugin_command,
};
/* For the build and for shells to call. */
static const Command *const unlisted[] = {&manual_command, &complete_command};

const Command *command_at(int64_t index) {
    return index < TH_COUNT(listed) ? listed[index] : NULL;
}

bool command_is_in_group(const Command *command, const char *group) {
    size_t length = strlen(group);
    return !strncmp(command->name, group, length) && command->name[length] == ' ';
}

bool commands_have_group(const char *word) {
    for (int64_t i = 0; i < TH_COUNT(listed); i++)
        if (command_is_in_group(listed[i], word))
            return true;
    return false;
}

void commands_print(FILE *stream, const char *group) {
    for (int64_t i = 0; i < TH_COUNT(listed); i++)
        if (!group || command_is_in_group(listed[i], group))
            fprintf(stream, "  %-16s %s\n", listed[i]->name, listed[i]->summary);
}

ThStatus command_find(int count, char *const *words, const Command **command, int *word_count,
                      ThError *error) {
    Path both = path_format("%s %s", words[0], count > 1 ? words[1] : "");
    Suggestion suggestion = {.wrong = commands_have_group(words[0]) ? both.text : words[0]};
    *command = &train_command;
    *word_count = 0;
    if (words[0][0] == '-')
        return TH_OK;
    for (int64_t i = 0; i < TH_COUNT(listed) + TH_COUNT(unlisted); i++) {
        *command = i < TH_COUNT(listed) ? listed[i] : unlisted[i - TH_COUNT(listed)];
        *word_count = strchr((*command)->name, ' ') ? 2 : 1;
        if (!strcmp((*command)->name, *word_count == 2 ? both.text : words[0]))
            return TH_OK;
        if (command_at(i))
            suggestion_offer(&suggestion, (*command)->name);
    }
    if (path_has_ending(words[0], ".json"))
        return th_refuse(error, "there is no command \"%s\"; to train, write --config %s", words[0],
                         words[0]);
    const char *hint = suggestion_hint(&suggestion);
    return th_refuse(error, "there is no command \"%s\"%s", suggestion.wrong,
                     hint[0] ? hint : "; see --help");
}
