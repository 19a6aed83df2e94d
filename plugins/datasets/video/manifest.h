/* Files that name videos: what lists, tables and JSON Lines have in common. */
#ifndef VIDEO_MANIFEST_H
#define VIDEO_MANIFEST_H

#include "listing.h"

typedef enum Field { FIELD_PATH, FIELD_CAPTION, FIELD_LABEL, FIELD_FRAMES, FIELD_COUNT } Field;

typedef struct Manifest {
    Listing *listing;
    const ThHost *host;
    const char *path;
    int64_t line; /* the one being read, for messages */
    bool skip_missing;
    int64_t missing;
    bool has_more_than_paths;
} Manifest;

/* One video, as the manifest has it. */
typedef struct Row {
    const char *path;
    const char *caption; /* or NULL */
    int64_t label;
    int64_t *frames; /* or NULL; `manifest_add` takes it over */
    int64_t frame_count;
} Row;

ThStatus manifest_read(Listing *listing, const char *path, bool skip_missing, const ThHost *host,
                       ThError *error);
ThStatus manifest_add(Manifest *manifest, Row row, ThError *error);

/* How well a column's or key's name suits a field: 0 not at all, and the higher the better. */
int field_name_rank(Field field, const char *name);
/* Takes "3" and a spreadsheet's "3.0". */
bool label_parse(const char *text, int64_t *label);

/* Both cut `text` up. The caller puts the file and line before their messages. */
ThStatus list_file_parse(Manifest *manifest, char *text, ThError *error);
ThStatus json_lines_parse(Manifest *manifest, char *text, ThError *error);

#endif
