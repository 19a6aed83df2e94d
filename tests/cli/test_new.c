/* `trainhost new` and `check-plugin`: each template as it is made, and with a fault planted. */
#include <signal.h>

#include "support/runs.h"

#define TEMPLATES TEST_SOURCE_DIR "/sdk/templates"

/* A back end's template is the `reference` plugin, so only `new` can make it. */
static void each_template_passes_its_check(void **state) {
    static const char *const kinds[] = {"model",    "dataset", "optimizer",    "scheduler",
                                        "averager", "logger",  "communicator", "media"};
    for (int64_t i = 0; i < TH_COUNT(kinds); i++) {
        Outcome outcome =
            trainhost_ok("check-plugin " TEST_BUILD_DIR "/tests/templates/%s/starter.so "
                         "--config " TEMPLATES "/%s/run.json",
                         kinds[i], kinds[i]);
        assert_contains(outcome.out, " 0 failed");
    }
}

static void shipped_plugins_pass_it_too(void **state) {
    static const char *const names[] = {"shapes", "adamw", "sgd", "scaled_adam",  "constant",
                                        "cosine", "eden",  "ema", "running_mean", "console",
                                        "csv",    "jsonl", "cpu", "tensorboard",  "tcp"};
    for (int64_t i = 0; i < TH_COUNT(names); i++)
        trainhost_ok("check-plugin %s", names[i]);
    trainhost_ok("check-plugin dit " TINY_DIT);
    trainhost_ok("check-plugin videomae " TINY_VIDEOMAE);
}

static void the_printed_steps_lead_to_a_model_that_learns(void **state) {
    skip_if_sanitized();
    Outcome made = trainhost_ok("new model my-net");
    assert_contains(shell(made.out), "9 passed, 0 failed");
    const char *metrics = "my-net/runs/my-net/metrics.csv";
    assert_true(csv_value(metrics, "loss", 300) < csv_value(metrics, "loss", 1) / 4);
}

static void bad_kinds_and_names_are_refused(void **state) {
    write_text("taken/mine.txt", "kept");
    trainhost_refuses("did you mean \"optimizer\"", "new optimiser mine");
    trainhost_refuses("needs a kind and a name", "new model");
    trainhost_refuses("cannot name a plugin", "new model '1 a'");
    trainhost_refuses("is a path", "new model ../up");
    trainhost_refuses("exists already", "new model taken");
    trainhost_refuses("needs one plugin", "check-plugin");
    trainhost_refuses("cannot be loaded", "check-plugin taken/mine.txt");
}

/* Makes p.so from a template in which `right` has become `wrong`. */
static void plant(const char *kind, const char *right, const char *wrong) {
    skip_if_sanitized();
    shell("rm -rf p");
    trainhost_ok("new %s p", kind);
    const char *source = read_text("p/p.c"), *at = strstr(source, right);
    if (!at)
        fail_because("the %s template has no \"%s\"", kind, right);
    write_text("p/p.c", pool_format(scratch_pool(), "%.*s%s%s", (int)(at - source), source, wrong,
                                    at + strlen(right)));
    shell("cc -w -g -shared -fPIC -I '" TEST_SOURCE_DIR "/sdk/include' p/p.c -lm -o p.so");
}

static void a_back_end_passes_as_it_is_made(void **state) {
    plant("backend", "", "");
    assert_contains(trainhost_ok("check-plugin p.so --config p/run.json").out,
                    "0 failed, 0 skipped");
}

#define DROPPED "return th_add(x, th_dropout(s, h, model->dropout));"
#define OWN_OP(factor)                                                                             \
    "static void triple(const ThNode *n, ThTensor *y) { y[0] = th_scale(n->inputs[0], 3); }\n"     \
    "static void back(const ThNode *n, const ThTensor *dy, ThTensor *dx) {\n"                      \
    "    dx[0] = th_scale(dy[0], " factor "); }\n"                                                 \
    "static const ThOp op = {sizeof op, \"triple\", .define = triple, .gradient = back};\n"        \
    "#define th_add(a, b) th_custom(&op, (ThTensor[]){th_binary(TH_OP_ADD, a, b)}, 1)\n"

static void each_fault_is_found_with_its_cure(void **state) {
    static const struct {
        const char *kind, *right, *wrong, *rule, *cure;
    } faults[] = {
        {"model", "int64_t width, depth,", "int width, depth; int64_t", "options", "use int64_t"},
        {"model", "width, 64,", "width, 0,", "options", "change the default or the range"},
        {"model", "\"[0, 1)\"", "\"0 to 1\"", "options", "is not an interval"},
        {"model", DROPPED, "return th_sqrt(h);", "finite values", "blocks.1.norm"},
        {"model", DROPPED, "return th_scale(h, rand() / 3e9);", "the same result twice",
         "th_uniform"},
        {"model", "typedef struct Model", OWN_OP("2") "typedef struct Model", "its own ops",
         "mend of_inputs[0]"},
        {"dataset", "th_random_normal(request->key, 0)", "rand()", "the same result twice",
         "request->key"},
        {"dataset", "(double)ring + 1", "1 / (double)ring", "finite values", "point"},
        {"dataset", "double radius = (double)ring + 1;", "static double radius; radius = ring + 1;",
         "many threads", "on the stack"},
        {"optimizer", "th_sub(decayed", "th_add(decayed", "training", "check the sign"},
        {"optimizer", "th_scale(direction, p->lr)",
         "th_scale(direction, p->lr * (1 + (((Optimizer *)optimizer)->weight_decay += 0.01)))",
         "save and load", "th_state"},
        {"scheduler", "done < warmup", "false", "finite values", "negative"},
        {"scheduler", "if (done < warmup)", "rates->lr += rand();\nif (done < warmup)",
         "the same result twice", "`progress`"},
        {"averager", "1 / (double)count", "0 / (double)(count - 1)", "training", "the average of"},
        {"logger", "\"w\"", "\"a\"", "save and load", "valid_steps"},
        {"backend", "case TH_OP_MATMUL: matmul(call);",
         "case TH_OP_MATMUL: matmul(call); put(call->outputs, 3, 0);", "ops", "TH_OP_MATMUL"},
        {"media", "fputs(\"GIF89a\"", "fputs(\"JIF89a\"", "formats", "there is no gif"},
        {"communicator", "message->moved += moved",
         "if (moved > 4000) rest[7] ^= 1;\nmessage->moved += moved", "messages", "`moved`"},
    };
    for (int64_t i = 0; i < TH_COUNT(faults); i++) {
        plant(faults[i].kind, faults[i].right, faults[i].wrong);
        Outcome outcome = trainhost("check-plugin p.so --config p/run.json");
        const char *line = strstr(outcome.out, path_format("FAILED  %s: ", faults[i].rule).text);
        if (outcome.status != 1 || !line || !strstr(line, faults[i].cure))
            fail_because("with %s:\n%s%s", faults[i].wrong, outcome.out, outcome.err);
    }
    plant("model", DROPPED, "return th_add(x, th_sqrt(th_sub(h, th_stop_gradient(h))));");
    assert_contains(trainhost("check-plugin p.so").out,
                    "FAILED  finite values: the tensor \"grad.");
    plant("model", DROPPED, "return x;"); /* parameters that the loss does not depend on */
    trainhost_ok("check-plugin p.so --set device=reference --set model.width=8");
    plant("model", "typedef struct Model", OWN_OP("3") "typedef struct Model");
    assert_contains(trainhost_ok("check-plugin p.so").out, "ok      its own ops");
}

static void a_crash_names_the_plugin_last(void **state) {
    static const struct {
        const char *kind, *right, *wrong, *arguments;
        int signal;
    } crashes[] = {
        {"model", DROPPED, "return *(ThTensor *)8;", "", SIGSEGV},
        {"model", "(void)self;", "inputs(self, list);", "", SIGSEGV},
        {"model", DROPPED, "return *(ThTensor *)8;", "--ranks 2", SIGSEGV},
        {"dataset", "int64_t ring =", "if (request->index == 77) abort();\nint64_t ring =", "",
         SIGABRT},
        {"logger", "double value =", "((void (*)(void))0)();\ndouble value =", "", SIGSEGV},
    };
    for (int64_t i = 0; i < TH_COUNT(crashes); i++) {
        plant(crashes[i].kind, crashes[i].right, crashes[i].wrong);
        Outcome outcome = trainhost("--plugin p.so --config p/run.json %s", crashes[i].arguments);
        const char *words =
            strstr(outcome.err, path_format("the %s plugin \"p\"", crashes[i].kind).text);
        if (outcome.status != 128 + crashes[i].signal || !words || line_count(words) != 1)
            fail_because("with %s, the status is %d:\n%s", crashes[i].wrong, outcome.status,
                         outcome.err);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_template_passes_its_check),
        SCRATCH_TEST(shipped_plugins_pass_it_too),
        SCRATCH_TEST(the_printed_steps_lead_to_a_model_that_learns),
        SCRATCH_TEST(bad_kinds_and_names_are_refused),
        SCRATCH_TEST(a_back_end_passes_as_it_is_made),
        SCRATCH_TEST(each_fault_is_found_with_its_cure),
        SCRATCH_TEST(a_crash_names_the_plugin_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
