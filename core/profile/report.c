#include <stdlib.h>

#include "formats/json.h"
#include "profile/profile.h"

enum { MOST_ROWS = 25 };

static int slowest_first(const void *a, const void *b) {
    double first = ((const Tally *)a)->seconds, second = ((const Tally *)b)->seconds;
    return (first < second) - (first > second);
}

static double step_seconds(const Profile *profile) {
    return profile->seconds - profile->own_seconds;
}

static void print_row(const Profile *profile, const Tally *tally) {
    double per_step = 1e3 / (double)profile->steps;
    printf("%9.2f %5.1f%% %9.2f  %-10s %7.0f  %s\n", tally->seconds * per_step,
           100 * tally->seconds / step_seconds(profile),
           (tally->arithmetic_floor + tally->memory_floor) * per_step,
           tally->arithmetic_floor > tally->memory_floor ? "arithmetic" : "memory",
           (double)tally->calls / (double)profile->steps, tally->name);
}

static Tally sum_from(const Tallies *tallies, int64_t first, const char *name) {
    Tally sum = {name};
    for (const Tally *tally = tallies->list.items + first;
         tally < tallies->list.items + tallies->list.count; tally++)
        sum = (Tally){name, sum.calls + tally->calls, sum.seconds + tally->seconds,
                      sum.arithmetic_floor + tally->arithmetic_floor,
                      sum.memory_floor + tally->memory_floor};
    return sum;
}

static void print_table(const Profile *profile, Tallies *tallies, const char *heading) {
    qsort(tallies->list.items, (size_t)tallies->list.count, sizeof(Tally), slowest_first);
    printf("\n%9s %6s %9s  %-10s %7s  %s\n", "ms a step", "share", "floor", "bound by", "calls",
           heading);
    for (int64_t i = 0; i < th_min_int(tallies->list.count, MOST_ROWS); i++)
        print_row(profile, &tallies->list.items[i]);
    if (tallies->list.count > MOST_ROWS)
        print_row(profile, (Tally[]){sum_from(tallies, MOST_ROWS, "(all others)")});
}

static ThStatus write_trace(const Profile *profile, const char *path, ThError *error) {
    json_t *trace = json_pack("{s:[]}", "traceEvents");
    bool is_whole = trace != NULL;
    for (int64_t i = 0; is_whole && i < profile->trace.count; i++) {
        const TraceEvent *event = &profile->trace.items[i];
        is_whole = !json_array_append_new(json_object_get(trace, "traceEvents"),
                                          json_pack("{s:s, s:s, s:i, s:i, s:f, s:f, s:{s:s, s:s}}",
                                                    "name", event->name, "ph", "X", "pid", 0, "tid",
                                                    0, "ts", 1e6 * event->began, "dur",
                                                    1e6 * event->seconds, "args", "module",
                                                    event->module, "inputs", event->shapes));
    }
    ThStatus status = is_whole ? json_write_file(path, trace, error) : th_out_of_memory(error);
    json_decref(trace);
    return status;
}

ThStatus profile_report(Profile *profile, const char *trace_path, ThError *error) {
    double whole = step_seconds(profile), per_step = 1e3 / (double)profile->steps;
    Tally all = sum_from(&profile->ops, 0, "");
    printf("%lld steps of %.2f ms, with a floor of %.2f ms at the measured peaks of %.3g GFLOP/s "
           "and %.3g GB/s\n",
           (long long)profile->steps, whole * per_step,
           (all.arithmetic_floor + all.memory_floor) * per_step, profile->peaks.operations / 1e9,
           profile->peaks.bytes / 1e9);
    double recording = profile->recording_seconds, planning = profile->planning_seconds;
    printf(
        "launches %.1f%%, recording %.1f%%, planning %.1f%%, and %.1f%% for data, logs and saves\n",
        100 * all.seconds / whole, 100 * recording / whole, 100 * planning / whole,
        100 * (whole - all.seconds - recording - planning) / whole);
    print_table(profile, &profile->ops, "op");
    print_table(profile, &profile->modules, "module");
    TH_TRY(write_trace(profile, trace_path, error));
    printf("\n%s\n", trace_path);
    return TH_OK;
}
