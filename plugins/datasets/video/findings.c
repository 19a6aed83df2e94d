#include "findings.h"

#include "text.h"

ThStatus findings_report(const ThInspection *inspection, json_t *findings, ThError *error) {
    char *text = json_dumps(findings, JSON_REAL_PRECISION(9));
    ThStatus status = text ? inspection->report(inspection, text, error) : th_out_of_memory(error);
    json_free_t release;
    json_get_alloc_funcs(NULL, &release);
    release(text);
    json_decref(findings);
    return status;
}

/* A file's name need not be UTF-8, but JSON must. */
static json_t *json_name(const char *name, size_t length) {
    char *copy = strndup(name, length);
    bool is_utf8 = copy && text_is_utf8(copy);
    for (char *letter = copy; copy && !is_utf8 && *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

static bool set_name(json_t *object, const char *key, const char *name) {
    return json_object_set_new(object, key, json_name(name, strlen(name))) == 0;
}

static bool describe_place(json_t *item, const Entry *entry) {
    if (entry->is_stacked)
        return json_object_set_new(item, "key",
                                   json_sprintf("%lld", (long long)entry->location.offset)) == 0;
    if (!entry->location.member)
        return set_name(item, "path", entry->name);
    const char *file = th_file_name(entry->name);
    size_t length = (size_t)(file - entry->name) + strcspn(file, ".");
    return json_object_set_new(item, "key", json_name(entry->name, length)) == 0 &&
           set_name(item, "member", entry->name);
}

static bool describe_entry(json_t *entries, const Entry *entry) {
    json_t *item = json_object();
    Label label = entry->label;
    return json_array_append_new(entries, item) == 0 && describe_place(item, entry) &&
           (!entry->caption || set_name(item, "text", entry->caption)) &&
           (label.number == NO_LABEL ||
            json_object_set_new(item, "label", json_integer(label.number)) == 0) &&
           (!label.name || set_name(item, "class", label.name));
}

static ThStatus describe_with_caption(const Listing *listing, Entry entry, json_t *entries,
                                      ThError *error) {
    char *caption = NULL;
    if (entry.has_caption_file)
        TH_TRY(listing_read_caption(listing, &entry, &caption, error));
    if (caption)
        entry.caption = th_trim(caption);
    bool is_described = describe_entry(entries, &entry);
    listing->host->free_text(listing->host, caption);
    return is_described ? TH_OK : th_out_of_memory(error);
}

ThStatus findings_report_listing(Collection *collection, const Medium *medium,
                                 const ThInspection *inspection, ThError *error) {
    Listing *listing = &collection->listing;
    *listing = (Listing){inspection->host, medium, &collection->source};
    TH_TRY(listing_read(listing, inspection->path, error));
    json_t *entries = json_array();
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && i < listing->count; i++)
        status = describe_with_caption(listing, listing->entries[i], entries, error);
    if (status == TH_OK)
        status = findings_report(inspection,
                                 json_pack("{s:I, s:I, s:O}", "count", (json_int_t)listing->count,
                                           "classes", (json_int_t)listing->class_count, "entries",
                                           entries),
                                 error);
    json_decref(entries);
    return status;
}

ThStatus findings_add_sizes(const Entry *entry, Size size, ThBatch *figures, ThError *error) {
    int64_t bytes = entry->is_stacked ? size.height * size.width * entry->stack->channels : 0;
    if (!entry->is_stacked)
        TH_TRY(th_location_measure(&entry->location, &bytes, error));
    TH_TRY(th_batch_add_int(figures, "width", size.width, error));
    TH_TRY(th_batch_add_int(figures, "height", size.height, error));
    return th_batch_add_int(figures, "bytes", bytes, error);
}
