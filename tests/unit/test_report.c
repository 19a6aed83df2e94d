/* The report's digest of a history too long to train for. */
#include "report/digest.h"
#include "report/report.h"
#include "support/faults.h"
#include "support/testing.h"

enum { STEPS = 1000000, SPIKE_STEP = 654321 };

static void write_long_history(History *history) {
    ThScalar scalars[] = {{"loss", 0, true}, {"val_loss"}};
    ThRecord record = {.scalars = scalars, TH_COUNT(scalars)};
    json_t *facts = json_object();
    EXPECT_OK(history_begin(history, ".", NULL, 0, &error));
    assert_true(records_write_start(history, facts, &record));
    json_decref(facts);
    for (record.step = 1; record.step <= STEPS; record.step++) {
        scalars[0].value = record.step == SPIKE_STEP ? 99 : record.step == 7 ? NAN : 1;
        scalars[1] = (ThScalar){"val_loss", (double)record.step, record.step % 10000 == 0};
        records_write_step(history, &record, &(Bytes){0});
    }
}

static const Curve *curve_named(const Digest *digest, const char *name) {
    return &digest->curves.items[name_map_find(&digest->curves_by_name[CURVE_OF_SCALAR], name)];
}

static void a_million_steps_are_thinned_without_losing_a_spike(void **state) {
    skip_if_sanitized();
    History history;
    Digest digest;
    write_long_history(&history);
    EXPECT_OK(digest_read(&digest, &history, &error));
    const Curve *loss = curve_named(&digest, "loss");
    double count = 0, spike_at = 0;
    for (int64_t i = 0; i < loss->buckets.count; i++) {
        const Bucket *bucket = &loss->buckets.items[i];
        count += bucket->count;
        spike_at = bucket->most == 99 ? bucket->step_sum / bucket->count : spike_at;
    }
    assert_in_range(loss->buckets.count, 300, 600);
    assert_true(count == STEPS - 1 && loss->not_finite == 1);
    assert_near(spike_at, SPIKE_STEP, STEPS / 600.0);
    assert_int_equal(curve_named(&digest, "val_loss")->buckets.count, 100);
    digest_free(&digest);
    EXPECT_OK(report_write(REPORT_NAME, &history, 1, &error));
    assert_true(strlen(read_text(REPORT_NAME)) < 50000);
    history_close(&history);
}

/* An entry that cannot be read now must not pass for the end, where a resume cuts the file. */
static void a_resume_without_memory_keeps_the_history(void **state) {
    History history;
    write_long_history(&history);
    int64_t bytes = history.stored;
    history_close(&history);
    fault_arm(FAULT_MEMORY, 1);
    assert_int_equal(history_begin(&history, ".", ".", INT64_MAX, &(ThError){""}), TH_FAILED);
    assert_true(fault_disarm(FAULT_MEMORY));
    history_close(&history);
    EXPECT_OK(history_open(&history, ".", &error));
    assert_int_equal(history.stored, bytes);
    history_close(&history);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_million_steps_are_thinned_without_losing_a_spike),
        SCRATCH_TEST(a_resume_without_memory_keeps_the_history),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
