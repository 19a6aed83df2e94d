#include "cli/command.h"
#include "cli/sections.h"
#include "config/options.h"

static const char *summary_of(const Plugin *plugin) {
    return plugin->head.summary ? plugin->head.summary : "";
}

static void list_all(Registry *registry) {
    registry_load_all(registry, true);
    for (ThKind kind = TH_KIND_MODEL; kind <= TH_KIND_MEDIA; kind++)
        for (int64_t i = 0; i < registry->plugins.count; i++) {
            const Plugin *plugin = registry->plugins.items[i];
            if (plugin->kind == kind)
                printf("%-12s %-14s %s\n", kind_name(kind), plugin->name, summary_of(plugin));
        }
    for (const HostSection *section = host_sections; section->name; section++)
        printf("%-12s %-14s %s\n", "(host)", section->name, section->summary);
}

static ThStatus describe(Registry *registry, const char *name, ThError *error) {
    for (const HostSection *section = host_sections; section->name; section++)
        if (!strcmp(name, section->name)) {
            printf("%s:\n", section->summary);
            options_print(section->options);
            return TH_OK;
        }
    const Plugin *plugin;
    TH_TRY(registry_has(registry, name) ? registry_find(registry, 0, name, &plugin, error)
                                        : registry_load_argument(registry, name, &plugin, error));
    printf("%s (%s): %s\n%s\n\nOptions:\n", plugin->name, kind_name(plugin->kind),
           summary_of(plugin), plugin->path);
    options_print(&plugin->options);
    options_print(added_options(plugin->kind));
    if (plugin->kind == TH_KIND_MODEL && plugin->model.predict_options.count) {
        printf("\nOptions of the section \"predict\":\n");
        options_print(&plugin->model.predict_options);
    }
    return TH_OK;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (!arguments->inputs.count)
        list_all(&host->registry);
    for (int64_t i = 0; i < arguments->inputs.count; i++)
        TH_TRY(describe(&host->registry, arguments->inputs.items[i], error));
    return TH_OK;
}

const Command plugins_command = {
    .name = "plugins",
    .summary = "Lists the plugins, or the options of one",
    .inputs = "[NAME]",
    .example = "plugins dit",
    .flags =
        (const Flag[]){{"--plugin", "FILE", "Loads a further plugin", .repeatable = true}, {0}},
    .run = run,
};
