#include "cli/command.h"
#include "data/check.h"
#include "data/pictures.h"
#include "formats/safetensors.h"
#include "train/validation.h"

static ThStatus write_batch(Host *host, Source *source, int64_t number, const char *output,
                            ThError *error) {
    Path stem = path_format("%s/%03lld", output, (long long)number);
    Path path = path_format("%s.safetensors", stem.text);
    Batch batch = batch_new();
    ThStatus status = source_read(source, number, &batch, error);
    if (status == TH_OK)
        status = folder_make(output, error);
    if (status == TH_OK)
        status = safetensors_write_batch(path.text, &batch.handle, error);
    if (status == TH_OK)
        status = pictures_write(host, &batch, stem.text, error);
    if (status == TH_OK)
        puts(path.text);
    batch_clear(&batch);
    return status;
}

/* The validation data's report goes within the training data's. */
static ThStatus check_sources(Host *host, Source *source, json_t *report, ThError *error) {
    TrainSettings settings;
    TH_TRY(settings_read(host, &settings, error));
    TH_TRY(check_begin(host, report, error));
    TH_TRY(settings_open_source(host, &settings, source, error));
    TH_TRY(source_check(source, host->services.threads, report, error));
    if (!settings.validation.has_dataset)
        return TH_OK;
    source_close(source);
    json_t *validation = json_object();
    if (json_object_set_new(report, "validation", validation) != 0)
        return th_out_of_memory(error);
    TH_TRY(check_begin(host, validation, error));
    TH_TRY(validation_open_source(host, &settings, source, error));
    return source_check(source, host->services.threads, validation, error);
}

static ThStatus check(Host *host, ThError *error) {
    Source source = {0};
    json_t *report = json_object();
    ThStatus status = check_sources(host, &source, report, error);
    if (status == TH_OK)
        status = json_print(report, error);
    size_t bad =
        json_array_size(json_object_get(report, "bad_files")) +
        json_array_size(json_object_get(json_object_get(report, "validation"), "bad_files"));
    source_close(&source);
    json_decref(report);
    if (status == TH_OK && bad > 0)
        return th_refuse(error, "bad files: %zu; mend or remove those named above", bad);
    return status;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    const char *output = argument(arguments, "--output");
    if (argument(arguments, "--check") && (output || argument(arguments, "--count")))
        return th_refuse(error, "--check reads everything and writes nothing; leave out %s",
                         output ? "--output" : "--count");
    if (argument(arguments, "--check"))
        return check(host, error);
    if (!output)
        return th_refuse(error, "data needs --output DIR, or --check");
    int64_t count = 1;
    TrainSettings settings;
    TH_TRY(argument_number(arguments, "--count", 1, 100000000, &count, error));
    TH_TRY(settings_read(host, &settings, error));
    TH_TRY(folder_check_writable(output, error));
    if (path_exists(path_format("%s/000.safetensors", output).text) &&
        !argument(arguments, "--overwrite"))
        return th_refuse(error,
                         "%s holds batches already; choose another --output, or pass --overwrite",
                         output);
    Source source;
    ThStatus status = settings_open_source(host, &settings, &source, error);
    for (int64_t i = 0; status == TH_OK && i < count; i++)
        status = write_batch(host, &source, i, output, error);
    source_close(&source);
    return status;
}

const Command data_command = {
    .name = "data",
    .summary = "Writes the first micro-batches of a run with pictures, or checks all its data",
    .example = "data --config examples/dit.json --count 2 --output batches",
    .flags =
        (const Flag[]){{"--output", "DIR", "Where they go; the dataset replay reads this folder"},
                       {"--count", "N", "How many micro-batches; 1 by default"},
                       {"--overwrite", NULL, "Replaces batches that are already there"},
                       {"--check", NULL, "Instead reads all the data, and reports on it as JSON"},
                       {0}},
    .uses_config = true,
    .loads_no_weights = true,
    .run = run,
};
