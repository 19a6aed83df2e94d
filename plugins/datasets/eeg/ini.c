#include "ini.h"

#include "lines.h"
#include "recording.h"
#include "words.h"

enum { MOST_INI_BYTES = 256 << 20 };

static ThStatus add_setting(Ini *ini, const char *line, int64_t number, ThError *error) {
    if (!th_grow((void *)&ini->items, ini->count, &ini->capacity, sizeof(Setting)))
        return th_out_of_memory(error);
    char *value = strdup(line), *key = strsep(&value, "=");
    if (!key)
        return th_out_of_memory(error);
    ini->items[ini->count++] = (Setting){key, trim(value), number};
    trim(key);
    return TH_OK;
}

/* Other sections, such as [Coordinates] and [Comment], use the same keys for other things. */
static bool matters(const char *section) {
    static const char *const names[] = {"[Common Infos]", "[Binary Infos]", "[ASCII Infos]",
                                        "[Channel Infos]", "[Marker Infos]"};
    for (int64_t i = 0; i < TH_COUNT(names); i++)
        if (starts_with(section, names[i]))
            return true;
    return false;
}

static ThStatus read_settings(Ini *ini, Lines *lines, ThError *error) {
    if (lines->file.size > MOST_INI_BYTES)
        return th_refuse(error, "it is larger than the limit of %d bytes", MOST_INI_BYTES);
    for (bool is_wanted = false;;) {
        char *line;
        TH_TRY(lines_next(lines, &line, error));
        if (!line)
            return TH_OK;
        line = trim(line);
        if (*line == '[')
            is_wanted = matters(line);
        else if (is_wanted && *line != ';' && strchr(line, '='))
            TH_TRY(add_setting(ini, line, lines->number, error));
    }
}

ThStatus ini_read(Ini *ini, const char *path, ThError *error) {
    Lines lines;
    *ini = (Ini){0};
    ThStatus status = lines_open(&lines, path, error);
    if (status == TH_OK)
        status = read_settings(ini, &lines, error);
    lines_close(&lines);
    return status;
}

void ini_free(Ini *ini) {
    for (int64_t i = 0; i < ini->count; i++)
        free(ini->items[i].key);
    free(ini->items);
    *ini = (Ini){0};
}

const char *ini_text(const Ini *ini, const char *key, const char *fallback) {
    for (const Setting *item = ini->items; item && item < ini->items + ini->count; item++)
        if (is_listed(item->key, strlen(item->key), key) && *item->value)
            return item->value;
    return fallback;
}

const char *ini_next_part(char **rest) {
    char *part = strsep(rest, ","), *to = part;
    if (!part)
        return "";
    for (const char *from = part; *from; from++) { /* "\1" stands for a comma */
        bool is_comma = from[0] == '\\' && from[1] == '1';
        *to++ = (char)(is_comma ? ',' : *from);
        from += is_comma;
    }
    *to = '\0';
    return trim(part);
}
