#include "cleaning.h"

static bool is_within(int32_t code, int32_t first, int32_t last) {
    return code >= first && code <= last;
}

/* ---- Fixes ---- */

/* Takes off an entity such as "&amp;" or "&#39;", and gives its character; else -1. */
static int32_t take_entity(Span *text) {
    static const struct {
        const char *name;
        int32_t code;
    } named[] = {{"&amp;", '&'},      {"&lt;", '<'},       {"&gt;", '>'},       {"&quot;", '"'},
                 {"&apos;", '\''},    {"&nbsp;", 0xa0},    {"&copy;", 0xa9},    {"&reg;", 0xae},
                 {"&ndash;", 0x2013}, {"&mdash;", 0x2014}, {"&lsquo;", 0x2018}, {"&rsquo;", 0x2019},
                 {"&ldquo;", 0x201c}, {"&rdquo;", 0x201d}, {"&hellip;", 0x2026}};
    for (int64_t i = 0; *text->at == '&' && i < TH_COUNT(named); i++)
        if (span_starts_with(*text, named[i].name)) {
            text->at += strlen(named[i].name);
            return named[i].code;
        }
    if (!span_starts_with(*text, "&#"))
        return -1;
    char start[28] = "";
    memcpy(start, text->at, (size_t)th_min_int(span_bytes(*text), sizeof start - 1));
    bool is_hex = start[2] == 'x' || start[2] == 'X';
    const char *digits = start + 2 + is_hex;
    size_t count = strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
    if (!count || digits[count] != ';')
        return -1;
    text->at += digits + count + 1 - start;
    long long code = strtoll(digits, NULL, is_hex ? 16 : 10);
    return code > 0 && code <= INT32_MAX && utf8proc_codepoint_valid((int32_t)code) ? (int32_t)code
                                                                                    : 0xfffd;
}

/* Takes off a terminal's escape sequence, such as a change of colour. */
static bool take_escape(Span *text) {
    if (!span_starts_with(*text, "\x1b["))
        return false;
    const char *at = text->at + 2;
    while (at < text->end && (*at == ';' || is_within(*at, '0', '9')))
        at++;
    if (at == text->end || !is_within(*at | 0x20, 'a', 'z'))
        return false;
    text->at = at + 1;
    return true;
}

static bool is_needless_control(int32_t code) {
    return code <= 8 || code == '\v' || is_within(code, 0x0e, 0x1f) || code == 0x7f ||
           is_within(code, 0x206a, 0x206f) || code == 0xfeff || is_within(code, 0xfff9, 0xfffc);
}

static bool is_ligature_or_of_other_width(int32_t code) {
    return is_within(code, 0x132, 0x133) || code == 0x149 || is_within(code, 0x1c4, 0x1cc) ||
           is_within(code, 0x1f1, 0x1f3) || is_within(code, 0xfb00, 0xfb06) ||
           is_within(code, 0xff01, 0xffef);
}

static void add_fixed_character(Text *fixed, int32_t code) {
    /* What Windows-1252 has in the place of the control characters from 0x80 on. */
    static const int32_t windows[] = {
        0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021, 0x2c6,  0x2030, 0x160,
        0x2039, 0x152,  0x8d,   0x17d,  0x8f,   0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    char bytes[4];
    if (code >= 0x80 && code < 0x80 + TH_COUNT(windows))
        text_add_character(fixed, windows[code - 0x80]);
    else if (code == 0x2bc || is_within(code, 0x2018, 0x201b))
        text_add_character(fixed, '\'');
    else if (is_within(code, 0x201c, 0x201f))
        text_add_character(fixed, '"');
    else if (code == 0xfb05) /* a ligature whose long s is kept */
        text_add(fixed, span_of("\u017ft"));
    else if (is_ligature_or_of_other_width(code))
        text_add_composed(fixed,
                          (Span){bytes, bytes + utf8proc_encode_char(code, (uint8_t *)bytes)},
                          UTF8PROC_COMPAT);
    else if (!is_needless_control(code))
        text_add_character(fixed, code);
}

static void fix_once(Span text, bool reads_entities, Text *fixed) {
    while (text.at < text.end) {
        int32_t code = reads_entities ? take_entity(&text) : -1;
        if (code >= 0 || !take_escape(&text))
            add_fixed_character(fixed, code >= 0 ? code : span_next(&text));
    }
}

/* One fix may call for another, as in "&amp;lt;". */
static void add_fixed_line(Text *fixed, Span line, bool reads_entities) {
    Text last = {0}, next = {0};
    for (bool has_changed = true; has_changed;) {
        next.count = 0;
        fix_once(line, reads_entities, &next);
        Span result = text_span(&next);
        has_changed = span_bytes(result) != span_bytes(line) ||
                      memcmp(result.at, line.at, (size_t)span_bytes(line)) != 0;
        Text spare = last;
        last = next;
        next = spare;
        line = result;
    }
    text_add(fixed, line);
    fixed->is_cut |= last.is_cut || next.is_cut;
    free(last.bytes);
    free(next.bytes);
}

/* From the first line with a "<" on, the text is taken for HTML, whose entities are meant. */
static void add_fixed(Text *fixed, Span text) {
    for (bool is_html = false; text.at < text.end;) {
        const char *end = memchr(text.at, '\n', (size_t)span_bytes(text));
        Span line = {text.at, end ? end + 1 : text.end};
        is_html |= memchr(line.at, '<', (size_t)span_bytes(line)) != NULL;
        add_fixed_line(fixed, line, !is_html);
        text.at = line.end;
    }
}

/* ---- Lower case ---- */

static bool is_cased(int32_t code) {
    return is_in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT) ||
           (code >= 0 && utf8proc_tolower(code) != utf8proc_toupper(code));
}

static bool is_ignored_by_case(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || code == '\'' || code == '.' || code == ':' ||
           code == 0xb7;
}

static bool goes_on_with_cased(Span rest) {
    int32_t code;
    while ((code = span_next(&rest)) >= 0 && is_ignored_by_case(code))
        continue;
    return is_cased(code);
}

/* Python ends a word with the final sigma; Transformers 5 does not. */
static void add_lower_case(Text *lower, Span text, bool has_final_sigma) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    bool follows_cased = false;
    for (int32_t code; (code = span_next(&text)) >= 0;) {
        bool is_final =
            has_final_sigma && code == SIGMA && follows_cased && !goes_on_with_cased(text);
        text_add_character(lower, is_final ? FINAL_SIGMA : utf8proc_tolower(code));
        if (code == DOTTED_I)
            text_add_character(lower, DOT_ABOVE);
        if (!is_ignored_by_case(code))
            follows_cased = is_cased(code);
    }
}

void clean_text(Span text, bool fixes, Text *clean) {
    Text fixed = {0}, composed = {0};
    if (fixes)
        add_fixed(&fixed, text);
    text_add_composed(&composed, fixes ? text_span(&fixed) : text, 0);
    add_lower_case(clean, text_span(&composed), fixes);
    clean->is_cut |= fixed.is_cut || composed.is_cut;
    free(fixed.bytes);
    free(composed.bytes);
}
