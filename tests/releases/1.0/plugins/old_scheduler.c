/* A scheduler is a pure function from the run's progress to the rates of the next step. This one
 * rises and then falls, both in a straight line. */
#include <trainhost/scheduler.h>

typedef struct Scheduler {
    int64_t warmup_steps;
} Scheduler;

/* The keys of the config's "scheduler" section. */
static const ThOption options[] = {
    TH_INT(Scheduler, warmup_steps, 20, "Steps until the full rate", .range = TH_NON_NEGATIVE),
};

/* `rates` arrives holding the optimizer's own values. */
static void schedule(const void *self, const ThProgress *progress, ThRates *rates) {
    const Scheduler *scheduler = self;
    int64_t done = progress->steps_done, warmup = scheduler->warmup_steps;
    if (done < warmup)
        rates->lr *= (double)(done + 1) / (double)warmup;
    else
        rates->lr *= 1 - (double)(done - warmup) / (double)(progress->total_steps - warmup);
}

TH_SCHEDULER_PLUGIN("old_scheduler", Scheduler, options, .summary = "A linear warm-up and decay",
                    .schedule = schedule)
