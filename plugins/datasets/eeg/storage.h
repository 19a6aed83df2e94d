/* Bytes of a file, and the numbers in them. */
#ifndef EEG_STORAGE_H
#define EEG_STORAGE_H

#include <trainhost/base.h>

/* Messages do not name it. */
typedef struct File {
    int descriptor;
    int64_t size;
} File;

/* Call file_close whatever the result. */
ThStatus file_open(File *file, const char *path, ThError *error);
void file_close(File *file);
ThStatus file_read(const File *file, int64_t offset, void *to, int64_t bytes, ThError *error);

typedef struct Encoding {
    ThDtype dtype;
    int32_t bytes; /* 3 with TH_I32, for BDF */
    bool is_big_endian;
} Encoding;

Encoding encoding_of(ThDtype dtype, bool is_big_endian);
double decode_number(Encoding encoding, const uint8_t *bytes);

/* Numbers that lie `step` bytes apart, and stand for number * gain + offset. */
typedef struct Series {
    const uint8_t *bytes;
    int64_t step, count;
    double gain, offset;
} Series;

void decode_series(Encoding encoding, Series series, float *to);

#endif
