#include "check/rehearsal.h"

enum { FEWEST_STEPS = 12, MOST_STEPS = 4000 };

ThStatus check_averager(Check *check, ThError *error) {
    Instance averager;
    int64_t first = 0, second = 0; /* steps at which it is due */
    ThStatus status = check_start(check, &averager, error);
    for (int64_t step = 1; status == TH_OK && !second && step <= MOST_STEPS / 2; step++)
        if (check->plugin->averager.is_due(averager.self, step))
            *(first ? &second : &first) = step;
    instance_stop(&averager);
    TH_TRY(status);
    if (!second)
        return th_refuse(error, "it is not due twice in the first %d steps", MOST_STEPS / 2);
    return rehearse(check,
                    (Rehearsal){th_max_int(2 * second, FEWEST_STEPS),
                                .state_advice = "work out any count from `step`"},
                    error);
}
