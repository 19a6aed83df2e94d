/* One object a line: {"video": PATH, "text": CAPTION, "label": LABEL, "frames": [NUMBERS]}. */
#include <trainhost/text.h>

#include "manifest.h"

enum { REMEMBERED_KEYS = 16, REMEMBERED_BYTES = 32 };

/* How well a key suits each field. */
typedef struct Key {
    char name[REMEMBERED_BYTES];
    int ranks[FIELD_COUNT];
} Key;

typedef struct Lines {
    Manifest *manifest;
    Key keys[REMEMBERED_KEYS]; /* of the line before, which the next most likely has too */
} Lines;

/* Each stays NULL if its key is missing or null. */
static void find_fields(Lines *lines, const ThJson *object, const ThJson *found[FIELD_COUNT]) {
    int best[FIELD_COUNT] = {0};
    size_t place = 0;
    for (const ThJson *value = th_json_first(object, TH_JSON_OBJECT); value; value = value->next) {
        Key *key = &lines->keys[place++ % REMEMBERED_KEYS];
        if (strncmp(key->name, value->key, sizeof key->name - 1) != 0) {
            snprintf(key->name, sizeof key->name, "%s", value->key);
            for (Field field = 0; field < FIELD_COUNT; field++)
                key->ranks[field] = field_name_rank(lines->manifest, field, key->name);
        }
        for (Field field = 0; field < FIELD_COUNT; field++)
            if (key->ranks[field] > best[field] && value->kind != TH_JSON_NULL) {
                best[field] = key->ranks[field];
                found[field] = value;
            }
    }
}

static bool read_natural(const ThJson *value, int64_t *number) {
    if (value->text)
        return natural_parse(value->text, number);
    double real = value->number;
    if (value->kind != TH_JSON_NUMBER || real < 0 || real > INT32_MAX || real != floor(real))
        return false;
    *number = (int64_t)real;
    return true;
}

static ThStatus read_label(const ThJson *value, Label *label, ThError *error) {
    if (value->text)
        return label_parse(value->text, label, error);
    return read_natural(value, &label->number)
               ? TH_OK
               : th_refuse(error, "\"label\" must be a whole number from 0, or a name");
}

static ThStatus read_frames(Listing *listing, const ThJson *list, Row *row, ThError *error) {
    row->frame_count = list->count;
    if (row->frame_count == 0)
        return th_refuse(error, "\"frames\" is an empty list; leave it out to use every frame");
    if (!(row->frames =
              listing_keep(listing, malloc((size_t)row->frame_count * sizeof *row->frames))))
        return th_out_of_memory(error);
    int64_t *frame = row->frames;
    for (const ThJson *item = list->first; item; item = item->next)
        if (!read_natural(item, frame++))
            return th_refuse(error, "\"frames\" must list whole numbers from 0");
    return TH_OK;
}

static ThStatus add_object(void *context, const ThJson *object, ThError *error) {
    Manifest *manifest = ((Lines *)context)->manifest;
    const ThJson *fields[FIELD_COUNT] = {0};
    find_fields(context, object, fields);
    const ThJson *caption = fields[FIELD_CAPTION], *label = fields[FIELD_LABEL];
    const ThJson *frames = fields[FIELD_FRAMES];
    Row row = {th_json_text(fields[FIELD_PATH]), th_json_text(caption), {NO_LABEL}};
    if (!row.path)
        return th_refuse(error, "expected an object whose \"%s\" is the path of a file",
                         manifest->listing->medium->noun);
    if (caption && !row.caption)
        return th_refuse(error, "\"text\" must be a string");
    if (label && manifest_wants_labels(manifest))
        TH_TRY(read_label(label, &row.label, error));
    if (th_json_is(frames, TH_JSON_ARRAY))
        TH_TRY(read_frames(manifest->listing, frames, &row, error));
    else if (frames && frames->kind != TH_JSON_NUMBER) /* many note the video's length there */
        return th_refuse(error, "\"frames\" must be a list of frame numbers");
    manifest->has_more_than_paths |= object->count > (frames ? 2 : 1);
    return manifest_add(manifest, row, error);
}

ThStatus json_lines_parse(Manifest *manifest, char *text, ThError *error) {
    const ThHost *host = manifest->listing->host;
    manifest->line = 1;
    return host->visit_records(host, text, &manifest->line, add_object, &(Lines){manifest}, error);
}
