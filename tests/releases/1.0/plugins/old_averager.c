/* An averager says when and how the weights are blended into a second copy, which the host keeps
 * and saves as model-old_averager.safetensors. This one takes the plain mean of the later steps. */
#include <trainhost/averager.h>

typedef struct Averager {
    int64_t first_step, every;
} Averager;

/* The keys of its item in the config's "averaging" list. */
static const ThOption options[] = {
    TH_INT(Averager, first_step, 1, "The first step that counts", .range = TH_POSITIVE),
    TH_INT(Averager, every, 1, "Steps between two that count", .range = TH_POSITIVE),
};

static bool is_due(const void *self, int64_t step) {
    const Averager *averager = self;
    return step >= averager->first_step && (step - averager->first_step) % averager->every == 0;
}

/* The count is worked out from the step, so a resumed run has it too. */
static ThTensor blend(const void *self, int64_t step, ThTensor average, ThTensor weight) {
    const Averager *averager = self;
    int64_t count = (step - averager->first_step) / averager->every + 1;
    return th_lerp(average, weight, 1 / (double)count);
}

TH_AVERAGER_PLUGIN("old_averager", Averager, options, .summary = "The mean of the later weights",
                   .is_due = is_due, .blend = blend)
