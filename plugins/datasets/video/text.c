#include "text.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <sys/stat.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

static ThStatus read_bytes(const char *path, int64_t most_bytes, Bytes *bytes, ThError *error) {
    struct stat info;
    if (stat(path, &info) < 0)
        return th_refuse(error, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode))
        return th_refuse(error, "it is not a regular file");
    if (info.st_size > most_bytes)
        return th_refuse(error, "it is larger than the limit of %lld bytes", (long long)most_bytes);
    if (!(bytes->data = calloc((size_t)info.st_size + 2, 1)))
        return th_out_of_memory(error);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return th_refuse(error, "%s", strerror(errno));
    bytes->size = fread(bytes->data, 1, (size_t)info.st_size, file);
    ThStatus status = ferror(file) ? th_refuse(error, "%s", strerror(errno)) : TH_OK;
    fclose(file);
    return status;
}

static ThStatus convert(Bytes from, const char *encoding, char **text, ThError *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return th_refuse(error, "this system cannot read %s; save the file as UTF-8", encoding);
    size_t room = 3 * from.size;
    char *start = calloc(room + 1, 1), *end = start;
    bool is_text = start && iconv(converter, &from.data, &from.size, &end, &room) != (size_t)-1 &&
                   !memchr(start, '\0', (size_t)(end - start));
    iconv_close(converter);
    if (!start)
        return th_out_of_memory(error);
    if (!is_text) {
        free(start);
        return th_refuse(error, "it is not text in UTF-8, UTF-16 or Windows-1252");
    }
    *text = start;
    return TH_OK;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static ThStatus decode(Bytes bytes, char **text, ThError *error) {
    if (starts_with(bytes.data, "\xff\xfe") || starts_with(bytes.data, "\xfe\xff"))
        return convert(bytes, "UTF-16", text, error);
    ThStatus status = convert(bytes, "UTF-8", text, error);
    if (status != TH_BAD_INPUT || starts_with(bytes.data, UTF8_MARK))
        return status;
    return convert(bytes, "WINDOWS-1252", text, error);
}

/* Files joined with `cat` have a mark at the start of each part. */
static void drop_marks_and_returns(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == UTF8_MARK[0] && starts_with(from, UTF8_MARK))
            from += strlen(UTF8_MARK) - 1;
        else if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
}

ThStatus text_read(const char *path, int64_t most_bytes, char **text, ThError *error) {
    Bytes bytes = {0};
    ThStatus status = read_bytes(path, most_bytes, &bytes, error);
    if (status == TH_OK)
        status = decode(bytes, text, error);
    free(bytes.data);
    if (status != TH_OK)
        th_set_error(error, "cannot read %s: %s", path, error->message);
    else
        drop_marks_and_returns(*text);
    return status;
}

char *text_next_line(char **cursor) {
    char *line = *cursor;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\n");
    *cursor = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

static bool is_blank(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\n';
}

char *text_trim(char *text) {
    while (is_blank(*text) || starts_with(text, NO_BREAK_SPACE))
        text += is_blank(*text) ? 1 : 2;
    size_t length = strlen(text);
    for (;;) {
        if (length >= 1 && is_blank(text[length - 1]))
            length -= 1;
        else if (length >= 2 && starts_with(text + length - 2, NO_BREAK_SPACE))
            length -= 2;
        else
            break;
    }
    text[length] = '\0';
    return text;
}

char *text_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}
