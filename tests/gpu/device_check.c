/* device_check                    lists the checks: a kind and a name on each line
 * device_check BACKEND KIND NAME  runs one. The status is 0, 1 if it failed, or 77 if skipped */
#include "checks.h"

#include <stdlib.h>

#include "support/communicator.h"
#include "support/models.h"

enum { SKIPPED = 77 };

static bool communicator_names(int64_t index, Path *name) {
    *name = path_format("one-rank");
    return index == 0;
}

static void check_communicator(const char *backend, const char *name) {
    require_plugin(path_format("%s/nccl.so", path_folder(backend).text).text);
    check_communicator_alone(backend);
}

static const struct Kind {
    const char *word;
    CheckNames *names;
    DeviceCheck *check; /* NULL for the models' runs, which come as tests already */
} kinds[] = {
    {"ops", op_names, check_op},
    {"fallbacks", fallback_names, check_fallback},
    {"fp32", case_names, check_case_in_fp32},
    {"bf16", case_names, check_case_in_bf16},
    {"resume", model_names, NULL},
    {"nccl", communicator_names, check_communicator},
};

static struct {
    const struct Kind *kind;
    const char *backend, *name;
    bool reached_its_end;
} chosen;

static void run_chosen(void **state) {
    chosen.kind->check(chosen.backend, chosen.name);
    chosen.reached_its_end = true;
}

static void run_chosen_model(const char *arguments) {
    check_kill_and_resume(chosen.backend, arguments);
    chosen.reached_its_end = true;
}

static int count_failures(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(run_chosen)};
    if (chosen.kind->check)
        return cmocka_run_group_tests(tests, NULL, NULL);
    setenv("MODELS", chosen.name, 1);
    return test_every_model("resume", run_chosen_model);
}

int main(int count, char **words) {
    Path name;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const struct Kind *kind = kinds; kind < kinds + TH_COUNT(kinds); kind++)
        for (int64_t i = 0; kind->names(i, &name); i++) {
            if (count == 1)
                printf("%s %s\n", kind->word, name.text);
            else if (count == 4 && !strcmp(words[2], kind->word) && !strcmp(words[3], name.text))
                chosen.kind = kind;
        }
    if (count == 1)
        return 0;
    if (!chosen.kind) {
        fputs("usage: device_check [BACKEND KIND NAME]; alone, it lists the checks\n", stderr);
        return 2;
    }
    chosen.backend = words[1];
    chosen.name = words[3];
    return count_failures() ? 1 : chosen.reached_its_end ? 0 : SKIPPED;
}
