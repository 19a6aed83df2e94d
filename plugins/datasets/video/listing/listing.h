/* Which videos or images a dataset has, and what is known of each without decoding it. */
#ifndef VIDEO_LISTING_H
#define VIDEO_LISTING_H

#include <trainhost/location.h>
#include <trainhost/pool.h>

#include "../picture.h"
#include "medium.h"

#define NO_LABEL (-1)
#define MOST_CAPTION_BYTES (1 << 20)

enum { LABELS_AUTO, LABELS_FOLDERS, LABELS_NONE };

typedef struct ListingOptions {
    const char *path, *root;
    ThStrings include, exclude;
    bool skip_missing;
    int64_t labels;
    ThStrings class_names;
} ListingOptions;

typedef struct Label {
    int64_t number;   /* NO_LABEL if there is none, or none yet */
    const char *name; /* or NULL */
} Label;

/* The images of an IDX file. */
typedef struct Stack {
    Size size;
    int64_t channels;
    const uint8_t *pixels;
} Stack;

/* All that it points to belongs to the listing. There may be many millions. */
typedef struct Entry {
    ThLocation location;
    const char *name;    /* as listed, or its path within the folder or archive */
    const char *caption; /* or NULL */
    Label label;
    union {
        const int64_t *frames; /* of a video: the only ones to use, in this order; NULL for all */
        const Stack *stack;    /* of an image, or NULL; `location.offset` is its number there */
    };
    int32_t frame_count;
    bool has_caption_file, is_stacked;
} Entry;

/* Starts as {host, medium, options}. */
typedef struct Listing {
    const ThHost *host;
    const Medium *medium;
    const ListingOptions *options;
    Entry *entries;
    int64_t count, capacity;
    bool is_folder;
    const char *idx_path; /* of the one IDX file that it may have */
    int64_t class_count;
    ThStrings class_names; /* none if the classes are mere numbers */
    ThPool texts;
    ThMap label_names; /* those that entries have, so that each is kept once */
    void **blocks;
    int64_t block_count, block_capacity;
} Listing;

/* `path` is a folder, a manifest, an archive or one file. Free the listing also after a failure. */
ThStatus listing_read(Listing *listing, const char *path, ThError *error);
void listing_free(Listing *listing);

/* For clip.mp4: clip.txt, or else clip.mp4.txt. Leaves `caption` NULL if there is neither; else
 * hand it back to the host. */
ThStatus listing_read_caption(const Listing *listing, const Entry *entry, char **caption,
                              ThError *error);
/* Adds the field `text`. Caption files are opened only now. */
ThStatus listing_add_caption(const Listing *listing, const Entry *entry, ThBatch *sample,
                             ThError *error);

/* For the readers of each kind of source. */

/* Takes over memory from malloc and returns it. NULL if it was NULL or cannot be kept. */
void *listing_keep(Listing *listing, void *block);
/* Points the label at the listing's own copy of its name, if it has one. */
bool listing_keep_label(Listing *listing, Label *label);
ThStatus listing_add(Listing *listing, Entry entry, ThError *error);
/* By `include` and `exclude`. `member` is NULL outside an archive. */
bool listing_takes(const Listing *listing, const char *name, const char *member);

/* `name` is the file's within the dataset's folder. */
ThStatus tar_list(Listing *listing, const char *path, const char *name, ThError *error);
ThStatus idx_list(Listing *listing, const char *path, ThError *error);
/* A new picture; NULL if there is no memory for it. */
Picture *stack_picture(const Stack *stack, int64_t number);

/* Takes "3", "3.0", NumPy's "3.0e+00", or a name, which points into `text`. */
ThStatus label_parse(const char *text, Label *label, ThError *error);
bool natural_parse(const char *text, int64_t *number);
bool label_is_given(Label label);
/* Gives every entry its label's number, or none of them. */
ThStatus classes_settle(Listing *listing, ThError *error);
ThStatus classes_set_facts(const Listing *listing, ThError *error);

#endif
