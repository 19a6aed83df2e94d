#include "check/check.h"

enum { POINTS = 1000 };

/* The shortest runs are where a length of 0 gets divided by. */
static const int64_t run_lengths[] = {1, 2, 10, POINTS, 1000000};

/* Every step of a short run, and of a long one a spread from its first to its last. */
static ThProgress progress_at(int64_t index) {
    int64_t total = run_lengths[index / POINTS];
    return (ThProgress){sizeof(ThProgress), (total - 1) * (index % POINTS) / (POINTS - 1), total,
                        th_ceil_div(total, 10)};
}

typedef struct Schedule {
    const Check *check;
    ThRates rates[POINTS * TH_COUNT(run_lengths)];
} Schedule;

static ThRates rates_at(const Instance *scheduler, int64_t index) {
    ThProgress progress = progress_at(index);
    ThRates rates = {sizeof rates, 1e-3, 0.05};
    scheduler->plugin->scheduler.schedule(scheduler->self, &progress, &rates);
    return rates;
}

static Path describe(int64_t index, ThRates rates) {
    ThProgress progress = progress_at(index);
    return path_format("with %lld of %lld steps done, lr is %g and weight_decay %g",
                       (long long)progress.steps_done, (long long)progress.total_steps, rates.lr,
                       rates.weight_decay);
}

static ThStatus test_finite(void *subject, ThError *finding) {
    Schedule *schedule = subject;
    Instance scheduler;
    ThStatus status = check_start(schedule->check, &scheduler, finding);
    for (int64_t i = 0; status == TH_OK && i < TH_COUNT(schedule->rates); i++) {
        ThRates rates = schedule->rates[i] = rates_at(&scheduler, i);
        if (!isfinite(rates.lr + rates.weight_decay) || rates.lr < 0 || rates.weight_decay < 0)
            status = th_fail(finding,
                             "%s; neither may be negative or not finite, also when steps_done is "
                             "0 or the run is shorter than a warm-up",
                             describe(i, rates).text);
    }
    instance_stop(&scheduler);
    TH_TRY(status);
    return rule_holds(finding, "in runs of one step to a million");
}

/* Backwards, so that no call has the one before it to lean on. */
static ThStatus test_pure(void *subject, ThError *finding) {
    const Schedule *schedule = subject;
    Instance scheduler;
    ThStatus status = check_start(schedule->check, &scheduler, finding);
    for (int64_t i = TH_COUNT(schedule->rates) - 1; status == TH_OK && i >= 0; i--) {
        ThRates rates = rates_at(&scheduler, i), before = schedule->rates[i];
        if (rates.lr != before.lr || rates.weight_decay != before.weight_decay)
            status = th_fail(finding,
                             "%s, but they were %g and %g before; a resumed run has only "
                             "`progress`, so work them out from that and the options alone",
                             describe(i, rates).text, before.lr, before.weight_decay);
    }
    instance_stop(&scheduler);
    TH_TRY(status);
    return rule_holds(finding, "also from a new instance and in another order, as after a resume");
}

ThStatus check_scheduler(Check *check, ThError *error) {
    static const Rule rules[] = {{"finite values", test_finite, .is_basic = true},
                                 {"the same result twice", test_pure}};
    TH_TRY(check_can_start(check, error));
    Schedule schedule = {check};
    check_rules(check, rules, TH_COUNT(rules), &schedule);
    return TH_OK;
}
