#include "data/bad_samples.h"

#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/memory.h"
#include "support/message.h"

/* By Hoeffding's inequality, the mean of n shares errs by sqrt(this / n) once in 500 million. */
#define CERTAINTY 10.0

void bad_samples_free(BadSamples *bad) {
    memory_free(bad->is_bad);
    memory_free(bad->list);
    json_decref(bad->causes);
    *bad = (BadSamples){.lock = PTHREAD_MUTEX_INITIALIZER};
}

Path bad_samples_list_path(const char *output) {
    return path_format("%s/bad-samples.txt", output);
}

/* False without memory. */
static bool learn(BadSamples *bad, const char *cause) {
    return (bad->causes || (bad->causes = json_object())) &&
           json_object_set_new_nocheck(bad->causes, cause, json_null()) == 0;
}

/* NULL if it cannot be, or is a link or a pipe. Closing it lifts the lock. */
static FILE *open_locked(const char *path) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return NULL;
    struct stat info;
    FILE *file =
        fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode) ? fdopen(descriptor, "a+") : NULL;
    if (file)
        flock(descriptor, LOCK_EX);
    else
        close(descriptor);
    return file;
}

/* Takes in what others have listed, and adds the cause if it is not there, which makes it news. A
 * list that cannot be kept costs no more than a repeated warning. */
static bool add_to_list(BadSamples *bad, const char *cause) {
    FILE *file = open_locked(bad->list);
    if (!file)
        return true;
    bool is_news = true;
    char line[sizeof(ThError) + 1];
    for (fseek(file, bad->list_bytes_read, SEEK_SET); fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        is_news &= strcmp(line, cause) != 0;
        learn(bad, line);
    }
    bad->list_bytes_read = ftell(file);
    if (is_news)
        fprintf(file, "%s\n", cause);
    fclose(file);
    return is_news;
}

ThStatus bad_samples_use_list(BadSamples *bad, const char *output, ThError *error) {
    pthread_mutex_lock(&bad->lock);
    json_t *earlier = bad->causes, *unused;
    const char *cause;
    bad->causes = NULL;
    bool has_memory = (bad->list = memory_copy_text(bad_samples_list_path(output).text));
    json_object_foreach(earlier, cause, unused) {
        if (has_memory && !json_object_get(bad->causes, cause))
            add_to_list(bad, cause);
        has_memory = has_memory && learn(bad, cause);
    }
    json_decref(earlier);
    pthread_mutex_unlock(&bad->lock);
    return has_memory ? TH_OK : th_out_of_memory(error);
}

ThStatus bad_samples_report(BadSamples *bad, const char *consequence, ThError *error) {
    ThError cause = *error;
    for (char *end = cause.message; (end = strchr(end, '\n'));)
        *end = ' ';
    pthread_mutex_lock(&bad->lock);
    bool has_memory = true;
    if (!json_object_get(bad->causes, cause.message)) {
        if (!bad->list)
            message(TH_WARNING, "%s; %s", cause.message, consequence);
        else if (add_to_list(bad, cause.message))
            message_of_rank(TH_WARNING, "%s; %s", cause.message, consequence);
        has_memory = learn(bad, cause.message);
    }
    pthread_mutex_unlock(&bad->lock);
    return has_memory ? TH_OK : th_out_of_memory(error);
}

int64_t bad_samples_mark(BadSamples *bad, int64_t index, int64_t samples) {
    int64_t count = -1;
    pthread_mutex_lock(&bad->lock);
    if (bad->is_bad || (bad->is_bad = NEW(uint8_t, samples / 8 + 1))) {
        count = bad->count += !(bad->is_bad[index / 8] >> index % 8 & 1);
        bad->is_bad[index / 8] |= (uint8_t)(1 << index % 8);
    }
    pthread_mutex_unlock(&bad->lock);
    return count;
}

double bad_samples_estimate(BadSamples *bad, double share, double most_share) {
    pthread_mutex_lock(&bad->lock);
    double batches = (double)++bad->batches, mean = (bad->batch_shares += share) / batches;
    pthread_mutex_unlock(&bad->lock);
    return mean > most_share + sqrt(CERTAINTY / batches) ? mean : 0;
}
