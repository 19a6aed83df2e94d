#include "table.h"

#include <errno.h>
#include <unistd.h>

static ThStatus cannot(const char *verb, const char *path, ThError *error) {
    return th_fail(error, "cannot %s %s: %s", verb, path, strerror(errno));
}

static ThStatus flush(const Table *table, ThError *error) {
    return fflush(table->file) == 0 && !ferror(table->file) ? TH_OK
                                                            : cannot("write", table->path, error);
}

/* ---- The header ---- */

/* A spreadsheet would run a cell that starts with one of the first six. Such a name is written
 * after an apostrophe, and so is one that starts with an apostrophe itself. */
static bool needs_guard(const char *name) {
    return name[0] && strchr("=+-@\t\r'", name[0]);
}

static ThStatus add_column(Table *table, const char *name, ThError *error) {
    char **columns = realloc(table->columns, (size_t)(table->column_count + 1) * sizeof *columns);
    if (columns)
        table->columns = columns;
    if (!columns || !(columns[table->column_count] = strdup(name)))
        return th_out_of_memory(error);
    table->column_count++;
    return TH_OK;
}

/* The first line, without its first cell. An empty file has no columns. */
static ThStatus read_header(Table *table, FILE *file, ThError *error) {
    char name[PATH_MAX + 2];
    size_t length = 0;
    bool is_quoted = false, is_first = true;
    for (int c = fgetc(file), last = 0; c != EOF; last = c, c = fgetc(file)) {
        is_quoted ^= c == '"';
        if (!is_quoted && (c == ',' || c == '\n')) {
            name[length] = '\0';
            TH_TRY(is_first ? TH_OK : add_column(table, name + (name[0] == '\''), error));
            if (c == '\n')
                break;
            length = 0;
            is_first = false;
        } else if ((c != '"' || (last == '"' && is_quoted)) && (c != '\r' || is_quoted) &&
                   length < sizeof name - 1) {
            name[length++] = (char)c;
        }
    }
    return TH_OK;
}

static void write_header(const Table *table, FILE *file) {
    fputs("step", file);
    for (int64_t i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i], *quote = strpbrk(name, ",\"\r\n") ? "\"" : "";
        fprintf(file, ",%s%s", quote, needs_guard(name) ? "'" : "");
        for (; *name; name++)
            fprintf(file, *name == '"' ? "%c\"" : "%c", *name);
        fputs(quote, file);
    }
    fputc('\n', file);
}

/* ---- Rewriting ---- */

/* A row that a kill cut short has no line end, and is dropped; so is all from one that a power cut
 * left without a step. */
static void copy_rows(Table *table, FILE *from, int64_t last_step) {
    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, from)) > 0 && line[length - 1] == '\n' &&
                         strtoll(line, NULL, 10) > 0 && strtoll(line, NULL, 10) <= last_step;) {
        int64_t cells = 0;
        table->last_step = strtoll(line, NULL, 10);
        line[strcspn(line, "\r\n")] = '\0';
        for (const char *c = line; *c; c++)
            cells += *c == ',';
        fputs(line, table->file);
        for (; cells < table->column_count; cells++)
            fputc(',', table->file);
        fputc('\n', table->file);
    }
    free(line);
}

/* Writes the table anew, aside, with the rows left to read in `rows`, which may be NULL. */
static ThStatus rewrite(Table *table, FILE *rows, int64_t last_step, ThError *error) {
    char aside[sizeof table->path + 16];
    snprintf(aside, sizeof aside, "%s.partial", table->path);
    if (table->file)
        fclose(table->file);
    unlink(aside); /* it may be a link to a file elsewhere */
    if (!(table->file = fopen(aside, "wxe")))
        return cannot("write", table->path, error);
    if (table->column_count)
        write_header(table, table->file);
    if (rows)
        copy_rows(table, rows, last_step);
    ThStatus status = rows && ferror(rows) ? cannot("read the rows for", table->path, error)
                                           : flush(table, error);
    if (status == TH_OK && rows && fdatasync(fileno(table->file)) != 0)
        status = cannot("write", table->path, error);
    if (status == TH_OK && rename(aside, table->path) != 0)
        status = cannot("write", table->path, error);
    if (status != TH_OK)
        unlink(aside);
    return status;
}

/* Takes the rows of the file, if there is one, and its columns go to `columns_to`. */
static ThStatus rewrite_keeping(Table *table, Table *columns_to, int64_t last_step,
                                ThError *error) {
    FILE *rows = fopen(table->path, "re");
    if (!rows)
        return errno == ENOENT ? rewrite(table, NULL, 0, error)
                               : cannot("read", table->path, error);
    ThStatus status = read_header(columns_to, rows, error);
    if (status == TH_OK)
        status = rewrite(table, rows, last_step, error);
    fclose(rows);
    return status;
}

ThStatus table_open(Table *table, const char *folder, const char *name, int64_t valid_steps,
                    ThError *error) {
    snprintf(table->path, sizeof table->path, "%s/%s", folder, name);
    return valid_steps ? rewrite_keeping(table, table, valid_steps, error)
                       : rewrite(table, NULL, 0, error);
}

/* ---- Rows ---- */

/* Columns are mostly in the record's order, so the search starts at `likely`. -1 if it has none. */
static int64_t find_column(const Table *table, const char *name, int64_t likely) {
    for (int64_t i = 0; i < table->column_count; i++) {
        int64_t at = (likely + i) % table->column_count;
        if (!strcmp(table->columns[at], name))
            return at;
    }
    return -1;
}

static ThStatus make_room_for(Table *table, const ThRecord *record, ThError *error) {
    int64_t had = table->column_count;
    for (int64_t i = 0; i < record->count; i++)
        if (find_column(table, record->scalars[i].name, i) < 0)
            TH_TRY(add_column(table, record->scalars[i].name, error));
    if (table->column_count == had)
        return TH_OK;
    Table old = {0};
    ThStatus status = rewrite_keeping(table, &old, INT64_MAX, error);
    table_close(&old);
    return status;
}

static const ThScalar *find_scalar(const ThRecord *record, const char *name, int64_t likely) {
    for (int64_t i = 0; i < record->count; i++) {
        const ThScalar *scalar = &record->scalars[(likely + i) % record->count];
        if (!strcmp(scalar->name, name))
            return scalar;
    }
    return NULL;
}

ThStatus table_write(Table *table, const ThRecord *record, ThError *error) {
    if (record->step <= table->last_step)
        return TH_OK;
    TH_TRY(make_room_for(table, record, error));
    fprintf(table->file, "%lld", (long long)record->step);
    for (int64_t column = 0; column < table->column_count; column++) {
        const ThScalar *scalar = find_scalar(record, table->columns[column], column);
        fputc(',', table->file);
        if (scalar && scalar->present)
            fprintf(table->file, "%.9g",
                    isnan(scalar->value) ? NAN : scalar->value); /* no "-nan" */
    }
    fputc('\n', table->file);
    table->last_step = record->step;
    /* Row by row, so that a reader of a run under way never meets half of one. */
    return flush(table, error);
}

void table_close(Table *table) {
    if (table->file)
        fclose(table->file);
    for (int64_t i = 0; i < table->column_count; i++)
        free(table->columns[i]);
    free(table->columns);
}
