/* How a run's config differs from the one that its checkpoint was saved with. */
#ifndef CORE_CHECKPOINT_CHANGES_H
#define CORE_CHECKPOINT_CHANGES_H

#include "plugins/host.h"

/* Refuses a change that would leave the saved state unusable. */
ThStatus changes_check(Host *host, const json_t *saved_config, ThError *error);
/* A message for each setting that differs. */
void changes_list(const Host *host, const json_t *saved_config);

/* The item of a list such as "averaging" that names this plugin, or NULL. */
const json_t *item_for_plugin(const json_t *list, const char *plugin);

#endif
