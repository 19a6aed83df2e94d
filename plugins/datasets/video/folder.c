/* The videos in a folder and below it, in an order that is the same on every machine. */
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "listing.h"
#include "text.h"

/* The folders being searched, so that a link to one of them is not followed for ever. */
typedef struct Ancestor {
    dev_t device;
    ino_t inode;
    const struct Ancestor *parent;
} Ancestor;

static ThStatus search(Listing *listing, const char *folder, const Ancestor *parent,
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

static ThStatus visit(Listing *listing, const char *folder, const struct dirent *item,
                      const Ancestor *parent, ThError *error) {
    char *path = text_format("%s/%s", folder, item->d_name);
    if (!path)
        return th_out_of_memory(error);
    ThStatus status = TH_OK;
    if (is_folder(item, path))
        status = search(listing, path, parent, error);
    else if (has_video_ending(path))
        return listing_add(listing, (Entry){.path = path, .label = NO_LABEL}, error);
    free(path);
    return status;
}

static ThStatus search(Listing *listing, const char *folder, const Ancestor *parent,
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
            status = visit(listing, folder, items[i], &here, error);
        free(items[i]);
    }
    free((void *)items);
    return status;
}

ThStatus folder_list_videos(Listing *listing, const char *path, ThError *error) {
    return search(listing, path, NULL, error);
}
