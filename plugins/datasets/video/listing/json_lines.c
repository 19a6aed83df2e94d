/* One object a line: {"video": PATH, "text": CAPTION, "label": LABEL, "frames": [NUMBERS]}. */
#include <jansson.h>

#include "../text.h"
#include "manifest.h"

/* NULL if the key is missing or null. */
static json_t *find_field(const Manifest *manifest, json_t *object, Field field) {
    json_t *found = NULL, *value;
    int best = 0;
    const char *key;
    json_object_foreach(object, key, value) {
        int rank = field_name_rank(manifest, field, key);
        if (rank > best && !json_is_null(value)) {
            best = rank;
            found = value;
        }
    }
    return found;
}

static bool read_natural(const json_t *value, int64_t *number) {
    if (json_is_string(value))
        return natural_parse(json_string_value(value), number);
    double real = json_number_value(value);
    if (!json_is_number(value) || real < 0 || real > INT32_MAX || real != floor(real))
        return false;
    *number = (int64_t)real;
    return true;
}

static ThStatus read_label(const json_t *value, Label *label, ThError *error) {
    if (json_is_string(value))
        return label_parse(json_string_value(value), label, error);
    return read_natural(value, &label->number)
               ? TH_OK
               : th_refuse(error, "\"label\" must be a whole number from 0, or a name");
}

static ThStatus read_frames(Listing *listing, const json_t *list, Row *row, ThError *error) {
    row->frame_count = (int64_t)json_array_size(list);
    if (row->frame_count == 0)
        return th_refuse(error, "\"frames\" is an empty list; leave it out to use every frame");
    if (!(row->frames =
              listing_keep(listing, malloc((size_t)row->frame_count * sizeof *row->frames))))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < row->frame_count; i++)
        if (!read_natural(json_array_get(list, (size_t)i), &row->frames[i]))
            return th_refuse(error, "\"frames\" must list whole numbers from 0");
    return TH_OK;
}

static ThStatus add_object(Manifest *manifest, json_t *object, ThError *error) {
    json_t *caption = find_field(manifest, object, FIELD_CAPTION),
           *label = find_field(manifest, object, FIELD_LABEL);
    json_t *frames = find_field(manifest, object, FIELD_FRAMES);
    Row row = {json_string_value(find_field(manifest, object, FIELD_PATH)),
               json_string_value(caption),
               {NO_LABEL}};
    if (!row.path)
        return th_refuse(error, "expected an object whose \"%s\" is the path of a file",
                         manifest->listing->medium->noun);
    if (caption && !row.caption)
        return th_refuse(error, "\"text\" must be a string");
    if (label && manifest_wants_labels(manifest))
        TH_TRY(read_label(label, &row.label, error));
    if (json_is_array(frames))
        TH_TRY(read_frames(manifest->listing, frames, &row, error));
    else if (frames && !json_is_number(frames)) /* many manifests note the video's length there */
        return th_refuse(error, "\"frames\" must be a list of frame numbers");
    manifest->has_more_than_paths |= json_object_size(object) > (frames ? 2 : 1);
    return manifest_add(manifest, row, error);
}

ThStatus json_lines_parse(Manifest *manifest, char *text, ThError *error) {
    for (char *line; (line = th_next_line(&text));) {
        manifest->line++;
        line = th_trim(line);
        if (!line[0] || line[0] == '#' || !strncmp(line, "//", 2))
            continue;
        json_error_t problem;
        json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, &problem);
        if (!object)
            return th_refuse(error, "%s; each line must be one whole JSON object", problem.text);
        ThStatus status = add_object(manifest, object, error);
        json_decref(object);
        TH_TRY(status);
    }
    return TH_OK;
}
