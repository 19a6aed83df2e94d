/* What this machine has to spare, in bytes. Each gives -1 if it cannot be told. */
#ifndef CORE_SUPPORT_MACHINE_H
#define CORE_SUPPORT_MACHINE_H

#include <stdint.h>

int64_t resident_bytes(void);
/* What this process could come to hold, within the limits of its control groups. */
int64_t usable_memory_bytes(void);
/* On the file system of a path, which need not exist yet. */
int64_t free_disk_bytes(const char *path);

#endif
