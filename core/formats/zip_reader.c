#include "formats/zip_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>

#include "support/names.h"

enum {
    MOST_MEMBERS = 1000000,
    MOST_EXPANSION = 1100, /* deflate cannot exceed 1032 */
    TOLERATED_REWINDS = 8,
    HEADER_BLOCK_BYTES = 1024,
    DATA_BLOCK_BYTES = 256 * 1024,
};

struct Zip {
    InputFile input;
    LIST(ZipMember) members;
    NameMap by_name;
    Pool pool;
    locale_t utf8; /* in any other, libarchive drops names that are not ASCII */

    /* libarchive only moves forward: reaching an earlier member takes a new cursor. */
    struct archive *cursor;
    int64_t next_member, rewinds;
    int64_t swept; /* the stored members before this one are all verified */
    int64_t position, block_bytes;
    ThStatus input_status; /* what went wrong beneath libarchive */
    ThError input_error;
    char block[DATA_BLOCK_BYTES];
};

/* ---- libarchive's view of the file ---- */

static la_ssize_t supply_block(struct archive *cursor, void *context, const void **block) {
    (void)cursor;
    Zip *zip = context;
    int64_t bytes = th_min_int(zip->block_bytes, zip->input.size - zip->position);
    if (zip->input_status == TH_OK)
        zip->input_status =
            input_read(&zip->input, zip->position, zip->block, bytes, &zip->input_error);
    zip->position += bytes;
    *block = zip->block;
    return zip->input_status == TH_OK ? bytes : -1;
}

static la_int64_t seek(struct archive *cursor, void *context, la_int64_t offset, int whence) {
    (void)cursor;
    Zip *zip = context;
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? zip->position : zip->input.size;
    if (offset < -base || offset > zip->input.size - base)
        return ARCHIVE_FATAL;
    return zip->position = base + offset;
}

static la_int64_t skip(struct archive *cursor, void *context, la_int64_t bytes) {
    (void)cursor;
    Zip *zip = context;
    bytes = th_min_int(bytes, zip->input.size - zip->position);
    zip->position += bytes;
    return bytes;
}

/* ---- The cursor ---- */

static void drop_cursor(Zip *zip) {
    archive_read_free(zip->cursor);
    zip->cursor = NULL;
}

static const char *complaint(const Zip *zip) {
    const char *text = archive_error_string(zip->cursor);
    return text ? text : "it does not match its directory";
}

static ThStatus give_up(Zip *zip, ThError *error) {
    ThStatus status = zip->input_status;
    if (status != TH_OK)
        *error = zip->input_error;
    else if (archive_errno(zip->cursor) == ENOMEM)
        status = th_out_of_memory(error);
    else
        status = th_refuse(error, "%s is a truncated or damaged zip: %.*s", zip->input.path,
                           (int)strcspn(complaint(zip), "\n"), complaint(zip));
    drop_cursor(zip);
    return status;
}

static ThStatus rewind_cursor(Zip *zip, ThError *error) {
    drop_cursor(zip);
    zip->rewinds++;
    zip->next_member = zip->position = 0;
    zip->block_bytes = HEADER_BLOCK_BYTES;
    zip->input_status = TH_OK;
    if (!(zip->cursor = archive_read_new()))
        return th_out_of_memory(error);
    /* The streaming reader gives no sizes for what torch writes. */
    if (archive_read_support_format_zip_seekable(zip->cursor) != ARCHIVE_OK ||
        archive_read_set_seek_callback(zip->cursor, seek) != ARCHIVE_OK ||
        archive_read_open2(zip->cursor, zip, NULL, supply_block, skip, NULL) != ARCHIVE_OK)
        return give_up(zip, error);
    return TH_OK;
}

/* `*header` is NULL past the last member. */
static ThStatus advance(Zip *zip, struct archive_entry **header, ThError *error) {
    zip->block_bytes = HEADER_BLOCK_BYTES;
    locale_t before = uselocale(zip->utf8);
    int result = archive_read_next_header(zip->cursor, header);
    uselocale(before);
    zip->next_member++;
    if (result == ARCHIVE_EOF)
        *header = NULL;
    return result < ARCHIVE_WARN || zip->input_status != TH_OK ? give_up(zip, error) : TH_OK;
}

static ThStatus move_to(Zip *zip, const ZipMember *member, ThError *error) {
    int64_t index = member - zip->members.items;
    if (!zip->cursor || index < zip->next_member)
        TH_TRY(rewind_cursor(zip, error));
    for (struct archive_entry *header; zip->next_member <= index;)
        TH_TRY(advance(zip, &header, error));
    return TH_OK;
}

/* ---- The directory ---- */

static ThStatus add_member(Zip *zip, struct archive_entry *header, ThError *error) {
    const char *name = archive_entry_pathname(header);
    bool is_stored = strstr(archive_format_name(zip->cursor), "uncompressed");
    ZipMember member = {.bytes = archive_entry_size(header),
                        .offset = is_stored ? archive_filter_bytes(zip->cursor, 0) : -1};
    if (!name)
        return th_refuse(error, "the name of a member cannot be read as UTF-8");
    if (archive_entry_is_encrypted(header))
        return th_refuse(error, "%s is encrypted", name);
    if (zip->members.count == MOST_MEMBERS)
        return th_refuse(error, "it has more than the limit of %d members", MOST_MEMBERS);
    if (member.bytes < 0 || (is_stored && member.bytes > zip->input.size - member.offset))
        return th_refuse(error, "%s lies past the end: the zip is damaged", name);
    if (!(member.name = pool_copy_text(&zip->pool, name)) ||
        !name_map_put(&zip->by_name, member.name, zip->members.count) ||
        !LIST_PUSH(zip->members, member))
        return th_out_of_memory(error);
    return TH_OK;
}

static ThStatus check_expansion(const Zip *zip, ThError *error) {
    double total = 0;
    for (int64_t i = 0; i < zip->members.count; i++)
        total += (double)zip->members.items[i].bytes;
    if (total > (double)zip->input.size * MOST_EXPANSION)
        return th_refuse(error, "it expands past the limit of %d times its size", MOST_EXPANSION);
    return TH_OK;
}

ThStatus zip_open(Zip **opened, const InputFile *input, ThError *error) {
    Zip *zip = *opened = NEW(Zip, 1);
    if (!zip)
        return th_out_of_memory(error);
    zip->input = *input;
    zip->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    TH_TRY(rewind_cursor(zip, error));
    for (struct archive_entry *header;;) {
        TH_TRY(advance(zip, &header, error));
        if (!header)
            return check_expansion(zip, error);
        TH_TRY(add_member(zip, header, error));
    }
}

void zip_close(Zip *zip) {
    if (!zip)
        return;
    drop_cursor(zip);
    if (zip->utf8)
        freelocale(zip->utf8);
    LIST_FREE(zip->members);
    name_map_free(&zip->by_name);
    pool_free(&zip->pool);
    memory_free(zip);
}

ZipMember *zip_member(const Zip *zip, int64_t index) {
    return index >= 0 && index < zip->members.count ? &zip->members.items[index] : NULL;
}

ZipMember *zip_find(const Zip *zip, const char *name) {
    return zip_member(zip, name_map_find(&zip->by_name, name));
}

/* ---- Data ---- */

/* torch writes 0 when told not to compute checksums. libarchive shows it only in its complaint. */
static bool lacks_checksum(const Zip *zip) {
    const char *stored = strstr(complaint(zip), "should be 0x");
    return strstr(complaint(zip), "bad CRC") && stored && !strncmp(stored, "should be 0x0", 13);
}

/* Passes through the member from its start, keeping the bytes from `offset` on. */
static ThStatus stream(Zip *zip, const ZipMember *member, int64_t offset, char *to, int64_t bytes,
                       ThError *error) {
    TH_TRY(move_to(zip, member, error));
    zip->block_bytes = th_min_int(member->bytes + HEADER_BLOCK_BYTES, DATA_BLOCK_BYTES);
    int64_t passed = 0;
    for (int result = ARCHIVE_OK; result == ARCHIVE_OK && passed <= member->bytes;) {
        const void *block = NULL;
        size_t size = 0;
        la_int64_t unused;
        result = archive_read_data_block(zip->cursor, &block, &size, &unused);
        if (result < ARCHIVE_OK && !lacks_checksum(zip))
            return give_up(zip, error);
        int64_t from = th_max_int(passed, offset);
        int64_t end = th_min_int(passed + (int64_t)size, offset + bytes);
        if (to && from < end)
            memcpy(to + (from - offset), (const char *)block + (from - passed),
                   (size_t)(end - from));
        passed += (int64_t)size;
    }
    return passed == member->bytes && zip->input_status == TH_OK ? TH_OK : give_up(zip, error);
}

/* Reading out of order would take quadratic time. One pass that verifies all on its way ends that,
 * as a verified member needs no cursor. */
static ThStatus sweep_up_to(Zip *zip, const ZipMember *end, ThError *error) {
    for (; zip->members.items + zip->swept < end; zip->swept++) {
        ZipMember *member = &zip->members.items[zip->swept];
        if (member->offset < 0 || member->is_verified)
            continue;
        TH_TRY(stream(zip, member, 0, NULL, 0, error));
        member->is_verified = true;
    }
    return TH_OK;
}

ThStatus zip_read(Zip *zip, ZipMember *member, int64_t offset, void *to, int64_t bytes,
                  ThError *error) {
    if (member->is_verified && member->offset >= 0)
        return input_read(&zip->input, member->offset + offset, to, bytes, error);
    if (zip->rewinds > TOLERATED_REWINDS)
        TH_TRY(sweep_up_to(zip, member, error));
    TH_TRY(stream(zip, member, offset, to, bytes, error));
    member->is_verified = true;
    return TH_OK;
}

ThStatus zip_peek(Zip *zip, const ZipMember *member, void *to, int64_t bytes, ThError *error) {
    if (member->offset >= 0)
        return input_read(&zip->input, member->offset, to, bytes, error);
    TH_TRY(move_to(zip, member, error));
    return archive_read_data(zip->cursor, to, (size_t)bytes) == bytes ? TH_OK : give_up(zip, error);
}
