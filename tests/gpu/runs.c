#include "checks.h"

#include <signal.h>

#include "support/models.h"
#include "support/reference.h"

static Path on_device(const char *backend, const char *precision) {
    return path_format("--plugin %s --set device=cuda --set train.precision=%s --threads 2",
                       backend, precision);
}

/* ---- The reference cases, named as in "dit/flux-video" ---- */

bool case_names(int64_t index, Path *name) {
    Path folder;
    if (!reference_case_at(index, &folder))
        return false;
    *name = path_format("%s/%s", path_file_name(path_folder(folder.text).text),
                        path_file_name(folder.text));
    return true;
}

static Path case_folder(const char *name) {
    return path_format("%s/%s", relocated(REFERENCE_CASES).text, name);
}

void check_case_in_fp32(const char *backend, const char *name) {
    check_reference_case(case_folder(name).text, on_device(backend, "fp32").text);
}

void check_case_in_bf16(const char *backend, const char *name) {
    Path folder = case_folder(name);
    double rounding =
        reference_case_error(folder.text, "--set device=reference --set train.precision=bf16");
    double error = reference_case_error(folder.text, on_device(backend, "bf16").text);
    print_message("error %.3g, and %.3g on reference\n", error, rounding);
    assert_true(error > rounding / 10 && error < 2 * rounding);
}

/* ---- Killing ---- */

bool model_names(int64_t index, Path *name) {
    if (model_run_name(index))
        *name = path_format("%s", model_run_name(index));
    return model_run_name(index) != NULL;
}

/* A GPU takes longer to start than to train such a model. So the run has no end and no schedule,
 * and is killed by its progress and not by the clock. */
void check_kill_and_resume(const char *backend, const char *arguments) {
    enum { KILLS = 2, STEPS_TO_LIVE = 5 };
    Path run = path_format("%s %s " BOTH_AVERAGES " --set 'scheduler={\"plugin\": \"constant\"}' "
                           "--set checkpoint.every=2",
                           arguments, on_device(backend, "bf16").text);
    int64_t steps = 0;
    for (int i = 0; i < KILLS; i++) {
        Process process = trainhost_start("%s --output killed --set train.steps=1000000", run.text);
        bool has_trained = has_lines_in_time("killed/metrics.csv", 1 + steps + STEPS_TO_LIVE);
        kill(process.id, SIGKILL);
        Outcome outcome = process_wait(process);
        if (!has_trained || outcome.status != 128 + SIGKILL)
            fail_because("status %d:\n%s", outcome.status, outcome.err);
        steps = line_count(read_text("killed/metrics.csv")) - 1;
    }
    run = path_format("%s --set train.steps=%lld", run.text, (long long)steps + 2);
    assert_contains(trainhost_ok("%s --output killed", run.text).err, "resuming from");
    trainhost_ok("%s --output unbroken", run.text);
    assert_same_run("unbroken", "killed");
}
