#include "row.h"

#include <ctype.h>
#include <openssl/sha.h>

#include "python_json.h"

enum { MOST_BINS = 512, LONGEST_STEM = 160 };

/* Neighbouring bins are joined if there are more than the service takes. */
static json_t *histogram_value(const ThHistogram *histogram) {
    int64_t count = histogram->bin_count, joined = th_max_int(th_ceil_div(count, MOST_BINS), 1);
    json_t *counts = json_array(), *edges = json_array();
    for (int64_t first = 0; first < count; first += joined) {
        double sum = 0, share = (double)first / (double)count;
        for (int64_t bin = first; bin < th_min_int(first + joined, count); bin++)
            sum += histogram->bins[bin];
        json_array_append_new(counts, json_integer(llround(sum)));
        json_array_append_new(edges,
                              python_number((1 - share) * histogram->min + share * histogram->max));
    }
    json_array_append_new(edges, python_number(histogram->max));
    return json_pack("{ss so so}", "_type", "histogram", "values", counts, "bins", edges);
}

/* The attachment's name as part of a path: its slashes stay, but no folder is left unnamed. */
static void write_stem(char *stem, const char *name) {
    size_t length = strnlen(name, LONGEST_STEM);
    for (size_t i = 0; i < length; i++) {
        bool is_kept = isalnum((unsigned char)name[i]) || name[i] == '-' ||
                       (name[i] == '/' && i > 0 && stem[i - 1] != '/');
        stem[i] = (char)(is_kept ? name[i] : '_');
    }
    stem[length] = '\0';
}

static json_t *picture_value(const ThAttachment *picture, int64_t step) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * SHA256_DIGEST_LENGTH + 1], stem[LONGEST_STEM + 1];
    if (!SHA256(picture->data, (size_t)picture->bytes, digest))
        return NULL;
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    write_stem(stem, picture->name);
    bool is_clip = picture->kind == TH_CLIP;
    json_t *path = json_sprintf("media/%s/%s_%lld_%.20s.%s", is_clip ? "videos" : "images", stem,
                                (long long)step, hex, is_clip ? "gif" : "png");
    return json_pack("{ss so ss sI ss* sI sI ss*}", "_type", is_clip ? "video-file" : "image-file",
                     "path", path, "sha256", hex, "size", (json_int_t)picture->bytes, "format",
                     is_clip ? NULL : "png", "width", (json_int_t)picture->width, "height",
                     (json_int_t)picture->height, "caption",
                     picture->text[0] ? picture->text : NULL);
}

/* These return true if memory ran out, as Jansson's own functions do. */
static bool add_attachment(json_t *row, const ThAttachment *attachment, int64_t step) {
    const char *name = attachment->name;
    if (is_picture(attachment))
        return json_object_set_new(row, name, picture_value(attachment, step));
    if (attachment->kind == TH_HISTOGRAM && attachment->histogram->bin_count > 0)
        return json_object_set_new(row, name, histogram_value(attachment->histogram));
    if (attachment->kind == TH_TEXT)
        return json_object_set_new(row, name, json_string(attachment->text));
    return false;
}

static bool add_scalars(json_t *row, const ThScalar *scalars, int64_t count, bool are_means) {
    bool has_failed = false;
    for (const ThScalar *scalar = scalars; scalar < scalars + count; scalar++) {
        ThTag tag = th_scalar_tag(scalar->name);
        if (are_means)
            snprintf(tag.text, sizeof tag.text, "epoch/%s", scalar->name);
        if (scalar->present)
            has_failed |= json_object_set_new(row, tag.text, python_number(scalar->value)) != 0;
    }
    return has_failed;
}

json_t *row_of(const ThRecord *record) {
    json_t *row = json_object();
    bool has_failed = add_scalars(row, record->scalars, record->count, false);
    if (record->epoch_means)
        has_failed |= add_scalars(row, record->epoch_means, record->count, true);
    for (int64_t i = 0; i < record->attachment_count; i++)
        has_failed |= add_attachment(row, record->attachments[i], record->step);
    json_t *clocks =
        json_pack("{sI sf sf}", "_step", (json_int_t)record->step, "_timestamp", record->wall_time,
                  "_runtime", fmax(th_record_value(record, "elapsed"), 0));
    if (json_object_update_new(row, clocks) == 0 && !has_failed)
        return row;
    json_decref(row);
    return NULL;
}

void row_drop_histograms(json_t *row) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(row, next, key, value) {
        if (json_object_get(value, "bins"))
            json_object_del(row, key);
    }
}
