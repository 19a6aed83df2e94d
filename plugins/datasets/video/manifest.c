#include "manifest.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

#include "text.h"

#define MOST_MANIFEST_BYTES ((int64_t)4 << 30)
#define MOST_LABEL_DIGITS 9
#define MOST_MISSING_NAMED 5
#define MOST_NAMES 10

int field_name_rank(Field field, const char *name) {
    static const char *const names[FIELD_COUNT][MOST_NAMES] = {
        [FIELD_PATH] = {"video", "video_path", "path", "file", "file_path", "filepath", "file_name",
                        "filename", "clip"},
        [FIELD_CAPTION] = {"text", "caption", "prompt", "description"},
        [FIELD_LABEL] = {"label", "class"},
        [FIELD_FRAMES] = {"frames"},
    };
    char spelling[16];
    snprintf(spelling, sizeof spelling, "%s", name);
    for (char *gap = spelling; (gap = strpbrk(gap, " -"));)
        *gap = '_';
    for (int i = 0; i < MOST_NAMES && names[field][i]; i++)
        if (!strcasecmp(spelling, names[field][i]))
            return MOST_NAMES - i;
    return 0;
}

bool label_parse(const char *text, int64_t *label) {
    size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0");
    if (digits == 0 || digits > MOST_LABEL_DIGITS || *rest)
        return false;
    *label = strtoll(text, NULL, 10);
    return true;
}

static char *resolve(const Manifest *manifest, const char *path) {
    const char *slash = strrchr(manifest->path, '/');
    int folder_length = path[0] == '/' || !slash ? 0 : (int)(slash + 1 - manifest->path);
    return text_format("%.*s%s", folder_length, manifest->path, path);
}

/* A list written on Windows has backslashes, which it mends. */
static bool find_file(char *path) {
    if (access(path, F_OK) == 0)
        return true;
    for (char *backslash = path; (backslash = strchr(backslash, '\\'));)
        *backslash = '/';
    return access(path, F_OK) == 0;
}

static ThStatus report_missing(Manifest *manifest, const char *path, ThError *error) {
    if (errno != ENOENT && errno != ENOTDIR)
        return th_refuse(error, "cannot read %s: %s", path, strerror(errno));
    if (!manifest->skip_missing)
        return th_refuse(error, "%s does not exist; mend the line, or set skip_missing", path);
    if (++manifest->missing <= MOST_MISSING_NAMED)
        th_message(manifest->host, TH_WARNING, "%s: line %lld: %s does not exist, and is left out",
                   manifest->path, (long long)manifest->line, path);
    return TH_OK;
}

static ThStatus check_row(const Listing *listing, const Row *row, ThError *error) {
    if (!row->path[0])
        return th_refuse(error, "the path of the video is empty");
    if (strstr(row->path, "://"))
        return th_refuse(error, "%s is not a local file; download it first", row->path);
    bool has_label = row->label != NO_LABEL;
    if (listing->count > 0 && has_label != (listing->entries[0].label != NO_LABEL))
        return th_refuse(error, "it has %s label, unlike the lines before it",
                         has_label ? "a" : "no");
    return TH_OK;
}

ThStatus manifest_add(Manifest *manifest, Row row, ThError *error) {
    Entry entry = {resolve(manifest, row.path), row.caption ? strdup(row.caption) : NULL, row.label,
                   row.frames, row.frame_count};
    ThStatus status = !entry.path || (row.caption && !entry.caption)
                          ? th_out_of_memory(error)
                          : check_row(manifest->listing, &row, error);
    if (status == TH_OK && find_file(entry.path))
        return listing_add(manifest->listing, entry, error);
    if (status == TH_OK)
        status = report_missing(manifest, entry.path, error);
    entry_free(&entry);
    return status;
}

/* By the first line that is no comment. A path may start with a bracket too: "[old] a.mp4". */
static bool is_json(const char *text) {
    while (*(text += strspn(text, " \t\n")) == '#' || !strncmp(text, "//", 2))
        text += strcspn(text, "\n");
    return text[strspn(text, "[ \t\n")] == '{';
}

static bool has_captions_or_labels(const Listing *listing) {
    for (int64_t i = 0; i < listing->count; i++)
        if (listing->entries[i].caption || listing->entries[i].label != NO_LABEL)
            return true;
    return false;
}

static void warn_of_losses(const Manifest *manifest) {
    const Listing *listing = manifest->listing;
    if (manifest->missing > MOST_MISSING_NAMED)
        th_message(manifest->host, TH_WARNING,
                   "%s: %lld videos in all do not exist, and are left out", manifest->path,
                   (long long)manifest->missing);
    if (manifest->has_more_than_paths && listing->count > 0 && !has_captions_or_labels(listing))
        th_message(manifest->host, TH_WARNING,
                   "%s has no field named text or label, so its videos have neither",
                   manifest->path);
}

ThStatus manifest_read(Listing *listing, const char *path, bool skip_missing, const ThHost *host,
                       ThError *error) {
    char *text;
    TH_TRY(host->read_text(host, path, MOST_MANIFEST_BYTES, &text, error));
    Manifest manifest = {listing, host, path, .skip_missing = skip_missing};
    ThStatus status = is_json(text) ? json_lines_parse(&manifest, text, error)
                                    : list_file_parse(&manifest, text, error);
    host->free_text(host, text);
    if (status == TH_OK)
        warn_of_losses(&manifest);
    else
        th_set_error(error, "%s: line %lld: %s", path, (long long)manifest.line, error->message);
    return status;
}
