#include <trainhost/warmup.h>

typedef struct Constant {
    TH_WARMUP_FIELDS;
} Constant;

static const ThOption options[] = {TH_WARMUP_OPTIONS(Constant)};

static void schedule(const void *self, const ThProgress *progress, ThRates *rates) {
    const Constant *constant = self;
    ThWarmup warmup = TH_WARMUP(constant, progress);
    if (progress->steps_done < warmup.steps)
        rates->lr = th_warmup_rate(warmup, progress->steps_done, rates->lr);
}

TH_SCHEDULER_PLUGIN("constant", Constant, options, .summary = "A warm-up, then the same rate",
                    .schedule = schedule)
