#include "lines.h"

#include <stdlib.h>

#include "words.h"

#define UTF8_MARK "\xef\xbb\xbf"

enum { MOST_LINE_BYTES = 1 << 20, END = -1, DOS_END = 0x1a };

ThStatus lines_open(Lines *lines, const char *path, ThError *error) {
    *lines = (Lines){.unit = encoding_of(TH_U8, false)};
    TH_TRY(file_open(&lines->file, path, error));
    char mark[3] = "";
    TH_TRY(file_read(&lines->file, 0, mark, th_min_int(2, lines->file.size), error));
    if (!strcmp(mark, "\xff\xfe") || !strcmp(mark, "\xfe\xff"))
        lines->unit = encoding_of(TH_U16, mark[0] == '\xfe');
    return TH_OK;
}

void lines_close(Lines *lines) {
    file_close(&lines->file);
    free(lines->text);
    lines->text = NULL;
}

static ThStatus fill_block(Lines *lines, ThError *error) {
    lines->block_start = lines->position;
    lines->block_bytes = th_min_int(sizeof lines->block, lines->file.size - lines->position);
    return file_read(&lines->file, lines->position, lines->block, lines->block_bytes, error);
}

static inline ThStatus peek(Lines *lines, int32_t *code, ThError *error) {
    int64_t at = lines->position - lines->block_start;
    *code = END;
    if (at < 0 || at + lines->unit.bytes > lines->block_bytes) {
        if (lines->position + lines->unit.bytes > lines->file.size)
            return TH_OK;
        TH_TRY(fill_block(lines, error));
        at = 0;
    }
    *code = lines->unit.bytes == 1 ? lines->block[at]
                                   : (int32_t)decode_number(lines->unit, lines->block + at);
    return TH_OK;
}

static int64_t put_character(char *to, int32_t code, bool is_wide) {
    if (!is_wide || code < 0x80) {
        *to = (char)code;
        return 1;
    }
    int64_t bytes = code < 0x800 ? 2 : 3;
    for (int64_t i = bytes - 1; i > 0; i--, code >>= 6)
        to[i] = (char)(0x80 | (code & 0x3f));
    *to = (char)((bytes == 2 ? 0xc0 : 0xe0) | code);
    return bytes;
}

static ThStatus enlarge(Lines *lines, ThError *error) {
    if (lines->capacity >= MOST_LINE_BYTES)
        return th_refuse(error, "line %lld is longer than the limit of %d bytes",
                         (long long)lines->number, MOST_LINE_BYTES);
    int64_t capacity = th_max_int(1024, 2 * lines->capacity);
    char *text = realloc(lines->text, (size_t)capacity);
    if (!text)
        return th_out_of_memory(error);
    lines->text = text;
    lines->capacity = capacity;
    return TH_OK;
}

static ThStatus read_line(Lines *lines, ThError *error) {
    int32_t code;
    lines->start = lines->position;
    lines->number++;
    for (int64_t length = 0;;) {
        if (length + 4 > lines->capacity)
            TH_TRY(enlarge(lines, error));
        TH_TRY(peek(lines, &code, error));
        lines->position += lines->unit.bytes;
        if (code == 0)
            return th_refuse(error, "line %lld is not text: it has a zero byte",
                             (long long)lines->number);
        if (code == END || code == '\n' || code == '\r') {
            lines->text[length] = '\0';
            break;
        }
        if (code != DOS_END)
            length += put_character(lines->text + length, code, lines->unit.bytes == 2);
    }
    lines->is_ended = code != END;
    if (code == '\r') {
        TH_TRY(peek(lines, &code, error));
        lines->position += code == '\n' ? lines->unit.bytes : 0;
    }
    return TH_OK;
}

ThStatus lines_next(Lines *lines, char **line, ThError *error) {
    while (lines->position < lines->file.size) {
        TH_TRY(read_line(lines, error));
        *line = lines->text + (starts_with(lines->text, UTF8_MARK) ? strlen(UTF8_MARK) : 0);
        if ((*line)[strspn(*line, BLANKS)])
            return TH_OK;
    }
    *line = NULL;
    return TH_OK;
}
