/* The table of commands, and finding one by its words. */
#ifndef CORE_CLI_COMMANDS_H
#define CORE_CLI_COMMANDS_H

#include "cli/command.h"

/* Those that the help lists; NULL past the last. */
const Command *command_at(int64_t index);
/* Whether the command has two words, of which `group` is the first. */
bool command_is_in_group(const Command *command, const char *group);
bool commands_have_group(const char *word);
/* Of one group, or for NULL all. */
void commands_print(FILE *stream, const char *group);
/* `word_count` is how many of the words name it. */
ThStatus command_find(int count, char *const *words, const Command **command, int *word_count,
                      ThError *error);

#endif
