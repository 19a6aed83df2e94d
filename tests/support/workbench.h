/* A device with a store and an executor, for tests that record graphs themselves. */
#ifndef TESTS_SUPPORT_WORKBENCH_H
#define TESTS_SUPPORT_WORKBENCH_H

#include "runtime/executor.h"
#include "support/testing.h"

typedef struct Workbench {
    Host host;
    Device device;
    Store store;
    Executor executor;
} Workbench;

/* `device` is a name or a plugin's path. `setting` is as for --set, such as "backend.isa=avx2", or
 * NULL. A workbench must not move. Call workbench_close whatever the result. */
ThStatus workbench_open(Workbench *bench, const char *device, int64_t threads, const char *setting,
                        ThError *error);
void workbench_close(Workbench *bench);

#endif
