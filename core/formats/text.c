#include "formats/text.h"

#include <iconv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/utf8.h"
#include "support/files.h"

#define UTF8_MARK "\xef\xbb\xbf"

enum { MOST_LINE_BYTES = 16 << 20, SHED_BYTES = 1 << 20 };

typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

static ThStatus convert(Bytes from, const char *encoding, char **text, ThError *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return th_refuse(error, "this system cannot read %s; save the file as UTF-8", encoding);
    size_t room = 3 * from.size;
    char *start = NEW(char, (int64_t)room + 1), *end = start;
    bool is_text = start && iconv(converter, &from.data, &from.size, &end, &room) != (size_t)-1 &&
                   !memchr(start, '\0', (size_t)(end - start)) &&
                   is_utf8(start); /* glibc lets codes past Unicode's last through */
    iconv_close(converter);
    if (!start)
        return th_out_of_memory(error);
    if (!is_text) {
        memory_free(start);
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
    if (starts_with(bytes.data, UTF8_MARK))
        return th_refuse(error, "it is not text in UTF-8, UTF-16 or Windows-1252");
    return convert(bytes, "WINDOWS-1252", text, error);
}

/* Files joined with `cat` have a mark at the start of each part. */
static void drop_marks_and_returns(char *text) {
    char *to = text + strcspn(text, "\r\xef");
    for (const char *from = to; *from; from++) {
        if (*from == UTF8_MARK[0] && starts_with(from, UTF8_MARK))
            from += strlen(UTF8_MARK) - 1;
        else if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
}

static ThStatus check_lines(const char *text, ThError *error) {
    for (long long number = 1; *text; number++) {
        const char *end = strchrnul(text, '\n');
        if (end - text > MOST_LINE_BYTES)
            return th_refuse(error, "line %lld: it is longer than the limit of 16 MiB", number);
        text = end + (*end == '\n');
    }
    return TH_OK;
}

ThStatus text_file_read(const char *path, int64_t most_bytes, char **text, ThError *error) {
    char *data;
    int64_t size;
    TH_TRY(file_read_text(path, most_bytes, &data, &size, error));
    ThStatus status = TH_OK;
    if (strlen(data) == (size_t)size && is_utf8(data)) {
        *text = data;
    } else {
        status = decode((Bytes){data, (size_t)size}, text, error);
        memory_free(data);
    }
    if (status != TH_OK)
        return th_within(path, status, error);
    drop_marks_and_returns(*text);
    if ((status = check_lines(*text, error)) != TH_OK) {
        memory_free(*text);
        *text = NULL;
    }
    return th_within(path, status, error);
}

void text_shed(char **kept, const char *cursor) {
    if (cursor - *kept < SHED_BYTES)
        return;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    char *start = *kept + -(uintptr_t)*kept % page;
    size_t bytes = (size_t)(cursor - start) / page * page;
    madvise(start, bytes, MADV_DONTNEED);
    *kept = start + bytes;
}
