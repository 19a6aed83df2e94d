/* The nccl communicator between processes with emulated GPUs, and the stand-in that it runs on. */
#include <nccl.h>

#include "jobs.h"
#include "support/communicator.h"
#include "support/layouts.h"

#define ON_GPUS "EMULATED_CUDA_GPUS=4 TRAINHOST_PLUGIN_PATH=" TEST_EMULATED_DIR
#define DRILL_ON_GPUS(name) ON_GPUS " " DRILL " " name " device=cuda"

static Outcome launch(const char *command) {
    return process_wait(program_start("%s %s", through("tcp"), command));
}

/* A rule that is broken as the process ends cannot change its status. */
static void assert_success(Outcome outcome) {
    if (outcome.status != 0 || strstr(outcome.err, "emulated CUDA:"))
        fail_because("status %d:\n%s", outcome.status, outcome.err);
}

static void collectives_give_what_those_of_the_host_do(void **state) {
    assert_quiet_success(launch(DRILL_ON_GPUS("collectives ranks=4")));
    assert_quiet_success(
        process_wait(program_start("%s " DRILL_ON_GPUS("collectives ranks=3"), through("mpi"))));
}

/* A rank whose arena must grow waits for its GPU, and so for the others' collectives. */
static void ranks_whose_graphs_differ_train_in_16_bits(void **state) {
    const char *run =
        ON_GPUS ":" TEST_OWN_PLUGIN_DIR " " TEST_HOST
                " --config maze.json --set device=cuda --set backend.staging_mib=1 "
                "--set train.precision=bf16 --set train.recompute=all "
                "--set seed=3 --set train.steps=4 --set parallel.bucket_mb=0 --threads 1 --output";
    write_text("maze.json", MAZE_CONFIG);
    assert_success(launch(path_format("%s start --set train.steps=0", run).text));
    assert_success(launch(path_format("%s one --set train.accumulate=4", run).text));
    assert_success(launch(path_format("%s run --set train.accumulate=2 --ranks 2 --set "
                                      "parallel.strategy=zero3 --set parallel.timeout=60",
                                      run)
                              .text));
    assert_like_run("run", "one", "start", 1e-2);
}

static void every_strategy_trains_as_one_gpu_does(void **state) {
    const char *run = ON_GPUS
        " " TEST_HOST " " TINY_DIT
        " --set device=cuda --set backend.staging_mib=1 --set train.batch_size=1 "
        "--set train.steps=2 --set optimizer.eps=1e-5 --set dataset.frames=1 --overwrite --output";
    const struct {
        int ranks;
        const char *strategy;
    } layouts[] = {{2, "ddp"}, {2, "zero2"}, {3, "zero3"}, {4, "hybrid"}};
    assert_success(launch(path_format("%s start --set train.steps=0", run).text));
    assert_success(launch(path_format("%s one %s", run, on_ranks(1, "").text).text));
    for (int i = 0; i < TH_COUNT(layouts); i++) {
        Path layout = on_ranks(layouts[i].ranks, layouts[i].strategy);
        assert_success(launch(path_format("%s run %s", run, layout.text).text));
        assert_like_run("run", "one", "start", 1e-3);
    }
}

static void each_rank_needs_a_gpu_of_its_own(void **state) {
    const char *one_gpu = "TRAINHOST_PLUGIN_PATH=" TEST_EMULATED_DIR " " DRILL " seats device=cuda";
    assert_one_line(launch(path_format("%s ranks=2", one_gpu).text), 2, "needs a GPU of its own");

    int port = free_port();
    Process ranks[2];
    for (int rank = 0; rank < 2; rank++)
        ranks[rank] = rank_start(rank, 2, port,
                                 path_format("CUDA_VISIBLE_DEVICES=%d %s", rank, one_gpu).text);
    assert_one_line(process_wait(ranks[0]), 0, "an ordinary message");
    assert_quiet_success(process_wait(ranks[1]));
}

static void a_failure_aborts_the_collectives_of_the_others(void **state) {
    assert_one_line(launch(DRILL_ON_GPUS("refuse ranks=3")), 2, "rank 1: a bad file");
    assert_one_line(launch("EMULATED_NCCL_FAILS_AT=2 " DRILL_ON_GPUS("refuse ranks=2 victim=9")), 1,
                    "network error");
}

static void a_late_rank_is_named(void **state) {
    assert_one_line(launch(DRILL_ON_GPUS("stop ranks=2 timeout=3")), 1, "rank 1 is late");
    assert_ranks_are_gone(".", 2);
}

/* Rank 0 is in a download that waits for the collective, and so in no call of its team. */
static void a_wait_inside_the_back_end_is_bounded_too(void **state) {
    assert_one_line(launch(DRILL_ON_GPUS("hang ranks=3 timeout=3 settle=0")), 1, "rank 1 is late");
}

static void the_stand_in_tells_ranks_that_differ(void **state) {
    Outcome outcome = launch(DRILL_ON_GPUS("miscount ranks=2"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "differ on collective 2");
}

static void the_stand_in_refuses_what_nccl_forbids(void **state) {
    ncclUniqueId id = {{0}};
    ncclComm_t comm, other;
    cudaStream_t stream = NULL, second = NULL;
    float *memory, on_host[4];
    assert_int_equal(ncclCommInitRank(&comm, 1, id, 0), ncclSystemError);
    assert_int_equal(ncclGetUniqueId(&id), ncclSuccess);
    assert_int_equal(ncclCommInitRank(&comm, 1, id, 0), ncclSuccess);
    assert_int_equal(ncclCommInitRank(&other, 1, id, 0), ncclInvalidArgument);
    assert_false(cudaMalloc((void **)&memory, 4 * sizeof(float)) ||
                 cudaStreamCreateWithFlags(&stream, 0) || cudaStreamCreateWithFlags(&second, 0));

    assert_int_equal(ncclAllGather(on_host, memory, 4, ncclFloat, comm, stream),
                     ncclInvalidArgument);
    assert_int_equal(ncclAllGather(memory, memory, 5, ncclFloat, comm, stream),
                     ncclInvalidArgument);
    assert_int_equal(ncclAllGather(memory + 1, memory, 2, ncclFloat, comm, stream),
                     ncclInvalidArgument);
    assert_int_equal(ncclAllGather(memory, memory, 4, ncclFloat, comm, NULL), ncclInvalidArgument);
    assert_int_equal(ncclAllGather(memory, memory, 4, ncclFloat, comm, stream), ncclSuccess);
    assert_int_equal(ncclAllGather(memory, memory, 4, ncclFloat, comm, second), ncclInvalidUsage);
    assert_int_equal(ncclCommSplit(comm, 0, 0, &other, NULL), ncclInvalidUsage);

    assert_false(cudaStreamDestroy(stream) || ncclCommDestroy(comm));
    assert_int_equal(ncclAllGather(memory, memory, 4, ncclFloat, comm, second),
                     ncclInvalidArgument);
    assert_false(cudaStreamDestroy(second) || cudaFree(memory));
}

static void one_rank_gets_back_what_it_sends(void **state) {
    check_communicator_alone(EMULATED_CUDA);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(collectives_give_what_those_of_the_host_do),
        SCRATCH_TEST(ranks_whose_graphs_differ_train_in_16_bits),
        SCRATCH_TEST(every_strategy_trains_as_one_gpu_does),
        SCRATCH_TEST(each_rank_needs_a_gpu_of_its_own),
        SCRATCH_TEST(a_failure_aborts_the_collectives_of_the_others),
        SCRATCH_TEST(a_late_rank_is_named),
        SCRATCH_TEST(a_wait_inside_the_back_end_is_bounded_too),
        SCRATCH_TEST(the_stand_in_tells_ranks_that_differ),
        cmocka_unit_test(one_rank_gets_back_what_it_sends),
        cmocka_unit_test(the_stand_in_refuses_what_nccl_forbids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
