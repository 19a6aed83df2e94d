#include <signal.h>

#include "checkpoint/lock.h"
#include "cli/command.h"
#include "history/feeds.h"
#include "support/message.h"

typedef struct Sync {
    Path folder;
    Lock lock;
    History history;
    RecordReader reader; /* at the history's end */
    Feeds *feeds;
} Sync;

static bool is_plugin(const json_t *logger, const char *name) {
    const char *plugin = json_string_value(json_object_get(logger, "plugin"));
    return plugin && !strcmp(plugin, name);
}

/* Those of --to, with their options if `known` lists them; without it, all but the console. */
static json_t *choose_loggers(const json_t *known, const Arguments *arguments) {
    json_t *chosen = json_array();
    bool is_whole = chosen != NULL;
    for (size_t i = 0; !argument(arguments, "--to") && i < json_array_size(known); i++)
        if (!is_plugin(json_array_get(known, i), "console"))
            is_whole &= !json_array_append(chosen, json_array_get(known, i));
    for (int64_t flag = 0; flag < arguments->flags.count; flag++) {
        const Given *given = &arguments->flags.items[flag];
        bool is_new = !strcmp(given->flag->name, "--to");
        for (size_t i = 0; i < json_array_size(chosen); i++)
            is_new &= !is_plugin(json_array_get(chosen, i), given->value);
        size_t had = json_array_size(chosen);
        for (size_t i = 0; is_new && i < json_array_size(known); i++)
            if (is_plugin(json_array_get(known, i), given->value))
                is_whole &= !json_array_append(chosen, json_array_get(known, i));
        if (is_new && json_array_size(chosen) == had)
            is_whole &= !json_array_append_new(chosen, json_pack("{s:s}", "plugin", given->value));
    }
    if (!is_whole)
        json_decref(chosen);
    return is_whole ? chosen : NULL;
}

static ThStatus check_stored_names(const Host *host, const json_t *loggers, ThError *error) {
    for (size_t i = 0; i < json_array_size(loggers); i++) {
        const json_t *name = json_object_get(json_array_get(loggers, i), "plugin");
        if (json_is_string(name) && !config_was_typed(&host->config, name))
            TH_TRY(registry_check_stored(&host->registry, json_string_value(name), error));
    }
    return TH_OK;
}

static ThStatus name_loggers(const Sync *sync, Host *host, const Arguments *arguments,
                             ThError *error) {
    json_t *known = json_object_get(json_object_get(sync->reader.start, "config"), "loggers");
    if (known && !argument(arguments, "--config") &&
        json_object_set_new(host->config.root, "loggers", json_deep_copy(known)) != 0)
        return th_out_of_memory(error);
    TH_TRY(command_configure(host, arguments, error));
    TH_TRY(config_list(&host->config, "loggers", &known, error));
    json_t *chosen = choose_loggers(known, arguments);
    if (json_object_set_new(host->config.root, "loggers", chosen) != 0)
        return th_out_of_memory(error);
    if (!json_array_size(chosen))
        return th_refuse(error, "there is no logger to send to; name one, as in --to tensorboard");
    if (!argument(arguments, "--config") && !argument(arguments, "--to"))
        TH_TRY(th_within(sync->history.path.text, check_stored_names(host, chosen, error), error));
    host->services.output = sync->folder.text;
    return TH_OK;
}

static ThStatus replay(Sync *sync, Host *host, const Arguments *arguments, ThError *error) {
    const char *folder = sync->folder.text;
    const ThRecord *none;
    TH_TRY(history_open(&sync->history, folder, error));
    TH_TRY(records_next(&sync->reader, INT64_MAX, &none, error));
    const json_t *start = sync->reader.start;
    int64_t steps = sync->history.last_step;
    if (!steps || !start)
        return th_refuse(error, "%s has no step yet", folder);
    TH_TRY(name_loggers(sync, host, arguments, error));
    TH_TRY(feeds_start(&sync->feeds, host, error));
    TH_TRY(lock_take(&sync->lock, folder, error));
    TH_TRY(lock_sign(&sync->lock, folder, error));
    TH_TRY(history_open(feeds_history(sync->feeds), folder, error));
    FeedSettings settings = {
        json_object_get(start, "config"), steps,
        th_max_int(json_integer_value(json_object_get(start, "total_steps")), steps), steps,
        .is_replay = true};
    TH_TRY(feeds_run(sync->feeds, settings, error));
    ThOutcome outcome = sync->reader.outcome ? sync->reader.outcome : TH_RUN_INTERRUPTED;
    ThStatus status = feeds_finish(sync->feeds, outcome, INFINITY, error);
    message_end_progress();
    if (status == TH_OK)
        message(TH_INFO, "the loggers have %s up to step %lld", folder, (long long)steps);
    return status;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (arguments->inputs.count != 1)
        return th_refuse(error, "sync takes one run's folder");
    Sync sync = {path_absolute(NULL, arguments->inputs.items[0]), .reader = {{&sync.history}}};
    signal(SIGPIPE, SIG_IGN); /* as in training: a lost connection is the logger's to handle */
    ThStatus status = replay(&sync, host, arguments, error);
    feeds_close(sync.feeds);
    records_free(&sync.reader);
    history_close(&sync.history);
    lock_release(&sync.lock);
    return status;
}

const Command sync_command = {
    .name = "sync",
    .summary = "Gives loggers what they lack of a run's history",
    .inputs = "DIR",
    .example = "sync runs/shapes --to tensorboard",
    .flags = (const Flag[]){{"--to", "LOGGER", "By default the run's own, or those of --config",
                             .repeatable = true},
                            {0}},
    .uses_config = true,
    .configures_itself = true,
    .run = run,
};
