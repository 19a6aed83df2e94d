#include "history/marks.h"

#include <pthread.h>

#include "formats/json.h"
#include "support/paths.h"

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static Path marks_path(const char *folder) {
    return path_format("%s/.loggers.json", folder);
}

/* An object with a step for each logger, or null for one that has nothing void. */
static json_t *read_marks(const char *folder) {
    json_t *marks = NULL;
    ThError absent;
    if (json_read_file(marks_path(folder).text, &marks, &absent) == TH_OK && json_is_object(marks))
        return marks;
    json_decref(marks);
    return json_object();
}

static int64_t step_of(const json_t *mark) {
    return json_is_integer(mark) ? th_max_int(json_integer_value(mark), 0) : INT64_MAX;
}

ThStatus marks_lower(const char *folder, int64_t step, ThError *error) {
    json_t *marks = read_marks(folder);
    bool is_whole = marks != NULL;
    for (void *at = json_object_iter(marks); at; at = json_object_iter_next(marks, at)) {
        int64_t lower = th_min_int(step_of(json_object_iter_value(at)), step);
        is_whole &= !json_object_iter_set_new(marks, at, json_integer(lower));
    }
    ThStatus status = is_whole ? TH_OK : th_out_of_memory(error);
    if (is_whole && json_object_size(marks))
        status = json_write_file(marks_path(folder).text, marks, error);
    json_decref(marks);
    return status;
}

int64_t marks_get(const char *folder, const char *logger) {
    json_t *marks = read_marks(folder);
    int64_t step = step_of(json_object_get(marks, logger));
    json_decref(marks);
    return step;
}

void marks_clear(const char *folder, const char *logger) {
    ThError ignored;
    pthread_mutex_lock(&changing);
    json_t *marks = read_marks(folder);
    if (json_object_set_new(marks, logger, json_null()) == 0)
        json_write_file(marks_path(folder).text, marks, &ignored);
    json_decref(marks);
    pthread_mutex_unlock(&changing);
}
