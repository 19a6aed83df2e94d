/* Feeds changed files to our parsers, for libFuzzer and for test_fuzz alike.
 *
 * A target is a folder of sound files under seeds/. An input takes the place of one of them: its
 * first line is that file's name, and the rest is the new content. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "support/memory.h"
#include "support/paths.h"

typedef struct Content {
    char *bytes; /* with a closing zero */
    int64_t size;
} Content;

/* How the files whose names match are read. */
typedef struct Reading {
    const char *pattern;     /* for fnmatch, with extended patterns */
    const char *commands[3]; /* as after `trainhost`; $ stands for the file */
    ThStatus (*read)(const char *path, Content content, ThError *error);
    bool changes_folder;
} Reading;

typedef struct Target {
    const char *name;
    const char *plugins; /* that it cannot do without */
    Reading readings[8];
} Target;

extern const Target fuzz_targets[];
extern const int64_t fuzz_target_count;

typedef struct SeedFile {
    const char *name;
    Content content;
    const Reading *reading; /* NULL for a file that only stands by */
} SeedFile;

typedef struct Fuzzer {
    LIST(SeedFile) seeds;
    Path folder;
    int real_output;
    Pool pool;
} Fuzzer;

/* Enters a scratch folder with the seeds, and silences the commands. Call fuzzer_close whatever
 * the result. */
ThStatus fuzzer_open(Fuzzer *fuzzer, const Target *target, ThError *error);
void fuzzer_close(Fuzzer *fuzzer);

/* The seed that an input names, or NULL; `body` is the length of its first line. What follows a
 * tab in that line is passed over. */
const SeedFile *fuzzer_find(const Fuzzer *fuzzer, const char *input, int64_t size, int64_t *body);
/* TH_OK if every reader takes it, else the first refusal. Any other result is a finding. */
ThStatus fuzzer_try(Fuzzer *fuzzer, const SeedFile *seed, const char *bytes, int64_t size,
                    ThError *error);

/* ---- envelopes.c ---- */

/* Writes the file with the lengths and checksums that fit it, so that a change gets past them. */
ThStatus write_in_envelope(const char *path, Content content, ThError *error);

/* ---- values.c ---- */

/* Puts an odd value for one of the text's numbers or strings, if any. Gives the new size. */
int64_t change_value(char *text, int64_t size, int64_t room, uint64_t key);

/* ---- readers.c and tokenizers.c: for what no command reaches quickly and without effects ---- */

ThStatus read_tensor_file(const char *path, Content content, ThError *error);
ThStatus read_config(const char *path, Content content, ThError *error);
ThStatus read_overrides(const char *path, Content content, ThError *error);
ThStatus read_environment(const char *path, Content content, ThError *error);
ThStatus read_netrc(const char *path, Content content, ThError *error);
ThStatus read_python_json(const char *path, Content content, ThError *error);
ThStatus read_exif(const char *path, Content content, ThError *error);
ThStatus read_tokenizer(const char *path, Content content, ThError *error);

#endif
