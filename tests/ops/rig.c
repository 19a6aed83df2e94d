#include "rig.h"

static Rig *running; /* `launch` is given the back end's own state, which leaves no room for this */

/* All bits set is NaN as a float, and no valid index or boolean. */
static ThStatus spoil(void *self, void *memory, int64_t bytes, ThError *error) {
    char garbage[4096];
    memset(garbage, 0xff, sizeof garbage);
    for (int64_t done = 0; done < bytes; done += TH_COUNT(garbage))
        TH_TRY(running->backend->upload(self, (char *)memory + done, garbage,
                                        th_min_int(TH_COUNT(garbage), bytes - done), error));
    return TH_OK;
}

static bool is_an_input(const ThCall *call, const ThView *output) {
    for (int32_t i = 0; i < call->input_count; i++)
        if (call->inputs[i].data == output->data && th_shape_count(&call->inputs[i].shape) > 0)
            return true;
    return false;
}

static ThStatus watch_launch(void *self, const void *kernel, const ThCall *call, ThError *error) {
    ThPrepared prepared = {sizeof prepared};
    if (running->inspect)
        TH_TRY(running->inspect(&(Device){.backend = running->backend, .self = self}, call, error));
    TH_TRY(running->backend->prepare(self, call, &prepared, error));
    TH_TRY(spoil(self, call->workspace, prepared.workspace_bytes, error));
    for (const ThView *out = call->outputs; out < call->outputs + call->output_count; out++)
        if (!is_an_input(call, out))
            TH_TRY(spoil(self, out->data, th_shape_count(&out->shape) * th_dtype_size(out->dtype),
                         error));
    running->was_launched[call->op] = true;
    return running->backend->launch(self, kernel, call, error);
}

ThStatus rig_open(Rig *rig, const char *device, const char *setting, int64_t threads,
                  ThError *error) {
    *rig = (Rig){0};
    TH_TRY(workbench_open(&rig->bench, device, threads, setting, error));
    rig->backend = rig->bench.device.backend;
    rig->watched = *rig->backend;
    rig->watched.launch = watch_launch;
    rig->bench.device.backend = &rig->watched;
    return TH_OK;
}

void rig_close(Rig *rig) {
    workbench_close(&rig->bench);
    *rig = (Rig){0};
}

ThStatus rig_run(Rig *rig, Graph *graph, ThError *error) {
    running = rig;
    ThStatus status = executor_run(&rig->bench.executor, graph, error);
    running = NULL;
    executor_free(&rig->bench.executor); /* an arena of just the right size lets ASan see more */
    return status;
}
