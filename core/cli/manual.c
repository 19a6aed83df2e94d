/* The man page, from the table of commands. */
#include "cli/commands.h"

static const char opening[] =
    ".TH TRAINHOST 1 \"\" \"trainhost " TRAINHOST_VERSION "\"\n"
    ".SH NAME\n"
    "trainhost \\- train neural networks whose parts are plugins\n"
    ".SH SYNOPSIS\n"
    ".B trainhost\n"
    "[\\fICOMMAND\\fR] [\\fIOPTION\\fR...]\n"
    ".SH DESCRIPTION\n"
    "Loads a model, a dataset, an optimizer, a scheduler and loggers as plugins, as a config in\n"
    "JSON names them. Without a command it trains, and the same command line continues a run that\n"
    "was stopped. Results go to standard output, and messages to standard error.\n"
    ".PP\n"
    ".B trainhost plugins\n"
    "lists the plugins and the sections of the config, and with a name the keys of one.\n"
    ".B trainhost \\-\\-version\n"
    "prints the versions of the program and of its plugin interface.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B TRAINHOST_PLUGIN_PATH\n"
    "Folders, separated by colons, in which plugins are looked for before the installed ones.\n"
    ".TP\n.B TRAINHOST_COMMUNICATOR\n"
    "The plugin through which ranks meet: mpi or tcp.\n"
    ".SH EXIT STATUS\n"
    "0 when done, 1 if the run failed, 2 for bad usage, config or input, and 128 plus the\n"
    "signal's number after a clean stop.\n"
    ".SH FILES\n"
    "Under the folder that holds \\fIbin/trainhost\\fR:\n"
    ".TP\n.I lib/trainhost\nThe plugins.\n"
    ".TP\n.I share/trainhost\nExample configs, and a JSON Schema of the config.\n"
    ".TP\n.I share/doc/trainhost\nThe manual, starting at README.md.\n";

/* Each text starts a line, where a dot or an apostrophe would be a request. */
static void print_text(const char *before, const char *text, const char *after) {
    printf("%s\\&", before);
    for (; *text; text++)
        if (*text == '-' || *text == '\\' || *text == '\'')
            fputs(*text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq", stdout);
        else
            putchar(*text);
    fputs(after, stdout);
}

static void print_command(const Command *command) {
    print_text(".SS ", command->name, " ");
    print_text("", command->inputs ? command->inputs : "", "\n");
    print_text("", command->summary, ".\n");
    const Flag *flag;
    for (int64_t i = 0; (flag = command_flag(command, i)); i++) {
        print_text(".TP\n\\fB", flag->name, "\\fR ");
        print_text("\\fI", flag->value ? flag->value : "", "\\fR\n");
        print_text("", flag->help, path_format("%s.\n", flag_remark(flag)).text);
    }
    print_text(".PP\n.EX\ntrainhost ", command->example, "\n.EE\n");
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    (void)host, (void)arguments, (void)error;
    fputs(opening, stdout);
    for (int64_t i = 0; command_at(i); i++)
        print_command(command_at(i));
    fputs(closing, stdout);
    return TH_OK;
}

const Command manual_command = {
    .name = "manual",
    .summary = "Prints the man page",
    .example = "manual | man -l -",
    .run = run,
};
