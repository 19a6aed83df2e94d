/* Which videos a dataset has, and what is known of each without opening it. */
#ifndef VIDEO_LISTING_H
#define VIDEO_LISTING_H

#include <trainhost/plugin.h>

#define NO_LABEL (-1)

typedef struct Entry {
    char *path;
    char *caption; /* NULL if the manifest has none */
    int64_t label;
    int64_t *frames; /* the only frames to use, in this order; NULL for all */
    int64_t frame_count;
} Entry;

typedef struct Listing {
    const ThHost *host;
    Entry *entries;
    int64_t count, capacity;
    bool has_caption_files; /* beside the videos, as opposed to in a manifest */
} Listing;

/* `path` is a folder, a manifest or one video. Free the listing also after a failure. */
ThStatus listing_read(Listing *listing, const char *path, bool skip_missing, const ThHost *host,
                      ThError *error);
void listing_free(Listing *listing);

/* Adds the field `text`. Caption files are opened only now. */
ThStatus listing_add_caption(const Listing *listing, const Entry *entry, ThBatch *sample,
                             ThError *error);

/* For the readers of each kind of source. */

/* Takes over the entry's memory, also on failure. */
ThStatus listing_add(Listing *listing, Entry entry, ThError *error);
void entry_free(Entry *entry);
/* The length of the video ending, such as ".mp4", that `text` starts with; 0 if there is none. */
size_t video_ending_length(const char *text);
bool has_video_ending(const char *path);

#endif
