#include "ranks/spawning.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/files.h"
#include "support/message.h"

/* The user's own settings win. Other MPIs than Open MPI 4 and 5 ignore these. */
static const char *const mpi_defaults[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
    /* The ranks share out the cores themselves. */
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    /* Shared memory only: no network is probed or used, and no ssh is needed. */
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_osc", "sm"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    {"OMPI_MCA_plm_rsh_agent", "/bin/false"},
    {"PATH", "/usr/bin:/bin"},
    /* Containers often forbid one process to read another's memory. */
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
    /* The team paces its own waits, and the launcher ends the ranks itself. */
    {"OMPI_MCA_mpi_yield_when_idle", "0"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
};

/* These would make the ranks, or mpirun, look beyond this launcher. */
static const char *const foreign_variables[] = {
    "RANK",        "WORLD_SIZE",   "LOCAL_RANK",     "LOCAL_WORLD_SIZE",
    "SLURM_JOBID", "SLURM_JOB_ID", "SLURM_NODELIST", "TORCHELASTIC_USE_AGENT_STORE"};

static void set_number(const char *name, int64_t number) {
    setenv(name, path_format("%lld", (long long)number).text, 1);
}

/* In a session of its own, so that a terminal's signals reach the ranks once, from the launcher. */
static ThStatus spawn(Brood *brood, char **words, const sigset_t *blocked, ThError *error) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, brood->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, brood->output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    int failure = posix_spawnp(&child, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return th_refuse(error, "cannot start %s: %s%s", words[0], strerror(failure),
                         brood->scratch.text[0] ? "; install Open MPI, or set the variable "
                                                  "TRAINHOST_COMMUNICATOR to tcp"
                                                : "");
    return LIST_PUSH(brood->children, child) ? TH_OK : th_out_of_memory(error);
}

/* `words` begins with mpirun's own. */
static ThStatus spawn_mpirun(Brood *brood, char **words, ThError *error) {
    /* Jobs that start at once would race for a common folder. mpirun removes it too. */
    const char *temporary = getenv("TMPDIR");
    Path scratch =
        path_format("%s/trainhost-XXXXXX", temporary && temporary[0] ? temporary : "/tmp");
    if (!mkdtemp(scratch.text))
        return th_refuse(error, "cannot make %s: %s; set TMPDIR", scratch.text, strerror(errno));
    brood->scratch = scratch;
    setenv("OMPI_MCA_orte_top_session_dir", scratch.text, 0);
    for (int64_t i = 0; i < TH_COUNT(mpi_defaults); i++)
        setenv(mpi_defaults[i][0], mpi_defaults[i][1], 0);
    /* Slurm and systemd signal every process of a job, and mpirun would cut the saving short. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGHUP);
    return spawn(brood, words, &blocked, error);
}

static ThStatus spawn_each(Brood *brood, int64_t ranks, char **words, ThError *error) {
    /* Bound but not listening, it keeps an unused port free for rank 0. */
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int holder = brood->port_holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(holder, (struct sockaddr *)&address, length) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0)
        return th_fail(error, "cannot find a port for the ranks: %s", strerror(errno));
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    set_number("MASTER_PORT", ntohs(address.sin_port));
    set_number("TRAINHOST_JOB", getpid());
    set_number("WORLD_SIZE", ranks);
    set_number("LOCAL_WORLD_SIZE", ranks);
    sigset_t none;
    sigemptyset(&none);
    for (int64_t rank = 0; rank < ranks; rank++) {
        set_number("RANK", rank);
        set_number("LOCAL_RANK", rank);
        TH_TRY(spawn(brood, words, &none, error));
    }
    return TH_OK;
}

static bool uses_mpi(const Host *host) {
    const char *chosen = getenv("TRAINHOST_COMMUNICATOR");
    if (chosen && chosen[0])
        return !strcmp(chosen, "mpi");
    if (!registry_has(&host->registry, "mpi"))
        message(TH_INFO, "the plugin mpi is not installed: the ranks are linked by tcp");
    return registry_has(&host->registry, "mpi");
}

ThStatus brood_spawn(Brood *brood, Host *host, int64_t ranks, char **words, ThError *error) {
    *brood = (Brood){.output = memfd_create("output", MFD_CLOEXEC), .port_holder = -1};
    Path program = path_of_program(), count = path_format("%lld", (long long)ranks);
    if (brood->output < 0 || !program.text[0])
        return th_fail(error, "cannot start the ranks: %s", strerror(errno));
    for (int64_t i = 0; i < TH_COUNT(foreign_variables); i++)
        unsetenv(foreign_variables[i]);

    char *const head[] = {"mpirun", "-n", count.text, program.text};
    int64_t word_count = 0;
    while (words[word_count])
        word_count++;
    char **line = POOL_NEW(&host->pool, char *, TH_COUNT(head) + word_count + 1);
    if (!line)
        return th_out_of_memory(error);
    memcpy(line, head, sizeof head);
    memcpy(line + TH_COUNT(head), words, (size_t)word_count * sizeof(char *));
    return uses_mpi(host) ? spawn_mpirun(brood, line, error)
                          : spawn_each(brood, ranks, line + TH_COUNT(head) - 1, error);
}

void brood_free(Brood *brood) {
    ThError ignored;
    if (brood->scratch.text[0])
        file_remove(brood->scratch.text, &ignored);
    if (brood->output >= 0)
        close(brood->output);
    if (brood->port_holder >= 0)
        close(brood->port_holder);
    LIST_FREE(brood->children);
}
