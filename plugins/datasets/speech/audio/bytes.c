#include "bytes.h"

#include <fcntl.h>
#include <libavutil/error.h>
#include <libavutil/intreadwrite.h>
#include <libavutil/mem.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 32768,
    STREAMED_SIZE = 0x7ff00000, /* writers to a pipe claim this or more */
    SIZE_SLACK = 64,            /* some count the header twice */
    MOST_PADDING = 4096,
    MOST_CHUNKS = 64,
};

static int read_bytes(void *context, uint8_t *buffer, int wanted) {
    Bytes *bytes = context;
    int64_t count = th_min_int(wanted, bytes->size - bytes->position);
    if (count > 0)
        count = pread(fileno(bytes->file), buffer, (size_t)count, bytes->offset + bytes->position);
    else
        count = 0;
    if (count <= 0)
        return count < 0 ? AVERROR(errno) : AVERROR_EOF;
    bytes->position += count;
    return (int)count;
}

static int64_t seek_bytes(void *context, int64_t offset, int whence) {
    Bytes *bytes = context;
    if (whence & AVSEEK_SIZE)
        return bytes->size;
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0)
        return AVERROR(EINVAL);
    return bytes->position = offset;
}

/* Gives 0 or an error number. The trainer's threads block signals; the command should not. */
static int spawn_shell(const AudioSource *source, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    /* A group of its own, so that Ctrl-C does not turn the sample being read into a bad one. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    char *const words[] = {(char *)"sh", (char *)"-c", (char *)source->command, NULL};
    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawn_file_actions_addchdir_np(&actions, source->location.path);
    if (!failure)
        failure = posix_spawn(child, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static ThStatus run_command(Bytes *bytes, const AudioSource *source, ThError *error) {
    int output = memfd_create("audio", MFD_CLOEXEC), ending = 0;
    if (output < 0 || !(bytes->file = fdopen(output, "rb"))) {
        int cause = errno;
        if (output >= 0)
            close(output);
        return th_fail(error, "cannot hold its output: %s", strerror(cause));
    }
    pid_t child;
    int failure = spawn_shell(source, output, &child);
    if (failure)
        return th_fail(error, "cannot run it: %s", strerror(failure));
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    if (ending != 0)
        return th_refuse(error, "it failed with status %d",
                         WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending));
    bytes->size = lseek(output, 0, SEEK_END);
    return bytes->size > 0 ? TH_OK : th_refuse(error, "it wrote nothing");
}

static ThStatus open_file(Bytes *bytes, const ThLocation *location, ThError *error) {
    TH_TRY(th_location_measure(location, &bytes->size, error));
    bytes->offset = location->offset;
    bytes->file = fopen(location->path, "rbe");
    return bytes->file ? TH_OK : th_refuse(error, "%s", strerror(errno));
}

ThStatus bytes_open(Bytes *bytes, const AudioSource *source, ThError *error) {
    *bytes = (Bytes){0};
    TH_TRY(source->command ? run_command(bytes, source, error)
                           : open_file(bytes, &source->location, error));
    if (bytes->size >= (int64_t)sizeof bytes->head &&
        pread(fileno(bytes->file), bytes->head, sizeof bytes->head, bytes->offset) < 0)
        return th_refuse(error, "%s", strerror(errno));
    uint8_t *buffer = av_malloc(BUFFER_BYTES);
    if (buffer)
        bytes->io =
            avio_alloc_context(buffer, BUFFER_BYTES, 0, bytes, read_bytes, NULL, seek_bytes);
    if (bytes->io)
        return TH_OK;
    av_free(buffer);
    return th_out_of_memory(error);
}

void bytes_close(Bytes *bytes) {
    if (bytes->io)
        av_free(bytes->io->buffer);
    avio_context_free(&bytes->io);
    if (bytes->file)
        fclose(bytes->file);
    *bytes = (Bytes){0};
}

static bool are_wav(const Bytes *bytes) {
    return (!memcmp(bytes->head, "RIFF", 4) || bytes_are_big_endian_wav(bytes)) &&
           !memcmp(bytes->head + 8, "WAVE", 4);
}

bool bytes_are_big_endian_wav(const Bytes *bytes) {
    return !memcmp(bytes->head, "RIFX", 4);
}

const char *bytes_format(const Bytes *bytes) {
    if (are_wav(bytes))
        return "wav";
    if (!memcmp(bytes->head, "fLaC", 4))
        return "flac";
    return memcmp(bytes->head, "OggS", 4) == 0 ? "ogg" : NULL;
}

typedef struct Chunk {
    char name[4];
    int64_t end; /* 0 if there is no chunk */
} Chunk;

static Chunk chunk_at(const Bytes *bytes, int64_t at) {
    uint8_t head[8];
    Chunk chunk = {""};
    if (at + 8 > bytes->size || pread(fileno(bytes->file), head, 8, bytes->offset + at) != 8)
        return chunk;
    memcpy(chunk.name, head, 4);
    chunk.end = at + 8 + (bytes_are_big_endian_wav(bytes) ? AV_RB32(head + 4) : AV_RL32(head + 4));
    return chunk;
}

static bool starts_tag_or_chunk(const Bytes *bytes, int64_t at) {
    Chunk chunk = chunk_at(bytes, at);
    bool is_named = true;
    for (int i = 0; i < 4; i++)
        is_named &= chunk.name[i] >= ' ' && chunk.name[i] <= '~';
    return is_named || !memcmp(chunk.name, "ID3", 3);
}

const char *bytes_wav_flaw(const Bytes *bytes) {
    int64_t at = sizeof bytes->head;
    Chunk chunk = are_wav(bytes) ? chunk_at(bytes, at) : (Chunk){""};
    for (int i = 0; chunk.end && memcmp(chunk.name, "data", 4) != 0; i++)
        chunk = i < MOST_CHUNKS ? chunk_at(bytes, at = chunk.end + chunk.end % 2) : (Chunk){""};
    int64_t claimed = chunk.end - at - 8, rest = bytes->size - chunk.end;
    if (claimed <= 0 || claimed >= STREAMED_SIZE)
        return NULL;
    if (-rest > SIZE_SLACK)
        return "it is truncated: its header promises more than it holds";
    if (rest > th_max_int(claimed / 10, MOST_PADDING) && !starts_tag_or_chunk(bytes, chunk.end) &&
        !starts_tag_or_chunk(bytes, chunk.end + chunk.end % 2))
        return "it is unfinished: its header counts only a part of what it holds; mend it with "
               "sox --ignore-length";
    return NULL;
}
