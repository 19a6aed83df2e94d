/* Ranks that another launcher has started, and that find each other by an address. */
#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

#include "jobs.h"

/* The address at which the port listens in this process's network, once it does. */
static uint32_t listening_address(Process process, int port) {
    for (int waited = 0; waited < 6000; waited++, usleep(10000)) {
        FILE *table = fopen(path_format("/proc/%d/net/tcp", process.id).text, "re");
        char line[256];
        unsigned address = 0, own_port = 0, state = 0;
        bool is_found = false;
        while (table && !is_found && fgets(line, sizeof line, table))
            is_found = sscanf(line, "%*s %x:%x %*s %x", &address, &own_port, &state) == 3 &&
                       (int)own_port == port && state == 10;
        if (table)
            fclose(table);
        if (is_found)
            return ntohl(address);
    }
    fail_because("nothing listens on port %d", port);
}

static int call(int port) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    int line = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(line, (struct sockaddr *)&address, sizeof address), 0);
    return line;
}

static void ranks_may_come_in_any_order(void **state) {
    int port = free_port();
    Process ranks[3];
    for (int rank = 2; rank >= 0; rank--, usleep(100000))
        ranks[rank] = rank_start(rank, 3, port, DRILL " collectives");
    for (int rank = 0; rank < 3; rank++)
        assert_quiet_success(process_wait(ranks[rank]));
}

static void a_process_of_another_run_is_turned_away(void **state) {
    int port = free_port();
    Process first = rank_start(0, 2, port, DRILL " seats");
    assert_int_equal(listening_address(first, port), INADDR_LOOPBACK);
    int silent = call(port), talkative = call(port);
    const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
    assert_int_equal(write(talkative, request, sizeof request), sizeof request);

    const char *const strangers[] = {DRILL " seats seed=1", "TRAINHOST_JOB=other " DRILL " seats",
                                     "WORLD_SIZE=3 " DRILL " seats"};
    for (int i = 0; i < TH_COUNT(strangers); i++)
        assert_one_line(process_wait(rank_start(1, 2, port, strangers[i])), 2, "was turned away");
    assert_one_line(process_wait(rank_start(0, 2, port, DRILL " seats seed=1")), 2,
                    "a MASTER_PORT of its own");

    assert_quiet_success(process_wait(rank_start(1, 2, port, DRILL " seats")));
    Outcome outcome = process_wait(first);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.err, "turned away a process");
    close(silent);
    close(talkative);
}

static void a_rank_that_is_absent_or_doubled_is_named(void **state) {
    int port = free_port();
    Process ranks[] = {rank_start(0, 3, port, DRILL " seats timeout=3"),
                       rank_start(1, 3, port, DRILL " seats timeout=30"),
                       rank_start(1, 3, port, DRILL " seats timeout=30")};
    Outcome first = process_wait(ranks[0]),
            twins[] = {process_wait(ranks[1]), process_wait(ranks[2])};
    assert_int_equal(first.status, 1);
    assert_contains(first.err, "trainhost: rank 2 did not come");
    int late = twins[1].status == 2;
    assert_one_line(twins[late], 2, "has a rank 1 already");
    assert_one_line(twins[!late], 1, "not all others did");
    assert_one_line(process_wait(rank_start(1, 2, port, DRILL " seats timeout=1")), 1,
                    "could not reach rank 0");
}

static void without_a_launcher_the_others_name_a_killed_rank(void **state) {
    int port = free_port();
    Process ranks[3];
    for (int rank = 0; rank < 3; rank++)
        ranks[rank] = rank_start(rank, 3, port, DRILL " die victim=0");
    assert_int_equal(process_wait(ranks[0]).status, 128 + SIGKILL);
    Outcome witness = process_wait(ranks[1]);
    assert_one_line(witness, 1, "rank 0 is gone");
    assert_contains(witness.err, "step 3, reading");
    assert_int_equal(process_wait(ranks[2]).status, 1);
}

static void without_a_launcher_the_others_end_a_stopped_rank(void **state) {
    int port = free_port();
    Process ranks[3];
    for (int rank = 0; rank < 3; rank++)
        ranks[rank] = rank_start(rank, 3, port, DRILL " stop victim=0 timeout=3");
    assert_one_line(process_wait(ranks[1]), 1, "rank 0 is late");
    assert_int_equal(process_wait(ranks[2]).status, 1);
    assert_ranks_are_gone(".", 3);
    assert_int_equal(process_wait(ranks[0]).status, 128 + SIGKILL);
}

static void the_default_is_a_port_of_localhost(void **state) {
    Machine machine = machine_new();
    Process first = program_start("%s env RANK=0 WORLD_SIZE=2 " DRILL " seats", machine.enter);
    Outcome second = process_wait(program_start(
        "%s env RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=12354 " DRILL " seats",
        machine.enter));
    assert_contains(second.out, "rank 1/2 local 1/2");
    assert_int_equal(process_wait(first).status, 0);
}

/* Its call to rank 0 takes the machine's only free port. */
static void a_rank_that_cannot_listen_says_so(void **state) {
    Machine machine = machine_new();
    const char *narrow = "sh -c 'echo 40000 40000 > /proc/sys/net/ipv4/ip_local_port_range'";
    if (process_wait(program_start("%s %s", machine.enter, narrow)).status != 0)
        skip();
    Process ranks[2];
    for (int rank = 0; rank < 2; rank++)
        ranks[rank] = program_start("%s env RANK=%d WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 " DRILL
                                    " seats timeout=30",
                                    machine.enter, rank);
    assert_one_line(process_wait(ranks[1]), 1, "rank 1 cannot listen");
    kill(ranks[0].id, SIGKILL);
    process_wait(ranks[0]);
}

/* Rank 1 shares the first machine, and so gives rank 0 an address that rank 2 cannot use. */
static void a_machine_may_know_its_own_name_as_loopback(void **state) {
    if (process_wait(program_start("unshare --mount true")).status != 0) /* as in a chroot */
        skip();
    Machine machines[] = {machine_new(), machine_new()};
    machines_connect(machines);
    write_text("hosts-0", "127.0.1.1 first\n");
    write_text("hosts-1", "10.0.0.1 first\n");
    Process ranks[4];
    for (int rank = 0; rank < 4; rank++)
        ranks[rank] = program_start(
            "%s unshare --mount sh -c 'mount --bind hosts-%d /etc/hosts && RANK=%d WORLD_SIZE=4 "
            "MASTER_ADDR=first exec " DRILL " collectives'",
            machines[rank / 2].enter, rank / 2, rank);
    for (int rank = 0; rank < 4; rank++)
        assert_quiet_success(process_wait(ranks[rank]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(ranks_may_come_in_any_order),
        SCRATCH_TEST(a_process_of_another_run_is_turned_away),
        SCRATCH_TEST(a_rank_that_is_absent_or_doubled_is_named),
        SCRATCH_TEST(without_a_launcher_the_others_name_a_killed_rank),
        SCRATCH_TEST(without_a_launcher_the_others_end_a_stopped_rank),
        SCRATCH_TEST(the_default_is_a_port_of_localhost),
        SCRATCH_TEST(a_rank_that_cannot_listen_says_so),
        SCRATCH_TEST(a_machine_may_know_its_own_name_as_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
