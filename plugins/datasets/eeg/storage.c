#include "storage.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

ThStatus file_open(File *file, const char *path, ThError *error) {
    *file = (File){open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), 0}; /* a pipe must not hang us */
    struct stat info;
    if (file->descriptor < 0 || fstat(file->descriptor, &info) < 0)
        return th_refuse(error, "it cannot be opened: %s", strerror(errno));
    file->size = info.st_size;
    return S_ISREG(info.st_mode) ? TH_OK : th_refuse(error, "it is not a regular file");
}

void file_close(File *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

ThStatus file_read(const File *file, int64_t offset, void *to, int64_t bytes, ThError *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return th_refuse(error, "it is truncated: it ends before byte %lld",
                             (long long)offset + bytes);
        if (got < 0 && errno != EINTR)
            return th_refuse(error, "it cannot be read: %s", strerror(errno));
        done += th_max_int(got, 0);
    }
    return TH_OK;
}

Encoding encoding_of(ThDtype dtype, bool is_big_endian) {
    return (Encoding){dtype, (int32_t)th_dtype_size(dtype), is_big_endian};
}

static double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent == 31 ? NAN
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

__attribute__((always_inline)) static inline double decode(Encoding encoding,
                                                           const uint8_t *bytes) {
    union {
        uint64_t bits;
        double value;
    } wide = {0};
#pragma GCC unroll 8
    for (int32_t i = 0; i < encoding.bytes; i++)
        wide.bits = wide.bits << 8 | bytes[encoding.is_big_endian ? i : encoding.bytes - 1 - i];
    union {
        uint32_t bits;
        float value;
    } single = {(uint32_t)(encoding.dtype == TH_BF16 ? wide.bits << 16 : wide.bits)};
    uint64_t sign = (uint64_t)1 << ((8 * encoding.bytes - 1) & 63);
    switch (encoding.dtype) {
    case TH_I8:
    case TH_I16:
    case TH_I32:
    case TH_I64: return (double)(int64_t)((wide.bits ^ sign) - sign);
    case TH_F16: return half_value(wide.bits);
    case TH_BF16:
    case TH_F32: return single.value;
    case TH_F64: return wide.value;
    default: return (double)wide.bits;
    }
}

double decode_number(Encoding encoding, const uint8_t *bytes) {
    return decode(encoding, bytes);
}

__attribute__((always_inline)) static inline void decode_all(Encoding encoding, Series series,
                                                             float *to) {
    for (int64_t i = 0; i < series.count; i++)
        to[i] =
            (float)(decode(encoding, series.bytes + i * series.step) * series.gain + series.offset);
}

/* The common encodings are spelt out, so that the compiler makes a tight loop of each. */
void decode_series(Encoding encoding, Series series, float *to) {
    switch (encoding.is_big_endian ? 0 : encoding.dtype) {
    case TH_I16: decode_all((Encoding){TH_I16, 2, false}, series, to); break;
    case TH_F32: decode_all((Encoding){TH_F32, 4, false}, series, to); break;
    case TH_F64: decode_all((Encoding){TH_F64, 8, false}, series, to); break;
    default: decode_all(encoding, series, to);
    }
}
