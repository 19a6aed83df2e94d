#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "cli/command.h"
#include "support/message.h"
#include "support/testing.h"
#include "support/walk.h"

enum { MOST_WORDS = 32, MOST_SEED_BYTES = 1 << 16 };

/* The address sanitizer reads this. As on a small machine, a larger allocation fails, and a file
 * that caused it must then be refused. */
const char *__asan_default_options(void);  // NOLINT
const char *__asan_default_options(void) { // NOLINT
    return "max_allocation_size_mb=512:allocator_may_return_null=1";
}

/* ---- The folder ---- */

typedef struct Gathering {
    Fuzzer *fuzzer;
    const Target *target;
    size_t folder_length;
} Gathering;

static ThStatus add_seed(void *context, const char *path, ThError *error) {
    Gathering *gathering = context;
    Fuzzer *fuzzer = gathering->fuzzer;
    SeedFile seed = {pool_copy_text(&fuzzer->pool, path + gathering->folder_length)};
    for (const Reading *reading = gathering->target->readings; reading->pattern; reading++)
        if (!seed.reading && fnmatch(reading->pattern, seed.name, FNM_EXTMATCH) == 0)
            seed.reading = reading;
    TH_TRY(file_read_text(path, MOST_SEED_BYTES, &seed.content.bytes, &seed.content.size, error));
    return LIST_PUSH(fuzzer->seeds, seed) ? TH_OK : th_out_of_memory(error);
}

static ThStatus write_copy(const char *name, const char *bytes, int64_t size, Content *copy,
                           ThError *error) {
    if (!(copy->bytes = NEW(char, size + 1)))
        return th_out_of_memory(error);
    memcpy(copy->bytes, bytes, (size_t)(copy->size = size));
    return write_in_envelope(name, *copy, error);
}

static ThStatus restore(const SeedFile *seed, ThError *error) {
    Content copy;
    TH_TRY(folder_make(path_folder(seed->name).text, error));
    ThStatus status = write_copy(seed->name, seed->content.bytes, seed->content.size, &copy, error);
    memory_free(copy.bytes);
    return status;
}

static ThStatus lay_out(const Fuzzer *fuzzer, ThError *error) {
    const char *folder = fuzzer->folder.text;
    Path inner = path_format("%s/files", folder);
    TH_TRY(file_remove(inner.text, error));
    TH_TRY(folder_make(inner.text, error));
    if (chdir(inner.text) != 0)
        return th_fail(error, "cannot enter %s", inner.text);
    for (int64_t i = 0; i < fuzzer->seeds.count; i++)
        TH_TRY(restore(&fuzzer->seeds.items[i], error));
    return TH_OK;
}

static void send_output_to(int descriptor) {
    fflush(stdout);
    dup2(descriptor, STDOUT_FILENO);
    close(descriptor);
}

ThStatus fuzzer_open(Fuzzer *fuzzer, const Target *target, ThError *error) {
    /* In memory if possible, since every file that the host writes is flushed. */
    *fuzzer = (Fuzzer){.folder = path_format("%s/trainhost-fuzz-XXXXXX",
                                             access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm"),
                       .real_output = dup(STDOUT_FILENO)};
    if (!mkdtemp(fuzzer->folder.text))
        return th_fail(error, "cannot make %s", fuzzer->folder.text);
    send_output_to(open("/dev/null", O_WRONLY));
    setenv("TRAINHOST_PLUGIN_PATH", relocated(TEST_PLUGIN_DIR).text, 1);
    Path seeds =
        path_format("%s/%s", relocated(TEST_SOURCE_DIR "/tests/fuzz/seeds").text, target->name);
    Gathering gathering = {fuzzer, target, strlen(seeds.text) + 1};
    TH_TRY(folder_walk(seeds.text, add_seed, &gathering, error));
    return lay_out(fuzzer, error);
}

void fuzzer_close(Fuzzer *fuzzer) {
    ThError ignored;
    send_output_to(fuzzer->real_output);
    if (chdir("/") == 0)
        file_remove(fuzzer->folder.text, &ignored);
    for (int64_t i = 0; i < fuzzer->seeds.count; i++)
        memory_free(fuzzer->seeds.items[i].content.bytes);
    LIST_FREE(fuzzer->seeds);
    pool_free(&fuzzer->pool);
}

const SeedFile *fuzzer_find(const Fuzzer *fuzzer, const char *input, int64_t size, int64_t *body) {
    const char *end = memchr(input, '\n', (size_t)size);
    size_t length = end ? strcspn(input, "\t\n") : 0;
    *body = end ? end + 1 - input : 0;
    for (int64_t i = 0; i < fuzzer->seeds.count; i++) {
        const SeedFile *seed = &fuzzer->seeds.items[i];
        if (seed->reading && strlen(seed->name) == length && !memcmp(seed->name, input, length))
            return seed;
    }
    return NULL;
}

/* ---- Reading ---- */

static ThStatus run_words(const Command *command, int count, char **words, ThError *error) {
    Arguments arguments;
    Host host = {0};
    ThStatus status = arguments_parse(&arguments, command, count, words, error);
    if (status == TH_OK)
        status = host_open(&host, argument(&arguments, "--config"), error);
    host.services.threads = 1;
    if (status == TH_OK)
        status = config_override(&host.config, "log.console=false", error);
    if (status == TH_OK)
        status = command_configure(&host, &arguments, error);
    if (status == TH_OK)
        status = command->run(&host, &arguments, error);
    host_close(&host);
    arguments_free(&arguments);
    return status;
}

static ThStatus run_command(const char *pattern, const char *name, ThError *error) {
    static const Command *const commands[] = {&inspect_command, &data_command, &train_command,
                                              &report_command, &weights_export_command};
    int before = (int)strcspn(pattern, "$");
    Path line = path_format("%.*s%s%s", before, pattern, pattern[before] ? name : "",
                            pattern + before + (pattern[before] != 0));
    for (int64_t i = 0; i < TH_COUNT(commands); i++) {
        size_t length = strlen(commands[i]->name);
        if (strncmp(line.text, commands[i]->name, length) != 0)
            continue;
        char *words[MOST_WORDS], *rest = line.text + length + 1;
        int count = 0;
        while (rest && count < MOST_WORDS)
            words[count++] = strsep(&rest, " ");
        return run_words(commands[i], count, words, error);
    }
    return th_fail(error, "no command starts \"%s\"", pattern);
}

/* Keeps the worst result, and the first of those. */
static void weigh(ThStatus status, const ThError *cause, ThStatus *worst, ThError *error) {
    if (status == TH_OK || (*worst != TH_OK && (status == TH_BAD_INPUT || *worst != TH_BAD_INPUT)))
        return;
    *error = *cause;
    *worst = cause->message[0] ? status : th_fail(error, "it was refused with no message");
}

static ThStatus read_every_way(const SeedFile *seed, Content content, ThError *error) {
    const Reading *reading = seed->reading;
    ThStatus worst = TH_OK;
    ThError cause = {""};
    message_configure(VERBOSITY_ERROR, false);
    if (reading->read)
        weigh(reading->read(seed->name, content, &cause), &cause, &worst, error);
    for (int64_t i = 0; i < TH_COUNT(reading->commands) && reading->commands[i]; i++) {
        cause.message[0] = '\0';
        weigh(run_command(reading->commands[i], seed->name, &cause), &cause, &worst, error);
    }
    return worst;
}

ThStatus fuzzer_try(Fuzzer *fuzzer, const SeedFile *seed, const char *bytes, int64_t size,
                    ThError *error) {
    Content content;
    ThStatus status = write_copy(seed->name, bytes, size, &content, error);
    if (status == TH_OK)
        status = read_every_way(seed, content, error);
    memory_free(content.bytes);
    ThError cause;
    if (file_remove("out", &cause) != TH_OK ||
        (seed->reading->changes_folder ? lay_out(fuzzer, &cause) : restore(seed, &cause)) != TH_OK)
        return th_fail(error, "%s", cause.message);
    return status;
}
