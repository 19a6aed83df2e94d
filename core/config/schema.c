#include "config/schema.h"

#include <stdlib.h>

static json_t *number_of(double number) {
    bool is_whole = number == floor(number) && fabs(number) <= 0x1p53;
    return is_whole ? json_integer((json_int_t)number) : json_real(number);
}

/* Frees the schema and gives NULL unless the value, which it takes, could be put in. */
static json_t *with(json_t *schema, const char *key, json_t *value) {
    if (json_object_set_new(schema, key, value) == 0)
        return schema;
    json_decref(schema);
    return NULL;
}

static json_t *within_range(json_t *schema, const char *range) {
    const char *comma = range ? strchr(range, ',') : NULL;
    if (!comma)
        return schema;
    double low = strtod(range + 1, NULL), high = strtod(comma + 1, NULL);
    if (isfinite(low))
        schema = with(schema, range[0] == '[' ? "minimum" : "exclusiveMinimum", number_of(low));
    if (isfinite(high))
        schema = with(schema, strchr(range, ']') ? "maximum" : "exclusiveMaximum", number_of(high));
    return schema;
}

static json_t *choices_of(const char *words) {
    json_t *choices = json_array();
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (json_array_append_new(choices, json_stringn(words, length)) != 0) {
            json_decref(choices);
            return NULL;
        }
    }
    return choices;
}

static json_t *item_schema(const ThOption *option) {
    switch (option_item_type(option)) {
    case TH_OPTION_BOOL:
    case TH_OPTION_FLAGS: return json_pack("{s:s}", "type", "boolean");
    case TH_OPTION_INT: return within_range(json_pack("{s:s}", "type", "integer"), option->range);
    case TH_OPTION_FLOAT: /* JSON has no infinity */
        return within_range(
            json_pack("{s:[s,s], s:s}", "type", "number", "string", "pattern", "^-?inf$"),
            option->range);
    case TH_OPTION_CHOICE: return json_pack("{s:o}", "enum", choices_of(option->range));
    default: return json_pack("{s:s}", "type", "string");
    }
}

static json_t *list_schema(const ThOption *option) {
    json_t *list = json_pack("{s:s, s:o}", "type", "array", "items", item_schema(option));
    if (!option->length)
        return list;
    return with(with(list, "minItems", json_integer(option->length)), "maxItems",
                json_integer(option->length));
}

static json_t *default_of(const ThOption *option) {
    if (option->type == TH_OPTION_BOOL)
        return json_boolean(option->number != 0);
    if (option->type <= TH_OPTION_FLOAT)
        return isnan(option->number)   ? json_null()
               : isinf(option->number) ? json_string(option->number > 0 ? "inf" : "-inf")
                                       : number_of(option->number);
    if (!option->text)
        return json_null();
    return option_is_list(option) ? json_loads(option->text, JSON_DECODE_ANY, NULL)
                                  : json_string(option->text);
}

/* Null stands for the default, and a single value for a list of one. */
static json_t *option_schema(const ThOption *option) {
    json_t *forms = !option_is_list(option) ? json_pack("[o]", item_schema(option))
                    : option->length > 1
                        ? json_pack("[o]", list_schema(option))
                        : json_pack("[o,o]", list_schema(option), item_schema(option));
    if (json_array_append_new(forms, json_pack("{s:s}", "type", "null")) != 0) {
        json_decref(forms);
        return NULL;
    }
    json_t *schema =
        json_pack("{s:s, s:o}", "description", option->help ? option->help : "", "anyOf", forms);
    return option->required ? schema : with(schema, "default", default_of(option));
}

bool schema_add_options(json_t *properties, const ThOptionTable *table) {
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        if (option.name && json_object_set_new(properties, option.name, option_schema(&option)))
            return false;
    }
    return properties != NULL;
}
