#include "checkpoint/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "support/files.h"
#include "support/message.h"
#include "support/paths.h"

static ThStatus refuse_second(int descriptor, const char *folder, ThError *error) {
    char holder[320] = "";
    if (read(descriptor, holder, sizeof holder - 1) <= 0)
        strcpy(holder, "another process");
    return th_refuse(error,
                     "%s is in use: %.*s holds its lock; let that end, or choose another --output",
                     folder, (int)strcspn(holder, "\n"), holder);
}

ThStatus lock_take(Lock *lock, const char *folder, ThError *error) {
    if (lock->is_held)
        return TH_OK;
    Path path = path_format("%s/" LOCK_NAME, folder);
    TH_TRY(file_check_in_place(path.text, error));
    int descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return th_refuse(error, "cannot write to %s: %s", folder, strerror(errno));
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(descriptor, F_SETLK, &whole) != 0) {
        if (errno == EACCES || errno == EAGAIN) {
            ThStatus status = refuse_second(descriptor, folder, error);
            close(descriptor);
            return status;
        }
        message(TH_WARNING, "the file system of %s has no locks (%s): start no second run there",
                folder, strerror(errno));
    }
    *lock = (Lock){true, descriptor};
    return TH_OK;
}

ThStatus lock_sign(const Lock *lock, const char *folder, ThError *error) {
    char machine[256] = "";
    gethostname(machine, sizeof machine - 1);
    Path holder = path_format("process %ld on %s\n", (long)getpid(), machine);
    if (pwrite(lock->descriptor, holder.text, strlen(holder.text), 0) < 0)
        return th_refuse(error, "cannot write to %s: %s", folder, strerror(errno));
    return TH_OK;
}

void lock_release(Lock *lock) {
    if (lock->is_held)
        close(lock->descriptor);
    lock->is_held = false;
}
