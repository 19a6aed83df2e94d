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

/* Reads a tar's small member, such as a caption. free() the text, also after a failure. */
static inline ThStatus th_member_read_text(const ThLocation *member, char **text, ThError *error) {
    size_t size = (size_t)member->size;
    *text = NULL;
    if (size > 1 << 20)
        return th_refuse(error, "%s is larger than the limit of 1 MiB", member->member);
    if (!(*text = (char *)calloc(size + 1, 1)))
        return th_out_of_memory(error);
    FILE *file = fopen(member->path, "rbe");
    bool is_read =
        file && fseek(file, member->offset, SEEK_SET) == 0 && fread(*text, 1, size, file) == size;
    if (file)
        fclose(file);
    if (!is_read)
        return th_refuse(error, "cannot read %s", member->member);
    return strlen(*text) == size ? TH_OK
                                 : th_refuse(error, "%s is not text in UTF-8", member->member);
}

/* As th_within. */
static inline ThStatus th_within_location(const ThLocation *location, ThStatus status,
                                          ThError *error) {
    th_within(location->member ? location->member : "", status, error);
    return th_within(location->path, status, error);
}

#endif
