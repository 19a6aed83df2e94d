#include "support/command.h"

#include <ftw.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <trainhost/random.h>
#include <unistd.h>

#include "formats/json.h"

enum { MOST_WORDS = 128 };

#define FORMATTED(line, format)                                                                    \
    char line[16384];                                                                              \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(line, sizeof(line), format, arguments);                                              \
    va_end(arguments)

static void split_words(const char *line, char **words) {
    char *to = POOL_NEW(scratch_pool(), char, (int64_t)strlen(line) + 1);
    for (int count = 0; *(line += strspn(line, " ")); to++) {
        assert_true(count < MOST_WORDS);
        words[count++] = to;
        for (bool is_quoted = false; *line && (is_quoted || *line != ' '); line++) {
            if (*line == '\'')
                is_quoted = !is_quoted;
            else
                *to++ = *line;
        }
    }
}

/* Open MPI leaks, so under the leak check --ranks uses the other communicator. */
static void set_environment(void) {
    setenv("TRAINHOST_PLUGIN_PATH", relocated(TEST_OWN_PLUGIN_DIR).text, 1);
    if (TEST_SANITIZED)
        setenv("TRAINHOST_COMMUNICATOR", "tcp", 0);
}

/* With no `program`, the line's first word is one. */
static Process start_program(char *program, const char *line) {
    char *words[MOST_WORDS + 2] = {program};
    split_words(line, words + (program != NULL));
    for (char **word = words; *word; word++)
        if (**word == '/')
            *word = pool_copy_text(scratch_pool(), relocated(*word).text);
    Process process = {.out = tmpfile(), .err = tmpfile()};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(process.out), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(process.err), STDERR_FILENO);
    set_environment();
    if (!words[0])
        fail_because("no program is named, or memory ran out");
    assert_int_equal(posix_spawnp(&process.id, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return process;
}

static Process start(const char *line) {
    return start_program(TEST_HOST, line);
}

Process program_start(const char *format, ...) {
    FORMATTED(line, format);
    return start_program(NULL, line);
}

static const char *read_and_close(FILE *file) {
    fseek(file, 0, SEEK_END);
    long size = ftell(file);
    char *text = POOL_NEW(scratch_pool(), char, size + 1);
    rewind(file);
    assert_int_equal(fread(text, 1, (size_t)size, file), size);
    fclose(file);
    return text;
}

Outcome process_wait(Process process) {
    int status;
    struct rusage usage;
    assert_int_equal(wait4(process.id, &status, 0, &usage), process.id);
    Outcome outcome = {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                       read_and_close(process.out), read_and_close(process.err),
                       usage.ru_maxrss * 1024};
    if (strstr(outcome.err, "Sanitizer") || strstr(outcome.err, "runtime error:"))
        fail_because("%s", outcome.err);
    return outcome;
}

Process trainhost_start(const char *format, ...) {
    FORMATTED(line, format);
    return start(line);
}

Outcome trainhost(const char *format, ...) {
    FORMATTED(line, format);
    return process_wait(start(line));
}

Outcome trainhost_ok(const char *format, ...) {
    FORMATTED(line, format);
    Outcome outcome = process_wait(start(line));
    if (outcome.status != 0)
        fail_because("trainhost %s\ngave status %d:\n%s%s", line, outcome.status, outcome.out,
                     outcome.err);
    return outcome;
}

bool has_lines_in_time(const char *path, int64_t lines) {
    for (int waited = 0; waited < 6000; waited++, usleep(10000))
        if (path_exists(path) && line_count(read_text(path)) >= lines)
            return true;
    return false;
}

void wait_for_lines(const char *path, int64_t lines) {
    assert_true(has_lines_in_time(path, lines));
}

double printed_number(Outcome outcome, const char *key) {
    json_t *object = json_loads(outcome.out, 0, NULL);
    const char *dot = strchr(key, '.');
    const json_t *value =
        dot ? json_object_get(json_object_getn(object, key, (size_t)(dot - key)), dot + 1)
            : json_object_get(object, key);
    bool is_there = json_is_number(value);
    double number = json_number_value(value);
    json_decref(object);
    if (!is_there)
        fail_because("no number \"%s\" in: %s", key, outcome.out);
    return number;
}

static uint64_t folder_digest;

static int digest_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)walk;
    uint64_t changed = (uint64_t)(info->st_mtim.tv_sec + info->st_mtim.tv_nsec + info->st_size);
    folder_digest += th_random_named(type == FTW_F ? changed : 0, path);
    return 0;
}

static uint64_t digest_working_folder(void) {
    folder_digest = 0;
    assert_int_equal(nftw(".", digest_entry, 16, FTW_PHYS), 0);
    return folder_digest;
}

void trainhost_refuses(const char *cause, const char *format, ...) {
    FORMATTED(line, format);
    uint64_t before = digest_working_folder();
    Outcome outcome = process_wait(start(line));
    if (outcome.status != 2 || line_count(outcome.err) != 1 || !strstr(outcome.err, cause))
        fail_because(
            "trainhost %s\nshould give status 2 and one line with \"%s\", but gave %d:\n%s", line,
            cause, outcome.status, outcome.err);
    if (digest_working_folder() != before)
        fail_because("trainhost %s\nwas refused, but changed a file", line);
}

const char *shell(const char *script) {
    write_text("script.sh", script);
    Outcome outcome = process_wait(program_start("bash -eu script.sh"));
    if (outcome.status)
        fail_because("%s%s", outcome.out, outcome.err);
    return outcome.out;
}
