/* Lists and tables: `path`, `path label`, or cells parted by tabs, commas, semicolons or bars. */
#include <trainhost/text.h>

#include "manifest.h"

#define MOST_CELLS 256
#define MOST_TITLE_LINES 8
#define MOST_HEADER_BYTES 4096
#define NO_COLUMN (-1)

typedef struct Cells {
    char *items[MOST_CELLS];
    int count; /* up to the last that is not empty */
} Cells;

typedef struct Layout {
    char separator;
    bool has_header;
    int column_count;
    int columns[FIELD_COUNT];
} Layout;

typedef struct Cursor {
    const Manifest *manifest;
    char *at;
    int64_t line;
} Cursor;

static const Medium *medium_of(const Cursor *cursor) {
    return cursor->manifest->listing->medium;
}

static char *skip_spaces(char *text) {
    return text + strspn(text, " ");
}

/* The quote that closes the cell opened at `open`. NULL if the cell only begins with a quotation.
 * Files with tabs are mostly written without quoting, so there a cell cannot span rows. */
static char *find_closing_quote(char *open, char separator) {
    char *at = open + 1;
    while (*(at += strcspn(at, "\"")) == '"' && at[1] == '"')
        at += 2;
    if (*at != '"')
        return NULL;
    const char *line_end = memchr(open, '\n', (size_t)(at - open));
    if (separator == '\t' && line_end && memchr(line_end, '\t', (size_t)(at - line_end)))
        return NULL;
    char next = *skip_spaces(at + 1);
    return !next || next == '\n' || next == separator ? at : NULL;
}

static void unquote(char *open, const char *close, int64_t *line) {
    char *to = open;
    for (const char *from = open + 1; from < close; from += *from == '"' ? 2 : 1) {
        *line += *from == '\n';
        *to++ = *from;
    }
    *to = '\0';
}

static ThStatus split_cells(Cursor *cursor, char separator, Cells *cells, ThError *error) {
    const char stops[] = {separator, '\n', '\0'};
    char stop = separator;
    for (int column = 0; stop == separator; column++) {
        if (column == MOST_CELLS)
            return th_refuse(error, "it has more than %d columns", MOST_CELLS);
        char *cell = skip_spaces(cursor->at);
        char *close = *cell == '"' ? find_closing_quote(cell, separator) : NULL;
        if (*cell == '"' && !close && separator != '\t')
            return th_refuse(error, "the quotes of column %d do not match", column + 1);
        char *end = close ? skip_spaces(close + 1) : cell + strcspn(cell, stops);
        stop = *end;
        *end = '\0';
        cursor->at = stop ? end + 1 : end;
        if (close)
            unquote(cell, close, &cursor->line);
        cells->items[column] = th_trim(cell);
        if (cells->items[column][0])
            cells->count = column + 1;
    }
    return TH_OK;
}

/* Paths may hold spaces, so only the last word can be a label. */
static void split_at_last_space(Cursor *cursor, Cells *cells) {
    char *path = th_trim(th_next_line(&cursor->at));
    char *space = path + strlen(path);
    while (space > path && *space != ' ' && *space != '\t')
        space--;
    cells->count = path[0] ? 1 : 0;
    if (space > path && !th_has_ending(medium_of(cursor)->endings, path) && !strchr(space, '"')) {
        *space = '\0';
        cells->items[cells->count++] = space + 1;
        path = th_trim(path);
    }
    size_t length = strlen(path);
    if (length >= 2 && path[0] == '"' && path[length - 1] == '"') {
        path[length - 1] = '\0';
        path++;
    }
    cells->items[0] = path;
}

/* Takes one row from a cursor that is not at the end. */
static ThStatus split_row(Cursor *cursor, char separator, Cells *cells, ThError *error) {
    cursor->line++;
    cells->count = 0;
    if (separator != ' ')
        return split_cells(cursor, separator, cells, error);
    split_at_last_space(cursor, cells);
    return TH_OK;
}

static int find_column(const Manifest *manifest, const Cells *header, Field field) {
    int found = NO_COLUMN, best = 0;
    for (int column = 0; column < header->count; column++) {
        int rank = field_name_rank(manifest, field, header->items[column]);
        if (rank > best) {
            best = rank;
            found = column;
        }
    }
    return found;
}

static bool read_header(const Manifest *manifest, const char *line, int length, Layout *layout) {
    for (const char *separator = " \t,;|"; *separator && length > 0; separator++) {
        if (*separator == ' ' && (int)strcspn(line, "\t,;|\n") < length)
            continue;
        char copy[MOST_HEADER_BYTES];
        snprintf(copy, sizeof copy, "%.*s", length, line);
        Cells cells;
        ThError not_a_header;
        if (split_row(&(Cursor){manifest, copy}, *separator, &cells, &not_a_header) != TH_OK)
            continue;
        Layout found = {*separator, true, cells.count};
        for (Field field = 0; field < FIELD_COUNT; field++)
            found.columns[field] = find_column(manifest, &cells, field);
        bool is_title = *separator == ' ' && cells.count > 1 && /* such as "Video list" */
                        found.columns[FIELD_LABEL] == NO_COLUMN;
        if (found.columns[FIELD_PATH] != NO_COLUMN && !is_title) {
            *layout = found;
            return true;
        }
    }
    return false;
}

/* What follows the path of a video or image in this line; 0 if it has no such path. */
static char find_separator(const Medium *medium, char *line, int length) {
    for (char *at = line; at < line + length; at++) {
        size_t ending = *at == '.' ? th_ending_length(medium->endings, at) : 0;
        if (!ending)
            continue;
        if (memchr(line, '\t', (size_t)length))
            return '\t';
        char next = at[ending + strspn(at + ending, "\" ")];
        if (next && strchr(",;|", next))
            return next;
        return ' ';
    }
    return 0;
}

/* Blank, a comment, a spreadsheet's empty row, or its hint at the separator. */
static bool is_filler(const Cursor *cursor) {
    const char *line = cursor->at;
    char first = line[strspn(line, " \t,;|")];
    if (*line == '#') { /* but a file may be named "#1.mp4" */
        int word = (int)strcspn(line, " \t\n");
        for (int i = 1; i < word; i++)
            if (th_ending_length(medium_of(cursor)->endings, line + i))
                return false;
        return true;
    }
    return !first || first == '\n' || !strncmp(line, "sep=", 4);
}

static void skip_line(Cursor *cursor) {
    cursor->at += strcspn(cursor->at, "\n");
    cursor->at += *cursor->at == '\n';
    cursor->line++;
}

/* Moves the cursor past any title and header. A title is only what stands above a header, or
 * above the first path and holds nothing like a path. */
static Layout find_layout(const Manifest *manifest, Cursor *cursor) {
    Layout layout = {' ', false, 2, {0, 1, NO_COLUMN, NO_COLUMN}};
    int titles = 0;
    bool may_be_paths = false;
    for (Cursor probe = *cursor; *probe.at && titles <= MOST_TITLE_LINES; skip_line(&probe)) {
        if (is_filler(&probe))
            continue;
        int length = (int)strcspn(probe.at, "\n");
        char separator = find_separator(medium_of(cursor), probe.at, length);
        if (!separator && !read_header(manifest, probe.at, length, &layout)) {
            may_be_paths |= (int)strcspn(probe.at, "./\n") < length;
            titles++;
            continue;
        }
        if (separator)
            layout.separator = separator;
        if (separator && may_be_paths)
            return layout;
        if (titles > 0)
            th_message(manifest->listing->host, TH_WARNING,
                       "%s: taking the text above line %lld as a title", manifest->path,
                       (long long)probe.line + 1);
        *cursor = probe;
        if (layout.has_header)
            skip_line(cursor);
        return layout;
    }
    if (strchr(cursor->at, '\t'))
        layout.separator = '\t';
    return layout;
}

static const char *cell_of(const Cells *cells, const Layout *layout, Field field) {
    int column = layout->columns[field];
    if (column == NO_COLUMN)
        return NULL;
    return column < cells->count ? cells->items[column] : "";
}

static ThStatus add_row(Manifest *manifest, const Layout *layout, const Cells *cells,
                        ThError *error) {
    if (cells->count > layout->column_count)
        return th_refuse(error, "it has %d columns, not %d; quote a caption that holds '%c'%s",
                         cells->count, layout->column_count, layout->separator,
                         layout->has_header ? "" : ", or name the columns in a header row");
    Row row = {
        cell_of(cells, layout, FIELD_PATH), cell_of(cells, layout, FIELD_CAPTION), {NO_LABEL}};
    const char *label = cell_of(cells, layout, FIELD_LABEL);
    if (!layout->has_header && cells->count == 2) {
        int64_t number;
        bool is_number = natural_parse(cells->items[1] + (cells->items[1][0] == '-'), &number);
        if (!is_number && layout->separator == ' ')
            return th_refuse(error,
                             "the label \"%s\" is not a whole number from 0; put a tab before a "
                             "caption, or \"path label\" above names",
                             cells->items[1]);
        if (is_number) {
            label = cells->items[1];
            row.caption = NULL;
        }
    }
    if (label && manifest_wants_labels(manifest))
        TH_TRY(label_parse(label, &row.label, error));
    return manifest_add(manifest, row, error);
}

ThStatus list_file_parse(Manifest *manifest, char *text, ThError *error) {
    Cursor cursor = {manifest};
    cursor.at = text;
    Layout layout = find_layout(manifest, &cursor);
    manifest->has_more_than_paths = layout.has_header && layout.column_count > 1;
    for (const ThHost *host = manifest->listing->host; *cursor.at;) {
        host->shed_text(host, &text, cursor.at);
        if (is_filler(&cursor)) {
            skip_line(&cursor);
            continue;
        }
        manifest->line = cursor.line + 1;
        Cells cells;
        TH_TRY(split_row(&cursor, layout.separator, &cells, error));
        if (cells.count > 0)
            TH_TRY(add_row(manifest, &layout, &cells, error));
    }
    return TH_OK;
}
