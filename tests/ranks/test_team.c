/* A team of real processes, started as by --ranks: its collectives, and each way it can end. */
#include <sched.h>
#include <signal.h>

#include "jobs.h"

static Outcome drill(void **state, const char *arguments) {
    return process_wait(program_start("%s " DRILL " %s", through(*state), arguments));
}

static void collectives_give_every_rank_the_same_bits(void **state) {
    assert_quiet_success(drill(state, "collectives ranks=2"));
    assert_quiet_success(drill(state, "collectives ranks=3"));
    assert_quiet_success(drill(state, "collectives ranks=4"));
}

static void a_count_may_exceed_32_bits(void **state) {
    skip_if_sanitized();
    assert_quiet_success(drill(state, "huge ranks=2"));
}

static void ranks_share_the_cores_and_each_has_a_log(void **state) {
    cpu_set_t cores;
    assert_int_equal(sched_getaffinity(0, sizeof cores, &cores), 0);
    Outcome outcome = drill(state, "seats ranks=2");
    assert_one_line(outcome, 0, "an ordinary message");
    for (int rank = 0; rank < 2; rank++) {
        assert_contains(outcome.out, path_format("rank %d/2 local %d/2 threads %d\n", rank, rank,
                                                 (int)th_max_int(CPU_COUNT(&cores) / 2, 1))
                                         .text);
        assert_contains(read_text(path_format("log/rank-%d.log", rank).text),
                        path_format("Z [rank %d/2] an ordinary message\n", rank).text);
    }
    assert_contains(read_text("log/rank-1.log"), path_format("linked by %s", (char *)*state).text);
    assert_false(path_exists("log/rank-1.status"));
}

static void jobs_run_side_by_side(void **state) {
    Process jobs[3];
    for (int i = 0; i < TH_COUNT(jobs); i++)
        jobs[i] = program_start("%s " DRILL " seats ranks=2 folder=0", through(*state));
    for (int i = 0; i < TH_COUNT(jobs); i++)
        assert_one_line(process_wait(jobs[i]), 0, "an ordinary message");
}

static void a_failure_is_printed_once(void **state) {
    assert_one_line(drill(state, "refuse ranks=3 victim=-1"), 2, "trainhost: a bad file");
    assert_one_line(drill(state, "refuse ranks=3 victim=2"), 2, "trainhost: rank 2: a bad file");
    assert_contains(read_text("log/rank-1.log"), "rank 2: a bad file");
    assert_one_line(drill(state, "stray ranks=2"), 1, "out of step");
}

static void a_killed_rank_is_named(void **state) {
    Outcome outcome = drill(state, "die ranks=3 victim=2");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "rank 2 is gone");
    assert_ranks_are_gone(".", 3);
}

static void assert_late(Outcome outcome, int rank) {
    assert_one_line(outcome, 1, path_format("trainhost: rank %d is late", rank).text);
    assert_contains(outcome.err, "last seen at step 3, reading): rank");
}

static void a_stopped_rank_is_named_and_ended(void **state) {
    assert_late(drill(state, "stop ranks=4 victim=0 timeout=3"), 0);
    assert_ranks_are_gone(".", 4);
}

static void a_hanging_rank_is_named_without_a_folder(void **state) {
    assert_late(drill(state, "hang ranks=2 timeout=3 folder=0"), 1);
}

static void ranks_die_with_their_launcher(void **state) {
    Process job = program_start("%s TMPDIR=. " DRILL " stop ranks=2", through(*state));
    pid_t parent = parent_of(rank_process(".", 0));
    assert_true(parent > 0);
    rank_process(".", 1);
    kill(job.id, SIGKILL);
    process_wait(job);
    assert_ranks_are_gone(".", 2);
    /* mpirun outlives its ranks, and meanwhile removes files from this test's folder. */
    assert_process_ends(parent, "the ranks' parent");
}

#define OVER(communicator, test)                                                                   \
    { #test " over " communicator, test, scratch_enter, scratch_leave, communicator }
#define OVER_BOTH(test) OVER("mpi", test), OVER("tcp", test)

int main(void) {
    const struct CMUnitTest tests[] = {
        OVER_BOTH(collectives_give_every_rank_the_same_bits),
        OVER("mpi", a_count_may_exceed_32_bits),
        OVER_BOTH(ranks_share_the_cores_and_each_has_a_log),
        OVER_BOTH(jobs_run_side_by_side),
        OVER_BOTH(a_failure_is_printed_once),
        OVER_BOTH(a_killed_rank_is_named),
        OVER_BOTH(a_stopped_rank_is_named_and_ended),
        OVER("mpi", a_hanging_rank_is_named_without_a_folder),
        OVER_BOTH(ranks_die_with_their_launcher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
