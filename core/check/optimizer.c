#include "check/rehearsal.h"

ThStatus check_optimizer(Check *check, ThError *error) {
    TH_TRY(check_can_start(check, error));
    return rehearse(check,
                    (Rehearsal){24, .must_learn = true,
                                .state_advice = "keep tensors in th_state, and count steps with "
                                                "the parameter's `updates`"},
                    error);
}
