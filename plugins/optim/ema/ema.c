#include <trainhost/averager.h>

typedef struct Ema {
    double decay;
    int64_t every;
    bool ramp;
} Ema;

static const ThOption options[] = {
    TH_FLOAT(Ema, decay, 0.999, "Share of the average that each update keeps",
             .range = TH_FRACTION),
    TH_INT(Ema, every, 1, "Updates after steps 1, 1 + every, ...", .range = TH_POSITIVE),
    TH_FLAG(Ema, ramp, false,
            "Keeps less early on, so that the initial weights are soon forgotten"),
};

static bool is_due(const void *self, int64_t step) {
    const Ema *ema = self;
    return (step - 1) % ema->every == 0;
}

static ThTensor blend(const void *self, int64_t step, ThTensor average, ThTensor weight) {
    const Ema *ema = self;
    double n = (double)(step - 1);
    double decay = !ema->ramp ? ema->decay : n > 0 ? fmin((1 + n) / (10 + n), ema->decay) : 0;
    return decay == 0 ? weight : th_lerp(average, weight, 1 - decay);
}

TH_AVERAGER_PLUGIN("ema", Ema, options, .summary = "Exponential moving average of the weights",
                   .is_due = is_due, .blend = blend)
