#include <xxhash.h>

#include "check/check.h"
#include "support/files.h"

enum { FRAMES = 3, HEIGHT = 34, WIDTH = 46 };

static const struct Format {
    const char *ending, *signature;
    int64_t signature_at, frames;
} formats[] = {{"png", "\x89PNG", 0, 1}, {"gif", "GIF8", 0, FRAMES}, {"mp4", "ftyp", 4, FRAMES}};

typedef struct Studio {
    const Check *check;
    Instance media;
    uint64_t digests[TH_COUNT(formats)]; /* 0 for a format that it refuses */
} Studio;

static ThStatus write_clip(const Studio *studio, const char *path, int64_t frames, ThError *error) {
    uint8_t pixels[FRAMES * HEIGHT * WIDTH * 3];
    for (int64_t i = 0; i < TH_COUNT(pixels); i++)
        pixels[i] = (uint8_t)(i / 3 % WIDTH * (i % 3 + 1) + i / (3L * WIDTH));
    ThArray clip = {pixels, TH_U8, TH_SHAPE(frames, HEIGHT, WIDTH, 3)};
    return studio->media.plugin->media.write_clip(studio->media.self, path, &clip, 8, error);
}

static ThStatus write_format(const Studio *studio, const char *name, const struct Format *format,
                             uint64_t *digest, ThError *finding) {
    Path path = path_format("%s/%s.%s", studio->check->scratch.text, name, format->ending);
    ThStatus status = write_clip(studio, path.text, format->frames, finding);
    *digest = 0;
    if (status != TH_OK && path_exists(path.text))
        return th_fail(finding, "it leaves a .%s file that it failed to write; remove that",
                       format->ending);
    if (status != TH_OK)
        return status == TH_BAD_INPUT ? TH_OK : status;
    char *bytes = NULL;
    int64_t length = 0;
    bool is_right = file_read_text(path.text, 1 << 30, &bytes, &length, finding) == TH_OK &&
                    length > 16 && !memcmp(bytes + format->signature_at, format->signature, 4);
    *digest = is_right ? XXH3_64bits(bytes, (size_t)length) : 0;
    memory_free(bytes);
    return is_right ? TH_OK
                    : th_fail(finding,
                              "it reports success, but there is no %s at the path; write the "
                              "format that the ending names, or return th_refuse",
                              format->ending);
}

static ThStatus test_formats(void *subject, ThError *finding) {
    Studio *studio = subject;
    Path written = {""};
    for (int64_t i = 0; i < TH_COUNT(formats); i++) {
        TH_TRY(write_format(studio, "first", &formats[i], &studio->digests[i], finding));
        if (studio->digests[i])
            written = path_format("%s .%s", written.text, formats[i].ending);
    }
    return written.text[0] ? rule_holds(finding, "it writes%s", written.text)
                           : th_fail(finding, "it refuses all (%s); write .png and .gif at least",
                                     finding->message);
}

static ThStatus test_twice(void *subject, ThError *finding) {
    const Studio *studio = subject;
    for (int64_t i = 0; i < TH_COUNT(formats); i++) {
        uint64_t digest;
        TH_TRY(write_format(studio, "second", &formats[i], &digest, finding));
        if (digest != studio->digests[i])
            return th_fail(finding,
                           "a second .%s of the same frames differs; write no time into it, and "
                           "keep nothing between calls",
                           formats[i].ending);
    }
    return rule_holds(finding, "every byte is the same");
}

static ThStatus test_failure(void *subject, ThError *finding) {
    const Studio *studio = subject;
    static const char *const names[] = {"clip.unknown", "no such folder/clip.gif"};
    for (int64_t i = 0; i < TH_COUNT(names); i++) {
        Path path = path_format("%s/%s", studio->check->scratch.text, names[i]);
        ThError reason = {""};
        if (write_clip(studio, path.text, FRAMES, &reason) == TH_OK || !reason.message[0] ||
            path_exists(path.text))
            return th_fail(finding,
                           "for \"%s\", return a failure with its cause, and leave no file",
                           names[i]);
    }
    return rule_holds(finding, "they have a message, and leave no file");
}

ThStatus check_media(Check *check, ThError *error) {
    static const Rule rules[] = {{"formats", test_formats, .is_basic = true},
                                 {"the same result twice", test_twice},
                                 {"failures", test_failure}};
    Studio studio = {check};
    ThStatus status = check_start(check, &studio.media, error);
    if (status == TH_OK)
        check_rules(check, rules, TH_COUNT(rules), &studio);
    instance_stop(&studio.media);
    return status;
}
