#include "table.h"

#include <errno.h>
#include <unistd.h>

static ThStatus cannot(const char *verb, const char *path, ThError *error) {
    return th_fail(error, "cannot %s %s: %s", verb, path, strerror(errno));
}

/* ---- The header ---- */

static ThStatus add_column(Table *table, const char *name, ThError *error) {
    char **columns = realloc(table->columns, (size_t)(table->column_count + 1) * sizeof *columns);
    if (columns)
        table->columns = columns;
    if (!columns || !(columns[table->column_count] = strdup(name)))
        return th_out_of_memory(error);
    table->column_count++;
    return TH_OK;
}

/* The first line, without its first cell. A table that has no whole line has no columns. */
static ThStatus read_header(Table *table, FILE *file, ThError *error) {
    char name[1024];
    size_t length = 0;
    bool is_quoted = false, is_first = true;
    for (int c = fgetc(file), last = 0; c != EOF; last = c, c = fgetc(file)) {
        is_quoted ^= c == '"';
        if (!is_quoted && (c == ',' || c == '\n')) {
            name[length] = '\0';
            TH_TRY(is_first ? TH_OK : add_column(table, name, error));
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
        fprintf(file, ",%s", quote);
        for (; *name; name++)
            fprintf(file, *name == '"' ? "%c\"" : "%c", *name);
        fputs(quote, file);
    }
    fputc('\n', file);
}

/* ---- Rewriting ---- */

/* A row that a kill cut short has no line end, and is dropped. */
static void copy_rows(const Table *table, FILE *from, int64_t last_step) {
    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, from)) > 0 && line[length - 1] == '\n' &&
                         strtoll(line, NULL, 10) <= last_step;) {
        int64_t cells = 0;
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
    if (!(table->file = fopen(aside, "we")))
        return cannot("write", table->path, error);
    if (table->column_count)
        write_header(table, table->file);
    if (rows)
        copy_rows(table, rows, last_step);
    ThStatus status = rows && ferror(rows) ? cannot("read the rows for", table->path, error)
                                           : table_make_durable(table, error);
    if (status == TH_OK && rename(aside, table->path) != 0)
        status = cannot("write", table->path, error);
    if (status != TH_OK)
        unlink(aside);
    return status;
}

/* Takes the rows of the table at `path`, if there is one, and its columns go to `columns_to`. */
static ThStatus rewrite_from(Table *table, const char *path, Table *columns_to, int64_t last_step,
                             ThError *error) {
    FILE *rows = fopen(path, "re");
    if (!rows)
        return errno == ENOENT ? rewrite(table, NULL, 0, error) : cannot("read", path, error);
    ThStatus status = read_header(columns_to, rows, error);
    if (status == TH_OK)
        status = rewrite(table, rows, last_step, error);
    fclose(rows);
    return status;
}

ThStatus table_open(Table *table, const char *folder, const char *name, const ThRunInfo *run,
                    ThError *error) {
    char earlier[PATH_MAX];
    snprintf(table->path, sizeof table->path, "%s/%s", folder, name);
    if (!run->earlier_output)
        return rewrite(table, NULL, 0, error);
    snprintf(earlier, sizeof earlier, "%s/%s", run->earlier_output, name);
    return rewrite_from(table, earlier, table, run->steps_done, error);
}

/* ---- Rows ---- */

static ThStatus make_room_for(Table *table, const ThRecord *record, ThError *error) {
    int64_t had = table->column_count;
    for (int64_t i = 0; i < record->count; i++) {
        int64_t at = 0;
        while (at < table->column_count && strcmp(table->columns[at], record->scalars[i].name) != 0)
            at++;
        if (at == table->column_count)
            TH_TRY(add_column(table, record->scalars[i].name, error));
    }
    if (table->column_count == had)
        return TH_OK;
    Table old = {0};
    ThStatus status = rewrite_from(table, table->path, &old, INT64_MAX, error);
    table_close(&old);
    return status;
}

ThStatus table_write(Table *table, const ThRecord *record, ThError *error) {
    TH_TRY(make_room_for(table, record, error));
    fprintf(table->file, "%lld", (long long)record->step);
    for (int64_t column = 0; column < table->column_count; column++) {
        fputc(',', table->file);
        for (const ThScalar *scalar = record->scalars; scalar < record->scalars + record->count;
             scalar++)
            if (scalar->present && !strcmp(scalar->name, table->columns[column]))
                fprintf(table->file, "%.9g",
                        isnan(scalar->value) ? NAN : scalar->value); /* never "-nan" */
    }
    fputc('\n', table->file);
    return fflush(table->file) == 0 ? TH_OK : cannot("write", table->path, error);
}

ThStatus table_make_durable(Table *table, ThError *error) {
    if (fflush(table->file) != 0 || ferror(table->file) || fdatasync(fileno(table->file)) != 0)
        return cannot("write", table->path, error);
    return TH_OK;
}

void table_close(Table *table) {
    if (table->file)
        fclose(table->file);
    for (int64_t i = 0; i < table->column_count; i++)
        free(table->columns[i]);
    free(table->columns);
}
