/* All that the video and images datasets have in common. */
#ifndef VIDEO_COLLECTION_H
#define VIDEO_COLLECTION_H

#include "cache.h"
#include "framing.h"
#include "listing/listing.h"

/* The first field of a plugin's struct, so that the offsets in it are also the plugin's. */
typedef struct Collection {
    ListingOptions source;
    Framing framing;
    double cache_mb;

    Listing listing;
    Cache *cache;
} Collection;

/* Makes the options of a struct that lies within a plugin's. */
#define WITHIN(Type, part, field, kind, ...)                                                       \
    { .name = #field, .type = TH_OPTION_##kind, .offset = offsetof(Type, part.field), __VA_ARGS__ }
#define SOURCE(...) WITHIN(Collection, source, __VA_ARGS__)
#define FRAMING(...) WITHIN(Collection, framing, __VA_ARGS__)

#define COLLECTION_OPTIONS(path_help)                                                              \
    SOURCE(path, PATH, .help = (path_help), .required = true),                                     \
        SOURCE(root, PATH, .help = "Where a manifest's paths start; by default its own folder"),   \
        SOURCE(include, STRINGS, .text = "[]",                                                     \
               .help = "Takes only files whose names match one of these, such as \"bird_*\""),     \
        SOURCE(exclude, STRINGS, .text = "[]",                                                     \
               .help = "Leaves out files whose names match one of these"),                         \
        SOURCE(skip_missing, BOOL,                                                                 \
               .help = "Leaves out listed files that do not exist, with a warning"),               \
        SOURCE(labels, CHOICE, .text = "auto", .range = "auto|folders|none",                       \
               .help = "Labels as listed or else from folder names, from folder names, or none"),  \
        SOURCE(class_names, STRINGS, .text = "[]",                                                 \
               .help = "The classes in order; by default those found, sorted"),                    \
        FRAMING(height, INT, .number = 64, .range = "[1, 8192]", .help = "Height of a sample"),    \
        FRAMING(width, INT, .number = 64, .range = "[1, 8192]", .help = "Width of a sample"),      \
        FRAMING(crop, CHOICE, .text = "centre",                                                    \
                .range = "centre|random|multi_scale|random_resized",                               \
                .help = "Which part of the picture training keeps; the last two also resize it"),  \
        FRAMING(short_side, INT, .range = "[0, 8192]",                                             \
                .help = "Scales the short side to this before cropping; 0 leaves it to the crop"), \
        FRAMING(crop_area, FLOATS, .text = "[0.08, 1]", .length = 2, .range = "(0, 1]",            \
                .help = "Least and most of the picture that random_resized keeps"),                \
        FRAMING(crop_aspect, FLOATS, .text = "[0.75, 1.3333333333333333]", .length = 2,            \
                .range = "[0.001, 1000]",                                                          \
                .help = "Least and most width over height for random_resized"),                    \
        FRAMING(antialias, BOOL, .number = true, .help = "Smooths a crop as it is made smaller"),  \
        FRAMING(flip, BOOL, .help = "Mirrors half of the training samples left to right"),         \
        FRAMING(test_crops, INT, .number = 1, .range = "[1, 64]",                                  \
                .help = "Views along the long side, outside training"),                            \
        TH_FLOAT(Collection, cache_mb, 512, "Memory for decoded frames, in MiB; 0 for none",       \
                 .range = "[0, 1e9]")

/* Lists the files and sets the facts about their classes. */
ThStatus collection_start(Collection *collection, const ThHost *host, const Medium *medium,
                          ThError *error);

/* Adds `video`, with an axis of views if there are several. NULL if there is no memory for it. */
uint8_t *collection_add_pixels(const Collection *collection, int64_t views, int64_t frames,
                               ThBatch *sample, ThError *error);
/* Adds `text` and, if there is one, `label`. */
ThStatus collection_add_notes(const Collection *collection, const Entry *entry, ThBatch *sample,
                              ThError *error);
ThStatus collection_example(const Collection *collection, int64_t frames, ThBatch *sample,
                            ThError *error);

/* Slots of ThDataset. */
void collection_stop(void *self);
int64_t collection_most_bytes(const void *self);

#endif
