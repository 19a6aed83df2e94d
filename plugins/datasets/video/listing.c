#include "listing.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "grow.h"
#include "manifest.h"
#include "text.h"

#define MOST_CAPTION_BYTES (1 << 20)

size_t video_ending_length(const char *text) {
    static const char *const endings[] = {".mp4", ".m4v",  ".mov", ".mkv", ".webm", ".avi", ".gif",
                                          ".mpg", ".mpeg", ".ts",  ".mts", ".m2ts", ".flv", ".wmv",
                                          ".ogv", ".3gp",  ".mxf", ".nut", ".y4m"};
    for (int64_t i = 0; i < TH_COUNT(endings); i++) {
        size_t length = strlen(endings[i]);
        if (!strncasecmp(text, endings[i], length) && !isalnum((unsigned char)text[length]))
            return length;
    }
    return 0;
}

bool has_video_ending(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && video_ending_length(dot) == strlen(dot);
}

void entry_free(Entry *entry) {
    free(entry->path);
    free(entry->caption);
    free(entry->frames);
}

ThStatus listing_add(Listing *listing, Entry entry, ThError *error) {
    if (!entry.path || !grow(&listing->entries, listing->count, &listing->capacity, sizeof entry)) {
        entry_free(&entry);
        return th_out_of_memory(error);
    }
    listing->entries[listing->count++] = entry;
    return TH_OK;
}

static ThStatus add_video(void *listing, const char *path, ThError *error) {
    if (!has_video_ending(path))
        return TH_OK;
    return listing_add(listing, (Entry){.path = strdup(path), .label = NO_LABEL}, error);
}

ThStatus listing_read(Listing *listing, const char *path, bool skip_missing, const ThHost *host,
                      ThError *error) {
    struct stat info;
    if (stat(path, &info) < 0)
        return th_refuse(error, "cannot read %s: %s", path, strerror(errno));
    listing->host = host;
    listing->has_caption_files = S_ISDIR(info.st_mode) || has_video_ending(path);
    if (S_ISDIR(info.st_mode))
        TH_TRY(host->walk_folder(host, path, add_video, listing, error));
    else if (has_video_ending(path))
        TH_TRY(listing_add(listing, (Entry){.path = strdup(path), .label = NO_LABEL}, error));
    else
        TH_TRY(manifest_read(listing, path, skip_missing, host, error));
    if (listing->count == 0)
        return th_refuse(error, "the dataset is empty: %s %s", path,
                         S_ISDIR(info.st_mode)
                             ? "holds no video files (.mp4, .mov, .mkv, .webm, .avi, ...)"
                             : "lists no video that exists");
    return TH_OK;
}

void listing_free(Listing *listing) {
    for (int64_t i = 0; i < listing->count; i++)
        entry_free(&listing->entries[i]);
    free(listing->entries);
    *listing = (Listing){0};
}

/* For clip.mp4: clip.txt, or else clip.mp4.txt. Leaves `caption` alone if there is neither. */
static ThStatus read_caption_file(const ThHost *host, const char *video, char **caption,
                                  ThError *error) {
    static const char *const endings[] = {".txt", ".TXT"};
    int stems[] = {(int)(strrchr(video, '.') - video), (int)strlen(video)};
    for (int64_t i = 0; i < TH_COUNT(stems) * TH_COUNT(endings) && !*caption; i++) {
        char *path = text_format("%.*s%s", stems[i / TH_COUNT(endings)], video,
                                 endings[i % TH_COUNT(endings)]);
        if (!path)
            return th_out_of_memory(error);
        ThStatus status = access(path, F_OK) == 0
                              ? host->read_text(host, path, MOST_CAPTION_BYTES, caption, error)
                              : TH_OK;
        free(path);
        TH_TRY(status);
    }
    return TH_OK;
}

ThStatus listing_add_caption(const Listing *listing, const Entry *entry, ThBatch *sample,
                             ThError *error) {
    if (!listing->has_caption_files)
        return th_batch_add_text(sample, "text", entry->caption ? entry->caption : "", error);
    char *caption = NULL;
    TH_TRY(read_caption_file(listing->host, entry->path, &caption, error));
    ThStatus status = th_batch_add_text(sample, "text", caption ? text_trim(caption) : "", error);
    listing->host->free_text(listing->host, caption);
    return status;
}
