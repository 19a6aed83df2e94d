/* CMocka, and what most tests need beside it. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "data/batch.h"
#include "support/paths.h"

/* Ends the test. CMocka's own is not known to the compiler not to return. */
TH_PRINTF(1, 2) _Noreturn void fail_because(const char *format, ...);

/* For a call that takes `&error`: EXPECT_OK(store_allocate(&store, &error)). */
#define EXPECT_OK(call)                                                                            \
    do {                                                                                           \
        ThError error = {""};                                                                      \
        if ((call) != TH_OK)                                                                       \
            fail_because("%s:%d: %s", __FILE__, __LINE__, error.message);                          \
    } while (0)

#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, #actual, __LINE__)
void check_near(double actual, double expected, double tolerance, const char *what, int line);
void assert_contains(const char *text, const char *part);

/* A test that runs in an empty folder of its own, as its working directory. */
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
int scratch_enter(void **state);
int scratch_leave(void **state);

/* A path into the source tree, as it is now: TRAINHOST_TEST_ROOT names the tree's new place, if it
 * was moved after the build. Any other text is returned as it is. */
Path relocated(const char *path);

/* Both skip the test if the thing is not there. */
Path shared_path(const char *relative);
void require_plugin(const char *name_or_path);
/* For a test that measures memory, or that is long and reaches no code that short ones miss. */
void skip_if_sanitized(void);

/* The cuda back end as tests/cuda builds it for the CPU, and the arguments that choose it. */
#define EMULATED_CUDA TEST_EMULATED_DIR "/cuda.so"
#define ON_EMULATED_CUDA "--plugin " EMULATED_CUDA " --set device=cuda"

/* What these return lasts until the end of a SCRATCH_TEST. Writing makes the folders on the way. */
void write_bytes(const char *path, const void *bytes, int64_t count);
void write_text(const char *path, const char *text);
const char *read_text(const char *path);
const Batch *read_tensors(const char *path);
const ThArray *tensor_named(const Batch *batch, const char *name);
double tensor_value(const Batch *batch, const char *name, int64_t index);
bool files_equal(const char *a, const char *b);

/* The cell of a CSV file under a heading, with rows counted from 1; NaN if it is empty. */
double csv_value(const char *path, const char *column, int64_t row);
int64_t line_count(const char *text);
int64_t occurrences(const char *text, const char *part);
/* A copy with double quotes for single ones, so that a test's JSON needs no backslashes. */
char *with_double_quotes(const char *text);

/* Memory that lasts until the end of a SCRATCH_TEST. */
Pool *scratch_pool(void);

#endif
