/* One HTML page about a run or several, which needs no other file and no network. */
#ifndef CORE_REPORT_REPORT_H
#define CORE_REPORT_REPORT_H

#include "history/history.h"

#define REPORT_NAME "report.html"

ThStatus report_write(const char *path, History *histories, int64_t count, ThError *error);

#endif
