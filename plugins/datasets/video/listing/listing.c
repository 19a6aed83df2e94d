#include "listing.h"

#include <trainhost/names.h>
#include <trainhost/text.h>

#include "manifest.h"

void *listing_keep(Listing *listing, void *block) {
    if (block && th_grow((void *)&listing->blocks, listing->block_count, &listing->block_capacity,
                         sizeof block))
        return listing->blocks[listing->block_count++] = block;
    free(block);
    return NULL;
}

bool listing_keep_label(Listing *listing, Label *label) {
    const ThMapItem *known = label->name ? th_map_find(&listing->label_names, label->name) : NULL;
    if (known)
        label->name = known->key;
    return known || !label->name ||
           (th_pool_keep(&listing->texts, &label->name) &&
            th_map_add(&listing->label_names, label->name, 0));
}

ThStatus listing_add(Listing *listing, Entry entry, ThError *error) {
    if (!th_grow(&listing->entries, listing->count, &listing->capacity, sizeof entry))
        return th_out_of_memory(error);
    listing->entries[listing->count++] = entry;
    return TH_OK;
}

void listing_free(Listing *listing) {
    for (int64_t i = 0; i < listing->block_count; i++)
        free(listing->blocks[i]);
    free((void *)listing->blocks);
    free(listing->entries);
    th_pool_free(&listing->texts);
    th_map_free(&listing->label_names);
    *listing = (Listing){0};
}

static bool matches(ThStrings patterns, const char *name) {
    for (int64_t i = 0; name && i < patterns.count; i++)
        if (th_name_matches(patterns.items[i], name) ||
            th_name_matches(patterns.items[i], th_file_name(name)))
            return true;
    return false;
}

bool listing_takes(const Listing *listing, const char *name, const char *member) {
    ThStrings include = listing->options->include, exclude = listing->options->exclude;
    return (include.count == 0 || matches(include, name) || matches(include, member)) &&
           !matches(exclude, name) && !matches(exclude, member);
}

static ThStatus add_file(Listing *listing, const char *path, size_t name_at, ThError *error) {
    const char *kept = th_pool_copy(&listing->texts, path, strlen(path));
    if (!kept)
        return th_out_of_memory(error);
    Entry entry = {{kept}, kept + name_at, .has_caption_file = true, .label = {NO_LABEL}};
    return listing_add(listing, entry, error);
}

static bool is_archive(const Listing *listing, const char *path) {
    return th_is_tar_name(path) || (listing->medium->takes_idx && is_idx_name(path));
}

static ThStatus add_archive(Listing *listing, const char *path, const char *name, ThError *error) {
    if (th_is_tar_name(path))
        return tar_list(listing, path, name, error);
    return listing_takes(listing, name, NULL) ? idx_list(listing, path, error) : TH_OK;
}

typedef struct Search {
    Listing *listing;
    size_t folder_length; /* with its slash */
    bool wants_archives;
    int64_t archives;
} Search;

static ThStatus visit(void *context, const char *path, ThError *error) {
    Search *search = context;
    Listing *listing = search->listing;
    const char *name = path + search->folder_length;
    if (is_archive(listing, path)) {
        search->archives++;
        return search->wants_archives ? add_archive(listing, path, name, error) : TH_OK;
    }
    if (!th_has_ending(listing->medium->endings, path))
        return TH_OK;
    return listing_takes(listing, name, NULL)
               ? add_file(listing, path, search->folder_length, error)
               : TH_OK;
}

/* An archive beside loose files is most often the download that they came from. */
static ThStatus search_folder(Listing *listing, const char *path, ThError *error) {
    const ThHost *host = listing->host;
    Search search = {listing, strlen(path) + 1};
    listing->is_folder = true;
    TH_TRY(host->walk_folder(host, path, visit, &search, error));
    search.wants_archives = listing->count == 0 && search.archives > 0;
    if (search.wants_archives)
        return host->walk_folder(host, path, visit, &search, error);
    if (search.archives > 0)
        th_message(host, TH_WARNING,
                   "%s has %lld loose %s files, so its %lld archives are left out; to read those, "
                   "exclude the files",
                   path, (long long)listing->count, listing->medium->noun,
                   (long long)search.archives);
    return TH_OK;
}

static ThStatus refuse_empty(const Listing *listing, const char *path, ThError *error) {
    const Medium *medium = listing->medium;
    if (listing->options->include.count > 0 || listing->options->exclude.count > 0)
        return th_refuse(error, "the dataset is empty: include and exclude leave no %s of %s",
                         medium->noun, path);
    if (listing->is_folder)
        return th_refuse(error, "the dataset is empty: %s holds no %s files (%s, %s, %s, ...)",
                         path, medium->noun, medium->endings[0], medium->endings[1],
                         medium->endings[2]);
    return th_refuse(error, "the dataset is empty: %s lists no %s that exists", path, medium->noun);
}

ThStatus listing_read(Listing *listing, const char *path, ThError *error) {
    struct stat info;
    if (stat(path, &info) < 0)
        return th_refuse(error, "cannot read %s: %s%s", path, strerror(errno),
                         strpbrk(path, "*{") ? "; name the folder, and choose with include" : "");
    const char *name = th_file_name(path);
    if (S_ISDIR(info.st_mode))
        TH_TRY(search_folder(listing, path, error));
    else if (medium_is_one_file(listing->medium, path))
        return add_file(listing, path, (size_t)(name - path), error);
    else if (is_archive(listing, path))
        TH_TRY(add_archive(listing, path, name, error));
    else
        TH_TRY(manifest_read(listing, path, error));
    if (listing->count == 0)
        return refuse_empty(listing, path, error);
    return th_within(path, classes_settle(listing, error), error);
}

ThStatus listing_read_caption(const Listing *listing, const Entry *entry, char **caption,
                              ThError *error) {
    const ThHost *host = listing->host;
    const char *file = entry->location.path;
    static const char *const endings[] = {".txt", ".TXT"};
    int stems[] = {th_stem_length(file), (int)strlen(file)};
    for (int64_t i = 0; i < TH_COUNT(stems) * TH_COUNT(endings) && !*caption; i++) {
        char *path = th_text_format("%.*s%s", stems[i / TH_COUNT(endings)], file,
                                    endings[i % TH_COUNT(endings)]);
        if (!path)
            return th_out_of_memory(error);
        struct stat info;
        ThStatus status = stat(path, &info) == 0 && S_ISREG(info.st_mode)
                              ? host->read_text(host, path, MOST_CAPTION_BYTES, caption, error)
                              : TH_OK;
        free(path);
        TH_TRY(status);
    }
    return TH_OK;
}

ThStatus listing_add_caption(const Listing *listing, const Entry *entry, ThBatch *sample,
                             ThError *error) {
    if (!entry->has_caption_file)
        return th_batch_add_text(sample, "text", entry->caption ? entry->caption : "", error);
    char *caption = NULL;
    TH_TRY(listing_read_caption(listing, entry, &caption, error));
    ThStatus status = th_batch_add_text(sample, "text", caption ? th_trim(caption) : "", error);
    listing->host->free_text(listing->host, caption);
    return status;
}
