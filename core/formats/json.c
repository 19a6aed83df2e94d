#include "formats/json.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "formats/bytes.h"
#include "formats/text.h"
#include "formats/utf8.h"
#include "support/files.h"

enum { MOST_JSON_BYTES = 64 * 1024 * 1024 };

bool json_ran_out(const json_error_t *fault) {
    return !fault->text[0] || json_error_code(fault) == json_error_out_of_memory;
}

bool json_add_missing(json_t *to, const json_t *from) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)from, key, value) {
        if (!json_object_get(to, key) && json_object_set(to, key, value) != 0)
            return false;
    }
    return json_is_object(to) && json_is_object(from);
}

/* ---- Reading ---- */

static char *end_of_string(char *quote) {
    char *c = quote + 1;
    for (; *c && *c != '"' && *c != '\n'; c++)
        c += c[0] == '\\' && c[1];
    return c + (*c == '"');
}

/* NULL if no complete comment starts here. */
static char *end_of_comment(char *c) {
    if (*c == '#' || (c[0] == '/' && c[1] == '/'))
        return c + strcspn(c, "\r\n");
    char *close = c[0] == '/' && c[1] == '*' ? strstr(c + 2, "*/") : NULL;
    return close ? close + 2 : NULL;
}

/* Overwrites with spaces what strict JSON forbids, so that positions in messages stay right. */
static void blank_extensions(char *text) {
    char *comma = NULL, last = 0;
    for (char *c = text, *end; *c;) {
        if ((end = end_of_comment(c))) {
            for (; c < end; c++)
                *c = *c == '\n' ? '\n' : ' ';
        } else if (!strncmp(c, "\xc2\xa0", 2)) { /* a no-break space, as pasted from a web page */
            c[0] = c[1] = ' ';
        } else if (isspace((unsigned char)*c)) {
            c++;
        } else {
            if (comma && (*c == '}' || *c == ']'))
                *comma = ' ';
            comma = *c == ',' && last != '[' && last != '{' && last != ',' ? c : NULL;
            last = *c;
            c = *c == '"' ? end_of_string(c) : c + 1;
        }
    }
}

/* For the habits that people bring from Windows, Python and YAML. */
static const char *cure_of(const json_error_t *fault, const char *text) {
    static const char *const cures[][2] = {
        {"invalid escape", "; write each backslash twice, or use / in a path"},
        {"near '''", "; use double quotes"},
        {"near '\xe2\x80", "; use plain double quotes, not a word processor's"},
        {"near 'True'", "; write true"},
        {"near 'False'", "; write false"},
        {"near 'None'", "; write null"},
        {"near '.'", "; write a 0 before the point"},
        {"expected near '\"", "; a comma or a colon may be missing before it"},
        {"near end of file", "; the file is cut short, or a bracket is not closed"},
    };
    if (json_error_code(fault) == json_error_stack_overflow)
        return "; it is nested deeper than the limit of 2048 levels";
    if (!strchr("{[", text[strspn(text, " \t\r\n")]))
        return "; JSON starts with {, and YAML and TOML are not read";
    for (int64_t i = 0; i < TH_COUNT(cures); i++)
        if (strstr(fault->text, cures[i][0]))
            return cures[i][1];
    return "";
}

static ThStatus parse(const char *path, char *text, json_t **value, ThError *error) {
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    blank_extensions(text);
    if (!text[strspn(text, " \t\r\n")])
        return th_refuse(error, "%s is empty; it should hold JSON", path);
    json_error_t fault = {0};
    if ((*value = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault)))
        return TH_OK;
    if (json_ran_out(&fault))
        return th_out_of_memory(error);
    return th_refuse(error, "%s:%d:%d: not valid JSON: %s%s", path, fault.line, fault.column,
                     fault.text, cure_of(&fault, text));
}

ThStatus json_read_file(const char *path, json_t **value, ThError *error) {
    char *text;
    int64_t length;
    *value = NULL;
    TH_TRY(file_read_text(path, MOST_JSON_BYTES, &text, &length, error));
    char *decoded = NULL;
    bool is_plain = (int64_t)strlen(text) == length && is_utf8(text);
    ThStatus status =
        is_plain ? TH_OK : th_within(path, text_decode(text, length, &decoded, error), error);
    if (status == TH_OK)
        status = parse(path, is_plain ? text : decoded, value, error);
    memory_free(decoded);
    memory_free(text);
    return status;
}

/* ---- Writing. Jansson alone would print 0.1 as 0.10000000000000001, and one item a line. ---- */

static int append_dumped(const char *bytes, size_t count, void *context) {
    Bytes *text = context;
    bytes_put(text, bytes, (int64_t)count);
    return text->is_cut ? -1 : 0;
}

static void append_scalar(Bytes *text, const json_t *value) {
    if (!json_is_real(value)) {
        text->is_cut |= json_dump_callback(value, append_dumped, text, JSON_ENCODE_ANY) != 0;
        return;
    }
    char digits[40];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, json_real_value(value));
        if (strtod(digits, NULL) == json_real_value(value))
            break;
    }
    bytes_put_text(text, digits);
    if (!strpbrk(digits, ".e"))
        bytes_put_text(text, ".0");
}

/* A negative depth keeps everything on one line. */
static void append_break(Bytes *text, bool after_item, int depth) {
    bytes_put_text(text, after_item ? (depth < 0 ? ", " : ",") : "");
    bytes_put_text(text, depth < 0 ? "" : "\n");
    for (int i = 0; i < depth; i++)
        bytes_put_text(text, "  ");
}

static void append_value(Bytes *text, const json_t *value, int depth) {
    size_t count = 0;
    if (json_is_array(value)) {
        depth = json_is_object(json_array_get(value, 0)) ? depth : -1;
        bytes_put_text(text, "[");
        for (; count < json_array_size(value); count++) {
            append_break(text, count > 0, depth + (depth >= 0));
            append_value(text, json_array_get(value, count), depth + (depth >= 0));
        }
        append_break(text, false, count ? depth : -1);
        bytes_put_text(text, "]");
    } else if (json_is_object(value)) {
        const char *key;
        json_t *item;
        bytes_put_text(text, "{");
        json_object_foreach((json_t *)value, key, item) {
            json_t *name = json_string_nocheck(key);
            append_break(text, count++ > 0, depth + (depth >= 0));
            append_scalar(text, name);
            json_decref(name);
            bytes_put_text(text, ": ");
            append_value(text, item, depth + (depth >= 0));
        }
        append_break(text, false, count ? depth : -1);
        bytes_put_text(text, "}");
    } else {
        append_scalar(text, value);
    }
}

static char *render(const json_t *value, int depth, const char *ending) {
    Bytes text = {0};
    append_value(&text, value, depth);
    bytes_put(&text, ending, (int64_t)strlen(ending) + 1);
    if (text.is_cut)
        LIST_FREE(text.list);
    return text.list.items;
}

char *json_to_text(const json_t *value) {
    return render(value, 0, "\n");
}

ThStatus json_write_file(const char *path, const json_t *value, ThError *error) {
    char *text = json_to_text(value);
    ThStatus status =
        text ? file_write(path, text, (int64_t)strlen(text), error) : th_out_of_memory(error);
    memory_free(text);
    return status;
}

ThStatus json_print(const json_t *value, ThError *error) {
    char *text = render(value, -1, "");
    if (!text)
        return th_out_of_memory(error);
    puts(text);
    memory_free(text);
    return TH_OK;
}

JsonBrief json_brief(const json_t *value) {
    JsonBrief brief;
    char *text = render(value, -1, "");
    int length = snprintf(brief.text, sizeof brief.text, "%s", text ? text : "a value");
    if (length >= (int)sizeof brief.text)
        memcpy(brief.text + sizeof brief.text - 4, "...", 4);
    memory_free(text);
    return brief;
}
