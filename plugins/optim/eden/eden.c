/* The schedule of icefall's recipes. It needs no end, so a run can be extended at will. */
#include <math.h>
#include <trainhost/scheduler.h>

typedef struct Eden {
    double lr_batches, lr_epochs, warmup_batches, warmup_start;
} Eden;

static const ThOption options[] = {
    TH_FLOAT(Eden, lr_batches, 7500, "Steps after which the rate falls in earnest",
             .range = TH_POSITIVE),
    TH_FLOAT(Eden, lr_epochs, 3.5, "Epochs after which it does so again", .range = TH_POSITIVE),
    TH_FLOAT(Eden, warmup_batches, 500, "Steps of warm-up", .range = TH_NON_NEGATIVE),
    TH_FLOAT(Eden, warmup_start, 0.5, "Share of the rate that the warm-up starts from",
             .range = TH_FRACTION),
};

static double decay(double time, double knee) {
    return pow(1 + pow(time / knee, 2), -0.25);
}

static void schedule(const void *self, const ThProgress *progress, ThRates *rates) {
    const Eden *eden = self;
    int64_t step = progress->steps_done + 1,
            epochs = progress->steps_done / progress->steps_per_epoch;
    double warmth = fmin((double)step / eden->warmup_batches, 1);
    rates->lr *= decay((double)step, eden->lr_batches) * decay((double)epochs, eden->lr_epochs) *
                 (eden->warmup_start + (1 - eden->warmup_start) * warmth);
}

TH_SCHEDULER_PLUGIN("eden", Eden, options,
                    .summary = "A warm-up, then a decay by steps and by epochs",
                    .schedule = schedule)
