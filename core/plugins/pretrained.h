/* model.pretrained: a folder as Transformers and Diffusers save one, for the sizes and weights. */
#ifndef CORE_PLUGINS_PRETRAINED_H
#define CORE_PLUGINS_PRETRAINED_H

#include "plugins/host.h"

#define PRETRAINED_KEY "pretrained"

/* If the config's model names a folder: fills in the options that the config leaves out from the
 * folder's config.json, and makes the folder train.init unless that is given. With `may_be_absent`,
 * a folder that is not there is no error. */
ThStatus pretrained_apply(Host *host, bool may_be_absent, ThError *error);

#endif
