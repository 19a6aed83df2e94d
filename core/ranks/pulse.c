#include "ranks/pulse.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/files.h"

enum { LINE_BYTES = 240 }; /* always, so that one write replaces the line */

static const char beats_label[] = "; waits ", collectives_label[] = "; collectives ",
                  blamed_label[] = "; gave up on rank ";

int pulse_open(void) {
    return memfd_create("pulse", MFD_CLOEXEC);
}

Path pulse_path(const char *folder, int64_t rank) {
    return path_format("%s/rank-%lld.status", folder, (long long)rank);
}

ThStatus pulse_move(int descriptor, const char *folder, int64_t rank, ThError *error) {
    Path path = pulse_path(folder, rank);
    TH_TRY(file_check_in_place(path.text, error));
    int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ThStatus status = file >= 0 && dup3(file, descriptor, O_CLOEXEC) >= 0
                          ? TH_OK
                          : th_fail(error, "%s: cannot write: %s", path.text, strerror(errno));
    if (file >= 0)
        close(file);
    return status;
}

void pulse_write(int descriptor, int64_t rank, int64_t rank_count, const Pulse *pulse) {
    char line[LINE_BYTES];
    int length = snprintf(line, sizeof line, "[rank %d/%d] %s%s%lld%s%lld", (int)rank,
                          (int)rank_count, pulse->doing, beats_label, (long long)pulse->beats,
                          collectives_label, (long long)pulse->collectives);
    if (pulse->blamed >= 0)
        length += snprintf(line + length, sizeof line - (size_t)length, "%s%d", blamed_label,
                           (int)pulse->blamed);
    memset(line + length, ' ', sizeof line - (size_t)length);
    line[LINE_BYTES - 1] = '\n';
    ssize_t ignored = pwrite(descriptor, line, sizeof line, 0); /* it only serves messages */
    (void)ignored;
}

void pulse_flush(int descriptor) {
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0); /* NFS writes back on every close */
    if (copy >= 0)
        close(copy);
}

static int64_t number_after(const char *line, const char *label) {
    const char *at = strstr(line, label);
    return at ? strtoll(at + strlen(label), NULL, 10) : -1;
}

static Pulse read_file(const char *path) {
    Pulse pulse = {.blamed = -1};
    char line[LINE_BYTES + 1] = "";
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return pulse;
    bool is_whole = pread(file, line, LINE_BYTES, 0) == LINE_BYTES;
    close(file);
    const char *start = strstr(line, "] "), *end = strstr(line, beats_label);
    if (!is_whole || !start || !end)
        return pulse;
    start += 2;
    snprintf(pulse.doing, sizeof pulse.doing, "%.*s", (int)(end - start), start);
    pulse.beats = number_after(line, beats_label);
    pulse.collectives = number_after(line, collectives_label);
    pulse.blamed = number_after(line, blamed_label);
    return pulse;
}

static Pulse read_from_process(const Roster *roster, int64_t rank) {
    const Member *member = &roster->members[rank];
    if (!roster_sees_process(roster, rank))
        return (Pulse){.blamed = -1};
    return read_file(path_format("/proc/%lld/fd/%lld", (long long)member->process,
                                 (long long)member->pulse_descriptor)
                         .text);
}

Pulse pulse_read(const Roster *roster, const char *folder, int64_t rank) {
    Pulse pulse = read_from_process(roster, rank);
    return pulse.doing[0] || !folder[0] ? pulse : read_file(pulse_path(folder, rank).text);
}

void pulse_kill(const Roster *roster, int64_t rank) {
    /* The pulse shows that the id has not passed to another process. */
    if (read_from_process(roster, rank).doing[0])
        kill((pid_t)roster->members[rank].process, SIGKILL);
}
