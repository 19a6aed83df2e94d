#include "scaffold/scaffold.h"

#include <errno.h>
#include <sys/stat.h>

#include "support/files.h"
#include "support/names.h"

#define PLACEHOLDER "starter"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_NAME = 48 };

ThStatus scaffold_find(const char *kind, const Template **template, ThError *error) {
    Suggestion suggestion = {.wrong = kind};
    Path kinds = {""};
    for (*template = templates; (*template)->kind; ++*template) {
        if (!strcmp((*template)->kind, kind))
            return TH_OK;
        suggestion_offer(&suggestion, (*template)->kind);
        kinds = path_format("%s%s%s", kinds.text, kinds.text[0] ? ", " : "", (*template)->kind);
    }
    return th_refuse(error, "there is no kind of plugin \"%s\", only %s%s", kind, kinds.text,
                     suggestion_hint(&suggestion));
}

/* It becomes a folder, a file, a CMake target and a string in C and JSON. */
static ThStatus check_name(const char *name, ThError *error) {
    if (strchr(name, '/'))
        return th_refuse(error, "\"%s\" is a path; go to the folder above, and give a plain name",
                         name);
    if (!strspn(name, LETTERS) || name[strspn(name, LETTERS "0123456789_-")] ||
        strlen(name) > LONGEST_NAME)
        return th_refuse(error,
                         "\"%s\" cannot name a plugin: start with a letter, and use at most %d "
                         "letters, digits, _ and -",
                         name, LONGEST_NAME);
    return strcmp(name, "auto") != 0
               ? TH_OK
               : th_refuse(error,
                           "\"auto\" already has a meaning in a config; choose another name");
}

static ThStatus write_filled(const char *name, const char *file_name, const unsigned char *bytes,
                             const char *placeholder, ThError *error) {
    OutputFile file;
    TH_TRY(output_open(&file, path_format("%s/%s", name, file_name).text, error));
    ThStatus status = TH_OK;
    for (const char *text = (const char *)bytes; status == TH_OK && text;) {
        const char *found = strstr(text, placeholder);
        status = output_write(&file, text, found ? found - text : (int64_t)strlen(text), error);
        if (status == TH_OK && found)
            status = output_write(&file, name, (int64_t)strlen(name), error);
        text = found ? found + strlen(placeholder) : NULL;
    }
    return output_finish(&file, status, error);
}

static ThStatus write_files(const Template *template, const char *name, ThError *error) {
    TH_TRY(write_filled(name, path_format("%s.c", name).text, template->source,
                        template->placeholder, error));
    TH_TRY(write_filled(name, "CMakeLists.txt", template_build_file, PLACEHOLDER, error));
    return write_filled(name, "run.json", template->config, PLACEHOLDER, error);
}

ThStatus scaffold_write(const Template *template, const char *name, ThError *error) {
    TH_TRY(check_name(name, error));
    if (mkdir(name, 0777) != 0)
        return errno == EEXIST
                   ? th_refuse(error, "%s exists already; remove it, or choose another name", name)
                   : th_refuse(error, "cannot make the folder %s: %s", name, strerror(errno));
    ThStatus status = write_files(template, name, error);
    if (status != TH_OK)
        file_remove(name, &(ThError){""});
    return status;
}
