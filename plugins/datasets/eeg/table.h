/* Samples as text, a row for each step of time. The file is checked once; afterwards any rows can
 * be read without keeping them in memory. */
#ifndef EEG_TABLE_H
#define EEG_TABLE_H

#include "lines.h"
#include "recording.h"

enum { MOST_CELLS = MOST_CHANNELS + 1 };

struct Table {
    char separator; /* ' ' for any run of blanks */
    int64_t rows;
    int64_t *bookmarks; /* where every so-manyth row starts */
    int64_t bookmark_count, bookmark_capacity;
    bool first_column_rises; /* in every row, as a clock does */
};

typedef struct Cells {
    char *items[MOST_CELLS]; /* trimmed and without quotes */
    int64_t count;           /* MOST_CELLS if there are too many */
    int64_t filled;          /* up to the last that is not empty */
} Cells;

void cells_split(Cells *cells, char *line, char separator);
bool is_comment(const char *line);
/* Takes an empty cell, "NaN" and the like as NaN. */
bool parse_cell(const char *text, double *value);

/* Checks and indexes the rows from where `lines` stands, and gives the recording its table. Each
 * row must have `columns` cells. */
ThStatus table_scan(Recording *recording, Lines *lines, char separator, int64_t columns,
                    const Opening *opening, ThError *error);
void table_free(Table *table);

/* Gives `count` rows from `first` on, with a stored number for each channel of the recording. */
ThStatus table_read(const Recording *recording, int64_t first, int64_t count, double *rows,
                    ThError *error);

#endif
