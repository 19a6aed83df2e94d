/* The members of a zip, read in any order through libarchive. */
#ifndef CORE_FORMATS_ZIP_READER_H
#define CORE_FORMATS_ZIP_READER_H

#include "support/files.h"

typedef struct Zip Zip;

typedef struct ZipMember {
    const char *name;
    int64_t bytes;
    int64_t offset; /* of its data in the file; -1 if it is compressed */
    bool is_verified;
} ZipMember;

/* Borrows the input. Call zip_close whatever the result. */
ThStatus zip_open(Zip **opened, const InputFile *input, ThError *error);
void zip_close(Zip *zip);

/* In the file's order; NULL past the last. */
ZipMember *zip_member(const Zip *zip, int64_t index);
/* NULL if there is none. */
ZipMember *zip_find(const Zip *zip, const char *name);

/* The range must lie within the member. Its first read checks the whole member's checksum. */
ThStatus zip_read(Zip *zip, ZipMember *member, int64_t offset, void *to, int64_t bytes,
                  ThError *error);
/* Reads a member's start and no more, so it cannot check the checksum. */
ThStatus zip_peek(Zip *zip, const ZipMember *member, void *to, int64_t bytes, ThError *error);

#endif
