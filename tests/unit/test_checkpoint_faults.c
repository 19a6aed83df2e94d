/* Fails each allocation and each file call of a save and of a load in turn. Every time there must
 * be a message and a checkpoint that loads. Leaks show under the address sanitizer. */
#include <dlfcn.h>
#include <stdlib.h>

#include "support/faults.h"
#include "support/runs.h"
#include "train/origin.h"
#include "train/trainer.h"

static Host host;
static Trainer trainer;

/* Jansson's allocations count too. Its parser does not check all of its own, so a parse fails as a
 * whole instead: these two stand in front of the library's functions. */
static _Thread_local bool is_parsing;

static void *json_allocate(size_t bytes) {
    return is_parsing ? malloc(bytes) : memory_allocate(1, bytes);
}

json_t *json_loadb(const char *buffer, size_t buflen, size_t flags, json_error_t *error) {
    json_t *(*parse)(const char *, size_t, size_t, json_error_t *);
    *(void **)&parse = dlsym(RTLD_NEXT, "json_loadb");
    is_parsing = true;
    json_t *value = fault_due(FAULT_MEMORY) ? NULL : parse(buffer, buflen, flags, error);
    is_parsing = false;
    return value;
}

json_t *json_loads(const char *input, size_t flags, json_error_t *error) {
    return json_loadb(input, strlen(input), flags, error);
}

#define FULL_RUN                                                                                   \
    BOTH_AVERAGES " --set optimizer.plugin=adamw --set model.buffers=1 --set checkpoint.keep=1"

/* On the run that was last trained. */
static void open_trainer(bool in_background) {
    setenv("TRAINHOST_PLUGIN_PATH", TEST_PLUGIN_DIR ":" TEST_OWN_PLUGIN_DIR, 1);
    EXPECT_OK(host_open(&host, "run/config.json", &error));
    EXPECT_OK(host_read_settings(&host, &error));
    static Team team;
    team = TEAM_OF_ONE;
    EXPECT_OK(trainer_open(&trainer, &host, &team, true, &error));
    EXPECT_OK(model_allocate(&trainer.model, true, &error));
    EXPECT_OK(trainer_allocate(&trainer, 0, in_background ? 4096 : 0, &error));
}

static void close_trainer(void) {
    trainer_close(&trainer);
    host_close(&host);
}

static ThStatus load_newest(int64_t *passed_over, ThError *error) {
    Origin origin;
    ThStatus status = origin_choose(&origin, host.services.output, NULL, false, error);
    if (status == TH_OK)
        status = state_load_weights(&trainer, &origin.checkpoint, error);
    if (status == TH_OK)
        status = state_load_rest(&trainer, &origin.checkpoint, error);
    *passed_over = origin.damaged.count;
    origin_free(&origin);
    return status;
}

static Variable *bias(void) {
    return store_find(&trainer.model.store, "layer.bias");
}

/* Each step's checkpoint is marked with its number. */
static void go_to_step(int64_t step) {
    trainer.progress.steps_done = trainer.position.micro_batch = step;
    EXPECT_OK(
        variable_write(&trainer.model.device, bias(), TH_F64, &(double){(double)step}, &error));
}

static void assert_is_at(int64_t step, int64_t micro_batch, double expected_bias) {
    double actual_bias;
    EXPECT_OK(variable_read(&trainer.model.device, bias(), TH_F64, &actual_bias, &error));
    assert_int_equal(trainer.progress.steps_done, step);
    assert_int_equal(trainer.position.micro_batch, micro_batch);
    assert_near(actual_bias, expected_bias, 0);
}

static int64_t open_descriptors(void) {
    FolderListing listing;
    EXPECT_OK(folder_list("/proc/self/fd", &listing, &error));
    int64_t count = listing.names.count;
    folder_listing_free(&listing);
    return count;
}

static void assert_names_the_fault(FaultKind kind, const ThError *error) {
    assert_contains(error->message, kind == FAULT_MEMORY ? "memory" : "Input/output error");
}

static void fail_each_call_of_a_save(FaultKind kind, bool in_background) {
    train_line(FULL_RUN);
    open_trainer(in_background);
    int64_t descriptors = open_descriptors(), saved = 5, failures = 0, passed_over;
    go_to_step(saved);
    EXPECT_OK(save_now(&trainer, &error));
    for (bool has_struck = true; has_struck;) {
        int64_t step = trainer.saved_step + 1;
        ThError failure = {""};
        go_to_step(step);
        fault_arm(kind, step - 5);
        if (in_background)
            save_in_passing(&trainer);
        ThStatus status =
            in_background ? writer_wait(&trainer.writer, &failure) : save_now(&trainer, &failure);
        has_struck = fault_disarm(kind);
        if (status != TH_OK)
            assert_names_the_fault(kind, &failure);
        failures += status != TH_OK;
        /* The very last call comes after the checkpoint has its name. */
        saved = status == TH_OK || is_checkpoint(checkpoint_path("run", step).text) ? step : saved;
        EXPECT_OK(load_newest(&passed_over, &error));
        assert_int_equal(passed_over, 0);
        assert_is_at(saved, saved, (double)saved);
        assert_int_equal(open_descriptors(), descriptors);
    }
    assert_true(failures > 30);
    close_trainer();
}

/* With several ranks, the checkpoint is in parts. */
static void fail_each_call_of_a_load(FaultKind kind, int ranks) {
    train_line(path_format(FULL_RUN " --ranks %d --set parallel.strategy=zero3", ranks).text);
    open_trainer(false);
    double saved_bias = final_value("layer.bias", 0);
    int64_t descriptors = open_descriptors(), failures = 0, passed_over;
    for (int64_t nth = 1, has_struck = true; has_struck; nth++) {
        ThError failure = {""};
        go_to_step(0);
        fault_arm(kind, nth);
        ThStatus status = load_newest(&passed_over, &failure);
        has_struck = fault_disarm(kind);
        if (status != TH_OK)
            assert_names_the_fault(kind, &failure);
        else
            assert_is_at(4, 4L * ranks, saved_bias);
        failures += status != TH_OK;
        assert_int_equal(open_descriptors(), descriptors);
    }
    assert_true(failures > 30);
    assert_is_at(4, 4L * ranks, saved_bias);
    close_trainer();
}

static void a_save_survives_each_failed_allocation(void **state) {
    fail_each_call_of_a_save(FAULT_MEMORY, false);
}

static void a_save_survives_each_failed_file_call(void **state) {
    fail_each_call_of_a_save(FAULT_FILE, false);
    fail_each_call_of_a_save(FAULT_FILE, true);
}

static void a_load_survives_each_failed_allocation(void **state) {
    fail_each_call_of_a_load(FAULT_MEMORY, 1);
    fail_each_call_of_a_load(FAULT_MEMORY, 2);
}

static void a_load_survives_each_failed_file_call(void **state) {
    fail_each_call_of_a_load(FAULT_FILE, 1);
    fail_each_call_of_a_load(FAULT_FILE, 2);
}

int main(void) {
    setenv("TRAINHOST_COMMUNICATOR", "tcp", 1); /* it starts the quickest */
    json_set_alloc_funcs(json_allocate, memory_free);
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_save_survives_each_failed_allocation),
        SCRATCH_TEST(a_save_survives_each_failed_file_call),
        SCRATCH_TEST(a_load_survives_each_failed_allocation),
        SCRATCH_TEST(a_load_survives_each_failed_file_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
