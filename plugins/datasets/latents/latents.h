/* What a VAE and text encoders made of captioned clips, in Pyramid-Flow's files. */
#ifndef LATENTS_LATENTS_H
#define LATENTS_LATENTS_H

#include <trainhost/dataset.h>
#include <trainhost/pool.h>
#include <trainhost/text.h>
#include <trainhost/weights.h>

#define ANNOTATIONS_NAME "annotations.jsonl"

enum { CHANNELS, FRAMES, HEIGHT, WIDTH, CLIP_AXES };
enum { LARGEST_SIZE = 65535 };

typedef struct ClipShape {
    int64_t dims[CLIP_AXES]; /* all 0 where they are not known */
} ClipShape;

/* ---- annotations.c ---- */

typedef struct Entry {
    const char *list; /* the annotation file */
    int64_t line;
    const char *text, *latent, *text_fea; /* as written there; text_fea may be NULL */
    int64_t origin;                       /* the same for all that come from one video */
    ClipShape shape;
} Entry;

typedef struct Annotations {
    char **lists;
    Entry *entries;
    int64_t list_count, list_capacity, count, capacity;
    ThPool texts;
} Annotations;

/* Adds the lines of an annotation file, or of the one in a folder. */
ThStatus annotations_read(Annotations *annotations, const ThHost *host, const char *path,
                          ThError *error);
void annotations_free(Annotations *annotations);
/* Puts the entry's file and line before the message of a failure. */
ThStatus within_entry(const Entry *entry, ThStatus status, ThError *error);
/* `name` in the folder of an annotation file; free() it. NULL without memory. */
char *beside_list(const char *list, const char *name);
/* Looks there, and then from the working directory. free() the path, also after a failure. */
ThStatus entry_find_file(const Entry *entry, const char *name, char **path, ThError *error);

/* ---- stored.c ---- */

/* From [channels, frames, height, width], with or without a batch axis of 1. */
bool clip_shape_of(ThShape stored, ClipShape *shape);
ThShape clip_as_shape(ClipShape shape);

/* Each of the two kinds of file is opened, which reads only its index, and then read. */
typedef struct LatentFile {
    const ThHost *host;
    const char *path;
    ThName name;
    ThDtype dtype;
    ClipShape shape;
} LatentFile;

ThStatus latent_open(LatentFile *file, const ThHost *host, const char *path, ThError *error);
/* Adds its first frames as "latents". */
ThStatus latent_read(const LatentFile *file, int64_t frames, ThBatch *sample, ThError *error);

typedef struct TextShape {
    int64_t tokens, width, pooled_width;
} TextShape;

typedef struct TextFile {
    const ThHost *host;
    const char *path;
    TextShape shape;
} TextFile;

ThStatus text_open(TextFile *file, const ThHost *host, const char *path, ThError *error);
/* Adds the three fields of a prompt, with `prefix` before their names. */
ThStatus text_read(const TextFile *file, const char *prefix, ThBatch *sample, ThError *error);
/* The same, of zeros. */
ThStatus text_add_blank(TextShape shape, const char *prefix, ThBatch *sample, ThError *error);

/* ---- latents.c ---- */

/* Opens the entry's latent file to learn its shape, unless the line gave that. */
ThStatus entry_measure(Entry *entry, const ThHost *host, ThError *error);

/* ---- inspect.c ---- */

ThStatus inspect_file(void *self, const ThInspection *inspection, ThError *error);
ThSuitability inspect_suits(const char *path);

#endif
