/* What a shell can put in the place of the last word. Where nothing is printed, it offers files. */
#include <trainhost/text.h>

#include "cli/commands.h"
#include "cli/sections.h"
#include "config/options.h"

typedef struct Line {
    char *const *words;
    int count; /* of those before the one that is being typed */
    const char *typed;
} Line;

static void offer(const Line *line, const char *word) {
    if (th_starts_with(word, line->typed))
        puts(word);
}

/* The first words of all, or the second words of a group's. */
static void offer_commands(const Line *line, const char *group) {
    Path last = {""};
    for (int64_t i = 0; command_at(i); i++) {
        const char *name = command_at(i)->name;
        Path first = path_format("%.*s", (int)strcspn(name, " "), name);
        if (group && command_is_in_group(command_at(i), group))
            offer(line, name + strlen(group) + 1);
        else if (!group && strcmp(first.text, last.text) != 0)
            offer(line, first.text);
        last = first;
    }
}

static void offer_plugins(const Line *line, Registry *registry) {
    registry_load_all(registry, false);
    for (int64_t i = 0; i < registry->plugins.count; i++)
        offer(line, registry->plugins.items[i]->name);
    for (const HostSection *section = host_sections; section->name; section++)
        offer(line, section->name);
}

static void offer_options(const Line *line, const char *section, const ThOptionTable *table) {
    for (int64_t i = 0; i < table->count; i++)
        if (option_at(table, i).name)
            offer(line,
                  path_format("%s%s%s=", section, section[0] ? "." : "", option_at(table, i).name)
                      .text);
}

static void offer_plugin_options(const Line *line, Host *host, const PluginSection *section) {
    const json_t *given = json_object_get(host->config.root, section->name);
    const char *name = json_string_value(json_object_get(given, "plugin"));
    const Plugin *plugin;
    ThError ignored;
    offer(line, path_format("%s.plugin=", section->name).text);
    name = name ? name : section->fallback;
    if (!name || registry_find(&host->registry, section->kind, name, &plugin, &ignored) != TH_OK)
        return;
    offer_options(line, section->name, &plugin->options);
    offer_options(line, section->name, added_options(section->kind));
    if (section->kind == TH_KIND_MODEL)
        offer_options(line, "predict", &plugin->model.predict_options);
}

/* A config that is not there yet, or is wrong, only means fewer offers. */
static void offer_keys(const Line *line, Host *host) {
    ThError ignored;
    for (int i = 1; i < line->count; i++)
        if (!strcmp(line->words[i - 1], "--config")) {
            config_free(&host->config);
            (void)config_load(&host->config, line->words[i], &ignored);
        }
    offer_options(line, "", &host_options);
    for (const HostSection *section = host_sections; section->name; section++)
        if (section->is_key)
            offer_options(line, section->name, section->options);
    for (const PluginSection *section = plugin_sections; section->name; section++)
        if (!section->is_list)
            offer_plugin_options(line, host, section);
}

static void offer_arguments(const Line *line, Host *host, const Command *command) {
    if (line->count > 0 && !strcmp(line->words[line->count - 1], "--set")) {
        offer_keys(line, host);
    } else if (line->typed[0] == '-') {
        for (int64_t i = 0; command_flag(command, i); i++)
            offer(line, command_flag(command, i)->name);
        offer(line, "--help");
    } else if (command == &plugins_command && line->words[line->count - 1][0] != '-') {
        offer_plugins(line, &host->registry);
    }
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (!arguments->inputs.count)
        return th_refuse(error, "complete needs the words of a command line");
    Line line = {(char *const *)arguments->inputs.items, (int)arguments->inputs.count - 1};
    line.typed = line.words[line.count];
    const Command *command;
    int named;
    ThError ignored;
    if (line.count == 0 && line.typed[0] != '-')
        offer_commands(&line, NULL);
    else if (line.count == 1 && commands_have_group(line.words[0]))
        offer_commands(&line, line.words[0]);
    else if (command_find(line.count, line.words, &command, &named, &ignored) == TH_OK)
        offer_arguments(&line, host, command);
    return TH_OK;
}

const Command complete_command = {
    .name = "complete",
    .summary = "Prints what the last word of a command line could become",
    .inputs = "-- WORD...",
    .example = "complete -- train --set train.",
    .run = run,
};
