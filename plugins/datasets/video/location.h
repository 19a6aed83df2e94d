#ifndef VIDEO_LOCATION_H
#define VIDEO_LOCATION_H

#include <errno.h>
#include <sys/stat.h>

#include <trainhost/base.h>

/* A whole file, or a stretch of an archive. */
typedef struct Location {
    const char *path;
    const char *member; /* NULL for a whole file */
    int64_t offset, size;
} Location;

/* Refuses what is missing, empty or no regular file. */
static inline ThStatus location_measure(const Location *location, int64_t *size, ThError *error) {
    struct stat info;
    if (stat(location->path, &info) < 0)
        return th_refuse(error, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return th_refuse(error, "it is not a regular file");
    *size = location->member ? location->size : info.st_size;
    return *size == 0 ? th_refuse(error, "the file is empty") : TH_OK;
}

/* As th_within. */
static inline ThStatus within_location(const Location *location, ThStatus status, ThError *error) {
    th_within(location->member ? location->member : "", status, error);
    return th_within(location->path, status, error);
}

#endif
