/* A bar for a pass over a dataset: redrawn on a terminal, and a line now and then elsewhere. */
#ifndef CORE_SUPPORT_PROGRESS_H
#define CORE_SUPPORT_PROGRESS_H

#include <stdint.h>

/* Zero has not been shown yet. */
typedef struct ProgressBar {
    double shown_at;
    double first_at; /* the time left goes by the pace since the first call */
    int64_t first_done;
} ProgressBar;

/* `things` is a plural, such as "files". */
void progress_bar_show(ProgressBar *bar, int64_t done, int64_t total, const char *things,
                       int64_t bad);

#endif
