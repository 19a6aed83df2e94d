/* WebDataset archives: a.mp4 with a.txt and a.cls, in any order. Only the headers and those small
 * members are read here; a sample is later decoded where it lies. */
#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>

#include "../text.h"
#include "listing.h"

enum { TAR_BLOCK = 512, READ_BYTES = 4096, MOST_SKIPS_NAMED = 5 };

typedef enum Role { ROLE_OTHER, ROLE_MEDIUM, ROLE_CAPTION, ROLE_LABEL, ROLE_NOTES, ROLES } Role;

typedef struct Member {
    const char *name;
    int64_t order, offset, size;
    Role role;
    const char *text; /* of a caption or a label */
    const char *link; /* the member that a hard link shares its data with */
} Member;

typedef struct Tar {
    Listing *listing;
    const char *path, *name;
    int64_t size;
    Member *members;
    int64_t count, capacity;
    int64_t role_counts[ROLES];
    int64_t end; /* of the last member's data */
    int64_t skipped;
} Tar;

static Role role_of(const Medium *medium, const char *name) {
    static const char *const patterns[ROLES] = {
        [ROLE_CAPTION] = "*.txt", [ROLE_LABEL] = "*.cls", [ROLE_NOTES] = "*.json"};
    for (Role role = ROLE_CAPTION; role < ROLES; role++)
        if (fnmatch(patterns[role], name, FNM_CASEFOLD) == 0)
            return role;
    return medium_has_ending(medium, name) ? ROLE_MEDIUM : ROLE_OTHER;
}

static const char *plain_name(const char *name) {
    while (name[0] == '/' || !strncmp(name, "./", 2))
        name++;
    return name;
}

static ThStatus read_text(Tar *tar, struct archive *archive, Member *member, ThError *error) {
    if (member->size > MOST_CAPTION_BYTES)
        return th_refuse(error, "%s is larger than the limit of 1 MiB", member->name);
    char *text = listing_keep(tar->listing, calloc((size_t)member->size + 1, 1));
    if (!text)
        return th_out_of_memory(error);
    if (archive_read_data(archive, text, (size_t)member->size) != member->size)
        return th_refuse(error, "cannot read %s", member->name);
    if ((int64_t)strlen(text) != member->size || !text_is_utf8(text))
        return th_refuse(error, "%s is not text in UTF-8", member->name);
    member->text = text_trim(text);
    return TH_OK;
}

static ThStatus add_member(Tar *tar, struct archive *archive, struct archive_entry *header,
                           ThError *error) {
    const char *name = archive_entry_pathname(header), *link = archive_entry_hardlink(header);
    name = plain_name(name ? name : "");
    if (!name[0] || name[0] == '.' || strstr(name, "/.") ||
        archive_entry_filetype(header) == AE_IFDIR)
        return TH_OK;
    if ((!link && archive_entry_filetype(header) != AE_IFREG) || archive_entry_sparse_count(header))
        return th_refuse(error, "%s is a symbolic link or no plain file; pack it with tar -h",
                         name);
    Member member = {listing_keep(tar->listing, strdup(name)),
                     tar->count,
                     archive_filter_bytes(archive, 0),
                     archive_entry_size(header),
                     role_of(tar->listing->medium, name),
                     .link = link ? listing_keep(tar->listing, strdup(plain_name(link))) : NULL};
    if (!member.name || (link && !member.link) ||
        !th_grow(&tar->members, tar->count, &tar->capacity, sizeof member))
        return th_out_of_memory(error);
    if (member.role == ROLE_CAPTION || member.role == ROLE_LABEL)
        TH_TRY(read_text(tar, archive, &member, error));
    tar->members[tar->count++] = member;
    tar->role_counts[member.role]++;
    return TH_OK;
}

static ThStatus read_headers(Tar *tar, struct archive *archive, ThError *error) {
    archive_read_support_format_tar(archive);
    if (archive_read_open_filename(archive, tar->path, READ_BYTES) != ARCHIVE_OK)
        return th_refuse(error, "it is not a plain tar; if it is compressed, decompress it, since "
                                "samples are read in any order");
    struct archive_entry *header;
    int code;
    /* A warning is for a name that the locale cannot show; its bytes are there all the same. */
    while ((code = archive_read_next_header(archive, &header)) == ARCHIVE_OK ||
           code == ARCHIVE_WARN) {
        int64_t offset = archive_filter_bytes(archive, 0);
        if (!archive_entry_sparse_count(header) && archive_entry_size(header) > tar->size - offset)
            break;
        TH_TRY(add_member(tar, archive, header, error));
        tar->end = offset + archive_entry_size(header);
    }
    bool has_end_mark = tar->size - tar->end >= TAR_BLOCK;
    if (code != ARCHIVE_EOF || !has_end_mark)
        th_message(tar->listing->host, TH_WARNING,
                   "%s is truncated or damaged; using the samples in its first %lld bytes",
                   tar->path, (long long)tar->end);
    return TH_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Member *)a)->name, ((const Member *)b)->name);
}

static int by_name_and_order(const void *a, const void *b) {
    int names = by_name(a, b);
    return names ? names : ((const Member *)a)->order < ((const Member *)b)->order ? -1 : 1;
}

static const Member *find(const Tar *tar, const char *name) {
    return bsearch(&(Member){name}, tar->members, (size_t)tar->count, sizeof(Member), by_name);
}

static ThStatus arrange(Tar *tar, ThError *error) {
    qsort(tar->members, (size_t)tar->count, sizeof(Member), by_name_and_order);
    for (Member *member = tar->members; member < tar->members + tar->count; member++) {
        if (member > tar->members && by_name(member - 1, member) == 0)
            return th_refuse(error, "it has two members named %s", member->name);
        const Member *target = member->link ? find(tar, member->link) : member;
        if (!target)
            return th_refuse(error, "%s is a link to %s, which it lacks", member->name,
                             member->link);
        *member = (Member){member->name, member->order, target->offset,
                           target->size, member->role,  target->text};
    }
    return TH_OK;
}

/* For a.left.mp4: a.left.mp4.txt, a.left.txt or, by WebDataset's rule, a.txt. */
static const char *find_text(const Tar *tar, const char *name, const char *const endings[2]) {
    const char *file = text_file_name(name);
    for (const char *end = file + strlen(file); end; end = memrchr(file, '.', (size_t)(end - file)))
        for (int i = 0; i < 2; i++) {
            char wanted[READ_BYTES];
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
        else if (++tar->skipped <= MOST_SKIPS_NAMED)
            th_message(listing->host, TH_WARNING, "%s: the %s of %s is missing, so it is left out",
                       tar->path, lacks_caption ? ".txt" : ".cls", entry.name);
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
    TH_TRY(arrange(tar, error));
    int64_t first = listing->count;
    for (const Member *member = tar->members; member < tar->members + tar->count; member++) {
        Entry entry;
        if (member->role != wanted || !listing_takes(listing, tar->name, member->name))
            continue;
        TH_TRY(make_entry(tar, member, &entry, error));
        TH_TRY(listing_add(listing, entry, error));
    }
    drop_incomplete(tar, first);
    return TH_OK;
}

ThStatus tar_list(Listing *listing, const char *path, const char *name, ThError *error) {
    Tar tar = {listing, listing_keep(listing, strdup(path)), name};
    struct archive *archive = archive_read_new();
    ThStatus status = tar.path && archive ? location_measure(&(Location){path}, &tar.size, error)
                                          : th_out_of_memory(error);
    if (status == TH_OK)
        status = read_headers(&tar, archive, error);
    if (status == TH_OK && tar.count > 0)
        status = add_samples(&tar, error);
    archive_read_free(archive);
    free(tar.members);
    return th_within(path, status, error);
}
