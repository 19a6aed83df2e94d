#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/convert.h"
#include "formats/tensor_file.h"

static Path scratch_folder;
static Pool pool;
static LIST(Batch *) batches;

void fail_because(const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", text);
    fail();
    abort();
}

void check_near(double actual, double expected, double tolerance, const char *what, int line) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_because("line %d: %s is %.10g, not within %g of %.10g", line, what, actual, tolerance,
                     expected);
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_because("\"%s\" is not in:\n%s", part, text);
}

Pool *scratch_pool(void) {
    return &pool;
}

int scratch_enter(void **state) {
    scratch_folder =
        path_format("%s/trainhost-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(scratch_folder.text) ? chdir(scratch_folder.text) : -1;
}

int scratch_leave(void **state) {
    ThError error;
    for (int64_t i = 0; i < batches.count; i++)
        batch_clear(batches.items[i]);
    LIST_FREE(batches);
    pool_free(&pool);
    return chdir("/") || file_remove(scratch_folder.text, &error);
}

Path relocated(const char *path) {
    const char *root = getenv("TRAINHOST_TEST_ROOT");
    size_t old_length = strlen(TEST_SOURCE_DIR);
    bool is_done = !root || (strlen(root) >= old_length && !strncmp(path, root, strlen(root)));
    if (is_done || strncmp(path, TEST_SOURCE_DIR "/", old_length + 1) != 0)
        return path_format("%s", path);
    return path_format("%s%s", root, path + old_length);
}

Path shared_path(const char *relative) {
    Path path = path_format("%s/%s", relocated(TEST_SHARED_DIR).text, relative);
    if (!path_exists(path.text))
        skip();
    return path;
}

void skip_if_sanitized(void) {
    if (TEST_SANITIZED)
        skip();
}

void require_plugin(const char *name_or_path) {
    Path shipped = path_format("%s/%s.so", relocated(TEST_PLUGIN_DIR).text, name_or_path);
    if (!path_exists(strchr(name_or_path, '/') ? name_or_path : shipped.text))
        skip();
}

void write_bytes(const char *path, const void *bytes, int64_t count) {
    EXPECT_OK(folder_make(path_folder(path).text, &error));
    EXPECT_OK(file_write(path, bytes, count, &error));
}

void write_text(const char *path, const char *text) {
    write_bytes(path, text, (int64_t)strlen(text));
}

static const char *read_bytes(const char *path, int64_t *length) {
    char *text;
    EXPECT_OK(file_read_text(path, INT32_MAX, &text, length, &error));
    const char *copy = pool_copy(&pool, text, *length + 1, 1);
    memory_free(text);
    return copy;
}

const char *read_text(const char *path) {
    int64_t length;
    return read_bytes(path, &length);
}

bool files_equal(const char *a, const char *b) {
    int64_t a_length, b_length;
    const char *a_bytes = read_bytes(a, &a_length), *b_bytes = read_bytes(b, &b_length);
    return a_length == b_length && !memcmp(a_bytes, b_bytes, (size_t)a_length);
}

const Batch *read_tensors(const char *path) {
    Batch *batch = POOL_NEW(&pool, Batch, 1);
    *batch = batch_new();
    assert_true(LIST_PUSH(batches, batch));
    EXPECT_OK(tensor_file_read_all(path, &batch->handle, &error));
    return batch;
}

const ThArray *tensor_named(const Batch *batch, const char *name) {
    const ThArray *array = th_batch_find(&batch->handle, name);
    if (!array)
        fail_because("no tensor \"%s\" among: %s", name, batch_field_names(batch).text);
    return array;
}

double tensor_value(const Batch *batch, const char *name, int64_t index) {
    const ThArray *array = tensor_named(batch, name);
    assert_true(index >= 0 && index < th_shape_count(&array->shape));
    return element_load(array->data, array->dtype, index);
}

static const char *after(const char *text, char separator, int64_t count) {
    for (; text && count > 0; count--)
        text = (text = strchr(text, separator)) ? text + 1 : NULL;
    return text;
}

double csv_value(const char *path, const char *column, int64_t row) {
    const char *text = read_text(path), *line = after(text, '\n', row), *heading = text;
    for (int64_t i = 0; line && *line && heading && heading < strchr(text, '\n'); i++) {
        if (strcspn(heading, ",\n") == strlen(column) &&
            !strncmp(heading, column, strlen(column))) {
            const char *cell = after(line, ',', i);
            return !cell || *cell == ',' || *cell == '\n' ? NAN : strtod(cell, NULL);
        }
        heading = after(heading, ',', 1);
    }
    fail_because("%s has no %s in row %lld", path, column, (long long)row);
}

int64_t line_count(const char *text) {
    int64_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

int64_t occurrences(const char *text, const char *part) {
    int64_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

char *with_double_quotes(const char *text) {
    char *copy = pool_copy_text(&pool, text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}
