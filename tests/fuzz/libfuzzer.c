/* libFuzzer's entry points. scripts/fuzz builds and runs this as `fuzzer --target=NAME CORPUS`. */
#include <stdlib.h>

#include "fuzz/fuzz.h"
#include "support/files.h"

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t size, size_t room, unsigned key);
size_t LLVMFuzzerMutate(uint8_t *input, size_t size, size_t room);

static Fuzzer fuzzer;

static void close_fuzzer(void) {
    fuzzer_close(&fuzzer);
}

static ThStatus add_seeds_to(const char *corpus, ThError *error) {
    for (int64_t i = 0; i < fuzzer.seeds.count; i++) {
        const SeedFile *seed = &fuzzer.seeds.items[i];
        if (!seed->reading)
            continue;
        OutputFile file;
        Path line = path_format("%s\n", seed->name);
        TH_TRY(output_open(&file, path_format("%s/seed-%d", corpus, (int)i).text, error));
        ThStatus status = output_write(&file, line.text, (int64_t)strlen(line.text), error);
        if (status == TH_OK)
            status = output_write(&file, seed->content.bytes, seed->content.size, error);
        TH_TRY(output_finish(&file, status, error));
    }
    return TH_OK;
}

static ThStatus open_target(const char *flag, const char *last, ThError *error) {
    for (int64_t i = 0; i < fuzz_target_count; i++)
        if (!strcmp(flag, path_format("--target=%s", fuzz_targets[i].name).text)) {
            atexit(close_fuzzer);
            TH_TRY(fuzzer_open(&fuzzer, &fuzz_targets[i], error));
            return path_is_folder(last) ? add_seeds_to(last, error) : TH_OK;
        }
    return th_refuse(error, "begin with --target=NAME, for a folder of tests/fuzz/seeds");
}

/* It changes the working directory, so the paths among the words must be absolute. */
int LLVMFuzzerInitialize(int *count, char ***words) {
    ThError error;
    if (open_target((*words)[*count > 1], (*words)[*count - 1], &error) == TH_OK)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    exit(TH_BAD_INPUT);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    int64_t body;
    ThError error;
    const SeedFile *seed = fuzzer_find(&fuzzer, (const char *)input, (int64_t)size, &body);
    if (!seed)
        return 0;
    ThStatus status =
        fuzzer_try(&fuzzer, seed, (const char *)input + body, (int64_t)size - body, &error);
    if (status == TH_OK || status == TH_BAD_INPUT)
        return 0;
    fprintf(stderr, "ERROR: %s is neither read nor refused: %s\n", seed->name, error.message);
    abort();
}

/* Leaves the name alone. */
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t size, size_t room, unsigned key) {
    int64_t body;
    fuzzer_find(&fuzzer, (const char *)input, (int64_t)size, &body);
    size_t kept = (size_t)body < room ? (size_t)body : 0;
    if (key % 3 == 0)
        return kept + (size_t)change_value((char *)input + kept, (int64_t)(size - kept),
                                           (int64_t)(room - kept), key);
    return kept + LLVMFuzzerMutate(input + kept, size - kept, room - kept);
}
