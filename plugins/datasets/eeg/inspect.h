#ifndef EEG_INSPECT_H
#define EEG_INSPECT_H

#include <trainhost/dataset.h>

#include "settings.h"

ThStatus inspect_file(const Settings *settings, const ThInspection *inspection, ThError *error);
ThSuitability inspect_suits(const char *path);

#endif
