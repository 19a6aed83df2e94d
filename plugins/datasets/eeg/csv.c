/* Finds a CSV file's separator, header and columns from its first lines. */
#include "electrodes.h"
#include "table.h"
#include "words.h"

enum { PROBED_LINES = 256, CLOCK_ROWS = 32 };

typedef struct ProbedLine {
    char *text;
    int64_t start, number;
} ProbedLine;

typedef struct Csv {
    const Opening *opening;
    Lines lines;
    ProbedLine probed[PROBED_LINES];
    int64_t count;
    char separator;
    char *scratch; /* as long as the longest line */
    Cells cells;   /* of the line last split, within `scratch` */
} Csv;

static ThStatus probe(Csv *csv, ThError *error) {
    for (char *line; csv->count < PROBED_LINES;) {
        TH_TRY(lines_next(&csv->lines, &line, error));
        if (!line)
            break;
        ProbedLine *probed = &csv->probed[csv->count++];
        *probed = (ProbedLine){strdup(line), csv->lines.start, csv->lines.number};
        if (!probed->text)
            return th_out_of_memory(error);
    }
    csv->scratch = malloc((size_t)csv->lines.capacity + 1);
    return csv->scratch ? TH_OK : th_out_of_memory(error);
}

/* Splits a line, without any comment mark, and gives the number of numbers in it. */
static int64_t split(Csv *csv, int64_t line) {
    const char *text = csv->probed[line].text;
    text += is_comment(text) ? strspn(text, "#%/ \t") : 0;
    memcpy(csv->scratch, text, strlen(text) + 1);
    cells_split(&csv->cells, csv->scratch, csv->separator);
    int64_t numbers = 0;
    for (int64_t i = 0; i < csv->cells.filled; i++) {
        const char *cell = csv->cells.items[i];
        double value;
        numbers += parse_number(cell, &value) && cell[strlen(cell) - 1] != ',';
    }
    return numbers;
}

/* ---- The layout ---- */

/* The one that leaves the largest share of numbers among the cells of the later lines. */
static void choose_separator(Csv *csv) {
    char best = ',';
    double best_share = 0;
    for (const char *separator = "\t;|, "; *separator; separator++) {
        int64_t numbers = 0, cells = 0, lines = 0;
        csv->separator = *separator;
        for (int64_t i = csv->count / 2; i < csv->count; i++) {
            if (is_comment(csv->probed[i].text))
                continue;
            numbers += split(csv, i);
            cells += csv->cells.filled;
            lines += csv->cells.filled > 0;
        }
        double share = (double)numbers / (double)th_max_int(cells, 1);
        if ((cells > lines || *separator == ',') && share > best_share) {
            best = *separator;
            best_share = share;
        }
    }
    csv->separator = best;
}

/* As pandas names columns that have no names: 0, 1, 2, ..., perhaps after its index. */
static bool is_numbering(const Cells *cells) {
    int64_t start = 0, number, first = !parse_count(cells->items[0], 0, 1, &start);
    if (cells->filled - first < 2 || !parse_count(cells->items[first], 0, 1, &start))
        return false;
    for (int64_t i = first; i < cells->filled; i++, start++)
        if (strpbrk(cells->items[i], ".,") || !parse_count(cells->items[i], start, start, &number))
            return false;
    return true;
}

static bool has_words(const Cells *cells) {
    double value;
    for (int64_t i = 0; i < cells->filled; i++)
        if (!parse_cell(cells->items[i], &value))
            return true;
    return false;
}

static bool is_voltage(const char *cell) {
    return unit_microvolts(cell) > 0;
}

static bool has_cell(Csv *csv, int64_t line, bool (*is_wanted)(const char *cell)) {
    split(csv, line);
    for (int64_t i = 0; i < csv->cells.filled; i++)
        if (is_wanted(csv->cells.items[i]))
            return true;
    return false;
}

/* It has a voltage, or the electrodes are named in the line above and not in it. */
static bool is_units(Csv *csv, int64_t line) {
    return has_cell(csv, line, is_voltage) ||
           (line > 0 && !is_comment(csv->probed[line - 1].text) &&
            !has_cell(csv, line, names_electrode) && has_cell(csv, line - 1, names_site));
}

/* Places among the probed lines; -1 for what is not there. */
typedef struct Layout {
    int64_t header, units, first_row, columns;
    bool is_numbered;
} Layout;

/* Rows of samples start with the first line that has over half as many numbers as is usual, or
 * nothing but numbers and holes. */
static ThStatus find_first_row(Csv *csv, Layout *layout, ThError *error) {
    int64_t usual = 0;
    for (int64_t i = csv->count / 2; i < csv->count; i++)
        usual = is_comment(csv->probed[i].text) ? usual : th_max_int(usual, split(csv, i));
    for (int64_t i = 0; usual > 0 && i < csv->count; i++) {
        const Cells *cells = &csv->cells;
        bool is_row = 2 * split(csv, i) > usual ||
                      (cells->filled > 0 && cells->count >= usual && !has_words(cells));
        if (!is_row || is_comment(csv->probed[i].text))
            continue;
        if (cells->count == MOST_CELLS)
            return th_refuse(error, "line %lld has over %d cells; a channel must be a column",
                             (long long)csv->probed[i].number, MOST_CHANNELS);
        layout->first_row = i;
        layout->columns = th_max_int(cells->filled, th_min_int(cells->count, usual));
        return TH_OK;
    }
    return th_refuse(error, "it has no rows of numbers without thousands separators or units");
}

/* The nearest line above the rows, apart from their units and comments of another width. */
static ThStatus find_header(Csv *csv, Layout *layout, ThError *error) {
    for (int64_t i = layout->first_row - 1; i >= 0; i--) {
        bool may_be_units = layout->units < 0 && is_units(csv, i);
        int64_t numbers = split(csv, i), filled = csv->cells.filled;
        bool is_remark = is_comment(csv->probed[i].text);
        if (may_be_units && !numbers && csv->cells.count >= layout->columns) {
            layout->units = i;
        } else if (is_remark ? filled == layout->columns && !numbers && csv->separator != ' '
                             : filled >= layout->columns) {
            if (numbers)
                return th_refuse(error, "line %lld is neither a header nor a row of numbers",
                                 (long long)csv->probed[i].number);
            layout->header = i;
            layout->columns = filled;
            return TH_OK;
        } else if (!is_remark && (numbers || names_site(csv->cells.items[0]))) {
            return th_refuse(error,
                             "line %lld has %lld cells, but line %lld has %lld; check the "
                             "separator and the decimal mark",
                             (long long)csv->probed[i].number, (long long)filled,
                             (long long)csv->probed[layout->first_row].number,
                             (long long)layout->columns);
        }
    }
    split(csv, layout->first_row);
    layout->is_numbered = is_numbering(&csv->cells) && layout->first_row + 1 < csv->count;
    if (layout->is_numbered)
        layout->header = layout->first_row++;
    return TH_OK;
}

/* As in "%Sample Rate = 250 Hz" or "sampling rate:128". 0 if no line above the rows says. */
static double stated_rate(Csv *csv, const Layout *layout) {
    static const char *const phrases[] = {"sample rate", "sampling rate", "sampling frequency"};
    for (int64_t i = 0; i < layout->first_row * TH_COUNT(phrases); i++) {
        const char *phrase = phrases[i % TH_COUNT(phrases)];
        const char *at = strcasestr(csv->probed[i / TH_COUNT(phrases)].text, phrase);
        if (!at)
            continue;
        at += strlen(phrase) + strspn(at + strlen(phrase), " \t:=,;");
        size_t length = strspn(at, "0123456789.");
        char number[32];
        double rate;
        snprintf(number, sizeof number, "%.*s", (int)length, at);
        at += length + strspn(at + length, BLANKS);
        if (parse_number(number, &rate) && rate >= 1 && rate <= 1e6 &&
            (starts_with(at, "Hz") || !is_letter(*at)))
            return rate;
    }
    return 0;
}

/* ---- The columns ---- */

/* Cuts a voltage off a heading such as "Fp1 (uV)" or "Fp1 [mV]"; "" if there is none. */
static const char *cut_unit(char *heading) {
    char *open = strpbrk(heading, "(["), unit[16];
    if (!open)
        return "";
    size_t length = strcspn(open + 1, ")]");
    snprintf(unit, sizeof unit, "%.*s", (int)length, open + 1);
    if (unit_microvolts(unit) == 0)
        return "";
    open[0] = open[1 + length] = '\0';
    return open + 1;
}

static void describe_columns(Csv *csv, const Layout *layout, Recording *recording) {
    char units[MOST_CHANNELS][16] = {""};
    if (layout->units >= 0)
        split(csv, layout->units);
    for (int64_t i = 0; layout->units >= 0 && i < th_min_int(csv->cells.filled, layout->columns);
         i++)
        snprintf(units[i], sizeof units[i], "%s",
                 csv->cells.items[i] + strspn(csv->cells.items[i], "-?"));
    for (int64_t i = 0; i < layout->columns; i++)
        recording->channels[i].is_signal = false;
    for (int64_t line = layout->first_row; line < csv->count; line++) {
        double value;
        split(csv, line);
        for (int64_t i = 0; i < th_min_int(csv->cells.filled, layout->columns); i++)
            recording->channels[i].is_signal |=
                !is_comment(csv->probed[line].text) && parse_number(csv->cells.items[i], &value);
    }
    if (layout->header >= 0)
        split(csv, layout->header);
    for (int64_t i = 0; i < layout->columns; i++) {
        Channel *channel = &recording->channels[i];
        char *heading = layout->header >= 0 ? csv->cells.items[i] : NULL;
        channel->position = i;
        channel->is_eeg = channel->is_signal && (!heading || is_digit(*heading));
        if (!recording->has_labels || !heading)
            continue;
        const char *unit = cut_unit(heading);
        channel->is_signal = *heading && (channel->is_signal || names_electrode(heading));
        channel_describe(channel, trim(heading), *unit ? unit : units[i], csv->opening->assumed);
    }
}

static ThStatus read_csv(Csv *csv, ThError *error) {
    Layout layout = {-1, -1, -1, 0, false};
    Recording *recording;
    TH_TRY(probe(csv, error));
    choose_separator(csv);
    TH_TRY(find_first_row(csv, &layout, error));
    TH_TRY(find_header(csv, &layout, error));
    TH_TRY(recording_add(csv->opening, layout.columns, &recording, error));
    recording->has_labels = layout.header >= 0 && !layout.is_numbered;
    double rate = stated_rate(csv, &layout);
    recording->record_seconds = rate > 0 ? 1 / rate : 0;
    describe_columns(csv, &layout, recording);
    csv->lines.position = csv->probed[layout.first_row].start;
    csv->lines.number = csv->probed[layout.first_row].number - 1;
    TH_TRY(table_scan(recording, &csv->lines, csv->separator, layout.columns, csv->opening, error));
    const Table *table = recording->table;
    Channel *first = recording->channels;
    if (table->first_column_rises && table->rows >= CLOCK_ROWS && first->is_eeg &&
        !names_electrode(first->label)) {
        first->is_eeg = false;
        opening_warn(csv->opening, "its first column only rises, and is left out as a clock");
    }
    return recording_add_segment(recording, (Segment){0, table->rows, 0}, error);
}

ThStatus csv_open(const Opening *opening, ThError *error) {
    Csv csv = {.opening = opening};
    ThStatus status = lines_open(&csv.lines, opening->path, error);
    if (status == TH_OK)
        status = read_csv(&csv, error);
    lines_close(&csv.lines);
    for (int64_t i = 0; i < csv.count; i++)
        free(csv.probed[i].text);
    free(csv.scratch);
    return status;
}
