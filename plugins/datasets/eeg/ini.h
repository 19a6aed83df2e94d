/* The "key=value" lines of a BrainVision header or marker file. */
#ifndef EEG_INI_H
#define EEG_INI_H

#include <trainhost/base.h>

typedef struct Setting {
    char *key, *value; /* one allocation */
    int64_t line;
} Setting;

typedef struct Ini {
    Setting *items;
    int64_t count, capacity;
} Ini;

/* Reads those of the sections that matter, whose keys are all distinct. Call ini_free whatever the
 * result. */
ThStatus ini_read(Ini *ini, const char *path, ThError *error);
void ini_free(Ini *ini);
/* In any letter case; `fallback` if the key is not there or has no value. */
const char *ini_text(const Ini *ini, const char *key, const char *fallback);
/* Cuts the next comma-separated part off `*rest`, in place; "" after the last. */
const char *ini_next_part(char **rest);

#endif
