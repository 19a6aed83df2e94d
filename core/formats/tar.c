#include "formats/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <trainhost/text.h>

#include "support/memory.h"
#include "support/message.h"

enum { TAR_BLOCK = 512, READ_BYTES = 4096 };

typedef struct Member {
    ThLocation location;
    const char *link; /* the member that a hard link shares its data with */
} Member;

typedef struct Tar {
    const char *path;
    int64_t size;
    LIST(Member) members;
    Pool names;
} Tar;

static const char *plain_name(const char *name) {
    while (name[0] == '/' || th_starts_with(name, "./"))
        name++;
    return name;
}

static ThStatus add_member(Tar *tar, struct archive_entry *header, int64_t offset, ThError *error) {
    const char *name = archive_entry_pathname(header), *link = archive_entry_hardlink(header);
    name = plain_name(name ? name : "");
    if (!name[0] || name[0] == '.' || strstr(name, "/.") ||
        archive_entry_filetype(header) == AE_IFDIR)
        return TH_OK;
    if ((!link && archive_entry_filetype(header) != AE_IFREG) || archive_entry_sparse_count(header))
        return th_refuse(error, "%s is a symbolic link or no plain file; pack it with tar -h",
                         name);
    Member member = {
        {tar->path, pool_copy_text(&tar->names, name), offset, archive_entry_size(header)},
        link ? pool_copy_text(&tar->names, plain_name(link)) : NULL};
    return member.location.member && (!link || member.link) && LIST_PUSH(tar->members, member)
               ? TH_OK
               : th_out_of_memory(error);
}

static ThStatus read_headers(Tar *tar, struct archive *archive, ThError *error) {
    TH_TRY(th_location_measure(&(ThLocation){tar->path}, &tar->size, error));
    archive_read_support_format_tar(archive);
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

static ThStatus visit_members(const Tar *tar, ThMemberVisitor visit, void *context,
                              ThError *error) {
    Member *members = tar->members.items;
    size_t count = (size_t)tar->members.count;
    qsort(members, count, sizeof *members, by_name);
    for (const Member *member = members; member < members + count; member++) {
        const char *name = member->location.member;
        if (member > members && by_name(member - 1, member) == 0)
            return th_refuse(error, "it has two members named %s", name);
        const Member *target = member->link ? bsearch(&(Member){{.member = member->link}}, members,
                                                      count, sizeof *members, by_name)
                                            : member;
        if (!target)
            return th_refuse(error, "%s is a link to %s, which it lacks", name, member->link);
        ThLocation location = target->location;
        location.member = name;
        TH_TRY(visit(context, &location, error));
    }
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
