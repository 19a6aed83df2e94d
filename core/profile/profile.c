#include "profile/profile.h"

#include "support/message.h"

enum { TRACED_STEPS = 3 };

static void tallies_free(Tallies *tallies) {
    LIST_FREE(tallies->list);
    name_map_free(&tallies->by_name);
}

void profile_free(Profile *profile) {
    tallies_free(&profile->ops);
    tallies_free(&profile->modules);
    LIST_FREE(profile->trace);
    pool_free(&profile->pool);
}

/* False if there is no memory. */
static bool add_to(Tallies *tallies, Pool *pool, const char *name, Tally call) {
    int64_t index = name_map_find(&tallies->by_name, name);
    if (index < 0) {
        index = tallies->list.count;
        if (!(name = pool_copy_text(pool, name)) || !LIST_PUSH(tallies->list, (Tally){name}) ||
            !name_map_put(&tallies->by_name, name, index))
            return false;
    }
    Tally *tally = &tallies->list.items[index];
    tally->calls++;
    tally->seconds += call.seconds;
    tally->arithmetic_floor += call.arithmetic_floor;
    tally->memory_floor += call.memory_floor;
    return true;
}

/* "blocks.3.norm" becomes "blocks.*.norm", so that like modules add up. */
static void drop_numbers(const char *module, char *to, size_t room) {
    char *end = to + room - 1;
    for (const char *at = module; *at && to < end;) {
        size_t digits = at == module || at[-1] == '.' ? strspn(at, "0123456789") : 0;
        *to++ = *(digits ? "*" : at);
        at += digits ? digits : 1;
    }
    *to = '\0';
}

static const char *shapes_of(Pool *pool, const Step *step) {
    Path text = {""};
    for (int32_t i = 0; i < step->call.input_count && i < 8; i++)
        if (step->views[i].dtype)
            text = path_format("%s%s%s%s", text.text, text.text[0] ? " " : "",
                               th_shape_text(&step->views[i].shape).text,
                               th_view_is_dense(&step->views[i]) ? "" : "'");
    return pool_copy_text(pool, text.text);
}

static ThStatus wait_for_device(const Executor *executor, ThError *error) {
    char byte;
    return executor->device->backend->stream
               ? device_download(executor->device, &byte, TH_U8, executor->arena, TH_U8, 1, error)
               : TH_OK;
}

ThStatus profile_note_launch(Profile *profile, const Executor *executor, const Step *step,
                             double began, ThError *error) {
    if (!step->transfer) /* one that has only begun is meant to overlap what follows */
        TH_TRY(wait_for_device(executor, error));
    Tally call = {.seconds = clock_seconds() - began};
    double arithmetic = call_operations(&step->call) / profile->peaks.operations;
    double memory = call_bytes(&step->call) / profile->peaks.bytes;
    *(arithmetic > memory ? &call.arithmetic_floor : &call.memory_floor) = fmax(arithmetic, memory);
    char module[256];
    drop_numbers(step->module[0] ? step->module : "(no module)", module, sizeof module);
    bool has_memory = add_to(&profile->ops, &profile->pool, step->name, call) &&
                      add_to(&profile->modules, &profile->pool, module, call);
    if (has_memory && profile->steps < TRACED_STEPS) {
        TraceEvent event = {step->name, pool_copy_text(&profile->pool, step->module),
                            shapes_of(&profile->pool, step), began, call.seconds};
        has_memory = event.module && event.shapes && LIST_PUSH(profile->trace, event);
    }
    profile->last_launched = clock_seconds();
    profile->own_seconds += profile->last_launched - began - call.seconds;
    return has_memory ? TH_OK : th_out_of_memory(error);
}

/* Graphs that are recorded together count once, with the first that runs. */
void profile_note_plan(Profile *profile, double recording_began, double planning_began) {
    profile->recording_seconds += planning_began - fmax(recording_began, profile->last_launched);
    profile->planning_seconds += clock_seconds() - planning_began;
}

ThStatus profile_note_step(Profile *profile, double began, ThError *error) {
    TraceEvent event = {"step", "", "", began, clock_seconds() - began};
    profile->seconds += event.seconds;
    return profile->steps++ >= TRACED_STEPS || LIST_PUSH(profile->trace, event)
               ? TH_OK
               : th_out_of_memory(error);
}
