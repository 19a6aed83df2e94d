/* The files in a folder and below it, in an order that is the same on every machine. */
#ifndef CORE_SUPPORT_WALK_H
#define CORE_SUPPORT_WALK_H

#include <trainhost/plugin.h>

/* As ThHost's `walk_folder`. */
ThStatus folder_walk(const char *path, ThFileVisitor visit, void *context, ThError *error);

#endif
