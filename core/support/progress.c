#include "support/progress.h"

#include <unistd.h>

#include "support/message.h"

enum { BAR_LENGTH = 30 };

void progress_bar_show(ProgressBar *bar, int64_t done, int64_t total, const char *things,
                       int64_t bad) {
    double now = clock_seconds();
    if (bar->first_at == 0)
        *bar = (ProgressBar){now, now, done};
    if (done < total && now - bar->shown_at < (isatty(STDERR_FILENO) ? 0.1 : 10))
        return;
    bar->shown_at = now;
    char filled[BAR_LENGTH + 1] = "", rest[48] = "";
    memset(filled, '#', (size_t)(done * BAR_LENGTH / total));
    if (done < total && done > bar->first_done) {
        long long left = llround((now - bar->first_at) * (double)(total - done) /
                                 (double)(done - bar->first_done));
        snprintf(rest, sizeof rest, ", %lld:%02lld:%02lld left", left / 3600, left / 60 % 60,
                 left % 60);
    }
    message(TH_PROGRESS, "[%-*s] %lld of %lld %s, %lld bad%s", BAR_LENGTH, filled, (long long)done,
            (long long)total, things, (long long)bad, rest);
}
