#include "support/machine.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "support/paths.h"

/* The rest of the first line of a kernel's file that holds `label`; "" if there is none. */
static Path text_after(const char *path, const char *label) {
    Path line, found = {""};
    FILE *file = fopen(path, "re");
    while (file && !found.text[0] && fgets(line.text, sizeof line.text, file)) {
        const char *at = strstr(line.text, label);
        if (at)
            found = path_format("%.*s", (int)strcspn(at + strlen(label), "\n"), at + strlen(label));
    }
    if (file)
        fclose(file);
    return found;
}

static int64_t number_after(const char *path, const char *label, int64_t unit) {
    Path text = text_after(path, label);
    const char *digits = text.text + strspn(text.text, " \t");
    return isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) * unit : -1;
}

int64_t resident_bytes(void) {
    return number_after("/proc/self/status", "VmRSS:", 1024);
}

static int64_t lower_limit(int64_t a, int64_t b) {
    return a < 0 || b < 0 ? th_max_int(a, b) : th_min_int(a, b);
}

/* Slurm and containers set their limit on the process's group or on one above it. */
static int64_t group_limit(const char *root, const char *label, const char *file) {
    int64_t limit = -1;
    for (Path group = text_after("/proc/self/cgroup", label); group.text[0] == '/';
         group = path_folder(group.text)) {
        limit = lower_limit(
            limit, number_after(path_format("%s%s/%s", root, group.text, file).text, "", 1));
        if (!group.text[1])
            break;
    }
    return limit;
}

int64_t usable_memory_bytes(void) {
    int64_t available = number_after("/proc/meminfo", "MemAvailable:", 1024);
    return lower_limit(
        available < 0 ? -1 : available + th_max_int(resident_bytes(), 0),
        lower_limit(group_limit("/sys/fs/cgroup", "0::", "memory.max"),
                    group_limit("/sys/fs/cgroup/memory", ":memory:", "memory.limit_in_bytes")));
}

int64_t free_disk_bytes(const char *path) {
    Path existing = path_absolute(NULL, path);
    while (!path_exists(existing.text) && strchr(existing.text, '/'))
        existing = path_folder(existing.text);
    struct statvfs info;
    if (statvfs(existing.text, &info) != 0 || info.f_blocks == 0) /* some report no size at all */
        return -1;
    return (int64_t)(info.f_bavail * info.f_frsize);
}
