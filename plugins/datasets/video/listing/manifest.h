/* Files that name videos or images: what lists, tables and JSON Lines have in common. */
#ifndef VIDEO_MANIFEST_H
#define VIDEO_MANIFEST_H

#include <limits.h>

#include <trainhost/presence.h>

#include "listing.h"

typedef enum Field { FIELD_PATH, FIELD_CAPTION, FIELD_LABEL, FIELD_FRAMES, FIELD_COUNT } Field;

typedef struct Manifest {
    Listing *listing;
    const char *path;
    int64_t line; /* the one being read, for messages */
    int64_t missing;
    bool has_more_than_paths;
    ThPresence presence;
    char resolved[PATH_MAX]; /* the path being tried */
} Manifest;

/* One file, as the manifest has it. */
typedef struct Row {
    const char *path;
    const char *caption; /* or NULL */
    Label label;
    int64_t *frames; /* or NULL; the listing keeps it */
    int64_t frame_count;
} Row;

ThStatus manifest_read(Listing *listing, const char *path, ThError *error);
ThStatus manifest_add(Manifest *manifest, Row row, ThError *error);

/* How well a column's or key's name suits a field: 0 not at all, and the higher the better. */
int field_name_rank(const Manifest *manifest, Field field, const char *name);
/* False where labels are not to be read, and so cannot be at fault. */
bool manifest_wants_labels(const Manifest *manifest);

/* Both cut `text` up. The caller puts the file and line before their messages. */
ThStatus list_file_parse(Manifest *manifest, char *text, ThError *error);
ThStatus json_lines_parse(Manifest *manifest, char *text, ThError *error);

#endif
