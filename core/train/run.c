/* The run's folder, and the loop around the steps. */
#include "model/weights.h"
#include "support/message.h"
#include "train/trainer.h"

static ThStatus check_folder(const char *output, bool overwrite, ThError *error) {
    TH_TRY(th_within("output", folder_check_writable(output, error), error));
    if (!overwrite && path_exists(path_format("%s/model.safetensors", output).text))
        return th_refuse(
            error, "%s holds a finished run; choose another --output, or pass --overwrite", output);
    return TH_OK;
}

static void announce(const Trainer *trainer) {
    const Model *model = &trainer->model;
    const ThBackend *backend = model->device.backend;
    message(TH_INFO, "training %s (%s parameters) on %s%s%s: %lld steps, %lld samples of %s",
            model->instance.plugin->name, format_count(model_parameter_count(model, true)).text,
            model->device.name, backend->describe ? ", " : "",
            backend->describe ? backend->describe(model->device.self) : "",
            (long long)trainer->progress.total_steps, (long long)trainer->source.order.sample_count,
            trainer->source.dataset.plugin->name);
}

static ThStatus save_final_weights(const Trainer *trainer, ThError *error) {
    const char *output = trainer->host->services.output;
    const Averages *averages = &trainer->averages;
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        Path path = path_format("%s/model-%s.safetensors", output,
                                averages->averagers.items[i].plugin->name);
        TH_TRY(weights_save(path.text, &trainer->model.store, &averages->stores[i], trainer->host,
                            error));
    }
    Path path = path_format("%s/model.safetensors", output);
    TH_TRY(weights_save(path.text, &trainer->model.store, NULL, trainer->host, error));
    message_end_progress();
    puts(path.text);
    return TH_OK;
}

static ThStatus run(Trainer *trainer, bool overwrite, ThError *error) {
    const TrainSettings *settings = &trainer->settings;
    const char *output = trainer->host->services.output;
    ThProgress *progress = &trainer->progress;
    TH_TRY(check_folder(output, overwrite, error));
    TH_TRY(trainer_allocate(trainer, error));
    TH_TRY(folder_make(output, error));
    if (json_write_file(path_format("%s/config.json", output).text, trainer->host->config.root,
                        error) != TH_OK)
        return TH_BAD_INPUT;
    TH_TRY(journal_open(&trainer->journal, progress, error));
    announce(trainer);
    TH_TRY(loader_start(&trainer->loader, &trainer->source,
                        (LoaderSettings){progress->steps_done * settings->accumulate,
                                         progress->total_steps * settings->accumulate,
                                         settings->loader_threads,
                                         settings->loader_threads + settings->prefetch},
                        error));
    trainer->started_at = clock_seconds();
    while (progress->steps_done < progress->total_steps)
        TH_TRY(trainer_step(trainer, error));
    return save_final_weights(trainer, error);
}

static ThStatus default_output(Host *host, ThError *error) {
    const json_t *model = json_object_get(json_object_get(host->config.root, "model"), "plugin");
    Path output =
        path_format("runs/%s", json_is_string(model) ? json_string_value(model) : "model");
    TH_TRY(config_set_text(&host->config, "output", output.text, error));
    return host_read_settings(host, error);
}

ThStatus train(Host *host, bool overwrite, ThError *error) {
    if (!host->services.output)
        TH_TRY(default_output(host, error));
    Trainer trainer;
    ThStatus status = trainer_open(&trainer, host, error);
    if (status == TH_OK)
        status = run(&trainer, overwrite, error);
    trainer_close(&trainer);
    return status;
}
