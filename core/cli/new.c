#include <unistd.h>

#include "cli/command.h"
#include "scaffold/scaffold.h"
#include "support/message.h"

/* As one word of a shell. */
static Path quoted(const char *text) {
    if (!strpbrk(text, " \t\n!\"#$&'()*;<>?[\\]^`{|}~"))
        return path_format("%s", text);
    Path word = {"'"};
    for (; *text; text++)
        word = *text == '\'' ? path_format("%s'\\''", word.text)
                             : path_format("%s%c", word.text, *text);
    return path_format("%s'", word.text);
}

/* Whether the first `trainhost` in PATH is this program. */
static bool is_in_path(const char *program) {
    const char *list = getenv("PATH");
    for (list = list ? list : ""; *(list += strspn(list, ":")); list += strcspn(list, ":")) {
        Path found = path_format("%.*s/trainhost", (int)strcspn(list, ":"), list), real;
        if (access(found.text, X_OK) == 0)
            return list[0] == '/' && realpath(found.text, real.text) && !strcmp(real.text, program);
    }
    return false;
}

static void print_next_steps(const char *kind, const char *name) {
    Path program = path_of_program(), prefix = path_folder(path_folder(program.text).text);
    Path host = quoted(is_in_path(program.text) ? "trainhost" : program.text);
    Path use = path_format("--plugin build/%s.so --config run.json", name);
    printf("cd %s\n", name);
    printf("cmake -B build -DCMAKE_PREFIX_PATH=%s\n", quoted(prefix.text).text);
    printf("cmake --build build\n");
    printf("%s check-plugin build/%s.so --config run.json\n", host.text, name);
    if (!strcmp(kind, "communicator"))
        printf("TRAINHOST_COMMUNICATOR=%s %s %s --ranks 2\n", name, host.text, use.text);
    else if (!strcmp(kind, "media"))
        printf("%s data %s --count 1 --output pictures\n", host.text, use.text);
    else
        printf("%s %s\n", host.text, use.text);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (arguments->inputs.count != 2)
        return th_refuse(error, "new needs a kind and a name, as in `trainhost new model my_net`");
    const char *kind = arguments->inputs.items[0], *name = arguments->inputs.items[1];
    const Template *template;
    TH_TRY(scaffold_find(kind, &template, error));
    TH_TRY(scaffold_write(template, name, error));
    if (registry_has(&host->registry, name))
        message(TH_WARNING, "a plugin %s is installed; yours is used only if --plugin loads it",
                name);
    message(TH_INFO,
            "made %s/ with %s.c, CMakeLists.txt and run.json; to build, check and use it:", name,
            name);
    print_next_steps(kind, name);
    return TH_OK;
}

const Command new_command = {
    .name = "new",
    .summary = "Makes the folder NAME, with a working plugin to start from",
    .inputs = "model|dataset|optimizer|scheduler|averager|logger|backend|communicator|media NAME",
    .example = "new model my_net",
    .run = run,
};
