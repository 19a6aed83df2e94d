#include "medium.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>
#include <sys/stat.h>

#include "../text.h"

enum { PEEKED_BYTES = 16384 };

size_t medium_ending_length(const Medium *medium, const char *text) {
    for (const char *const *ending = medium->endings; *ending; ending++) {
        size_t length = strlen(*ending);
        if (!strncasecmp(text, *ending, length) && !isalnum((unsigned char)text[length]))
            return length;
    }
    return 0;
}

bool medium_has_ending(const Medium *medium, const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && medium_ending_length(medium, dot) == strlen(dot);
}

static bool is_named(const char *path, const char *pattern) {
    return fnmatch(pattern, text_file_name(path), FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

bool is_tar_name(const char *path) {
    return is_named(path, "*.@(tar|tgz|tar.gz|tar.bz2|tar.xz|tar.zst)");
}

bool is_idx_name(const char *path) {
    return is_named(path, "*idx[34][-._]ubyte?(.gz)");
}

/* Without its zeros, a tar's header or UTF-16 shows its names as plain text does. */
static bool starts_by_naming(const Medium *medium, const char *path) {
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    char text[PEEKED_BYTES + 1];
    size_t count = fread(text, 1, PEEKED_BYTES, file), length = 0;
    fclose(file);
    bool is_tar = is_tar_name(path);
    for (size_t i = 0; i < count; i++)
        if (text[i] || is_tar)
            text[length++] = (char)(text[i] ? text[i] : ' ');
    text[length] = '\0';
    for (const char *dot = text; (dot = strchr(dot, '.')); dot++)
        if (medium_ending_length(medium, dot))
            return true;
    return false;
}

ThSuitability medium_suits(const Medium *medium, const char *path) {
    if (medium_has_ending(medium, path) || (medium->takes_idx && is_idx_name(path)))
        return TH_IS_MINE;
    if (starts_by_naming(medium, path))
        return TH_NAMES_MINE;
    return is_tar_name(path) ? TH_MAY_SUIT : TH_UNSUITED;
}
