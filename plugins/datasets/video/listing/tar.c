/* WebDataset archives: a.mp4 with a.txt and a.cls, in any order. Only the headers and those small
 * members are read here; a sample is later decoded where it lies. */
#include <trainhost/text.h>

#include "listing.h"

enum { MOST_NAME_BYTES = 4096, MOST_SKIPS_NAMED = 5 };

typedef enum Role { ROLE_OTHER, ROLE_MEDIUM, ROLE_CAPTION, ROLE_LABEL, ROLE_NOTES, ROLES } Role;

typedef struct Member {
    const char *name;
    int64_t offset, size;
    Role role;
    const char *text; /* of a caption or a label */
} Member;

typedef struct Tar {
    Listing *listing;
    const char *path, *name;
    Member *members; /* by name */
    int64_t count, capacity;
    int64_t role_counts[ROLES];
    int64_t skipped;
    ThPool texts; /* of the members */
} Tar;

static Role role_of(const Medium *medium, const char *name) {
    static const char *const endings[ROLES] = {
        [ROLE_CAPTION] = ".txt", [ROLE_LABEL] = ".cls", [ROLE_NOTES] = ".json"};
    for (Role role = ROLE_CAPTION; role < ROLES; role++)
        if (th_ends_in(name, endings[role]))
            return role;
    return th_has_ending(medium->endings, name) ? ROLE_MEDIUM : ROLE_OTHER;
}

static ThStatus read_text(Tar *tar, const ThLocation *location, Member *member, ThError *error) {
    const ThHost *host = tar->listing->host;
    char *text;
    TH_TRY(host->read_member_text(host, location, &text, error));
    member->text = th_trim(text);
    bool is_kept = th_pool_keep(&tar->texts, &member->text);
    host->free_text(host, text);
    return is_kept ? TH_OK : th_out_of_memory(error);
}

static ThStatus add_member(void *context, const ThLocation *location, ThError *error) {
    Tar *tar = context;
    Member member = {th_pool_copy(&tar->texts, location->member, strlen(location->member)),
                     location->offset, location->size,
                     role_of(tar->listing->medium, location->member)};
    if (!member.name || !th_grow(&tar->members, tar->count, &tar->capacity, sizeof member))
        return th_out_of_memory(error);
    if (member.role == ROLE_CAPTION || member.role == ROLE_LABEL)
        TH_TRY(read_text(tar, location, &member, error));
    tar->members[tar->count++] = member;
    tar->role_counts[member.role]++;
    return TH_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Member *)a)->name, ((const Member *)b)->name);
}

static const Member *find(const Tar *tar, const char *name) {
    return bsearch(&(Member){name}, tar->members, (size_t)tar->count, sizeof(Member), by_name);
}

/* For a.left.mp4: a.left.mp4.txt, a.left.txt or, by WebDataset's rule, a.txt. */
static const char *find_text(const Tar *tar, const char *name, const char *const endings[2]) {
    const char *file = th_file_name(name);
    for (const char *end = file + strlen(file); end; end = memrchr(file, '.', (size_t)(end - file)))
        for (int i = 0; i < 2; i++) {
            char wanted[MOST_NAME_BYTES];
            snprintf(wanted, sizeof wanted, "%.*s%s", (int)(end - name), name, endings[i]);
            const Member *found = find(tar, wanted);
            if (found)
                return found->text;
        }
    return NULL;
}

static ThStatus make_entry(const Tar *tar, const Member *member, Entry *entry, ThError *error) {
    *entry = (Entry){{tar->path, member->name, member->offset, member->size},
                     member->name,
                     find_text(tar, member->name, (const char *[]){".txt", ".TXT"}),
                     .label = {NO_LABEL}};
    const char *label = find_text(tar, member->name, (const char *[]){".cls", ".CLS"});
    if (!label || tar->listing->options->labels != LABELS_AUTO)
        return TH_OK;
    return th_within(member->name, label_parse(label, &entry->label, error), error);
}

static void report_incomplete(Tar *tar, const char *name, const char *lacking) {
    const ThHost *host = tar->listing->host;
    if (!th_note_omission(host, TH_UNUSABLE, "%s: the %s of %s is missing", tar->path, lacking,
                          name) &&
        ++tar->skipped <= MOST_SKIPS_NAMED)
        th_message(host, TH_WARNING, "%s: the %s of %s is missing, so it is left out", tar->path,
                   lacking, name);
}

/* Leaves out the entries from `first` on that lack a caption or a label which others have. */
static void drop_incomplete(Tar *tar, int64_t first) {
    Listing *listing = tar->listing;
    bool has_captions = false, has_labels = false;
    for (int64_t i = first; i < listing->count; i++) {
        has_captions |= listing->entries[i].caption != NULL;
        has_labels |= label_is_given(listing->entries[i].label);
    }
    int64_t kept = first;
    for (int64_t i = first; i < listing->count; i++) {
        Entry entry = listing->entries[i];
        bool lacks_caption = has_captions && !entry.caption;
        if (!lacks_caption && has_labels == label_is_given(entry.label))
            listing->entries[kept++] = entry;
        else
            report_incomplete(tar, entry.name, lacks_caption ? ".txt" : ".cls");
    }
    listing->count = kept;
    if (tar->skipped > MOST_SKIPS_NAMED)
        th_message(listing->host, TH_WARNING, "%s: %lld samples in all are left out", tar->path,
                   (long long)tar->skipped);
    if (!has_captions && !has_labels && kept > first && tar->role_counts[ROLE_NOTES] > 0)
        th_message(listing->host, TH_WARNING,
                   "%s: .json members are not read; captions belong in .txt and labels in .cls",
                   tar->path);
}

static ThStatus add_samples(Tar *tar, ThError *error) {
    Listing *listing = tar->listing;
    Role wanted = tar->role_counts[ROLE_MEDIUM] > 0 ? ROLE_MEDIUM : ROLE_OTHER;
    if (wanted == ROLE_OTHER && tar->role_counts[ROLE_OTHER] > 0)
        th_message(listing->host, TH_WARNING,
                   "%s: no member has the ending of %s files; trying those that it has", tar->path,
                   listing->medium->noun);
    int64_t first = listing->count;
    for (const Member *member = tar->members; member < tar->members + tar->count; member++) {
        Entry entry;
        if (member->role != wanted || !listing_takes(listing, tar->name, member->name))
            continue;
        TH_TRY(make_entry(tar, member, &entry, error));
        if (!th_pool_keep(&listing->texts, &entry.name) ||
            !th_pool_keep(&listing->texts, &entry.caption) ||
            !listing_keep_label(listing, &entry.label))
            return th_out_of_memory(error);
        entry.location.member = entry.name;
        TH_TRY(listing_add(listing, entry, error));
    }
    drop_incomplete(tar, first);
    return TH_OK;
}

ThStatus tar_list(Listing *listing, const char *path, const char *name, ThError *error) {
    Tar tar = {listing, listing_keep(listing, strdup(path)), name};
    ThStatus status = tar.path
                          ? listing->host->walk_tar(listing->host, path, add_member, &tar, error)
                          : th_out_of_memory(error);
    if (status == TH_OK && tar.count > 0)
        status = add_samples(&tar, error);
    free(tar.members);
    th_pool_free(&tar.texts);
    return th_within(path, status, error);
}
