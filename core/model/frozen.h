/* The host's side of ThFrozen. */
#ifndef CORE_MODEL_FROZEN_H
#define CORE_MODEL_FROZEN_H

#include <trainhost/frozen.h>

ThStatus frozen_open(const ThHost *services, const ThFrozenSource *source, ThFrozen **opened,
                     ThError *error);

#endif
