/* `trainhost check-plugin`: the rules of each kind of plugin, tried in turn. */
#ifndef CORE_CHECK_CHECK_H
#define CORE_CHECK_CHECK_H

#include "plugins/instance.h"

typedef struct Check {
    Host *host;
    const Plugin *plugin;
    char **command;  /* the words that start this check again, in other ranks */
    json_t *section; /* the plugin's options, as far as the config gives them */
    Path scratch;    /* a folder that is removed afterwards */
    int64_t passed, failed, skipped;
} Check;

/* Prints a line for each rule. TH_FAILED if one is broken, and TH_BAD_INPUT if the plugin cannot be
 * tried with this config or on this machine. */
ThStatus check_plugin(Host *host, const Plugin *plugin, char **command, ThError *error);

/* A test always fills `finding`. A failure's says what to change. */
typedef struct Rule {
    const char *title;
    ThStatus (*test)(void *subject, ThError *finding);
    bool is_basic; /* the later rules are not tried unless it holds */
} Rule;

enum { RULE_SKIPPED = -1 };
#define rule_holds(finding, ...) (th_set_error(finding, __VA_ARGS__), TH_OK)
#define rule_skipped(finding, ...) (th_set_error(finding, __VA_ARGS__), RULE_SKIPPED)

void check_rules(Check *check, const Rule *rules, int64_t count, void *subject);
/* A new instance of the plugin. Call instance_stop whatever the result. */
ThStatus check_start(const Check *check, Instance *instance, ThError *error);
/* Whether it starts at all. */
ThStatus check_can_start(const Check *check, ThError *error);

/* Each is in the file of its name, and fails only if the rules cannot be tried. */
void check_declaration(Check *check);
ThStatus check_model(Check *check, ThError *error);
ThStatus check_dataset(Check *check, ThError *error);
ThStatus check_optimizer(Check *check, ThError *error);
ThStatus check_scheduler(Check *check, ThError *error);
ThStatus check_averager(Check *check, ThError *error);
ThStatus check_logger(Check *check, ThError *error);
ThStatus check_backend(Check *check, ThError *error);
ThStatus check_communicator(Check *check, ThError *error);
ThStatus check_media(Check *check, ThError *error);
/* The part of each rank that check_communicator starts. */
ThStatus check_communicator_as_rank(Host *host, ThError *error);

#endif
