#include <unistd.h>

#include "cli/commands.h"
#include "history/feeds.h"
#include "parallel/team.h"
#include "plugins/crashes.h"
#include "ranks/launcher.h"
#include "ranks/tether.h"
#include "support/message.h"

static void print_overview(FILE *stream) {
    fputs("trainhost trains neural networks whose parts are plugins.\n\n"
          "Usage: trainhost COMMAND [OPTION...]    (train, if no command is named)\n\n",
          stream);
    commands_print(stream, NULL);
    fputs("\nEvery command has --help. Example:\n"
          "  trainhost --plugin dit.so --config run.json\n",
          stream);
}

/* With --ranks, this process only starts the others, unless it is one of them. */
static ThStatus run_or_launch(const Command *command, Host *host, const Arguments *arguments,
                              ThError *error) {
    int64_t ranks = 0;
    if (command->uses_ranks && !tether_is_tied())
        TH_TRY(argument_number(arguments, "--ranks", 1, MOST_LAUNCHED_RANKS, &ranks, error));
    bool launches = false;
    if (ranks)
        TH_TRY(launcher_is_needed(ranks, &launches, error));
    return launches ? launch_ranks(host, ranks, arguments->words, error)
                    : command->run(host, arguments, error);
}

/* The first `named` of the words name the command. */
static ThStatus run_command(const Command *command, int count, char **words, int named,
                            ThError *error) {
    Arguments arguments;
    static Host host; /* a logger that never returned may still use it */
    ThStatus status = arguments_parse(&arguments, command, count - named, words + named, error);
    arguments.words = words;
    if (status == TH_OK && arguments.wants_help) {
        command_print_help(command);
    } else if (status == TH_OK) {
        status = host_open(&host, argument(&arguments, "--config"), error);
        if (status == TH_OK && !command->configures_itself)
            status = command_configure(&host, &arguments, error);
        if (status == TH_OK)
            status = run_or_launch(command, &host, &arguments, error);
    }
    if (status != TH_OK && command->uses_ranks)
        status = team_share_failure(&host, status, error);
    if (!feeds_were_abandoned())
        host_close(&host);
    arguments_free(&arguments);
    return status;
}

static ThStatus run(int count, char **words, ThError *error) {
    if (!strcmp(words[0], "help") && count > 1) { /* help COMMAND is COMMAND --help */
        memmove(words, words + 1, (size_t)(count - 1) * sizeof *words);
        words[count - 1] = "--help";
    }
    if (!strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help")) {
        print_overview(stdout);
        return TH_OK;
    }
    if (!strcmp(words[0], "--version")) {
        printf("trainhost %s (plugin ABI %d.%d)\n", TRAINHOST_VERSION, TH_ABI_MAJOR, TH_ABI_MINOR);
        return TH_OK;
    }
    if (commands_have_group(words[0]) &&
        (count == 1 || !strcmp(words[1], "--help") || !strcmp(words[1], "-h"))) {
        printf("Usage: trainhost %s COMMAND [OPTION...]\n\n", words[0]);
        commands_print(stdout, words[0]);
        puts("\nEach has --help, with an example.");
        return TH_OK;
    }
    const Command *command;
    int named;
    TH_TRY(command_find(count, words, &command, &named, error));
    return run_command(command, count, words, named, error);
}

/* A launcher prints it itself, after all that the other ranks have to say. */
static void report_crash(int signal, const char *text) {
    message_last_words(text, !tether_report_crash(128 + signal, text));
}

int main(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return TH_BAD_INPUT;
    }
    crashes_catch(report_crash);
    ThError error = {"a plugin failed without giving a reason"};
    ThStatus status = tether_tie(&error);
    if (status == TH_OK)
        status = run(count - 1, words + 1, &error);
    if (status == TH_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = th_fail(&error, "cannot write to standard output");
    if (status != TH_OK)
        message_error(&error);
    int code = tether_report(status);
    if (feeds_were_abandoned()) { /* exit() would tear down libraries that it is still inside */
        fflush(stdout);
        _exit(code);
    }
    return code;
}
