/* Token tables as other toolkits write them: tokens.txt, and SentencePiece's .model and .vocab. */
#include <trainhost/endings.h>
#include <trainhost/text.h>

#include "vocabulary.h"

#define MOST_FILE_BYTES ((int64_t)1 << 28)
#define BLANKS " \t"

typedef struct Row {
    const char *symbol;
    double number; /* an id or a score; NaN if the line has none */
    int64_t line;
} Row;

typedef struct Table {
    Row *rows;
    int64_t count, capacity;
} Table;

static bool is_blank_symbol(const char *symbol) {
    static const char *const names[] = {BLANK_SYMBOL, "<blank>", "<eps>", "<pad>", "[pad]"};
    for (int64_t i = 0; i < TH_COUNT(names); i++)
        if (!strcasecmp(symbol, names[i]))
            return true;
    return false;
}

static bool is_special(const char *symbol) {
    return strlen(symbol) > 2 && (symbol[0] == '<' || symbol[0] == '[') &&
           symbol[strlen(symbol) - 1] == (symbol[0] == '<' ? '>' : ']');
}

/* Kaldi's #0, #1, ..., which are no outputs of a model. */
static bool is_disambiguator(const char *symbol) {
    return symbol[0] == '#' && symbol[1] && !symbol[1 + strspn(symbol + 1, "0123456789")];
}

static ThStatus read_model(Vocabulary *vocabulary, const char *path, ThError *error) {
    TH_TRY(th_within(path, th_location_measure(&(ThLocation){path}, &(int64_t){0}, error), error));
    TH_TRY(sentence_piece_load(path, &vocabulary->model, error));
    vocabulary->model_shift = !is_blank_symbol(sentence_piece_symbol(vocabulary->model, 0));
    TH_TRY(vocabulary_add(vocabulary, BLANK_SYMBOL, 0, error));
    const char *symbol;
    while ((symbol = sentence_piece_symbol(vocabulary->model,
                                           vocabulary->count - vocabulary->model_shift)))
        TH_TRY(th_within(path, vocabulary_add(vocabulary, symbol, 0, error), error));
    return TH_OK;
}

/* "symbol number", or a symbol alone. */
static ThStatus split_row(char *text, Row *row, ThError *error) {
    char *gap = text + strcspn(text, BLANKS), *number = gap + strspn(gap, BLANKS), *end = number;
    row->symbol = text;
    row->number = *number ? strtod(number, &end) : (double)NAN;
    if (*end || (*number && !isfinite(row->number)))
        return th_refuse(error, "line %lld: expected a symbol, a space and a number",
                         (long long)row->line);
    *gap = '\0';
    return TH_OK;
}

static ThStatus split_rows(char *text, Table *table, ThError *error) {
    int64_t number = 0;
    for (char *line; (line = th_next_line(&text));) {
        Row row = {.line = ++number};
        bool is_indented = line[0] == ' ';
        if (!*(line = th_trim(line)))
            continue;
        TH_TRY(split_row(line, &row, error));
        bool has_numbers = !isnan(table->count ? table->rows[0].number : row.number);
        if (has_numbers && isnan(row.number) && is_indented && !line[strspn(line, "0123456789")])
            row = (Row){WORD_MARK, strtod(line, NULL), number}; /* the symbol is a space */
        if (has_numbers == (bool)isnan(row.number))
            return th_refuse(error, "line %lld: it has %s number, unlike the first line",
                             (long long)number, has_numbers ? "no" : "a");
        if (!th_grow(&table->rows, table->count, &table->capacity, sizeof row))
            return th_out_of_memory(error);
        table->rows[table->count++] = row;
    }
    return table->count > 0 ? TH_OK : th_refuse(error, "it lists no tokens");
}

static int by_number(const void *left, const void *right) {
    const Row *a = left, *b = right;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return a->line < b->line ? -1 : 1;
}

static ThStatus sort_by_id(Table *table, ThError *error) {
    if (!isnan(table->rows[0].number))
        qsort(table->rows, (size_t)table->count, sizeof(Row), by_number);
    while (table->count > 1 && is_disambiguator(table->rows[table->count - 1].symbol))
        table->count--;
    for (int64_t id = 0; id < table->count; id++)
        if (!isnan(table->rows[id].number) && table->rows[id].number != (double)id)
            return th_refuse(error,
                             "line %lld: expected the id %lld, as ids count from 0, each once",
                             (long long)table->rows[id].line, (long long)id);
    if (!is_blank_symbol(table->rows[0].symbol))
        return th_refuse(error, "line %lld: id 0 must be the blank, " BLANK_SYMBOL ", not \"%s\"",
                         (long long)table->rows[0].line, table->rows[0].symbol);
    return TH_OK;
}

static int64_t guess_kind(const Table *table) {
    bool has_long = false, has_long_marked = false, has_unmarked = false;
    for (const Row *row = table->rows; row < table->rows + table->count; row++) {
        if (is_special(row->symbol))
            continue;
        bool is_long = row->symbol[character_length(row->symbol)] != '\0';
        bool is_marked = th_starts_with(row->symbol, WORD_MARK);
        has_long |= is_long;
        has_long_marked |= is_long && is_marked;
        has_unmarked |= !is_marked;
    }
    if (has_long_marked && has_unmarked)
        return TOKENS_PIECES;
    return has_long ? TOKENS_WORDS : TOKENS_CHARACTERS;
}

static bool has_symbol(const Table *table, const char *symbol) {
    for (int64_t i = 0; i < table->count; i++)
        if (!strcmp(table->rows[i].symbol, symbol))
            return true;
    return false;
}

/* In the spelling of vocabulary.h. */
static ThStatus add_rows(Vocabulary *vocabulary, const Table *table, ThError *error) {
    const char *space = has_symbol(table, "<space>") ? "<space>" : "|";
    bool renames_space = vocabulary->kind == TOKENS_CHARACTERS && !has_symbol(table, WORD_MARK);
    bool renames_unknown = !has_symbol(table, UNKNOWN_SYMBOL);
    TH_TRY(vocabulary_add(vocabulary, BLANK_SYMBOL, 0, error));
    for (int64_t i = is_blank_symbol(table->rows[0].symbol); i < table->count; i++) {
        const Row *row = &table->rows[i];
        const char *symbol = row->symbol;
        if (renames_space && !strcmp(symbol, space))
            symbol = WORD_MARK;
        if (renames_unknown && (!strcmp(symbol, "<UNK>") || !strcasecmp(symbol, "[unk]")))
            symbol = UNKNOWN_SYMBOL;
        bool needs_mark = vocabulary->kind == TOKENS_WORDS && !th_starts_with(symbol, WORD_MARK) &&
                          strcmp(symbol, UNKNOWN_SYMBOL) != 0;
        char spelling[MOST_SYMBOL_BYTES + 2];
        snprintf(spelling, sizeof spelling, "%s%s", needs_mark ? WORD_MARK : "", symbol);
        ThStatus status =
            vocabulary_add(vocabulary, spelling, vocabulary->has_scores ? row->number : -1, error);
        if (status != TH_OK) {
            th_set_error(error, "line %lld: %s", (long long)row->line, error->message);
            return status;
        }
    }
    return TH_OK;
}

static ThStatus read_table(Vocabulary *vocabulary, char *text, Table *table, ThError *error) {
    TH_TRY(split_rows(text, table, error));
    if (vocabulary->has_scores && isnan(table->rows[0].number))
        return th_refuse(error, "line %lld: expected a piece, a tab and its score",
                         (long long)table->rows[0].line);
    if (!vocabulary->has_scores)
        TH_TRY(sort_by_id(table, error));
    if (vocabulary->kind == TOKENS_AUTO)
        vocabulary->kind = guess_kind(table);
    return add_rows(vocabulary, table, error);
}

ThStatus vocabulary_read(Vocabulary *vocabulary, const ThHost *host, const char *path,
                         ThError *error) {
    bool is_model = th_ends_in(path, ".model") || th_ends_in(path, ".spm");
    vocabulary->has_scores = is_model || th_ends_in(path, ".vocab");
    if (vocabulary->has_scores) {
        if (vocabulary->kind != TOKENS_AUTO && vocabulary->kind != TOKENS_PIECES)
            return th_refuse(error, "%s holds pieces; set tokens to \"auto\"", path);
        vocabulary->kind = TOKENS_PIECES;
    }
    if (is_model)
        return read_model(vocabulary, path, error);
    char *text;
    TH_TRY(host->read_text(host, path, MOST_FILE_BYTES, &text, error));
    Table table = {0};
    ThStatus status = read_table(vocabulary, text, &table, error);
    free(table.rows);
    host->free_text(host, text);
    return th_within(path, status, error);
}
