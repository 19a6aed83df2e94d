/* Writing a zip of stored members whose data lies on 64-byte boundaries, so that it can be mapped.
 * libarchive cannot align members. */
#ifndef CORE_FORMATS_ZIP_WRITER_H
#define CORE_FORMATS_ZIP_WRITER_H

#include "formats/bytes.h"
#include "support/files.h"

typedef struct ZipWriter {
    OutputFile file;
    int64_t position, member_count;
    Bytes directory;
    uint32_t crc_tables[8][256];
} ZipWriter;

ThStatus zip_writer_open(ZipWriter *zip, const char *path, ThError *error);
ThStatus zip_writer_add(ZipWriter *zip, const char *name, const void *data, int64_t bytes,
                        ThError *error);
/* As output_finish. */
ThStatus zip_writer_finish(ZipWriter *zip, ThStatus status, ThError *error);

#endif
