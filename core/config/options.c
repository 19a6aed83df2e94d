#include "config/options.h"

#include <stdlib.h>
#include <strings.h>

#include "support/names.h"

ThOption option_at(const ThOptionTable *table, int64_t index) {
    ThOption option = {0};
    memcpy(&option, (const char *)table->options + (size_t)index * table->stride,
           table->stride < sizeof option ? table->stride : sizeof option);
    return option;
}

bool option_is_list(const ThOption *option) {
    return option->type >= TH_OPTION_INTS;
}

ThOptionType option_item_type(const ThOption *option) {
    return option->type == TH_OPTION_INTS      ? TH_OPTION_INT
           : option->type == TH_OPTION_FLOATS  ? TH_OPTION_FLOAT
           : option->type == TH_OPTION_STRINGS ? TH_OPTION_STRING
           : option->type == TH_OPTION_PATHS   ? TH_OPTION_PATH
                                               : option->type;
}

/* Every item of a list takes 8 bytes, and the list types share a layout. */
typedef struct AnyList {
    int64_t count;
    const int64_t *items;
} AnyList;
_Static_assert(sizeof(char *) == 8 && sizeof(double) == 8, "trainhost needs a 64-bit machine");

size_t option_size(const ThOption *option) {
    return option->type == TH_OPTION_BOOL ? 1 : option_is_list(option) ? sizeof(AnyList) : 8;
}

ThStatus options_check_table(const ThOptionTable *table, ThError *error) {
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        if (option.name && (option.type < TH_OPTION_BOOL || option.type > TH_OPTION_FLAGS ||
                            option.offset + option_size(&option) > table->struct_size ||
                            (option.type == TH_OPTION_CHOICE && !option.range)))
            return th_refuse(error,
                             "its option \"%s\" is not declared properly; check its field's type, "
                             "and the range of a choice",
                             option.name);
    }
    return TH_OK;
}

/* ---- Reading ---- */

static ThStatus expected(const char *what, const json_t *value, ThError *error) {
    return th_refuse(error, "expected %s, but found %s", what, json_brief(value).text);
}

/* The position of `word` in "a|b|c", or -1. */
static int64_t word_position(const char *words, const char *word) {
    for (int64_t position = 0; *words; position++) {
        size_t length = strcspn(words, "|");
        if (length == strlen(word) && !strncasecmp(words, word, length))
            return position;
        words += length + (words[length] == '|');
    }
    return -1;
}

static ThStatus read_bool(const json_t *value, bool *target, ThError *error) {
    JsonBrief brief = json_brief(value);
    int64_t position = word_position("false|true|no|yes|f|t|n|y|0|1",
                                     json_is_string(value) ? json_string_value(value) : brief.text);
    *target = position % 2 == 1;
    return position < 0 ? expected("true or false", value, error) : TH_OK;
}

static ThStatus read_listed_bool(const json_t *value, int64_t *target, ThError *error) {
    bool is_set;
    TH_TRY(read_bool(value, &is_set, error));
    *target = is_set;
    return TH_OK;
}

static ThStatus check_range(const char *range, double number, ThError *error) {
    const char *comma = range ? strchr(range, ',') : NULL;
    if (!comma)
        return TH_OK;
    double low = strtod(range + 1, NULL), high = strtod(comma + 1, NULL);
    bool takes_low = range[0] == '[', takes_high = range[strlen(range) - 1] == ']';
    if ((takes_low ? number >= low : number > low) && (takes_high ? number <= high : number < high))
        return TH_OK;
    if (isinf(high))
        return th_refuse(error, "must be %s %g, but is %g", takes_low ? "at least" : "above", low,
                         number);
    return th_refuse(error, "must lie in %s, but is %g", range, number);
}

static ThStatus read_int(const ThOption *option, const json_t *value, int64_t *target,
                         ThError *error) {
    double number = json_number_value(value);
    if (!json_is_integer(value) &&
        !(json_is_real(value) && number == floor(number) && fabs(number) <= 0x1p53))
        return expected("a whole number", value, error);
    *target = json_is_integer(value) ? json_integer_value(value) : (int64_t)number;
    return check_range(option->range, number, error);
}

static ThStatus read_float(const ThOption *option, const json_t *value, double *target,
                           ThError *error) {
    *target = json_number_value(value);
    if (json_is_string(value)) { /* JSON has no infinity, and no ".5" */
        char *end;
        *target = strtod(json_string_value(value), &end);
        if (*end || end == json_string_value(value) || isnan(*target))
            return expected("a number", value, error);
    } else if (!json_is_number(value)) {
        return expected("a number", value, error);
    }
    if (isinf(*target) && !option->range)
        return expected("a finite number", value, error);
    return check_range(option->range, *target, error);
}

static ThStatus read_item(const Config *config, const ThOption *option, const json_t *value,
                          void *target, Pool *pool, ThError *error) {
    const char *text = config_text(config, value);
    switch (option_item_type(option)) {
    case TH_OPTION_BOOL: return read_bool(value, target, error);
    case TH_OPTION_FLAGS: return read_listed_bool(value, target, error);
    case TH_OPTION_INT: return read_int(option, value, target, error);
    case TH_OPTION_FLOAT: return read_float(option, value, target, error);
    case TH_OPTION_CHOICE:
        if (!text || (*(int64_t *)target = word_position(option->range, text)) < 0)
            return expected(path_format("one of %s", option->range).text, value, error);
        return TH_OK;
    case TH_OPTION_PATH:
        if (!text || !text[0])
            return expected("a path in quotes", value, error);
        text = pool_copy_text(pool, config_path(config, value).text);
        break;
    default:
        if (!text)
            return expected("text in quotes", value, error);
        text = pool_copy_text(pool, text);
    }
    *(const char **)target = text;
    return text ? TH_OK : th_out_of_memory(error);
}

static ThStatus read_value(const Config *config, const ThOption *option, const json_t *value,
                           void *target, Pool *pool, ThError *error) {
    if (!option_is_list(option))
        return read_item(config, option, value, target, pool, error);
    int64_t count = json_is_array(value) ? (int64_t)json_array_size(value) : 1;
    if (option->length && count != option->length)
        return expected(path_format("a list of %lld", (long long)option->length).text, value,
                        error);
    int64_t *items = POOL_NEW(pool, int64_t, count);
    if (!items)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++)
        TH_TRY(read_item(config, option,
                         json_is_array(value) ? json_array_get(value, (size_t)i) : value, &items[i],
                         pool, error));
    memcpy(target, &(AnyList){count, items}, sizeof(AnyList));
    return TH_OK;
}

static ThStatus read_default(const Config *config, const ThOption *option, void *target, Pool *pool,
                             ThError *error) {
    if (option->required)
        return th_refuse(error, "this key is required (%s)", option->help);
    if (option->type == TH_OPTION_BOOL) {
        *(bool *)target = option->number != 0;
    } else if (option->type == TH_OPTION_INT) {
        *(int64_t *)target = isnan(option->number) ? TH_UNSET_INT : (int64_t)option->number;
    } else if (option->type == TH_OPTION_FLOAT) {
        *(double *)target = option->number;
    } else if (option->text) {
        json_t *value = option_is_list(option) ? json_loads(option->text, JSON_DECODE_ANY, NULL)
                                               : json_string(option->text);
        ThStatus status = value ? read_value(config, option, value, target, pool, error)
                                : th_fail(error, "its default, %s, cannot be read", option->text);
        json_decref(value);
        return status;
    }
    return TH_OK;
}

static Path key_name(Section section, const char *key) {
    return path_format("%s%s%s", section.name, section.name[0] ? "." : "", key);
}

/* Under which name `trainhost plugins` describes a section that names no plugin. */
static const char *help_topic(Section section) {
    const json_t *model = json_object_get(json_object_get(section.config->root, "model"), "plugin");
    if (!strcmp(section.name, "predict") && json_is_string(model))
        return json_string_value(model);
    return strstr(section.name, ".groups.") ? "groups" : section.name;
}

static ThStatus check_key(Section section, const ThOptionTable *table, const char *key,
                          ThError *error) {
    Suggestion suggestion = {.wrong = key};
    for (int64_t i = 0; i < table->count; i++) {
        const char *name = option_at(table, i).name;
        if (name && !strcmp(name, key))
            return TH_OK;
        if (name)
            suggestion_offer(&suggestion, name);
    }
    for (const char *const *name = section.other_keys; name && *name; name++) {
        if (!strcmp(*name, key))
            return TH_OK;
        suggestion_offer(&suggestion, *name);
    }
    const char *hint = suggestion_hint(&suggestion);
    const char *plugin = json_string_value(json_object_get(section.json, "plugin"));
    if (hint[0])
        return th_refuse(error, "%s: unknown key%s", key_name(section, key).text, hint);
    if (!section.name[0])
        return th_refuse(error,
                         "%s: unknown key; most keys belong in a section, as in train.steps "
                         "or optimizer.lr, and `trainhost plugins` lists the sections",
                         key);
    return th_refuse(error, "%s: unknown key; `trainhost plugins %s` lists the keys",
                     key_name(section, key).text, plugin ? plugin : help_topic(section));
}

ThStatus options_read(Section section, const ThOptionTable *table, void *target, Pool *pool,
                      ThError *error) {
    const char *key;
    json_t *value;
    json_object_foreach(section.json, key, value) {
        TH_TRY(check_key(section, table, key, error));
    }
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        if (!option.name)
            continue;
        void *field = (char *)target + option.offset;
        value = json_object_get(section.json, option.name);
        option.required &= !section.waives_required;
        ThStatus status = value && !json_is_null(value)
                              ? read_value(section.config, &option, value, field, pool, error)
                              : read_default(section.config, &option, field, pool, error);
        TH_TRY(th_within(key_name(section, option.name).text, status, error));
    }
    return TH_OK;
}

/* ---- Writing ---- */

static json_t *word_at(const char *words, int64_t position) {
    for (; position > 0 && strchr(words, '|'); position--)
        words = strchr(words, '|') + 1;
    return json_stringn(words, strcspn(words, "|"));
}

static json_t *real_to_json(double number) {
    return isnan(number)   ? json_null()
           : isinf(number) ? json_string(number > 0 ? "inf" : "-inf")
                           : json_real(number);
}

static json_t *item_to_json(const ThOption *option, const void *field) {
    switch (option_item_type(option)) {
    case TH_OPTION_BOOL: return json_boolean(*(const bool *)field);
    case TH_OPTION_FLAGS: return json_boolean(*(const int64_t *)field);
    case TH_OPTION_INT:
        return *(const int64_t *)field == TH_UNSET_INT ? json_null()
                                                       : json_integer(*(const int64_t *)field);
    case TH_OPTION_FLOAT: return real_to_json(*(const double *)field);
    case TH_OPTION_CHOICE: return word_at(option->range, *(const int64_t *)field);
    default: return *(char *const *)field ? json_string(*(char *const *)field) : json_null();
    }
}

static json_t *value_to_json(const ThOption *option, const void *field) {
    if (!option_is_list(option))
        return item_to_json(option, field);
    AnyList list;
    memcpy(&list, field, sizeof list);
    json_t *items = list.items ? json_array() : json_null();
    for (int64_t i = 0; list.items && i < list.count; i++)
        if (json_array_append_new(items, item_to_json(option, &list.items[i])) != 0) {
            json_decref(items);
            return NULL;
        }
    return items;
}

ThStatus options_write(json_t *json, const ThOptionTable *table, const void *source,
                       ThError *error) {
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        if (option.name &&
            json_object_set_new(json, option.name,
                                value_to_json(&option, (const char *)source + option.offset)))
            return th_refuse(error, "%s: the value is not UTF-8 text, or memory ran out",
                             option.name);
    }
    return TH_OK;
}

ThStatus options_bind(Config *config, const char *name, const ThOptionTable *table, void *target,
                      Pool *pool, ThError *error) {
    Section section = {.config = config, .name = name};
    TH_TRY(config_section(config, name, &section.json, error));
    TH_TRY(options_read(section, table, target, pool, error));
    return options_write(section.json, table, target, error);
}

/* ---- Help ---- */

static void print_default(const ThOption *option) {
    if (option->required)
        printf("required");
    else if (option->type == TH_OPTION_BOOL)
        printf("default %s", option->number != 0 ? "true" : "false");
    else if (option->type <= TH_OPTION_FLOAT ? isnan(option->number) : !option->text)
        printf("optional");
    else if (option->type <= TH_OPTION_FLOAT)
        printf("default %.9g", option->number);
    else
        printf(option_is_list(option) ? "default %s" : "default \"%s\"", option->text);
}

void options_print(const ThOptionTable *table) {
    static const char *const type_names[] = {"",
                                             "boolean",
                                             "integer",
                                             "number",
                                             "text",
                                             "path",
                                             "one of",
                                             "list of integers",
                                             "list of numbers",
                                             "list of texts",
                                             "list of paths",
                                             "list of booleans"};
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        if (!option.name)
            continue;
        printf("  %s: %s", option.name, type_names[option.type]);
        if (option.range)
            printf(option.type == TH_OPTION_CHOICE ? " %s" : " in %s", option.range);
        printf(", ");
        print_default(&option);
        printf("\n      %s\n", option.help ? option.help : "");
    }
}
