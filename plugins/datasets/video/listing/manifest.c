#include "manifest.h"

#include <errno.h>
#include <strings.h>

#include <trainhost/names.h>
#include <trainhost/text.h>

#define MOST_MANIFEST_BYTES ((int64_t)4 << 30)
#define MOST_MISSING_NAMED 5
#define MOST_NAMES 10

int field_name_rank(const Manifest *manifest, Field field, const char *name) {
    static const char *const names[FIELD_COUNT][MOST_NAMES] = {
        [FIELD_PATH] = {"path", "file", "file_path", "filepath", "file_name", "filename", "clip"},
        [FIELD_CAPTION] = {"text", "caption", "prompt", "description"},
        [FIELD_LABEL] = {"label", "class"},
        [FIELD_FRAMES] = {"frames"},
    };
    char spelling[16] = "";
    for (size_t i = 0; name[i] && i + 1 < sizeof spelling; i++)
        spelling[i] = (char)(name[i] == ' ' || name[i] == '-' ? '_' : name[i]);
    const char *noun = manifest->listing->medium->noun, *rest = spelling + strlen(noun);
    if (field == FIELD_PATH && !strncasecmp(spelling, noun, strlen(noun)) &&
        (!*rest || !strcasecmp(rest, "_path")))
        return MOST_NAMES + (*rest ? 1 : 2);
    for (int i = 0; i < MOST_NAMES && names[field][i]; i++)
        if (!strcasecmp(spelling, names[field][i]))
            return MOST_NAMES - i;
    return 0;
}

bool manifest_wants_labels(const Manifest *manifest) {
    return manifest->listing->options->labels == LABELS_AUTO;
}

/* Sets the entry's path and name, which last until the next call. */
static ThStatus resolve(Manifest *manifest, const char *name, const char *ending, Entry *found,
                        ThError *error) {
    const char *root = name[0] == '/' ? "" : manifest->listing->options->root;
    const char *folder = root ? root : manifest->path, *slash = root && root[0] ? "/" : "";
    size_t length = root ? strlen(root) : (size_t)(th_file_name(folder) - folder);
    if (length + strlen(slash) + strlen(name) + strlen(ending) >= sizeof manifest->resolved)
        return th_refuse(error, "cannot read %.200s: %s", name, strerror(ENAMETOOLONG));
    char *start = stpcpy(mempcpy(manifest->resolved, folder, length), slash);
    stpcpy(stpcpy(start, name), ending);
    found->location.path = manifest->resolved;
    found->name = start;
    return TH_OK;
}

/* Tries the name as other systems write it: with slashes for backslashes, either form of accents,
 * and an ending that was left out. `cause` is 0 once it is found. */
static ThStatus try_spellings(Manifest *manifest, const char *name, Entry *found, int *cause,
                              ThError *error) {
    const char *implied = manifest->listing->medium->implied_ending;
    const char *ending = implied && !strchr(th_file_name(name), '.') ? implied : "";
    for (int i = 0; *cause && i < TH_OTHER_SPELLINGS; i++) {
        char *spelling = th_other_spelling(name, i);
        if (!spelling)
            return th_out_of_memory(error);
        ThStatus status = resolve(manifest, spelling, ending, found, error);
        free(spelling);
        TH_TRY(status);
        if (th_presence_check(&manifest->presence, found->location.path) == 0)
            *cause = 0;
    }
    return *cause ? resolve(manifest, name, "", found, error) : TH_OK;
}

static ThStatus report_missing(Manifest *manifest, const char *path, int cause, ThError *error) {
    const ThHost *host = manifest->listing->host;
    if (cause != ENOENT && cause != ENOTDIR)
        return th_refuse(error, "cannot read %s: %s", path, strerror(cause));
    bool is_allowed = manifest->listing->options->skip_missing;
    if (th_note_omission(host, is_allowed ? TH_UNUSABLE : TH_BAD_FILE,
                         "%s: line %lld: %s does not exist", manifest->path,
                         (long long)manifest->line, path))
        return TH_OK;
    if (!is_allowed)
        return th_refuse(error, "%s does not exist; mend the line, or set skip_missing", path);
    if (++manifest->missing <= MOST_MISSING_NAMED)
        th_message(host, TH_WARNING, "%s: line %lld: %s does not exist, and is left out",
                   manifest->path, (long long)manifest->line, path);
    return TH_OK;
}

static ThStatus check_row(const Listing *listing, const Row *row, ThError *error) {
    if (!row->path[0])
        return th_refuse(error, "the path of the %s is empty", listing->medium->noun);
    if (strstr(row->path, "://"))
        return th_refuse(error, "%s is not a local file; download it first", row->path);
    Label first = listing->count > 0 ? listing->entries[0].label : row->label;
    if (label_is_given(row->label) != label_is_given(first))
        return th_refuse(error, "it has %s label, unlike the lines before it",
                         label_is_given(first) ? "no" : "a");
    if (!row->label.name != !first.name)
        return th_refuse(error,
                         "labels must all be numbers or all names, but \"%s\" meets a number",
                         first.name ? first.name : row->label.name);
    return TH_OK;
}

static bool keep_texts(Listing *listing, Entry *entry) {
    ptrdiff_t name_at = entry->name - entry->location.path;
    if (!th_pool_keep(&listing->texts, &entry->location.path))
        return false;
    entry->name = entry->location.path + name_at;
    return th_pool_keep(&listing->texts, &entry->caption) &&
           listing_keep_label(listing, &entry->label);
}

ThStatus manifest_add(Manifest *manifest, Row row, ThError *error) {
    Listing *listing = manifest->listing;
    TH_TRY(check_row(listing, &row, error));
    Entry entry = {.caption = row.caption,
                   .label = row.label,
                   .frames = row.frames,
                   .frame_count = (int32_t)row.frame_count};
    TH_TRY(resolve(manifest, row.path, "", &entry, error));
    int cause = th_presence_check(&manifest->presence, entry.location.path);
    TH_TRY(try_spellings(manifest, row.path, &entry, &cause, error));
    if (!listing_takes(listing, entry.name, NULL))
        return TH_OK;
    if (cause)
        return report_missing(manifest, entry.location.path, cause, error);
    return keep_texts(listing, &entry) ? listing_add(listing, entry, error)
                                       : th_out_of_memory(error);
}

/* By the first line that is no comment. A path may start with a bracket too: "[old] a.mp4". */
static bool is_json(const char *text) {
    while (*(text += strspn(text, " \t\n")) == '#' || !strncmp(text, "//", 2))
        text += strcspn(text, "\n");
    return text[strspn(text, "[ \t\n")] == '{';
}

static bool has_captions_or_labels(const Listing *listing) {
    for (int64_t i = 0; i < listing->count; i++)
        if (listing->entries[i].caption || label_is_given(listing->entries[i].label))
            return true;
    return false;
}

static void warn_of_losses(const Manifest *manifest) {
    const Listing *listing = manifest->listing;
    if (manifest->missing > MOST_MISSING_NAMED)
        th_message(manifest->listing->host, TH_WARNING,
                   "%s: %lld files in all do not exist, and are left out", manifest->path,
                   (long long)manifest->missing);
    if (manifest->has_more_than_paths && manifest_wants_labels(manifest) && listing->count > 0 &&
        !has_captions_or_labels(listing))
        th_message(manifest->listing->host, TH_WARNING,
                   "%s has no field named text or label, so its files have neither",
                   manifest->path);
}

ThStatus manifest_read(Listing *listing, const char *path, ThError *error) {
    const ThHost *host = listing->host;
    Manifest manifest = {listing, path};
    char *text;
    TH_TRY(host->read_text(host, path, MOST_MANIFEST_BYTES, &text, error));
    ThStatus status = is_json(text) ? json_lines_parse(&manifest, text, error)
                                    : list_file_parse(&manifest, text, error);
    host->free_text(host, text);
    th_presence_free(&manifest.presence);
    if (status == TH_OK)
        warn_of_losses(&manifest);
    else
        th_set_error(error, "%s: line %lld: %s", path, (long long)manifest.line, error->message);
    return status;
}
