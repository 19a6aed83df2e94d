/* Where the files of an uncompressed tar lie. */
#ifndef CORE_FORMATS_TAR_H
#define CORE_FORMATS_TAR_H

#include <trainhost/plugin.h>

/* As ThHost's `walk_tar`. */
ThStatus tar_walk(const char *path, ThMemberVisitor visit, void *context, ThError *error);

#endif
