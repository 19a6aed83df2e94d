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
    int64_t last_step; /* of its rows, or 0 */
} Table;

/* Keeps the rows up to `valid_steps`, and with any of those their columns. */
ThStatus table_open(Table *table, const char *folder, const char *name, int64_t valid_steps,
                    ThError *error);
/* A name that has no column yet gets one, empty in the earlier rows. A step that the table
 * has is passed over. */
ThStatus table_write(Table *table, const ThRecord *record, ThError *error);
void table_close(Table *table);

#endif
