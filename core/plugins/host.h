/* What a command's plugins share: the config, the loaded files and the services of ThHost. */
#ifndef CORE_PLUGINS_HOST_H
#define CORE_PLUGINS_HOST_H

#include "config/options.h"
#include "plugins/registry.h"

typedef struct Host {
    ThHost services; /* first, so that a ThHost * is a Host * */
    Config config;
    Registry registry;
    json_t *facts;        /* an object of strings */
    json_t *check_report; /* what `data --check` is filling, or NULL */
    const char *device;
    const char *pretrained;  /* the folder that model.pretrained stands for, or NULL */
    bool has_chosen_threads; /* the user has */
    ThDtype frozen_dtype;    /* the 16-bit type that a ThFrozen computes in, or 0 */
    Pool pool;
} Host;

/* A NULL `config_path` gives an empty config. Call host_close whatever the result. */
ThStatus host_open(Host *host, const char *config_path, ThError *error);
/* With the plugins, device and services of `parent`, but no other config and no facts. */
ThStatus host_open_within(Host *host, Host *parent, ThError *error);
void host_close(Host *host);

/* Puts the default loggers into a config that lists none, so that --set can reach them. */
ThStatus host_default_loggers(Host *host, ThError *error);
/* Loads a plugin named on the command line, and names it in the config where that names none. */
ThStatus host_add_plugin(Host *host, const char *argument, ThError *error);
/* Checks the top level of the config, once it is final, and takes the output, seed and device. */
ThStatus host_read_settings(Host *host, ThError *error);

extern const ThOptionTable host_options;

#endif
