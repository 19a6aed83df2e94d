#include "support/walk.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "support/memory.h"

typedef struct Walk {
    ThFileVisitor visit;
    void *context;
} Walk;

/* The folders being searched, so that a link to one of them is not followed for ever. */
typedef struct Ancestor {
    dev_t device;
    ino_t inode;
    const struct Ancestor *parent;
} Ancestor;

static ThStatus search(const Walk *walk, const char *folder, const Ancestor *parent,
                       ThError *error);

static int is_visible(const struct dirent *item) {
    return item->d_name[0] != '.';
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool is_folder(const struct dirent *item, const char *path) {
    if (item->d_type != DT_LNK && item->d_type != DT_UNKNOWN)
        return item->d_type == DT_DIR;
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static ThStatus visit_item(const Walk *walk, const char *folder, const struct dirent *item,
                           const Ancestor *parent, ThError *error) {
    char *path = memory_format("%s/%s", folder, item->d_name);
    if (!path)
        return th_out_of_memory(error);
    ThStatus status = is_folder(item, path) ? search(walk, path, parent, error)
                                            : walk->visit(walk->context, path, error);
    memory_free(path);
    return status;
}

static ThStatus search(const Walk *walk, const char *folder, const Ancestor *parent,
                       ThError *error) {
    struct stat info;
    if (stat(folder, &info) < 0)
        return th_refuse(error, "cannot read %s: %s", folder, strerror(errno));
    for (const Ancestor *above = parent; above; above = above->parent)
        if (above->device == info.st_dev && above->inode == info.st_ino)
            return TH_OK;
    struct dirent **items;
    int count = scandir(folder, &items, is_visible, by_bytes);
    if (count < 0)
        return th_refuse(error, "cannot read %s: %s", folder, strerror(errno));
    Ancestor here = {info.st_dev, info.st_ino, parent};
    ThStatus status = TH_OK;
    for (int i = 0; i < count; i++) {
        if (status == TH_OK)
            status = visit_item(walk, folder, items[i], &here, error);
        free(items[i]);
    }
    free((void *)items);
    return status;
}

ThStatus folder_walk(const char *path, ThFileVisitor visit, void *context, ThError *error) {
    return search(&(Walk){visit, context}, path, NULL, error);
}
