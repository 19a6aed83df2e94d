#include "support/wav.h"

#include "support/files.h"

typedef struct Wav {
    char riff[4];
    uint32_t bytes;
    char wave_and_format[8];
    uint32_t format_bytes;
    uint16_t format, channels;
    uint32_t rate, bytes_per_second;
    uint16_t frame_bytes, bits;
    char data[4];
    uint32_t data_bytes;
    int16_t samples[];
} Wav;

void write_wav(const char *path, const int16_t *samples, int64_t count, int64_t rate) {
    uint32_t bytes = 2 * (uint32_t)count, size = sizeof(Wav) + bytes, hertz = (uint32_t)rate;
    Wav *wav = pool_allocate(scratch_pool(), size, 1);
    *wav = (Wav){"RIFF", size - 8, "WAVEfmt ", 16, 1, 1, hertz, 2 * hertz, 2, 16, "data", bytes};
    memcpy(wav->samples, samples, bytes);
    EXPECT_OK(folder_make(path_folder(path).text, &error));
    EXPECT_OK(file_write(path, wav, size, &error));
}
