#include <stdatomic.h>
#include <unistd.h>

#include "check/check.h"
#include "check/prints.h"
#include "data/collate.h"
#include "support/message.h"
#include "support/threads.h"

enum { MOST_READINGS = 32, THREADS = 8, FEWEST_ROUNDS = 2, MOST_ROUNDS = 200 };
static const double THREADED_SECONDS = 0.5;

/* A reading is a sample for training or for validation, by turns. */
typedef struct Readings {
    const Check *check;
    Instance dataset;
    int64_t sample_count, count;
    Prints expected[MOST_READINGS];

    atomic_long next;
    double until;
    atomic_bool has_failed;
    ThError failure;
} Readings;

static ThSampleRequest request_at(const Readings *readings, int64_t at) {
    int64_t last = th_max_int(readings->count / 2 - 1, 1), place = at / 2;
    int64_t span = readings->sample_count - 1;
    return (ThSampleRequest){sizeof(ThSampleRequest),
                             span / last * place + span % last * place / last,
                             th_random_fork(1, (uint64_t)at), at % 2 == 0};
}

/* A sample that lets the other threads in whenever a field is added, so that a shared buffer shows
 * even on a single core. */
static const ThBatchApi *plain_api;

static void *add_slowly(ThBatch *batch, const char *name, ThDtype dtype, ThShape shape,
                        ThError *error) {
    usleep(1);
    return plain_api->add(batch, name, dtype, shape, error);
}

/* In training the sample also goes through `transform`, in a batch with itself. */
static ThStatus read_and_transform(const Instance *dataset, const ThSampleRequest *request,
                                   Batch *sample, Batch *batch, ThError *error) {
    const ThDataset *table = &dataset->plugin->dataset;
    TH_TRY(table->read(dataset->self, request, &sample->handle, error));
    if (!table->transform || !request->training)
        return TH_OK;
    if (!table->whole_batches)
        TH_TRY(collate_in_turn(dataset, sample, 1, 2, batch, error));
    return th_within("transform",
                     table->transform(dataset->self, request->key,
                                      &(table->whole_batches ? sample : batch)->handle, error),
                     error);
}

/* A sample that the dataset calls bad has no prints. */
static ThStatus take_prints(const Readings *readings, const Instance *dataset, int64_t at,
                            Prints *prints, ThError *error) {
    ThSampleRequest request = request_at(readings, at);
    Batch sample = batch_new(), batch = batch_new();
    ThBatchApi api = *plain_api;
    api.add = add_slowly;
    sample.handle.api = &api;
    ThStatus status = read_and_transform(dataset, &request, &sample, &batch, error);
    if (status == TH_OK && !sample.fields.count)
        status = th_fail(error, "it has no fields; add them with th_batch_add");
    if (status == TH_OK)
        status = prints_add_batch(prints, &sample, error);
    if (status == TH_OK)
        status = prints_add_batch(prints, &batch, error);
    batch_clear(&sample);
    batch_clear(&batch);
    th_within(path_format("sample %lld", (long long)request.index).text, status, error);
    return status == TH_BAD_INPUT ? TH_OK : status;
}

static ThStatus compare(const Readings *readings, const Instance *dataset, int64_t at,
                        const char *advice, ThError *finding) {
    Prints prints = {0};
    ThStatus status = take_prints(readings, dataset, at, &prints, finding);
    const char *name = prints_first_difference(&readings->expected[at], &prints);
    if (status != TH_OK)
        th_set_error(finding, "%s; %s", finding->message, advice);
    else if (name)
        status = th_fail(finding, "%s of sample %lld differs from its first reading; %s", name,
                         (long long)request_at(readings, at).index, advice);
    prints_free(&prints);
    return status;
}

/* ---- The rules ---- */

/* Whether the training samples can be stacked. */
static ThStatus test_fields(const Readings *readings, ThError *finding) {
    const Instance *dataset = &readings->dataset;
    Batch samples[MOST_READINGS], batch = batch_new();
    int64_t count = 0;
    for (int64_t at = 0; !dataset->plugin->dataset.whole_batches && at < readings->count; at += 2) {
        ThSampleRequest request = request_at(readings, at);
        samples[count] = batch_new();
        if (dataset->plugin->dataset.read(dataset->self, &request, &samples[count].handle,
                                          finding) == TH_OK)
            count++;
        else
            batch_clear(&samples[count]);
    }
    ThStatus status = count ? collate_in_turn(dataset, samples, count, 1, &batch, finding) : TH_OK;
    while (count > 0)
        batch_clear(&samples[--count]);
    batch_clear(&batch);
    return status == TH_OK
               ? TH_OK
               : th_fail(finding, "%s; give all samples the same fields, types and axes",
                         finding->message);
}

static ThStatus test_samples(void *subject, ThError *finding) {
    Readings *readings = subject;
    if (readings->sample_count <= 0)
        return th_fail(finding, "`count` gives %lld; let `start` refuse if it finds no samples",
                       (long long)readings->sample_count);
    int64_t bad = 0;
    for (int64_t at = 0; at < readings->count; at++) {
        TH_TRY(take_prints(readings, &readings->dataset, at, &readings->expected[at], finding));
        bad += !readings->expected[at].list.count;
    }
    if (bad == readings->count)
        return th_fail(finding, "every sample is refused, the last as %s; mend `read` or the data",
                       finding->message);
    TH_TRY(test_fields(readings, finding));
    return rule_holds(finding, "%lld of %lld were read for training and for validation%s",
                      (long long)readings->count / 2, (long long)readings->sample_count,
                      bad ? ", and some are refused as bad" : "");
}

static ThStatus test_finite(void *subject, ThError *finding) {
    const Readings *readings = subject;
    for (int64_t at = 0; at < readings->count; at++) {
        const char *name = prints_first_not_finite(&readings->expected[at]);
        if (name)
            return th_fail(finding,
                           "%s of sample %lld is not finite; mend the values, or return th_refuse "
                           "so that another sample takes its place",
                           name, (long long)request_at(readings, at).index);
    }
    return rule_holds(finding, "in every field");
}

static ThStatus test_twice(void *subject, ThError *finding) {
    const Readings *readings = subject;
    for (int64_t at = readings->count - 1; at >= 0; at--)
        TH_TRY(compare(readings, &readings->dataset, at,
                       "draw from request->key with random.h, and keep no position or generator",
                       finding));
    return rule_holds(finding, "also in another order");
}

static ThStatus test_restart(void *subject, ThError *finding) {
    const Readings *readings = subject;
    const char *advice = "a resumed run calls `start` anew, so sort what it lists, and shuffle "
                         "nothing there with rand() or the clock";
    Instance again;
    ThStatus status = check_start(readings->check, &again, finding);
    if (status == TH_OK && again.plugin->dataset.count(again.self) != readings->sample_count)
        status = th_fail(finding, "a new instance has another count; %s", advice);
    for (int64_t at = readings->count - 1; status == TH_OK && at >= 0; at--)
        status = compare(readings, &again, at, advice, finding);
    instance_stop(&again);
    TH_TRY(status);
    return rule_holds(finding, "a new instance gives the same samples");
}

static void *read_along(void *subject) {
    Readings *readings = subject;
    for (long turn;
         !readings->has_failed && (turn = readings->next++) < (long)MOST_ROUNDS * MOST_READINGS;) {
        ThError error = {"it failed without giving a reason"};
        if (turn >= FEWEST_ROUNDS * readings->count && clock_seconds() > readings->until)
            break;
        if (compare(readings, &readings->dataset, turn % readings->count,
                    "`read` runs on many threads at once, so keep its buffers on the stack, use "
                    "pread in place of a shared FILE, and lock whatever else it changes",
                    &error) != TH_OK &&
            !atomic_exchange(&readings->has_failed, true))
            readings->failure = error;
    }
    return NULL;
}

static ThStatus test_threads(void *subject, ThError *finding) {
    Readings *readings = subject;
    readings->until = clock_seconds() + THREADED_SECONDS;
    threads_share(THREADS, read_along, readings);
    *finding = readings->failure;
    return readings->has_failed ? TH_FAILED
                                : rule_holds(finding, "%d at once give the same samples", THREADS);
}

ThStatus check_dataset(Check *check, ThError *error) {
    static const Rule rules[] = {{"samples", test_samples, .is_basic = true},
                                 {"finite values", test_finite},
                                 {"the same result twice", test_twice, .is_basic = true},
                                 {"save and load", test_restart},
                                 {"many threads", test_threads}};
    Readings readings = {check};
    plain_api = batch_new().handle.api;
    ThStatus status = check_start(check, &readings.dataset, error);
    if (status == TH_OK) {
        readings.sample_count = check->plugin->dataset.count(readings.dataset.self);
        readings.count = 2 * th_min_int(readings.sample_count, MOST_READINGS / 2);
        check_rules(check, rules, TH_COUNT(rules), &readings);
    }
    for (int64_t at = 0; at < MOST_READINGS; at++)
        prints_free(&readings.expected[at]);
    instance_stop(&readings.dataset);
    return status;
}
