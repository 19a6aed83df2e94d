#include "jobs.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

const char *through(const char *communicator) {
    require_plugin(communicator);
    return strcmp(communicator, "mpi") != 0
               ? "env TRAINHOST_COMMUNICATOR=tcp"
               : "env TRAINHOST_COMMUNICATOR=mpi LSAN_OPTIONS=detect_leaks=0"; /* Open MPI leaks */
}

int free_port(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); /* stays open, and never listens */
    assert_int_equal(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(bind(holder, (struct sockaddr *)&address, length), 0);
    assert_int_equal(getsockname(holder, (struct sockaddr *)&address, &length), 0);
    return ntohs(address.sin_port);
}

Process rank_start(int rank, int size, int port, const char *command) {
    return program_start(
        "env RANK=%d LOCAL_RANK=%d WORLD_SIZE=%d MASTER_ADDR=127.0.0.1 MASTER_PORT=%d %s", rank,
        rank, size, port, command);
}

pid_t rank_process(const char *folder, int rank) {
    static const char label[] = "] process ";
    Path log = path_format("%s/log/rank-%d.log", folder, rank);
    wait_for_lines(log.text, 1);
    pid_t process = 0;
    for (const char *at = read_text(log.text); (at = strstr(at, label)); at++)
        process = (pid_t)strtol(at + strlen(label), NULL, 10);
    assert_true(process > 0);
    return process;
}

pid_t parent_of(pid_t process) {
    char state = 'X';
    pid_t parent = 0;
    FILE *file = fopen(path_format("/proc/%d/stat", process).text, "re");
    if (!file)
        return 0;
    bool is_alive = fscanf(file, "%*s %*s %c %d", &state, &parent) == 2 && !strchr("ZX", state);
    fclose(file);
    return is_alive ? parent : 0;
}

void assert_process_ends(pid_t process, const char *name) {
    for (int waited = 0; parent_of(process); waited++) {
        if (waited == 1000) {
            kill(process, SIGKILL);
            fail_because("%s was left behind", name);
        }
        usleep(10000);
    }
}

void assert_ranks_are_gone(const char *folder, int size) {
    for (int rank = 0; rank < size; rank++)
        assert_process_ends(rank_process(folder, rank), path_format("rank %d", rank).text);
}

void assert_one_line(Outcome outcome, int status, const char *part) {
    if (outcome.status != status || line_count(outcome.err) != 1 || !strstr(outcome.err, part))
        fail_because("expected status %d and one line with \"%s\", but got %d:\n%s", status, part,
                     outcome.status, outcome.err);
}

void assert_quiet_success(Outcome outcome) {
    assert_string_equal(outcome.err, "");
    assert_int_equal(outcome.status, 0);
}

/* ---- Network namespaces ---- */

static bool has_program(const char *name) {
    return process_wait(program_start("sh -c 'command -v %s'", name)).status == 0;
}

static void run_on(const Machine *machine, const char *command) {
    assert_quiet_success(process_wait(program_start("%s %s", machine->enter, command)));
}

Machine machine_new(void) {
    Machine machine;
    int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (!has_program("ip") || !has_program("nsenter") || unshare(CLONE_NEWNET) != 0) {
        close(home);
        print_message("needs iproute2, and the right to make network namespaces\n");
        skip();
    }
    int own = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC); /* it lasts as long as this does */
    assert_int_equal(setns(home, CLONE_NEWNET), 0);
    close(home);
    snprintf(machine.path, sizeof machine.path, "/proc/%d/fd/%d", getpid(), own);
    snprintf(machine.enter, sizeof machine.enter, "nsenter --net=%s", machine.path);
    run_on(&machine, "ip link set lo up");
    return machine;
}

void machines_connect(const Machine machines[2]) {
    run_on(
        machines,
        path_format("ip link add cable type veth peer name cable netns %s", machines[1].path).text);
    for (int i = 0; i < 2; i++) {
        run_on(&machines[i], path_format("ip address add 10.0.0.%d/24 dev cable", i + 1).text);
        run_on(&machines[i], "ip link set cable up");
    }
}
