/* The seam through which tests fail the host's allocations and file calls, one at a time. */
#ifndef CORE_SUPPORT_FAULTS_H
#define CORE_SUPPORT_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum FaultKind { FAULT_MEMORY, FAULT_FILE, FAULT_KINDS } FaultKind;

/* Makes the nth call of this kind from now on fail, counting from 1. */
void fault_arm(FaultKind kind, int64_t nth);
/* True if the armed fault has struck. */
bool fault_disarm(FaultKind kind);
/* Asked before each call. If true, errno is set and the call must fail. Any thread. */
bool fault_due(FaultKind kind);

#endif
