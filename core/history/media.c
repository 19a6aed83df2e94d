#include "history/media.h"

#include <unistd.h>

#define MEDIA "media"
#define STEP "step-"

enum { MOST_NAME_BYTES = 80, MOST_PICTURE_BYTES = 1 << 28 };

static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

ThStatus media_new_file(const char *folder, int64_t step, const ThAttachment *picture, Path *file,
                        ThError *error) {
    const char *ending = picture->kind == TH_IMAGE ? "png" : "gif";
    Path place = path_format(MEDIA "/" STEP "%07lld", (long long)step);
    Path stem = path_format("%.*s", MOST_NAME_BYTES, picture->name);
    for (char *c = stem.text; *(c += strspn(c, PLAIN));)
        *c = '-';
    *file = path_format("%s/%s.%s", place.text, stem.text, ending);
    for (int copy = 2; path_exists(path_format("%s/%s", folder, file->text).text); copy++)
        *file = path_format("%s/%s-%d.%s", place.text, stem.text, copy, ending);
    return folder_make(path_format("%s/%s", folder, place.text).text, error);
}

/* A history from elsewhere must not get other files of this machine into a report or an upload. */
static bool is_media_name(const char *file) {
    return !strncmp(file, MEDIA "/" STEP, strlen(MEDIA "/" STEP)) && !strstr(file, "..");
}

static bool has_signature(const ThAttachment *picture, const char *data) {
    return !strncmp(data, picture->kind == TH_IMAGE ? "\x89PNG" : "GIF8", 4);
}

bool media_load(const char *folder, ThAttachment *picture, Pool *pool) {
    char *data;
    ThError unreadable;
    if (!is_media_name(picture->file) ||
        file_read_text(path_format("%s/%s", folder, picture->file).text, MOST_PICTURE_BYTES, &data,
                       &picture->bytes, &unreadable) != TH_OK)
        return false;
    picture->data = has_signature(picture, data) ? pool_copy(pool, data, picture->bytes, 1) : NULL;
    memory_free(data);
    return picture->data != NULL;
}

/* ---- Starting and resuming ---- */

/* -1 for anything else that is kept there. */
static int64_t step_of(const char *name) {
    if (strncmp(name, STEP, strlen(STEP)) != 0)
        return -1;
    char *end;
    int64_t step = strtoll(name + strlen(STEP), &end, 10);
    return *end || step < 1 ? -1 : step;
}

static ThStatus list_media(const char *folder, FolderListing *listing, ThError *error) {
    Path media = path_format("%s/" MEDIA, folder);
    *listing = (FolderListing){0};
    return path_is_folder(media.text) ? folder_list(media.text, listing, error) : TH_OK;
}

static ThStatus remove_after(const char *folder, int64_t step, ThError *error) {
    FolderListing listing;
    ThStatus status = list_media(folder, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++)
        if (step_of(listing.names.items[i]) > step)
            status = file_remove(
                path_format("%s/" MEDIA "/%s", folder, listing.names.items[i]).text, error);
    folder_listing_free(&listing);
    return status;
}

static ThStatus link_or_copy(const char *from, const char *to, ThError *error) {
    char *data;
    int64_t bytes;
    if (link(from, to) == 0 || path_is_folder(from))
        return TH_OK;
    TH_TRY(file_read_text(from, MOST_PICTURE_BYTES, &data, &bytes, error));
    ThStatus status = file_write(to, data, bytes, error);
    memory_free(data);
    return status;
}

static ThStatus copy_step(const char *from, const char *to, ThError *error) {
    FolderListing listing;
    TH_TRY(folder_make(to, error));
    ThStatus status = folder_list(from, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++)
        status = link_or_copy(path_format("%s/%s", from, listing.names.items[i]).text,
                              path_format("%s/%s", to, listing.names.items[i]).text, error);
    folder_listing_free(&listing);
    return status;
}

ThStatus media_begin(const char *folder, const char *earlier, int64_t step, ThError *error) {
    bool is_own = earlier && !strcmp(earlier, folder);
    TH_TRY(remove_after(folder, is_own ? step : 0, error));
    if (!earlier || is_own)
        return TH_OK;
    FolderListing listing;
    ThStatus status = list_media(earlier, &listing, error);
    for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        if (step_of(name) > 0 && step_of(name) <= step)
            status = copy_step(path_format("%s/" MEDIA "/%s", earlier, name).text,
                               path_format("%s/" MEDIA "/%s", folder, name).text, error);
    }
    folder_listing_free(&listing);
    return status;
}
