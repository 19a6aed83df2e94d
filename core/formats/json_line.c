#include "formats/json_line.h"

#include <math.h>
#include <stdlib.h>

#include "formats/json.h"
#include "formats/utf8.h"
#include "support/memory.h"
#include "support/names.h"

enum { USUAL_BYTES = 4096, USUAL_VALUES = 128, FEW_KEYS = 32, MOST_DEPTH = 128, EXACT_DIGITS = 15 };

/* Strings are unescaped in place, in a copy of the line. */
typedef struct Parser {
    char *at;
    ThJson *spare, *spare_end;
    Pool pool; /* for what the stack does not hold */
    int depth;
    bool ran_out;
} Parser;

static bool read_value(Parser *parser, ThJson *value);

static char peek(Parser *parser) {
    while (*parser->at == ' ' || *parser->at == '\t' || *parser->at == '\n' || *parser->at == '\r')
        parser->at++;
    return *parser->at;
}

static bool take(Parser *parser, char wanted) {
    bool is_there = peek(parser) == wanted;
    parser->at += is_there;
    return is_there;
}

static bool take_word(Parser *parser, const char *word) {
    bool is_there = !strncmp(parser->at, word, strlen(word));
    parser->at += is_there ? strlen(word) : 0;
    return is_there;
}

/* The digits after "\u"; 0 if they are none. */
static uint32_t read_unit(Parser *parser) {
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++, parser->at++) {
        char digit = *parser->at, letter = (char)(digit | 0x20);
        if (!(digit >= '0' && digit <= '9') && !(letter >= 'a' && letter <= 'f'))
            return 0;
        unit = unit << 4 | (uint32_t)(digit <= '9' ? digit - '0' : letter - 'a' + 10);
    }
    return unit;
}

/* What follows a backslash; 0 if it is no character. */
static uint32_t read_escape(Parser *parser) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (!take_word(parser, "u")) {
        const char *letter = strchr(letters, *parser->at++);
        return letter ? (uint8_t)meanings[letter - letters] : 0;
    }
    uint32_t high = read_unit(parser);
    if (high < 0xd800 || high >= 0xe000)
        return high;
    uint32_t low = high < 0xdc00 && take_word(parser, "\\u") ? read_unit(parser) : 0;
    return low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

static bool is_plain(char letter) {
    return (uint8_t)letter >= ' ' && letter != '"' && letter != '\\';
}

static bool read_string(Parser *parser, const char **text) {
    if (!take(parser, '"'))
        return false;
    char *to = parser->at;
    for (*text = to; is_plain(*to);)
        to++;
    for (parser->at = to; *parser->at != '"';) {
        if (is_plain(*parser->at)) {
            *to++ = *parser->at++;
            continue;
        }
        uint32_t code = *parser->at++ == '\\' ? read_escape(parser) : 0;
        if (!code)
            return false;
        to = utf8_put(to, code);
    }
    parser->at++;
    *to = '\0';
    return true;
}

/* Returns how many there are. */
static int64_t read_digits(Parser *parser, uint64_t *value) {
    const char *start = parser->at;
    for (; *parser->at >= '0' && *parser->at <= '9'; parser->at++)
        *value = *value * 10 + (uint64_t)(*parser->at - '0');
    return parser->at - start;
}

/* With few digits both sides of the division are exact, so it rounds as strtod does. */
static bool read_number(Parser *parser, double *number) {
    const char *start = parser->at;
    parser->at += *start == '-';
    bool starts_with_zero = *parser->at == '0';
    uint64_t digits = 0, divisor = 1;
    int64_t whole = read_digits(parser, &digits), decimals = 0;
    if (whole == 0 || (starts_with_zero && whole > 1))
        return false;
    if (take_word(parser, ".") && (decimals = read_digits(parser, &digits)) == 0)
        return false;
    if (whole + decimals > EXACT_DIGITS || (*parser->at | 0x20) == 'e') {
        *number = strtod(start, &parser->at);
        return isfinite(*number);
    }
    while (decimals-- > 0)
        divisor *= 10;
    *number = (*start == '-' ? -1 : 1) * ((double)digits / (double)divisor);
    return true;
}

static bool keys_differ(Parser *parser, const ThJson *object) {
    if (object->count <= FEW_KEYS) {
        for (const ThJson *a = object->first; a; a = a->next)
            for (const ThJson *b = a->next; b; b = b->next)
                if (a->key[0] == b->key[0] && !strcmp(a->key, b->key))
                    return false;
        return true;
    }
    NameMap seen = {0};
    const ThJson *member = object->first;
    while (member && name_map_find(&seen, member->key) < 0 &&
           !(parser->ran_out = !name_map_put(&seen, member->key, 0)))
        member = member->next;
    name_map_free(&seen);
    return !member;
}

static bool read_items(Parser *parser, ThJson *value, char closer) {
    parser->at++;
    if (take(parser, closer))
        return true;
    const ThJson **link = &value->first;
    do {
        ThJson *item = parser->spare < parser->spare_end ? parser->spare++
                                                         : POOL_NEW(&parser->pool, ThJson, 1);
        if ((parser->ran_out = !item))
            return false;
        *item = (ThJson){0};
        *link = item;
        link = &item->next;
        value->count++;
        if (closer == '}' && !(read_string(parser, &item->key) && take(parser, ':')))
            return false;
        if (++parser->depth > MOST_DEPTH || !read_value(parser, item))
            return false;
        parser->depth--;
    } while (take(parser, ','));
    return take(parser, closer) && (closer == ']' || keys_differ(parser, value));
}

static bool read_value(Parser *parser, ThJson *value) {
    switch (peek(parser)) {
    case '{': value->kind = TH_JSON_OBJECT; return read_items(parser, value, '}');
    case '[': value->kind = TH_JSON_ARRAY; return read_items(parser, value, ']');
    case '"': value->kind = TH_JSON_STRING; return read_string(parser, &value->text);
    case 'n': value->kind = TH_JSON_NULL; return take_word(parser, "null");
    case 'f': value->kind = TH_JSON_BOOL; return take_word(parser, "false");
    case 't':
        value->kind = TH_JSON_BOOL;
        value->number = 1;
        return take_word(parser, "true");
    default: value->kind = TH_JSON_NUMBER; return read_number(parser, &value->number);
    }
}

static ThStatus explain(const Parser *parser, const char *text, ThError *error) {
    if (parser->ran_out)
        return th_out_of_memory(error);
    if (parser->depth > MOST_DEPTH)
        return th_refuse(error, "its values are nested more than %d deep", MOST_DEPTH);
    json_error_t fault = {0};
    json_decref(json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault));
    if (json_ran_out(&fault))
        return th_out_of_memory(error);
    return th_refuse(error, "%s%s", fault.text,
                     strchr(text, '\n') ? "" : "; each line must be one whole JSON object");
}

ThStatus json_line_visit(const char *text, ThJsonVisitor visit, void *context, ThError *error) {
    char copy[USUAL_BYTES];
    ThJson values[USUAL_VALUES], root = {0};
    Parser parser = {.spare = values, .spare_end = values + USUAL_VALUES};
    size_t bytes = strlen(text) + 1;
    parser.at = bytes <= sizeof copy ? memcpy(copy, text, bytes)
                                     : pool_copy(&parser.pool, text, (int64_t)bytes, 1);
    parser.ran_out = !parser.at;
    ThStatus status = parser.at && is_utf8(text) && read_value(&parser, &root) && !peek(&parser)
                          ? visit(context, &root, error)
                          : explain(&parser, text, error);
    pool_free(&parser.pool);
    return status;
}
