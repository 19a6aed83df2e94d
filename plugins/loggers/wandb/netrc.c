#include "netrc.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static const char SPACE[] = " \t\r\n";

/* Cuts the next word out of the text, without its quotes and escapes; NULL at the end. */
static char *next_word(char **rest, bool is_value) {
    char *from = *rest + strspn(*rest, SPACE);
    while (*from == '#' && !is_value) {
        from += strcspn(from, "\n");
        from += strspn(from, SPACE);
    }
    if (!*from)
        return NULL;
    const char *ends = *from == '"' ? "\"" : SPACE;
    from += *from == '"';
    char *word = from, *to = from;
    while (*from && !strchr(ends, *from)) {
        from += from[0] == '\\' && from[1];
        *to++ = *from++;
    }
    *rest = from + (*from != '\0');
    *to = '\0';
    return word;
}

/* A macro ends at an empty line. */
static char *past_macro(char *rest) {
    rest += strspn(rest, " \t");
    rest += strcspn(rest, SPACE); /* its name */
    while (*(rest += strcspn(rest, "\n"))) {
        rest += 1 + (rest[1] == '\r');
        if (*rest == '\n')
            break;
    }
    return rest;
}

const char *netrc_password(char *text, const char *machine) {
    const char *password = NULL;
    bool is_wanted = false;
    for (const char *word; (word = next_word(&text, false));) {
        if (!strcmp(word, "macdef")) {
            text = past_macro(text);
        } else if (!strcmp(word, "default")) {
            is_wanted = false;
        } else {
            const char *value = next_word(&text, true);
            if (value && !strcmp(word, "machine"))
                is_wanted = !strcasecmp(value, machine);
            else if (is_wanted && !strcmp(word, "password"))
                password = value;
        }
    }
    return password;
}
