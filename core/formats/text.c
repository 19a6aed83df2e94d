#include "formats/text.h"

#include <iconv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <trainhost/text.h>

#include "formats/utf8.h"
#include "support/files.h"

#define MOST_MEMBER_BYTES (1 << 20)
#define MOST_ACCENTED_IN_A_ROW 3
#define UTF8_MARK "\xef\xbb\xbf"

enum { MOST_LINE_BYTES = 16 << 20, SHED_BYTES = 1 << 20 };

typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

static long long line_at(const char *text, const char *place) {
    long long line = 1;
    for (; text < place; text++)
        line += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return line;
}

static ThStatus convert(Bytes from, const char *encoding, char **text, ThError *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return th_refuse(error, "this system cannot read %s; save the file as UTF-8", encoding);
    size_t room = 3 * from.size;
    char *start = NEW(char, (int64_t)room + 1), *end = start;
    bool is_whole = start && iconv(converter, &from.data, &from.size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    if (!start)
        return th_out_of_memory(error);
    const char *stop = start; /* glibc lets codes past Unicode's last through */
    while (*stop && utf8_character_bytes(stop))
        stop += utf8_character_bytes(stop);
    if (is_whole && stop == end) {
        *text = start;
        return TH_OK;
    }
    th_set_error(error, "line %lld: it is not text in UTF-8%s; save it as that",
                 line_at(start, stop), stop < end && !*stop ? ", as it has a zero byte" : "");
    memory_free(start);
    return TH_BAD_INPUT;
}

/* Any bytes pass for Windows-1252, and the rest of the text would be garbled without a word. But
 * text in it has no characters of UTF-8, nor whole words of accented letters as other scripts. */
static bool may_be_western(const char *text) {
    for (int accented = 0; *text; text++) {
        accented = (uint8_t)*text >= 0xc0 ? accented + 1 : 0;
        if (accented > MOST_ACCENTED_IN_A_ROW || utf8_character_bytes(text) > 1)
            return false;
    }
    return true;
}

static ThStatus decode(Bytes bytes, char **text, ThError *error) {
    if (th_starts_with(bytes.data, "\xff\xfe") || th_starts_with(bytes.data, "\xfe\xff"))
        return convert(bytes, "UTF-16", text, error);
    if (th_starts_with(bytes.data, "PK\3\4") || th_starts_with(bytes.data, "\xd0\xcf\x11\xe0"))
        return th_refuse(error,
                         "it is a spreadsheet or a zip, not text; save it as CSV, or unpack it");
    if (th_starts_with(bytes.data, "\x1f\x8b"))
        return th_refuse(error, "it is compressed, not text; unpack it with gunzip");
    ThStatus status = convert(bytes, "UTF-8", text, error);
    if (status != TH_BAD_INPUT || !may_be_western(bytes.data))
        return status;
    return convert(bytes, "WINDOWS-1252", text, error);
}

/* Files joined with `cat` have a mark at the start of each part. */
static void drop_marks_and_returns(char *text) {
    char *to = text + strcspn(text, "\r\xef");
    for (const char *from = to; *from; from++) {
        if (*from == UTF8_MARK[0] && th_starts_with(from, UTF8_MARK))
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

ThStatus text_decode(char *data, int64_t size, char **text, ThError *error) {
    TH_TRY(decode((Bytes){data, (size_t)size}, text, error));
    drop_marks_and_returns(*text);
    return TH_OK;
}

ThStatus text_member_read(const ThLocation *member, char **text, ThError *error) {
    if (member->size > MOST_MEMBER_BYTES)
        return th_refuse(error, "%s is larger than the limit of 1 MiB", member->member);
    InputFile tar = {0};
    char *data = NEW(char, member->size + 1);
    ThStatus status = data ? input_open(&tar, member->path, error) : th_out_of_memory(error);
    if (status == TH_OK)
        status = input_read(&tar, member->offset, data, member->size, error);
    if (status == TH_OK)
        status = text_decode(data, member->size, text, error);
    input_close(&tar);
    memory_free(data);
    return th_within(member->member, status, error);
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
