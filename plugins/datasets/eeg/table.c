#include "table.h"

#include "words.h"

enum { ROWS_PER_BOOKMARK = 64 };

/* ---- Cells ---- */

/* Takes the quotes off the cell at `start` in place, and gives what follows it. */
static char *unquote(char *start) {
    char *to = start, *from = start + 1;
    for (; *from && (*from != '"' || from[1] == '"'); from++) {
        from += *from == '"';
        *to++ = *from;
    }
    *to = '\0';
    return from + (*from == '"');
}

void cells_split(Cells *cells, char *line, char separator) {
    const char *ends = separator == ' ' ? BLANKS : (char[]){separator, '\0'};
    cells->count = cells->filled = 0;
    for (char *next = separator == ' ' ? trim(line) : line; next && cells->count < MOST_CELLS;) {
        char *start = next + strspn(next, separator == '\t' ? " " : BLANKS);
        next = *start == '"' ? unquote(start) : start;
        strsep(&next, ends);
        cells->items[cells->count++] = start = trim(start);
        cells->filled = *start ? cells->count : cells->filled;
    }
}

/* Such as "#DIV/0!", "#NAME?" and "#N/A". */
static bool is_spreadsheet_error(const char *text) {
    size_t length = 1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return starts_with(text, "#N/A") ||
           (length > 1 && (text[length] == '!' || text[length] == '?'));
}

bool is_comment(const char *line) {
    line += strspn(line, BLANKS);
    return *line == '%' || (*line == '#' && !is_spreadsheet_error(line)) || starts_with(line, "//");
}

bool parse_cell(const char *text, double *value) {
    if (parse_number(text, value))
        return true;
    *value = NAN;
    return !*text || is_listed(text, strlen(text), "nan -nan na n/a #n/a null none inf -inf");
}

/* Passes over comments and a spreadsheet's empty rows. No cells are left after the last row. */
static ThStatus next_row(Lines *lines, char separator, Cells *cells, ThError *error) {
    for (cells->filled = 0; cells->filled == 0;) {
        char *line;
        TH_TRY(lines_next(lines, &line, error));
        if (!line)
            break;
        if (!is_comment(line))
            cells_split(cells, line, separator);
    }
    return TH_OK;
}

/* ---- The first pass ---- */

typedef struct Scan {
    const Recording *recording;
    Lines *lines;
    int64_t columns;
    Cells cells;
    char decimal_mark;
    int64_t whole, grouped, fractional; /* numbers such as 999; 1,002; and 0,5 or 1,02 */
    double previous;                    /* in the first column */
} Scan;

static ThStatus check_cell(Scan *scan, const Channel *channel, ThError *error) {
    const char *text = scan->cells.items[channel->position], *mark = strpbrk(text, ".,");
    double value;
    if (!parse_cell(text, &value))
        return th_refuse(error, "\"%.40s\" in column %lld is not a plain number", text,
                         (long long)channel->position + 1);
    if (mark && scan->decimal_mark && *mark != scan->decimal_mark)
        return th_refuse(error,
                         "\"%.40s\" has another decimal mark than the numbers before it; save "
                         "them with one mark and no thousands separator",
                         text);
    if (mark)
        scan->decimal_mark = *mark;
    bool is_grouped =
        mark && *mark == ',' && strlen(mark) == 4 && fabs(value) >= 1 && fabs(value) < 1000;
    scan->whole += !mark && fabs(value) >= 1;
    scan->grouped += is_grouped;
    scan->fractional += mark && !is_grouped;
    return TH_OK;
}

static ThStatus check_row(Scan *scan, ThError *error) {
    const Cells *cells = &scan->cells;
    int64_t needed = 0;
    for (int64_t i = 0; i < scan->recording->channel_count; i++)
        if (scan->recording->channels[i].is_signal)
            needed = scan->recording->channels[i].position + 1;
    if (cells->filled > scan->columns || cells->count < needed)
        return th_refuse(error,
                         "it has %lld cells, not %lld; check the separator and the decimal mark",
                         (long long)cells->count, (long long)scan->columns);
    for (int64_t i = 0; i < scan->recording->channel_count; i++)
        if (scan->recording->channels[i].is_eeg)
            TH_TRY(check_cell(scan, &scan->recording->channels[i], error));
    return TH_OK;
}

static ThStatus keep_row(Table *table, Scan *scan, ThError *error) {
    if (table->rows++ % ROWS_PER_BOOKMARK == 0) {
        if (!th_grow((void *)&table->bookmarks, table->bookmark_count, &table->bookmark_capacity,
                     sizeof(int64_t)))
            return th_out_of_memory(error);
        table->bookmarks[table->bookmark_count++] = scan->lines->start;
    }
    double value;
    table->first_column_rises &=
        parse_number(scan->cells.items[0], &value) && value > scan->previous;
    scan->previous = value;
    return TH_OK;
}

static ThStatus check_commas(const Scan *scan, ThError *error) {
    if (scan->grouped && scan->whole && !scan->fractional)
        return th_refuse(error, "it mixes whole numbers with ones like 1,234, whose comma may mark "
                                "thousands or decimals; save it with no thousands separator");
    return TH_OK;
}

ThStatus table_scan(Recording *recording, Lines *lines, char separator, int64_t columns,
                    const Opening *opening, ThError *error) {
    Table *table = recording->table = calloc(1, sizeof *table);
    if (!table)
        return th_out_of_memory(error);
    *table = (Table){.separator = separator, .first_column_rises = true};
    for (Scan scan = {recording, lines, columns, .previous = -INFINITY};;) {
        TH_TRY(next_row(lines, separator, &scan.cells, error));
        if (scan.cells.filled == 0)
            return check_commas(&scan, error);
        if (check_row(&scan, error) == TH_OK)
            TH_TRY(keep_row(table, &scan, error));
        else if (!lines->is_ended && scan.cells.count < columns)
            opening_warn(opening, "it ends in an incomplete row, line %lld, which is dropped",
                         (long long)lines->number);
        else
            return th_refuse(error, "line %lld: %s", (long long)lines->number, error->message);
    }
}

void table_free(Table *table) {
    if (table)
        free(table->bookmarks);
    free(table);
}

/* ---- Reading ---- */

static ThStatus read_rows(const Recording *recording, Lines *lines, int64_t first, int64_t count,
                          double *rows, ThError *error) {
    Cells cells;
    lines->position = recording->table->bookmarks[first / ROWS_PER_BOOKMARK];
    for (int64_t row = -(first % ROWS_PER_BOOKMARK); row < count; row++) {
        TH_TRY(next_row(lines, recording->table->separator, &cells, error));
        if (cells.filled == 0)
            return th_refuse(error, "it has become shorter since it was opened");
        for (int64_t i = 0; row >= 0 && i < recording->channel_count; i++) {
            const Channel *channel = &recording->channels[i];
            bool is_there = channel->is_signal && channel->position < cells.count;
            parse_cell(is_there ? cells.items[channel->position] : "", rows++);
        }
    }
    return TH_OK;
}

ThStatus table_read(const Recording *recording, int64_t first, int64_t count, double *rows,
                    ThError *error) {
    Lines lines;
    ThStatus status = lines_open(&lines, recording->data_path, error);
    if (status == TH_OK)
        status = read_rows(recording, &lines, first, count, rows, error);
    lines_close(&lines);
    return status;
}
