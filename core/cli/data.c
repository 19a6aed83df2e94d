#include "cli/command.h"
#include "data/pictures.h"
#include "formats/safetensors.h"
#include "train/settings.h"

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

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    const char *output = argument(arguments, "--output");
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
    .summary = "Writes the first micro-batches of a run as files, with pictures",
    .example = "data --config examples/dit.json --count 2 --output batches",
    .flags =
        (const Flag[]){{"--output", "DIR", "Where they go; the dataset replay reads this folder",
                        .required = true},
                       {"--count", "N", "How many micro-batches; 1 by default"},
                       {"--overwrite", NULL, "Replaces batches that are already there"},
                       {0}},
    .uses_config = true,
    .run = run,
};
