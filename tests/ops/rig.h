/* A back end under watch: the rig notes which ops are launched, and first fills their outputs and
 * workspace with garbage, so that a kernel cannot rely on what was there. */
#ifndef TESTS_OPS_RIG_H
#define TESTS_OPS_RIG_H

#include "support/workbench.h"

typedef struct Rig {
    Workbench bench;
    ThBackend watched; /* what the device points to: the back end's table with another `launch` */
    const ThBackend *backend;
    bool was_launched[TH_OP_CUSTOM];
    /* Optional: sees each call just before its launch, with the device as it is unwatched. */
    ThStatus (*inspect)(const Device *device, const ThCall *call, ThError *error);
} Rig;

/* `setting` is as for --set, or NULL. Call rig_close whatever the result. */
ThStatus rig_open(Rig *rig, const char *device, const char *setting, int64_t threads,
                  ThError *error);
void rig_close(Rig *rig);

/* Plans and runs a graph that was recorded for the rig's device. */
ThStatus rig_run(Rig *rig, Graph *graph, ThError *error);

#endif
