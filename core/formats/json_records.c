#include "formats/json_records.h"

#include <trainhost/text.h>

#include "formats/json_line.h"
#include "formats/text.h"

/* Past what may stand between objects. */
static char *find_start(char *at, int64_t *line) {
    for (; *at != '{'; at++) {
        if (*at == '#' || th_starts_with(at, "//"))
            at += strcspn(at, "\n");
        if (th_starts_with(at, "\xc2\xa0"))
            at++;
        else if (!*at || !strchr(" \t\r\n[],", *at))
            break;
        *line += *at == '\n';
    }
    return at;
}

/* The closing quote; for a string without one, the last character of its line. */
static char *skip_string(char *at) {
    for (at++; *(at += strcspn(at, "\"\\\n")) == '\\';)
        at += at[1] && at[1] != '\n' ? 2 : 1;
    return *at == '"' ? at : at - 1;
}

/* Python writes these for a missing value. JSON has no such numbers, so they become "{}", which
 * has room there: an unused key may then hold one, and a used one is refused for its type. */
static void blank_odd_number(char *at) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (int64_t i = 0; i < TH_COUNT(words); i++)
        if (th_starts_with(at, words[i])) {
            memset(at, ' ', strlen(words[i]));
            at[0] = '{';
            at[1] = '}';
        }
}

/* Makes the object that starts here strict JSON in place, and gives its end. */
static char *tidy_object(char *at, int64_t *lines) {
    int64_t depth = 0;
    char *comma = NULL;
    do {
        if (*at == 'N' || *at == 'I' || *at == '-')
            blank_odd_number(at);
        if (comma && (*at == '}' || *at == ']'))
            *comma = ' ';
        if ((uint8_t)*at > ' ')
            comma = *at == ',' ? at : NULL;
        depth += (*at == '{') - (*at == '}');
        *lines += *at == '\n';
        at = *at == '"' ? skip_string(at) : at;
    } while (*++at && depth > 0);
    return at;
}

ThStatus json_records_visit(char *text, int64_t *line, ThJsonVisitor visit, void *context,
                            ThError *error) {
    for (char *kept = text; *(text = find_start(text, line));) {
        if (*text != '{')
            return th_refuse(error, "expected one JSON object a line, starting with {");
        text_shed(&kept, text);
        int64_t lines = 0;
        char *end = tidy_object(text, &lines), following = *end;
        *end = '\0';
        TH_TRY(json_line_visit(text, visit, context, error));
        *end = following;
        *line += lines;
        text = end;
    }
    return TH_OK;
}
