#include "check/check.h"

#include <errno.h>

#include "check/stage.h"
#include "checkpoint/changes.h"
#include "support/files.h"
#include "support/message.h"

void check_rules(Check *check, const Rule *rules, int64_t count, void *subject) {
    const char *broken = NULL;
    for (const Rule *rule = rules; rule < rules + count; rule++) {
        ThError finding = {"it failed without giving a reason; return th_fail(error, ...)"};
        ThStatus status = broken ? rule_skipped(&finding, "mend \"%s\" first", broken)
                                 : rule->test(subject, &finding);
        bool has_failed = status != TH_OK && status != RULE_SKIPPED;
        ++*(has_failed ? &check->failed : status ? &check->skipped : &check->passed);
        printf("%-7s %s: %s\n",
               has_failed ? "FAILED"
               : status   ? "skipped"
                          : "ok",
               rule->title, finding.message);
        fflush(stdout); /* the next one may crash */
        broken = has_failed && rule->is_basic ? rule->title : broken;
    }
}

ThStatus check_start(const Check *check, Instance *instance, ThError *error) {
    const Plugin *plugin = check->plugin;
    Section section = {&check->host->config, stage_copy(check->section), kind_name(plugin->kind)};
    *instance = (Instance){0};
    ThStatus status =
        section.json ? instance_start(instance, check->host, plugin->kind, section, NULL, error)
                     : th_out_of_memory(error);
    json_decref(section.json);
    return status;
}

ThStatus check_can_start(const Check *check, ThError *error) {
    Instance instance;
    ThStatus status = check_start(check, &instance, error);
    instance_stop(&instance);
    return status;
}

/* NULL where the config speaks of another plugin, or has no place for this kind. */
static const json_t *given_section(const Host *host, const Plugin *plugin) {
    const json_t *root = host->config.root;
    switch (plugin->kind) {
    case TH_KIND_AVERAGER: return item_for_plugin(json_object_get(root, "averaging"), plugin->name);
    case TH_KIND_LOGGER: return item_for_plugin(json_object_get(root, "loggers"), plugin->name);
    case TH_KIND_BACKEND:
        return strcmp(host->device, plugin->name) != 0 ? NULL : json_object_get(root, "backend");
    default: break;
    }
    const json_t *section = json_object_get(root, kind_name(plugin->kind));
    const char *named = json_string_value(json_object_get(section, "plugin"));
    if (!named || !strcmp(named, plugin->name) ||
        !strcmp(named, path_format("%s.so", plugin->name).text))
        return section;
    message(TH_WARNING, "the config's %s is %s, so %s is checked with its defaults",
            kind_name(plugin->kind), named, plugin->name);
    return NULL;
}

static ThStatus prepare(Check *check, ThError *error) {
    const json_t *given = given_section(check->host, check->plugin);
    check->section = json_is_object(given) ? stage_copy(given) : json_object();
    if (json_object_set_new(check->section, "plugin", json_string(check->plugin->name)) != 0)
        return th_out_of_memory(error);
    const char *temporary = getenv("TMPDIR");
    Path scratch =
        path_format("%s/trainhost-XXXXXX", temporary && temporary[0] ? temporary : "/tmp");
    if (!mkdtemp(scratch.text))
        return th_refuse(error, "cannot make %s: %s; set TMPDIR", scratch.text, strerror(errno));
    check->scratch = path_absolute(NULL, scratch.text);
    return TH_OK;
}

static ThStatus check_kind(Check *check, ThError *error) {
    static ThStatus (*const of_kind[])(Check *, ThError *) = {
        [TH_KIND_MODEL] = check_model,         [TH_KIND_DATASET] = check_dataset,
        [TH_KIND_OPTIMIZER] = check_optimizer, [TH_KIND_SCHEDULER] = check_scheduler,
        [TH_KIND_AVERAGER] = check_averager,   [TH_KIND_LOGGER] = check_logger,
        [TH_KIND_BACKEND] = check_backend,     [TH_KIND_COMMUNICATOR] = check_communicator,
        [TH_KIND_MEDIA] = check_media};
    ThStatus status = of_kind[check->plugin->kind](check, error);
    if (status != TH_OK)
        th_set_error(error, "%s could not be tried: %s%s", check->plugin->name, error->message,
                     status == TH_BAD_INPUT && check->plugin->kind != TH_KIND_BACKEND
                         ? "; --config or --set gives it options and data"
                         : "");
    return status;
}

ThStatus check_plugin(Host *host, const Plugin *plugin, char **command, ThError *error) {
    Check check = {host, plugin, command};
    printf("%s (%s): %s\n", plugin->name, kind_name(plugin->kind), plugin->path);
    check_declaration(&check);
    ThStatus status = prepare(&check, error);
    if (status == TH_OK && !check.failed)
        status = check_kind(&check, error);
    json_decref(check.section);
    if (check.scratch.text[0])
        file_remove(check.scratch.text, &(ThError){""});
    TH_TRY(status);
    printf("%lld passed, %lld failed, %lld skipped\n", (long long)check.passed,
           (long long)check.failed, (long long)check.skipped);
    fflush(stdout);
    return check.failed ? th_fail(error, "the %s plugin %s breaks %lld of the rules",
                                  kind_name(plugin->kind), plugin->name, (long long)check.failed)
                        : TH_OK;
}
