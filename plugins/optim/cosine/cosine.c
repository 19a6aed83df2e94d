#include <trainhost/random.h>
#include <trainhost/warmup.h>

typedef struct Cosine {
    TH_WARMUP_FIELDS;
    double min_lr, weight_decay_end;
} Cosine;

static const ThOption options[] = {
    TH_WARMUP_OPTIONS(Cosine),
    TH_FLOAT(Cosine, min_lr, 0, "The rate that the run ends towards", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Cosine, weight_decay_end, TH_UNSET,
             "Moves the weight decay to this along a half cosine of its own, with no warm-up",
             .range = TH_NON_NEGATIVE),
};

static double half_cosine(double first, double last, int64_t step, int64_t length) {
    return last +
           (first - last) * (1 + cos(TH_PI * (double)step / (double)th_max_int(length, 1))) / 2;
}

static void schedule(const void *self, const ThProgress *progress, ThRates *rates) {
    const Cosine *cosine = self;
    ThWarmup warmup = TH_WARMUP(cosine, progress);
    int64_t step = progress->steps_done, steps = progress->total_steps;
    rates->lr = step < warmup.steps ? th_warmup_rate(warmup, step, rates->lr)
                                    : half_cosine(rates->lr, cosine->min_lr, step - warmup.steps,
                                                  steps - warmup.steps);
    if (!isnan(cosine->weight_decay_end))
        rates->weight_decay =
            half_cosine(rates->weight_decay, cosine->weight_decay_end, step, steps);
}

TH_SCHEDULER_PLUGIN("cosine", Cosine, options, .summary = "A warm-up, then half a cosine down",
                    .schedule = schedule)
