/* A dataset plugin as another plugin's reader of single files. */
#ifndef CORE_DATA_BORROWED_H
#define CORE_DATA_BORROWED_H

#include <trainhost/plugin.h>

/* ThHost's `read_sample`. */
ThStatus borrowed_read_sample(const ThHost *services, const char *dataset, const char *path,
                              const char *options, ThBatch *sample, ThError *error);

#endif
