#include "support/faults.h"

#include <errno.h>
#include <stdatomic.h>

static _Atomic int64_t calls_left[FAULT_KINDS];

void fault_arm(FaultKind kind, int64_t nth) {
    calls_left[kind] = nth;
}

bool fault_disarm(FaultKind kind) {
    return atomic_exchange(&calls_left[kind], 0) <= 0;
}

bool fault_due(FaultKind kind) {
    if (atomic_load_explicit(&calls_left[kind], memory_order_relaxed) <= 0 ||
        atomic_fetch_sub(&calls_left[kind], 1) != 1)
        return false;
    errno = kind == FAULT_MEMORY ? ENOMEM : EIO;
    return true;
}
