/* Where a sample's bytes lie: in a file of their own, or in a tar (see ThHost.walk_tar). */
#ifndef TRAINHOST_LOCATION_H
#define TRAINHOST_LOCATION_H

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base.h"

typedef struct ThLocation {
    const char *path;
    const char *member; /* NULL for a whole file */
    int64_t offset, size;
} ThLocation;

/* Refuses what is missing, empty or no regular file. The message leaves out the name. */
static inline ThStatus th_location_measure(const ThLocation *location, int64_t *size,
                                           ThError *error) {
    struct stat info;
    if (stat(location->path, &info) < 0)
        return th_refuse(error, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return th_refuse(error, "it is not a regular file");
    *size = location->member ? location->size : info.st_size;
    return *size == 0 ? th_refuse(error, "the file is empty") : TH_OK;
}

/* As th_within. */
static inline ThStatus th_within_location(const ThLocation *location, ThStatus status,
                                          ThError *error) {
    th_within(location->member ? location->member : "", status, error);
    return th_within(location->path, status, error);
}

#endif
