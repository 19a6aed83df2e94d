#include "config/leaves.h"

#include "formats/utf8.h"

static char *text_of(Pool *pool, const json_t *value) {
    if (json_is_string(value))
        return pool_copy_text(pool, json_string_value(value));
    char *line = json_to_text(value);
    char *text = line ? pool_format(pool, "%.*s", (int)strlen(line) - 1, line) : NULL;
    memory_free(line);
    return text;
}

static bool add(Leaves *leaves, const char *name, const json_t *value) {
    Pool *pool = &leaves->pool;
    bool is_whole = name != NULL;
    if (!is_whole || !value || json_is_null(value))
        return is_whole;
    if (json_is_object(value)) {
        const char *key;
        json_t *item;
        json_object_foreach((json_t *)value, key, item) {
            is_whole &= add(leaves, pool_format(pool, "%s%s%s", name, *name ? "." : "", key), item);
        }
        return is_whole;
    }
    if (json_is_object(json_array_get(value, 0))) {
        for (size_t i = 0; i < json_array_size(value); i++)
            is_whole &= add(leaves, pool_format(pool, "%s.%zu", name, i), json_array_get(value, i));
        return is_whole;
    }
    char *text = text_of(pool, value);
    if (text)
        utf8_mend(text);
    return text && LIST_PUSH(leaves->list, (ThSetting){name, text, json_is_number(value)});
}

bool leaves_add(Leaves *leaves, const json_t *config) {
    return add(leaves, "", config);
}

void leaves_free(Leaves *leaves) {
    LIST_FREE(leaves->list);
    pool_free(&leaves->pool);
}
