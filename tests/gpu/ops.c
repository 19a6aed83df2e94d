#include "checks.h"

#include "graph/ops/ops.h"
#include "ops/checks.h"

static const struct {
    const char *setting;
    ThOpCode op;
} switches[] = {
    {"cublas=false", TH_OP_MATMUL},
    {"bias_epilogue=false", TH_OP_LINEAR},
    {"multi_tensor=false", TH_OP_ADAMW},
    {"cudnn_attention=false", TH_OP_ATTENTION},
    {"deterministic_attention=false", TH_OP_ATTENTION},
    {"cudnn_convolution=false", TH_OP_CONVOLUTION},
    {"workspace_mib=0.003", TH_OP_ATTENTION},
};

static const char *op_name(ThOpCode code) {
    return builtin_op(code) ? builtin_op(code)->op.name : "composite";
}

static bool is_first_of_its_op(int64_t index) {
    for (int64_t i = 0; i < index; i++)
        if (!strcmp(op_name(case_at(i)->op), op_name(case_at(index)->op)))
            return false;
    return true;
}

bool op_names(int64_t index, Path *name) {
    for (int64_t i = 0; index >= 0 && case_at(i); i++)
        if (is_first_of_its_op(i) && index-- == 0)
            *name = path_format("%s", op_name(case_at(i)->op));
    return index < 0;
}

bool fallback_names(int64_t index, Path *name) {
    if (index < TH_COUNT(switches))
        *name = path_format("%s", switches[index].setting);
    return index < TH_COUNT(switches);
}

static void check_cases(const char *backend, const char *setting, const char *op) {
    static Rigs rigs = {.count = 2};
    EXPECT_OK(rig_open(&rigs.reference, "reference", NULL, 1, &error));
    for (int i = 0; i < rigs.count; i++)
        EXPECT_OK(rig_open(&rigs.tested[i], backend, setting, 1, &error));
    int failures = 0;
    for (int64_t i = 0; case_at(i); i++) {
        const Case *test = case_at(i);
        ThError error;
        if (strcmp(op_name(test->op), op) != 0)
            continue;
        print_message("%s\n", test->name); /* so that the log shows which one crashed */
        if (check_against_reference(test, &rigs, &error) != TH_OK ||
            check_narrow_types(test, &rigs, &error) != TH_OK) {
            print_error("%s: %s\n", test->name, error.message);
            failures++;
        }
    }
    for (int i = 0; i < rigs.count; i++)
        rig_close(&rigs.tested[i]);
    rig_close(&rigs.reference);
    assert_int_equal(failures, 0);
}

void check_op(const char *backend, const char *name) {
    check_cases(backend, NULL, name);
}

void check_fallback(const char *backend, const char *name) {
    for (int64_t i = 0; i < TH_COUNT(switches); i++)
        if (!strcmp(switches[i].setting, name))
            check_cases(backend, path_format("backend.%s", name).text, op_name(switches[i].op));
}
