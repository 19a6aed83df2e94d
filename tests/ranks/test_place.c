/* What each launcher's variables say of a process. */
#include <stdlib.h>

#include "ranks/place.h"
#include "support/testing.h"

/* `variables` is as "A=1 B=2". */
static ThStatus find(const char *variables, Place *place, ThError *error) {
    static char words[1024];
    clearenv();
    snprintf(words, sizeof words, "%s", variables);
    for (char *rest = words, *word; (word = strtok_r(rest, " ", &rest));)
        putenv(word);
    return place_find(place, error);
}

static Place place_of(const char *variables) {
    Place place;
    EXPECT_OK(find(variables, &place, &error));
    return place;
}

static void assert_place(const char *variables, const char *expected) {
    Place p = place_of(variables);
    assert_string_equal(path_format("%d/%d local %d, %s at %s:%d", (int)p.rank, (int)p.size,
                                    (int)p.local_rank, p.communicator, p.address, (int)p.port)
                            .text,
                        expected);
}

#define STEP                                                                                       \
    "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=16 SLURM_PROCID=9 SLURM_LOCALID=1 "
#define MPIRUN "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 "

static void each_launcher_is_understood(void **state) {
    assert_place("RANK=1 WORLD_SIZE=2", "1/2 local -1, tcp at localhost:12354");
    assert_place("RANK=2 WORLD_SIZE=4 LOCAL_RANK=0 MASTER_ADDR=first MASTER_PORT=29500",
                 "2/4 local 0, tcp at first:29500");
    assert_place("RANK=0 WORLD_SIZE=2 MASTER_PORT=29500 TORCHELASTIC_USE_AGENT_STORE=True",
                 "0/2 local -1, tcp at localhost:29501");
    assert_place(MPIRUN, "3/4 local 1, mpi at localhost:12354");
    assert_place("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1",
                 "1/2 local 0, mpi at localhost:12354");
    assert_place(STEP "MASTER_ADDR=first MASTER_PORT=99 TRAINHOST_COMMUNICATOR=mpi",
                 "9/16 local 1, mpi at first:99");
}

static void the_innermost_launcher_counts(void **state) {
    assert_int_equal(place_of(STEP MPIRUN).rank, 3);
    assert_int_equal(place_of(STEP MPIRUN "RANK=1 WORLD_SIZE=2").rank, 1);
    assert_int_equal(place_of(STEP "WORLD_SIZE=16").rank, 9);
    /* A batch script is no step: a program that it starts without srun is alone. */
    assert_int_equal(place_of("SLURM_JOB_ID=7 SLURM_NTASKS=16 SLURM_PROCID=0").size, 1);
}

static void slurm_gives_the_address_and_the_port(void **state) {
    static const char *const lists[][2] = {
        {"gpu-a", "gpu-a"},         {"b,a", "b"},
        {"gpu[07-09,12]", "gpu07"}, {"n[3,1],m[1-2]", "n3"},
        {"x-1,y[1-2]", "x-1"},      {"rack[2-3]-gpu[07,11-14]-ib,login", "rack2-gpu07-ib"}};
    for (int i = 0; i < TH_COUNT(lists); i++)
        assert_string_equal(
            place_of(path_format(STEP "SLURM_STEP_NODELIST=%s", lists[i][0]).text).address,
            lists[i][1]);
    assert_string_equal(place_of(STEP "SLURM_STEP_NODELIST=gpu1 SLURM_STEP_NUM_NODES=1").address,
                        "localhost");
    int64_t port = place_of(STEP).port;
    assert_in_range(port, 20000, 29999);
    assert_int_equal(place_of(STEP "SLURM_PROCID=0").port, port);
    assert_int_not_equal(place_of(STEP "SLURM_JOB_ID=8").port, port);
    assert_int_not_equal(place_of(STEP "SLURM_STEP_ID=1").port, port);
}

static void a_bad_variable_is_named(void **state) {
    static const char *const cases[][2] = {
        {"RANK=0", "RANK is set, but WORLD_SIZE is not"},
        {"WORLD_SIZE=2", "WORLD_SIZE is set, but RANK is not"},
        {"RANK=2 WORLD_SIZE=2", "RANK must be a whole number from 0 to 1"},
        {"RANK=0 WORLD_SIZE=two", "WORLD_SIZE must be"},
        {"RANK=0 WORLD_SIZE=2 LOCAL_RANK=-1", "LOCAL_RANK must be"},
        {"RANK=0 WORLD_SIZE=2 MASTER_PORT=70000", "MASTER_PORT must be"}};
    for (int i = 0; i < TH_COUNT(cases); i++) {
        Place place;
        ThError error;
        assert_int_equal(find(cases[i][0], &place, &error), TH_BAD_INPUT);
        assert_contains(error.message, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher_is_understood),
        cmocka_unit_test(the_innermost_launcher_counts),
        cmocka_unit_test(slurm_gives_the_address_and_the_port),
        cmocka_unit_test(a_bad_variable_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
