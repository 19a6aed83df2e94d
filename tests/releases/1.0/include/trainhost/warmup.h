/* Linear warm-up, for schedulers: put TH_WARMUP_FIELDS in the instance struct, TH_WARMUP_OPTIONS in
 * the option table, and call TH_WARMUP(instance, progress). */
#ifndef TRAINHOST_WARMUP_H
#define TRAINHOST_WARMUP_H

#include "scheduler.h"

#define TH_WARMUP_FIELDS                                                                           \
    int64_t warmup_steps;                                                                          \
    double warmup_epochs, warmup_lr;                                                               \
    bool warmup_inclusive

#define TH_WARMUP_OPTIONS(Type)                                                                    \
    TH_INT(Type, warmup_steps, 0, "Steps of warm-up; if not positive, warmup_epochs counts"),      \
        TH_FLOAT(Type, warmup_epochs, 0, "Epochs of warm-up", .range = TH_NON_NEGATIVE),           \
        TH_FLOAT(Type, warmup_lr, 0, "Rate of the first step", .range = TH_NON_NEGATIVE),          \
        TH_FLAG(Type, warmup_inclusive, false,                                                     \
                "Reach the full rate on the last step of warm-up, not on the one after")

typedef struct ThWarmup {
    int64_t steps;
    double first_lr;
    bool inclusive;
} ThWarmup;

#define TH_WARMUP(self, progress)                                                                  \
    ((ThWarmup){(self)->warmup_steps > 0                                                           \
                    ? (self)->warmup_steps                                                         \
                    : llround((self)->warmup_epochs * (double)(progress)->steps_per_epoch),        \
                (self)->warmup_lr, (self)->warmup_inclusive})

/* The rate of a step, counted from 0, that lies within the warm-up. */
static inline double th_warmup_rate(ThWarmup warmup, int64_t step, double full_lr) {
    int64_t rises = th_max_int(warmup.steps - warmup.inclusive, 1);
    return warmup.first_lr + (full_lr - warmup.first_lr) * (double)step / (double)rises;
}

#endif
