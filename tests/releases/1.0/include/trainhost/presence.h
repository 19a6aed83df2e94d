/* Whether the files of a long list exist. Asking for each costs a system call and, on a cold disk
 * or a network, a round trip; so a folder that many of them lie in is read once instead. */
#ifndef TRAINHOST_PRESENCE_H
#define TRAINHOST_PRESENCE_H

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pool.h"
#include "text.h"

/* A folder is read once so many files were found in it, and one for every so many of its bytes. */
enum { TH_FILES_BEFORE_READING = 8, TH_FOLDER_BYTES_A_FILE = 1024 };

typedef struct ThFolder {
    int64_t found, due;
    uint64_t *hashes; /* of the names of its plain files, once it was read; 0 where free */
    uint64_t slot_count;
} ThFolder;

/* Zero is a new one. */
typedef struct ThPresence {
    ThMap numbers; /* of the folders, by their paths */
    ThFolder *folders;
    int64_t capacity;
    ThPool paths;
} ThPresence;

/* The name's slot, or the free one for it. */
static inline uint64_t *th_folder_slot(const ThFolder *folder, uint64_t hash) {
    uint64_t at = hash % folder->slot_count;
    while (folder->hashes[at] && folder->hashes[at] != hash)
        at = at + 1 < folder->slot_count ? at + 1 : 0;
    return &folder->hashes[at];
}

/* What it misses, for any reason, is asked for singly. */
static inline void th_folder_read(ThFolder *folder, const char *path) {
    const unsigned char regular_file = 8; /* DT_REG, which strict C hides */
    DIR *stream = opendir(path);
    if (!stream)
        return;
    uint64_t *found = NULL;
    int64_t count = 0, capacity = 0;
    for (const struct dirent *item; (item = readdir(stream));)
        if (item->d_type == regular_file && th_grow(&found, count, &capacity, sizeof *found))
            found[count++] = th_text_hash(item->d_name);
    closedir(stream);
    folder->slot_count = (uint64_t)(count + count / 2 + 1);
    folder->hashes = (uint64_t *)calloc(folder->slot_count, sizeof *found);
    for (int64_t i = 0; folder->hashes && i < count; i++)
        *th_folder_slot(folder, found[i]) = found[i];
    free(found);
}

/* NULL if there is no memory for it. */
static inline ThFolder *th_presence_folder(ThPresence *presence, const char *path) {
    const ThMapItem *known = th_map_find(&presence->numbers, path);
    if (known)
        return &presence->folders[known->value];
    int64_t number = presence->numbers.count;
    if (!th_grow(&presence->folders, number, &presence->capacity, sizeof(ThFolder)) ||
        !th_pool_keep(&presence->paths, &path) || !th_map_add(&presence->numbers, path, number))
        return NULL;
    return (ThFolder *)memset(&presence->folders[number], 0, sizeof(ThFolder));
}

/* 0 if the file exists, or else the cause, as errno has it. */
static inline int th_presence_check(ThPresence *presence, const char *path) {
    const char *name = th_file_name(path);
    char around[4096];
    size_t length = (size_t)(name - path);
    ThFolder *folder = NULL;
    if (length + 2 <= sizeof around) {
        memcpy((char *)memcpy(around, path, length) + length, ".", 2);
        folder = th_presence_folder(presence, around);
    }
    if (folder && folder->hashes && *th_folder_slot(folder, th_text_hash(name)))
        return 0;
    if (access(path, F_OK) != 0)
        return errno;
    struct stat info;
    if (folder && ++folder->found == TH_FILES_BEFORE_READING && stat(around, &info) == 0)
        folder->due = folder->found + info.st_size / TH_FOLDER_BYTES_A_FILE;
    if (folder && folder->found == folder->due)
        th_folder_read(folder, around);
    return 0;
}

static inline void th_presence_free(ThPresence *presence) {
    for (int64_t i = 0; i < presence->numbers.count; i++)
        free(presence->folders[i].hashes);
    free(presence->folders);
    th_map_free(&presence->numbers);
    th_pool_free(&presence->paths);
    memset(presence, 0, sizeof *presence);
}

#endif
