#include "cli/command.h"
#include "data/batch.h"
#include "plugins/instance.h"

typedef struct Inspection {
    ThInspection handle; /* first, so that a ThInspection * is an Inspection * */
    json_t *findings;
    Batch tensors;
    Instance dataset;
} Inspection;

static ThStatus report(const ThInspection *handle, const char *json, ThError *error) {
    json_t *keys = json_loads(json, 0, NULL);
    bool failed = json_object_update(((const Inspection *)handle)->findings, keys) != 0;
    json_decref(keys);
    return failed ? th_fail(error, "the plugin's report is not a JSON object") : TH_OK;
}

static ThStatus choose_plugin(Registry *registry, const char *path, const char **name,
                              ThError *error) {
    ThSuitability best = TH_UNSUITED;
    const char *rival = NULL;
    registry_load_all(registry, false);
    for (int64_t i = 0; i < registry->plugins.count; i++) {
        const Plugin *plugin = registry->plugins.items[i];
        if (plugin->kind != TH_KIND_DATASET || !plugin->dataset.suits)
            continue;
        ThSuitability suitability = plugin->dataset.suits(path);
        if (suitability > best) {
            best = suitability;
            *name = plugin->name;
            rival = NULL;
        } else if (suitability == best) {
            rival = plugin->name;
        }
    }
    if (best == TH_UNSUITED)
        return th_refuse(error, "%s: no dataset knows this kind of file; name one with --plugin",
                         path);
    if (rival)
        return th_refuse(error, "%s: both %s and %s may read it; name one with --plugin", path,
                         *name, rival);
    return TH_OK;
}

static ThStatus configure_dataset(Host *host, const char *path, Instance *dataset, ThError *error) {
    Section section = {.config = &host->config, .name = "dataset", .waives_required = true};
    const char *chosen = NULL;
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    if (!json_object_get(section.json, "plugin"))
        TH_TRY(choose_plugin(&host->registry, path, &chosen, error));
    TH_TRY(instance_configure(dataset, host, TH_KIND_DATASET, section, chosen, error));
    if (!dataset->plugin->dataset.inspect)
        return th_refuse(error, "the dataset %s cannot inspect files; name another with --plugin",
                         dataset->plugin->name);
    return TH_OK;
}

static ThStatus write_tensors(const Inspection *inspection, const char *out, ThError *error) {
    const Field *fields = inspection->tensors.fields.items;
    int64_t count = inspection->tensors.fields.count;
    if (count == 0)
        return th_refuse(error, "%s has no content of its own for --out; inspect one of its files",
                         inspection->handle.path);
    TensorToWrite *tensors = NEW(TensorToWrite, count);
    if (!tensors)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++)
        tensors[i] = (TensorToWrite){fields[i].name, fields[i].array};
    ThStatus status = tensor_file_write(out, &(TensorSource){tensors, count}, error);
    memory_free(tensors);
    return status;
}

static ThStatus inspect(Inspection *inspection, Host *host, const char *out, ThError *error) {
    const char *path = inspection->handle.path;
    Instance *dataset = &inspection->dataset;
    if (!path_exists(path))
        return th_refuse(error, "%s does not exist", path);
    TH_TRY(out_spares_input(out, path, error));
    if (out)
        TH_TRY(tensor_file_check_ending(out, error));
    TH_TRY(configure_dataset(host, path, dataset, error));
    if (json_object_set_new(inspection->findings, "plugin", json_string(dataset->plugin->name)))
        return th_out_of_memory(error);
    dataset->is_started = true;
    TH_TRY(dataset->plugin->dataset.inspect(dataset->self, &inspection->handle, error));
    if (out)
        TH_TRY(write_tensors(inspection, out, error));
    return json_print(inspection->findings, error);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (arguments->inputs.count != 1)
        return th_refuse(error, "inspect takes one file; see --help");
    const char *out = argument(arguments, "--out");
    Inspection inspection = {{sizeof(ThInspection), &host->services, arguments->inputs.items[0],
                              out ? &inspection.tensors.handle : NULL, report},
                             json_object(),
                             batch_new()};
    ThStatus status = inspect(&inspection, host, out, error);
    instance_stop(&inspection.dataset);
    batch_clear(&inspection.tensors);
    json_decref(inspection.findings);
    return status;
}

const Command inspect_command = {
    .name = "inspect",
    .summary = "Prints what a dataset plugin sees in one file, as JSON",
    .inputs = "FILE",
    .example = "inspect clips/a.mp4 --out frames.safetensors",
    .flags = (const Flag[]){{"--out", "FILE", "Also writes the file's content, as tensors"}, {0}},
    .uses_config = true,
    .run = run,
};
