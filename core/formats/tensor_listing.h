/* The index of a tensor file, for a plugin that reads the data itself, a part at a time. */
#ifndef CORE_FORMATS_TENSOR_LISTING_H
#define CORE_FORMATS_TENSOR_LISTING_H

#include <trainhost/plugin.h>

ThStatus tensor_file_list(const char *path, ThStoredVisitor visit, void *context, ThError *error);

#endif
