#include "formats/zip_writer.h"

enum {
    ALIGNMENT = 64,
    EXTRA_HEADER_BYTES = 4,
    ZIP64_TAG = 1,
    PLAIN_VERSION = 20,
    ZIP64_VERSION = 45,
    FIRST_DOS_DATE = 0x21, /* always, so that equal tensors give equal files */
};

typedef struct Member {
    const char *name;
    int64_t bytes, header_offset;
    uint32_t crc;
} Member;

/* ---- CRC-32, eight bytes at a time ---- */

static void fill_crc_tables(uint32_t tables[8][256]) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
            tables[table][byte] = crc;
        }
    }
}

static uint32_t checksum(const ZipWriter *zip, const uint8_t *data, int64_t bytes) {
    uint32_t crc = UINT32_MAX;
    for (; bytes >= 8; bytes -= 8, data += 8) {
        uint64_t word;
        memcpy(&word, data, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= zip->crc_tables[7 - i][word >> 8 * i & 0xff];
    }
    for (; bytes > 0; bytes--)
        crc = crc >> 8 ^ zip->crc_tables[0][(crc ^ *data++) & 0xff];
    return ~crc;
}

/* ---- Records ---- */

/* A 32-bit field that is full stands for a 64-bit one elsewhere. */
static bool needs_zip64(int64_t number) {
    return number >= UINT32_MAX;
}

static void put_capped(Bytes *record, int64_t number, int width) {
    bytes_put_number(record, th_min_int(number, width == 2 ? UINT16_MAX : UINT32_MAX), width);
}

/* The fields that the local header and the directory share. */
static void put_description(Bytes *record, const Member *member) {
    bool is_far = needs_zip64(member->header_offset + member->bytes);
    bytes_put_number(record, is_far ? ZIP64_VERSION : PLAIN_VERSION, 2);
    bytes_put_number(record, 0, 6); /* flags, method and time */
    bytes_put_number(record, FIRST_DOS_DATE, 2);
    bytes_put_number(record, member->crc, 4);
    put_capped(record, member->bytes, 4);
    put_capped(record, member->bytes, 4);
    bytes_put_number(record, (int64_t)strlen(member->name), 2);
}

static int64_t zip64_field_bytes(int64_t bytes, int64_t offset) {
    int64_t numbers = 2 * needs_zip64(bytes) + needs_zip64(offset);
    return numbers ? EXTRA_HEADER_BYTES + 8 * numbers : 0;
}

static void put_zip64_field(Bytes *record, int64_t bytes, int64_t offset) {
    const int64_t numbers[] = {bytes, bytes, offset};
    if (!zip64_field_bytes(bytes, offset))
        return;
    bytes_put_number(record, ZIP64_TAG, 2);
    bytes_put_number(record, zip64_field_bytes(bytes, offset) - EXTRA_HEADER_BYTES, 2);
    for (int64_t i = 0; i < TH_COUNT(numbers); i++)
        if (needs_zip64(numbers[i]))
            bytes_put_number(record, numbers[i], 8);
}

static void put_local_header(Bytes *record, const Member *member) {
    static const char zeros[ALIGNMENT];
    bytes_put_text(record, "PK\3\4");
    put_description(record, member);
    int64_t extra = zip64_field_bytes(member->bytes, 0) + EXTRA_HEADER_BYTES;
    int64_t end =
        member->header_offset + record->list.count + 2 + (int64_t)strlen(member->name) + extra;
    int64_t padding = (ALIGNMENT - end % ALIGNMENT) % ALIGNMENT;
    bytes_put_number(record, extra + padding, 2);
    bytes_put_text(record, member->name);
    put_zip64_field(record, member->bytes, 0);
    bytes_put_text(record, "FB"); /* the tag that torch gives its padding */
    bytes_put_number(record, padding, 2);
    bytes_put(record, zeros, padding);
}

static void put_directory_entry(Bytes *record, const Member *member) {
    bytes_put_text(record, "PK\1\2");
    bytes_put_number(record, ZIP64_VERSION, 2);
    put_description(record, member);
    bytes_put_number(record, zip64_field_bytes(member->bytes, member->header_offset), 2);
    bytes_put_number(record, 0, 4); /* comment length and disk */
    bytes_put_number(record, 0, 6); /* attributes */
    put_capped(record, member->header_offset, 4);
    bytes_put_text(record, member->name);
    put_zip64_field(record, member->bytes, member->header_offset);
}

static void put_end_records(Bytes *record, int64_t members, int64_t start, int64_t bytes) {
    bytes_put_text(record, "PK\6\6");
    bytes_put_number(record, 44, 8); /* the length of this record's rest */
    bytes_put_number(record, ZIP64_VERSION, 2);
    bytes_put_number(record, ZIP64_VERSION, 2);
    bytes_put_number(record, 0, 8); /* disks */
    bytes_put_number(record, members, 8);
    bytes_put_number(record, members, 8);
    bytes_put_number(record, bytes, 8);
    bytes_put_number(record, start, 8);

    bytes_put_text(record, "PK\6\7");
    bytes_put_number(record, 0, 4); /* disk */
    bytes_put_number(record, start + bytes, 8);
    bytes_put_number(record, 1, 4); /* number of disks */

    bytes_put_text(record, "PK\5\6");
    bytes_put_number(record, 0, 4); /* disks */
    put_capped(record, members, 2);
    put_capped(record, members, 2);
    put_capped(record, bytes, 4);
    put_capped(record, start, 4);
    bytes_put_number(record, 0, 2); /* comment length */
}

/* ---- The file ---- */

static ThStatus write_record(ZipWriter *zip, const Bytes *record, ThError *error) {
    if (record->is_cut)
        return th_out_of_memory(error);
    zip->position += record->list.count;
    return output_write(&zip->file, record->list.items, record->list.count, error);
}

ThStatus zip_writer_open(ZipWriter *zip, const char *path, ThError *error) {
    *zip = (ZipWriter){0};
    fill_crc_tables(zip->crc_tables);
    return output_open(&zip->file, path, error);
}

ThStatus zip_writer_add(ZipWriter *zip, const char *name, const void *data, int64_t bytes,
                        ThError *error) {
    Member member = {name, bytes, zip->position, checksum(zip, data, bytes)};
    Bytes header = {0};
    put_local_header(&header, &member);
    put_directory_entry(&zip->directory, &member);
    ThStatus status = write_record(zip, &header, error);
    LIST_FREE(header.list);
    zip->position += bytes;
    zip->member_count++;
    return status == TH_OK ? output_write(&zip->file, data, bytes, error) : status;
}

ThStatus zip_writer_finish(ZipWriter *zip, ThStatus status, ThError *error) {
    put_end_records(&zip->directory, zip->member_count, zip->position, zip->directory.list.count);
    if (status == TH_OK)
        status = write_record(zip, &zip->directory, error);
    LIST_FREE(zip->directory.list);
    return output_finish(&zip->file, status, error);
}
