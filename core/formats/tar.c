#include "formats/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <trainhost/text.h>

#include "support/memory.h"
#include "support/message.h"

enum { TAR_BLOCK = 512, MOST_LINKS = 8, READ_BYTES = 4096 };

typedef struct Member {
    ThLocation location;
    const char *link; /* the member that a link shares its data with */
} Member;

typedef struct Tar {
    const char *path;
    int64_t size;
    LIST(Member) members;
    Pool names;
} Tar;

/* Without a leading "/", and with "." and ".." resolved as far as the archive reaches. */
static char *plain_name(Pool *pool, const char *folder, int folder_length, const char *name) {
    char *plain = pool_format(pool, "%.*s%s", folder_length, folder, name), *to = plain;
    for (char *rest = plain, *part; (part = strsep(&rest, "/"));) {
        size_t length = strlen(part);
        if (!strcmp(part, "..")) {
            while (to > plain && *--to != '/')
                continue;
        } else if (length > 0 && strcmp(part, ".") != 0) {
            if (to > plain)
                *to++ = '/';
            to = (char *)memmove(to, part, length) + length;
        }
    }
    if (plain)
        *to = '\0';
    return plain;
}

static ThStatus add_member(Tar *tar, struct archive_entry *header, int64_t offset, ThError *error) {
    const char *given = archive_entry_pathname(header), *hard = archive_entry_hardlink(header),
               *soft = archive_entry_symlink(header);
    const char *name = plain_name(&tar->names, "", 0, given ? given : "");
    if (!name)
        return th_out_of_memory(error);
    if (!name[0] || name[0] == '.' || strstr(name, "/.") ||
        archive_entry_filetype(header) == AE_IFDIR)
        return TH_OK;
    if (archive_entry_sparse_count(header))
        return th_refuse(error, "%s is stored as a sparse file; pack it without tar -S", name);
    if (!hard && !soft && archive_entry_filetype(header) != AE_IFREG)
        return th_refuse(error, "%s is no plain file", name);
    Member member = {{tar->path, name, offset, archive_entry_size(header)}};
    if (hard)
        member.link = plain_name(&tar->names, "", 0, hard);
    else if (soft) /* one that starts at the root leads out of the archive */
        member.link = soft[0] == '/'
                          ? ""
                          : plain_name(&tar->names, name, (int)(th_file_name(name) - name), soft);
    return (member.link || (!hard && !soft)) && LIST_PUSH(tar->members, member)
               ? TH_OK
               : th_out_of_memory(error);
}

static ThStatus read_headers(Tar *tar, struct archive *archive, ThError *error) {
    TH_TRY(th_location_measure(&(ThLocation){tar->path}, &tar->size, error));
    archive_read_support_format_tar(archive);
    /* Or else shards that were joined with `cat` would end after the first. */
    archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1");
    if (archive_read_open_filename(archive, tar->path, READ_BYTES) != ARCHIVE_OK)
        return th_refuse(error, "it is not a plain tar; if it is compressed, decompress it, since "
                                "samples are read in any order");
    struct archive_entry *header;
    int64_t end = 0;
    int code;
    /* A warning is for a name that the locale cannot show; its bytes are there all the same. */
    while ((code = archive_read_next_header(archive, &header)) == ARCHIVE_OK ||
           code == ARCHIVE_WARN) {
        int64_t offset = archive_filter_bytes(archive, 0), size = archive_entry_size(header);
        /* An absurd size in an earlier header makes libarchive's own count wrap. */
        if (offset < 0 || size < 0 ||
            (!archive_entry_sparse_count(header) && size > tar->size - offset))
            break;
        TH_TRY(add_member(tar, header, offset, error));
        end = offset + th_min_int(size, tar->size - offset);
    }
    bool has_end_mark = tar->size - end >= TAR_BLOCK;
    if (code != ARCHIVE_EOF || !has_end_mark)
        message(TH_WARNING, "%s is truncated or damaged; using the samples in its first %lld bytes",
                tar->path, (long long)end);
    return TH_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Member *)a)->location.member, ((const Member *)b)->location.member);
}

/* NULL if it is a link that leads to no file in the archive. */
static const Member *follow(const Tar *tar, const Member *member) {
    for (int i = 0; member && member->link && i < MOST_LINKS; i++)
        member = bsearch(&(Member){{.member = member->link}}, tar->members.items,
                         (size_t)tar->members.count, sizeof *member, by_name);
    return member && !member->link ? member : NULL;
}

static ThStatus visit_members(const Tar *tar, ThMemberVisitor visit, void *context,
                              ThError *error) {
    Member *members = tar->members.items;
    qsort(members, (size_t)tar->members.count, sizeof *members, by_name);
    long long loose_links = 0;
    const char *loose_link = NULL;
    for (const Member *member = members; member < members + tar->members.count; member++) {
        const char *name = member->location.member;
        if (member > members && by_name(member - 1, member) == 0)
            return th_refuse(error, "it has two members named %s; unpack it and pack it again",
                             name);
        const Member *target = follow(tar, member);
        if (!target) {
            loose_link = loose_links++ ? loose_link : name;
            continue;
        }
        ThLocation location = target->location;
        location.member = name;
        TH_TRY(visit(context, &location, error));
    }
    if (loose_links)
        message(
            TH_WARNING,
            "%s: links to files that it lacks are left out: %lld, such as %s; pack it with tar -h",
            tar->path, loose_links, loose_link);
    return TH_OK;
}

ThStatus tar_walk(const char *path, ThMemberVisitor visit, void *context, ThError *error) {
    Tar tar = {path};
    struct archive *archive = archive_read_new();
    ThStatus status = archive ? read_headers(&tar, archive, error) : th_out_of_memory(error);
    archive_read_free(archive);
    if (status == TH_OK && tar.members.count > 0)
        status = visit_members(&tar, visit, context, error);
    LIST_FREE(tar.members);
    pool_free(&tar.names);
    return status;
}
