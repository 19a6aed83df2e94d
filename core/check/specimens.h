/* Two plugins that are part of the host, for trying others: a small model, and a dataset of one
 * batch that is made up to fit the inputs which the config's model declares. */
#ifndef CORE_CHECK_SPECIMENS_H
#define CORE_CHECK_SPECIMENS_H

#include "plugins/registry.h"

#define SPECIMEN_MODEL "<specimen>"
#define SPECIMEN_DATASET "<made up>"

ThStatus specimens_register(Registry *registry, ThError *error);

#endif
