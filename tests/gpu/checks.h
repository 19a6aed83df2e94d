/* The checks of scripts/gpu-check. Each fails or skips as a CMocka test does. */
#ifndef TESTS_GPU_CHECKS_H
#define TESTS_GPU_CHECKS_H

#include "support/testing.h"

/* Gives the name of each check of one kind in turn; false past the last. */
typedef bool CheckNames(int64_t index, Path *name);
/* `backend` is the path of the back end's plugin. */
typedef void DeviceCheck(const char *backend, const char *name);

CheckNames op_names, fallback_names;
/* All of an op's cases: against `reference`, twice for the same bits, and in the 16-bit types. */
DeviceCheck check_op;
/* The same for the op behind one of the back end's switches, with that thrown. */
DeviceCheck check_fallback;

CheckNames case_names, model_names;
DeviceCheck check_case_in_fp32;
/* Its error must be within twice that of `reference` under the same rounding. */
DeviceCheck check_case_in_bf16;
/* Killed twice in bf16, it ends with the bytes of an unbroken run. Needs the model's arguments. */
void check_kill_and_resume(const char *backend, const char *arguments);

#endif
