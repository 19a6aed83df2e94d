/* Training on several ranks through the command line, and what may befall it. Whatever does, the
 * same command must go on to the very weights of an unbroken run. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "jobs.h"
#include "support/runs.h"

#define RUN                                                                                        \
    MLP " --threads 1 --set train.batch_size=4 --set checkpoint.every=5 --set checkpoint.keep=2 "  \
        "--set parallel.strategy=zero3 --set 'loggers=[{\"plugin\": \"csv\"}]'"
#define ENDLESS RUN " --output run --set train.steps=1000000"

static int64_t steps_logged(void) {
    return line_count(read_text("run/metrics.csv")) - 1;
}

/* Enough for a checkpoint to be begun and ended. */
static void wait_for_steps(void) {
    wait_for_lines("run/metrics.csv", path_exists("run/metrics.csv") ? steps_logged() + 17 : 17);
}

static Process start_job(const char *communicator, int ranks, const char *arguments) {
    Process job = program_start("%s " TEST_HOST " " ENDLESS " --ranks %d %s", through(communicator),
                                ranks, arguments);
    wait_for_steps();
    return job;
}

static void assert_restart_continues(int ranks) {
    assert_ranks_are_gone("run", ranks);
    Path rest =
        path_format(RUN " --ranks %d --set train.steps=%lld", ranks, (long long)steps_logged() + 8);
    assert_contains(trainhost_ok("%s --output run", rest.text).err, "resuming from");
    trainhost_ok("%s --output unbroken --overwrite --set checkpoint.every=0", rest.text);
    assert_same_run("run", "unbroken");
}

static void assert_ends(Outcome outcome, int status, const char *part) {
    const char *verdict = strstr(outcome.err, "trainhost: ");
    assert_one_line((Outcome){outcome.status, .err = verdict ? verdict : outcome.err}, status,
                    part);
}

static void assert_clean_stop(Outcome outcome, int signal) {
    long long step = steps_logged();
    assert_ends(outcome, 128 + signal, path_format("stopped and saved at step %lld;", step).text);
    assert_true(path_exists(path_format("run/checkpoint-%lld/manifest.json", step).text));
}

/* ---- Signals ---- */

static void a_signal_to_the_launcher_saves(void **state) {
    const int signals[] = {SIGTERM, SIGINT, SIGUSR1};
    for (int i = 0; i < TH_COUNT(signals); i++) {
        Process job = start_job("mpi", 2, "");
        kill(job.id, signals[i]);
        assert_clean_stop(process_wait(job), signals[i]);
    }
    assert_restart_continues(2);
}

static void a_signal_to_one_rank_stops_all_at_one_step(void **state) {
    Process job = start_job("tcp", 3, "");
    kill(rank_process("run", 2), SIGTERM);
    assert_clean_stop(process_wait(job), SIGTERM);
    assert_restart_continues(3);
}

/* As Slurm and systemd send it. */
static void a_signal_to_every_process_saves(void **state) {
    Process job = start_job("mpi", 2, "");
    pid_t processes[] = {parent_of(rank_process("run", 0)), job.id, rank_process("run", 0),
                         rank_process("run", 1)};
    assert_int_equal(parent_of(processes[0]), job.id);
    for (int i = 0; i < TH_COUNT(processes); i++)
        kill(processes[i], SIGTERM);
    assert_clean_stop(process_wait(job), SIGTERM);
}

static void a_suspended_job_is_not_late(void **state) {
    Process job = start_job("tcp", 2, "--set parallel.timeout=3");
    kill(job.id, SIGTSTP);
    sleep(1);
    int64_t steps = steps_logged();
    sleep(3);
    assert_int_equal(steps_logged(), steps);
    kill(job.id, SIGCONT);
    wait_for_steps();
    kill(job.id, SIGTERM);
    assert_clean_stop(process_wait(job), SIGTERM);
}

static void a_bare_mpirun_passes_the_warning_on(void **state) {
    Process job = program_start(
        "%s OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpirun -n 2 --oversubscribe "
        "--bind-to none --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo "
        "--mca plm_rsh_agent false " TEST_HOST " " ENDLESS,
        through("mpi"));
    wait_for_steps();
    kill(job.id, SIGUSR1);
    Outcome outcome = process_wait(job);
    assert_int_equal(outcome.status, 128 + SIGUSR1);
    assert_contains(outcome.err, "stopped and saved");
    assert_restart_continues(2);
}

/* ---- Failures ---- */

static void a_killed_rank_ends_the_job(void **state) {
    Process job = start_job("mpi", 3, "");
    kill(rank_process("run", 1), SIGKILL);
    assert_ends(process_wait(job), 1, "rank 1 is gone");
    assert_restart_continues(3);
}

static void a_stopped_rank_ends_the_job(void **state) {
    Process job = start_job("mpi", 2, "--set parallel.timeout=3");
    pid_t stopped = rank_process("run", 0);
    kill(stopped, SIGSTOP);
    kill(job.id, SIGSTOP); /* so that the launcher learns of the report and of the end at once */
    for (int waited = 0; waited < 6000 && parent_of(stopped); waited++)
        usleep(10000);
    kill(job.id, SIGCONT);
    Outcome outcome = process_wait(job);
    assert_ends(outcome, 1, "rank 0 is late");
    assert_contains(outcome.err, "last seen at step ");
    assert_contains(read_text("run/log/rank-1.log"), "[rank 1/2] trainhost: rank 0 is late");
    assert_restart_continues(2);
}

static void a_nan_on_one_rank_ends_the_job(void **state) {
    write_text("run.json", LINE_CONFIG);
    const char *run = "--config run.json --ranks 2 --set model.root=1 --set optimizer.lr=0.01 "
                      "--set checkpoint.every=1 --set dataset.values=";
    assert_ends(trainhost("%s[1,2,3,4,5,-6,7,8]", run), 1, "step 3: the loss on rank 1 is nan");
    assert_ranks_are_gone("run", 2);
    assert_contains(trainhost_ok("%s[1,2,3,4,5,6,7,8]", run).err, "checkpoint-2");
    trainhost_ok("%s[1,2,3,4,5,6,7,8] --output unbroken", run);
    assert_true(files_equal("run/model.safetensors", "unbroken/model.safetensors"));
}

static void limit_file_size(pid_t process, rlim_t bytes) {
    assert_int_equal(prlimit(process, RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}, NULL),
                     0);
}

static void training_goes_on_when_one_rank_cannot_write(void **state) {
    Process job = start_job("tcp", 2, "");
    limit_file_size(rank_process("run", 1), 1000);
    wait_for_steps();
    int64_t steps = steps_logged();
    wait_for_steps();
    kill(job.id, SIGTERM);
    Outcome outcome = process_wait(job);
    assert_ends(outcome, 1, "rank 1: ");
    assert_contains(outcome.err, "the older checkpoints are kept, and training goes on");
    trainhost_ok("weights list run"); /* an older checkpoint is still whole */
    for (int64_t step = steps; step <= steps_logged(); step++)
        assert_false(path_exists(path_format("run/checkpoint-%lld", (long long)step).text));
    assert_restart_continues(2);
}

static void bad_input_is_refused_once(void **state) {
    require_plugin("mpi"); /* without it, --ranks has a line of its own to say */
    trainhost_refuses("model.widht", RUN " --ranks 3 --set model.widht=1");
    trainhost_refuses("parallel.timeout", RUN " --ranks 3 --set parallel.timeout=-1");
    trainhost_refuses("--ranks takes", RUN " --ranks 0");
    const char *const mistakes[] = {"--outptu run", "--config absent.json", "--ranks 3"};
    for (int i = 0; i < TH_COUNT(mistakes); i++) {
        int port = free_port();
        Path command = path_format(TEST_HOST " " RUN " %s", mistakes[i]);
        Process first = rank_start(0, 2, port, command.text);
        Outcome second = process_wait(rank_start(1, 2, port, command.text));
        assert_one_line(process_wait(first), 2, "trainhost: ");
        assert_int_equal(second.status, 2);
        assert_string_equal(second.err, "");
    }
}

static void any_rank_warns_of_its_own_bad_samples(void **state) {
    write_text("run.json", LINE_CONFIG);
    assert_contains(
        trainhost_ok(
            "--config run.json --ranks 2 --set dataset.bad=[3] --set train.max_bad_share=1")
            .err,
        "warning: rank 1: ");
}

static void a_single_rank_has_a_log_too(void **state) {
    train_line("");
    assert_contains(read_text("run/log/rank-0.log"), "Z [rank 0/1] training line");
}

/* ---- Two machines ---- */

static void two_machines_train_until_the_cable_is_cut(void **state) {
    Machine machines[] = {machine_new(), machine_new()};
    machines_connect(machines);
    Process ranks[2];
    for (int rank = 0; rank < 2; rank++)
        ranks[rank] =
            program_start("%s env RANK=%d WORLD_SIZE=2 LOCAL_RANK=0 MASTER_ADDR=10.0.0.1 " TEST_HOST
                          " " ENDLESS " --set parallel.timeout=3",
                          machines[rank].enter, rank);
    wait_for_steps();
    assert_quiet_success(
        process_wait(program_start("%s ip link set cable down", machines[1].enter)));
    for (int rank = 0; rank < 2; rank++)
        assert_ends(process_wait(ranks[rank]), 1, "a link hangs");
    assert_restart_continues(2);
}

static void ranks_that_differ_are_refused(void **state) {
    const char *const cases[][2] = {{"dataset.values=[1,2,3]", "its number of samples"},
                                    {"optimizer.lr=0.2", "its section \"optimizer\""}};
    write_text("run.json", LINE_CONFIG);
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        int port = free_port();
        Process first = rank_start(0, 2, port, TEST_HOST " --config run.json");
        Outcome second = process_wait(rank_start(
            1, 2, port, path_format(TEST_HOST " --config run.json --set %s", cases[i][0]).text));
        assert_one_line(process_wait(first), 2, cases[i][1]);
        assert_int_equal(second.status, 2);
        assert_false(path_exists("run"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_signal_to_the_launcher_saves),
        SCRATCH_TEST(a_signal_to_one_rank_stops_all_at_one_step),
        SCRATCH_TEST(a_signal_to_every_process_saves),
        SCRATCH_TEST(a_suspended_job_is_not_late),
        SCRATCH_TEST(a_bare_mpirun_passes_the_warning_on),
        SCRATCH_TEST(a_killed_rank_ends_the_job),
        SCRATCH_TEST(a_stopped_rank_ends_the_job),
        SCRATCH_TEST(a_nan_on_one_rank_ends_the_job),
        SCRATCH_TEST(training_goes_on_when_one_rank_cannot_write),
        SCRATCH_TEST(bad_input_is_refused_once),
        SCRATCH_TEST(ranks_that_differ_are_refused),
        SCRATCH_TEST(any_rank_warns_of_its_own_bad_samples),
        SCRATCH_TEST(a_single_rank_has_a_log_too),
        SCRATCH_TEST(two_machines_train_until_the_cable_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
