/* The rows that the option tables of both plugins have. */
#define SOURCE(...) WITHIN(Collection, source, __VA_ARGS__)
#define FRAMING(...) WITHIN(Collection, framing, __VA_ARGS__)
#define AUGMENTATION(...) WITHIN(Collection, framing.augmentation, __VA_ARGS__)

SOURCE(root, PATH, "Where a manifest's paths start; by default its own folder"),
SOURCE(include, STRINGS, "Takes only files whose names match one of these, such as \"bird_*\"",
       .text = "[]"),
SOURCE(exclude, STRINGS, "Leaves out files whose names match one of these", .text = "[]"),
SOURCE(skip_missing, BOOL, "Leaves out listed files that do not exist, with a warning"),
SOURCE(labels, CHOICE, "Labels as listed or else from folder names, from folder names, or none",
       .text = "auto", .range = "auto|folders|none"),
SOURCE(class_names, STRINGS, "The classes in order; by default those found, sorted", .text = "[]"),

FRAMING(height, INT, "Height of a sample", .number = 64, .range = "[1, 8192]"),
FRAMING(width, INT, "Width of a sample", .number = 64, .range = "[1, 8192]"),
FRAMING(heights, INTS, "For prepare: each file takes the size that is nearest to it in shape",
        .text = "[]", .range = "[1, 8192]"),
FRAMING(widths, INTS, "One for each of heights", .text = "[]", .range = "[1, 8192]"),
FRAMING(crop, CHOICE, "Which part of the picture training keeps; the last two also resize it",
        .text = "centre", .range = "centre|random|multi_scale|random_resized"),
FRAMING(short_side, INT, "Scales the short side to this before cropping; 0 leaves it to the crop",
        .range = "[0, 8192]"),
FRAMING(round_size, BOOL, "Rounds the scaled picture's size to the nearest pixel, and not down"),
FRAMING(crop_area, FLOATS, "Least and most of the picture that random_resized keeps",
        .text = "[0.08, 1]", .length = 2, .range = "(0, 1]"),
FRAMING(crop_aspect, FLOATS, "Least and most width over height for random_resized",
        .text = "[0.75, 1.3333333333333333]", .length = 2, .range = "[0.001, 1000]"),
FRAMING(antialias, BOOL, "Smooths a crop as it is made smaller", .number = true),
FRAMING(flip, BOOL, "Mirrors half of the training samples left to right"),
FRAMING(test_crops, INT, "Views along the long side, outside training", .number = 1,
        .range = "[1, 64]"),

AUGMENTATION(rand_augment, INT, "RandAugment operations to draw; each is applied half the time",
             .range = "[0, 64]"),
AUGMENTATION(augment_magnitude, FLOAT, "Their mean strength", .number = 7, .range = "[0, 10]"),
AUGMENTATION(augment_deviation, FLOAT, "Its standard deviation", .number = 0.5, .range = "[0, 10]"),
AUGMENTATION(augment_ops, STRINGS, "The operations to draw from; by default all", .text = "[]"),

TH_FLOAT(Collection, cache_mb, 512, "Memory for decoded frames, in MiB; 0 for none",
         .range = "[0, 1e9]"),
