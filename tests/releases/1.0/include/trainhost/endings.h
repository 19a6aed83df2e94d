/* Telling files by their endings. A list of endings, such as ".wav", ends with NULL. */
#ifndef TRAINHOST_ENDINGS_H
#define TRAINHOST_ENDINGS_H

#include <ctype.h>
#include <strings.h>

#include "dataset.h"

/* The length of the ending that `text` starts with, in any letter case; 0 if there is none. */
static inline size_t th_ending_length(const char *const *endings, const char *text) {
    for (; *endings; endings++) {
        size_t length = strlen(*endings);
        if (!strncasecmp(text, *endings, length) && !isalnum((unsigned char)text[length]))
            return length;
    }
    return 0;
}

static inline bool th_ends_in(const char *path, const char *ending) {
    size_t length = strlen(path), tail = strlen(ending);
    return length >= tail && !strcasecmp(path + length - tail, ending);
}

static inline bool th_has_ending(const char *const *endings, const char *path) {
    while (*endings && !th_ends_in(path, *endings))
        endings++;
    return *endings != NULL;
}

/* Compressed ones too, so that they are refused and not passed over. */
static inline bool th_is_tar_name(const char *path) {
    static const char *const endings[] = {".tar",    ".tgz",     ".tar.gz", ".tar.bz2",
                                          ".tar.xz", ".tar.zst", NULL};
    return th_has_ending(endings, path);
}

/* Whether its first bytes are those of no list: neither text, nor UTF-16, gzip or a spreadsheet.
 * Such a file is worth a try as a sample, whatever its ending. */
static inline bool th_is_binary(const char *path) {
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    unsigned char head[32] = {0};
    size_t count = file ? fread(head, 1, sizeof head, file) : 0;
    if (file)
        fclose(file);
    static const char *const of_lists[] = {"\xff\xfe", "\xfe\xff", "\x1f\x8b", "PK"};
    for (int64_t i = 0; i < TH_COUNT(of_lists); i++)
        if (!memcmp(head, of_lists[i], 2))
            return false;
    if (head[0] == '{' || head[0] == '[')
        return false;
    if (head[0] && !head[1] && head[2] && !head[3] && head[4] && !head[5]) /* UTF-16 */
        return false;
    for (size_t i = 0; i < count; i++)
        if (head[i] < '\t')
            return true;
    return false;
}

/* For ThDataset.suits: by the file's own ending, or else by the names among its first bytes. */
static inline ThSuitability th_suits_by_endings(const char *const *endings, const char *path) {
    if (th_has_ending(endings, path))
        return TH_IS_MINE;
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
    char text[16384];
    size_t count = file ? fread(text, 1, sizeof text - 1, file) : 0, length = 0;
    if (file)
        fclose(file);
    /* Without its zeros, a tar's header or UTF-16 shows its names as plain text does. */
    bool is_tar = th_is_tar_name(path);
    for (size_t i = 0; i < count; i++)
        if (text[i] || is_tar)
            text[length++] = (char)(text[i] ? text[i] : ' ');
    text[length] = '\0';
    for (const char *dot = text; (dot = strchr(dot, '.')); dot++)
        if (th_ending_length(endings, dot))
            return TH_NAMES_MINE;
    return is_tar ? TH_MAY_SUIT : TH_UNSUITED;
}

#endif
