#include <trainhost/averager.h>

typedef struct RunningMean {
    int64_t every;
} RunningMean;

static const ThOption options[] = {
    TH_INT(RunningMean, every, 200, "Takes in the weights after steps every, 2 every, ...",
           .range = TH_POSITIVE, .fixed = true),
};

static bool is_due(const void *self, int64_t step) {
    const RunningMean *mean = self;
    return step % mean->every == 0;
}

static ThTensor blend(const void *self, int64_t step, ThTensor average, ThTensor weight) {
    const RunningMean *mean = self;
    if (step == mean->every)
        return weight;
    return th_lerp(average, weight, (double)mean->every / (double)step);
}

/* In double, since the mean over an interval is the small difference of two of these. */
TH_AVERAGER_PLUGIN("running_mean", RunningMean, options,
                   .summary = "Plain mean of the weights since the start, for interval averages",
                   .is_due = is_due, .blend = blend, .dtype = TH_F64, .is_cumulative = true)
