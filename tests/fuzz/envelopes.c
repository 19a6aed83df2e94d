#include <xxhash.h>

#include "formats/zip_writer.h"
#include "fuzz/fuzz.h"
#include "history/history.h"

enum { STORAGES = 4, STORAGE_BYTES = 256, TAR_BLOCK = 512 };

/* The pickle alone is the seed; its storages are "0" to "3". */
static ThStatus write_as_torch(const char *path, Content pickle, ThError *error) {
    char storage[STORAGE_BYTES];
    for (int i = 0; i < STORAGE_BYTES; i++)
        storage[i] = (char)(i * 37 % 64);
    ZipWriter zip;
    TH_TRY(zip_writer_open(&zip, path, error));
    ThStatus status = zip_writer_add(&zip, "a/data.pkl", pickle.bytes, pickle.size, error);
    for (int i = 0; status == TH_OK && i < STORAGES; i++)
        status =
            zip_writer_add(&zip, path_format("a/data/%d", i).text, storage, STORAGE_BYTES, error);
    return zip_writer_finish(&zip, status, error);
}

/* A header that is padded with a line end stops there. Any other keeps the length it has. */
static void seal_safetensors(Content file) {
    const char *end =
        file.size > 8 ? memmem(file.bytes + 8, (size_t)file.size - 8, "}\n", 2) : NULL;
    if (end)
        memcpy(file.bytes, &(int64_t){end + 2 - (file.bytes + 8)}, 8);
}

static void seal_manifest(Content file) {
    static const char mark[] = "\n  \"xxh3\": \"";
    char *line = strstr(file.bytes, mark), digits[17];
    if (!line || strlen(line) < strlen(mark) + 16)
        return;
    snprintf(digits, sizeof digits, "%016llx",
             (unsigned long long)XXH3_64bits(file.bytes, (size_t)(line - file.bytes)));
    memcpy(line + strlen(mark), digits, 16);
}

static void seal_history(Content file) {
    Entry entry;
    for (int64_t at = sizeof(HistoryHead); at + (int64_t)sizeof entry <= file.size;) {
        char *start = file.bytes + at;
        memcpy(&entry, start, sizeof entry);
        if ((at += (int64_t)sizeof entry + entry.bytes) > file.size)
            return;
        entry.hash = XXH3_64bits_withSeed(start + sizeof entry, entry.bytes,
                                          (uint64_t)entry.step << 8 | entry.kind);
        memcpy(start, &entry, sizeof entry);
    }
}

static void seal_tar(Content file) {
    enum { CHECKSUM_AT = 148, MAGIC_AT = 257 };
    for (int64_t at = 0; at + TAR_BLOCK <= file.size; at += TAR_BLOCK) {
        char *block = file.bytes + at;
        if (memcmp(block + MAGIC_AT, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_AT, ' ', 8);
        for (int i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)block[i];
        snprintf(block + CHECKSUM_AT, 8, "%06o", sum);
    }
}

static void put_masked_crc(char *bytes, uint64_t count) {
    uint32_t crc = UINT32_MAX;
    for (uint64_t i = 0; i < 8 * count; i++) {
        crc ^= i % 8 ? 0 : (unsigned char)bytes[i / 8];
        crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    memcpy(bytes + count, &(uint32_t){(~crc >> 15 | ~crc << 17) + 0xa282ead8}, 4);
}

/* TensorBoard's records: a length and then the data, each with its checksum. */
static void seal_events(Content file) {
    uint64_t length;
    for (int64_t at = 0; at + 16 <= file.size; at += 16 + (int64_t)length) {
        memcpy(&length, file.bytes + at, 8);
        put_masked_crc(file.bytes + at, 8);
        if (length > (uint64_t)(file.size - at - 16))
            return;
        put_masked_crc(file.bytes + at + 12, length);
    }
}

ThStatus write_in_envelope(const char *path, Content content, ThError *error) {
    if (strstr(path, ".pkl."))
        return write_as_torch(path, content, error);
    if (path_has_ending(path, ".safetensors"))
        seal_safetensors(content);
    else if (path_has_ending(path, "/manifest.json"))
        seal_manifest(content);
    else if (path_has_ending(path, HISTORY_NAME))
        seal_history(content);
    else if (path_has_ending(path, ".tar"))
        seal_tar(content);
    else if (strstr(path, ".tfevents."))
        seal_events(content);
    return file_write(path, content.bytes, content.size, error);
}
