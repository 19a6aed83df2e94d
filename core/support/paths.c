#include "support/paths.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

Path path_format(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

static Path without_closing_slashes(Path path) {
    for (size_t end = strlen(path.text); end > 1 && path.text[end - 1] == '/'; end--)
        path.text[end - 1] = '\0';
    return path;
}

Path path_absolute(const char *base, const char *path) {
    const char *home = getenv("HOME");
    Path working;
    if (home && !strncmp(path, "~/", 2))
        return without_closing_slashes(path_format("%s%s", home, path + 1));
    if (path[0] == '/' || (!base && !(base = getcwd(working.text, sizeof working.text))))
        return without_closing_slashes(path_format("%s", path));
    while (!strncmp(path, "./", 2))
        path += 2;
    /* Leading ".." parts are resolved for real, since the base may be reached through a link. */
    Path folder = path_format("%s", base), resolved;
    for (; !strncmp(path, "../", 3); path += 3)
        folder = path_format("%s/..", folder.text);
    if (strcmp(folder.text, base) != 0 && realpath(folder.text, resolved.text))
        folder = resolved;
    if (!strcmp(path, "."))
        return without_closing_slashes(folder);
    const char *prefix = strcmp(folder.text, "/") != 0 ? folder.text : "";
    return without_closing_slashes(path_format("%s/%s", prefix, path));
}

Path path_of_program(void) {
    Path program = {""};
    return readlink("/proc/self/exe", program.text, PATH_MAX) < 0 ? (Path){""} : program;
}

Path path_folder(const char *path) {
    Path folder = without_closing_slashes(path_format("%s", path));
    char *slash = strrchr(folder.text, '/');
    if (!slash)
        return path_format(".");
    slash[slash == folder.text] = '\0';
    return folder;
}

const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_ending(const char *path, const char *ending) {
    size_t length = strlen(path), ending_length = strlen(ending);
    return length >= ending_length && !strcasecmp(path + length - ending_length, ending);
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_is_link(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
}
