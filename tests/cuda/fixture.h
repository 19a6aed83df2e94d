/* What the tests of the emulated GPU share. */
#ifndef TESTS_CUDA_FIXTURE_H
#define TESTS_CUDA_FIXTURE_H

#include <stdlib.h>
#include <unistd.h>

#include "support/files.h"
#include "support/testing.h"

/* A SCRATCH_TEST whose settings of the emulator end with it. */
#define EMULATED_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave_emulator)

static inline int leave_emulator(void **state) {
    for (char **entry = environ; *entry;) {
        if (strncmp(*entry, "EMULATED_", strlen("EMULATED_")) != 0)
            entry++;
        else
            unsetenv(path_format("%.*s", (int)strcspn(*entry, "="), *entry).text);
    }
    return scratch_leave(state);
}

/* Starts the emulator's trace afresh. */
static inline void begin_trace(void) {
    write_text("trace", "");
    setenv("EMULATED_CUDA_TRACE", path_absolute(NULL, "trace").text, 1);
}

/* How many of its lines start like this. */
static inline int64_t traced(const char *start) {
    int64_t count = 0;
    for (const char *line = read_text("trace"); *line; line = strchr(line, '\n') + 1)
        count += !strncmp(line, start, strlen(start));
    return count;
}

#endif
