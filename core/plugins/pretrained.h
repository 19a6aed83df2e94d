/* model.pretrained: a folder as Transformers and Diffusers save one, for the sizes and weights. */
#ifndef CORE_PLUGINS_PRETRAINED_H
#define CORE_PLUGINS_PRETRAINED_H

#include "plugins/host.h"

#define PRETRAINED_KEY "pretrained"

bool pretrained_is_named(const Host *host);
/* If the config's model names a folder: fills in the options that the config leaves out from the
 * folder's config.json, and sets host->pretrained. With `may_be_absent`, a folder that is not there
 * is no error. */
ThStatus pretrained_apply(Host *host, bool may_be_absent, ThError *error);
/* train.init, else that folder, else "". The folder is never put into the config as train.init:
 * in a run's config.json it would outrank any other model.pretrained that is set later. */
Path starting_weights(const Host *host);

#endif
