/* A resume undoes the steps after its checkpoint. A logger that sits out that resume still has them
 * when it comes back, so the run's folder notes for each one up to where it can be trusted. */
#ifndef CORE_HISTORY_MARKS_H
#define CORE_HISTORY_MARKS_H

#include <trainhost/base.h>

/* Before the history is cut: whatever any logger has after this step is void. */
ThStatus marks_lower(const char *folder, int64_t step, ThError *error);
/* INT64_MAX if nothing that the logger may have is void. Any thread, as is the next. */
int64_t marks_get(const char *folder, const char *logger);
/* The logger has dropped what was void. If that cannot be noted, it just does more next time. */
void marks_clear(const char *folder, const char *logger);

#endif
