/* One CSV file of records, with the step in its first column. */
#ifndef CSV_TABLE_H
#define CSV_TABLE_H

#include <limits.h>
#include <trainhost/logger.h>

typedef struct Table {
    char path[PATH_MAX];
    FILE *file;
    char **columns; /* after "step" */
    int64_t column_count;
} Table;

/* A resumed run keeps its earlier rows up to the step that it goes on from, and their columns. */
ThStatus table_open(Table *table, const char *folder, const char *name, const ThRunInfo *run,
                    ThError *error);
/* A name that has no column yet gets one, empty in the earlier rows. */
ThStatus table_write(Table *table, const ThRecord *record, ThError *error);
ThStatus table_make_durable(Table *table, ThError *error);
void table_close(Table *table);

#endif
