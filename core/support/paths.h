/* Paths as values, so that handling them allocates nothing. */
#ifndef CORE_SUPPORT_PATHS_H
#define CORE_SUPPORT_PATHS_H

#include <limits.h>
#include <trainhost/base.h>

/* One byte longer than the system allows: a path that had to be cut fails when it is used. */
typedef struct Path {
    char text[PATH_MAX + 1];
} Path;

TH_PRINTF(1, 2) Path path_format(const char *format, ...);
/* `path` as seen from the folder `base`; a NULL base is the working directory. "~/" is $HOME. */
Path path_absolute(const char *base, const char *path);
/* This program's file; empty if the system will not say. */
Path path_of_program(void);
Path path_folder(const char *path);
const char *path_file_name(const char *path);
bool path_has_ending(const char *path, const char *ending);
bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_link(const char *path);

#endif
