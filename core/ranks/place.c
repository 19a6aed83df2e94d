#include "ranks/place.h"

#include <stdlib.h>
#include <trainhost/random.h>

enum { MOST_RANKS = 1 << 20, DEFAULT_PORT = 12354, LAST_PORT = 65535 };
/* Below the ports that the kernel hands out by itself. */
enum { FIRST_SLURM_PORT = 20000, SLURM_PORTS = 10000 };

/* The variables by which one kind of launcher speaks. `sign` is one that only it sets. */
typedef struct Dialect {
    const char *sign, *rank, *size, *local_rank, *local_size, *communicator;
} Dialect;

/* Innermost first: torchrun and mpirun are themselves often started by srun. */
static const Dialect dialects[] = {
    {"RANK", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "tcp"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "mpi"},
    {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "mpi"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "", "tcp"},
};

/* NULL also for an empty one. */
static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && text[0] ? text : NULL;
}

/* Leaves `number` as it is if the variable is not set. */
static ThStatus read_number(const char *name, int64_t least, int64_t most, int64_t *number,
                            ThError *error) {
    const char *text = variable(name);
    char *end;
    if (!text)
        return TH_OK;
    *number = strtoll(text, &end, 10);
    if (*end || *number < least || *number > most)
        return th_refuse(error,
                         "the variable %s must be a whole number from %lld to %lld, not \"%s\"",
                         name, (long long)least, (long long)most, text);
    return TH_OK;
}

/* The first name of a list such as "rack[2-3]-gpu[07,11-14],login". */
static void take_first_node(Place *place, const char *list) {
    size_t length = 0;
    for (bool skips = false; *list && length + 1 < sizeof place->address; list++) {
        bool is_in_brackets = strcspn(list, "]") < strcspn(list, "[");
        if (*list == ',' && !is_in_brackets)
            break;
        skips = is_in_brackets && (skips || *list == ',' || *list == '-') && *list != ']';
        if (!skips && *list != '[' && *list != ']')
            place->address[length++] = *list;
    }
    place->address[length] = 0;
}

static ThStatus take_slurm_step(Place *place, ThError *error) {
    int64_t job = 0, step = 0, nodes = 0;
    TH_TRY(read_number("SLURM_JOB_ID", 0, UINT32_MAX, &job, error));
    TH_TRY(read_number("SLURM_STEP_ID", INT32_MIN, UINT32_MAX, &step, error));
    TH_TRY(read_number("SLURM_STEP_NUM_NODES", 1, MOST_RANKS, &nodes, error));
    place->job = th_random_fork((uint64_t)job, (uint64_t)step);
    place->port = FIRST_SLURM_PORT + (int64_t)(place->job % SLURM_PORTS);
    place->is_on_one_machine = nodes == 1;
    const char *list = variable("SLURM_STEP_NODELIST");
    if (list && nodes != 1)
        take_first_node(place, list);
    return TH_OK;
}

static ThStatus find_meeting(Place *place, ThError *error) {
    const char *address = variable("MASTER_ADDR"),
               *store = variable("TORCHELASTIC_USE_AGENT_STORE");
    if (address)
        snprintf(place->address, sizeof place->address, "%s", address);
    TH_TRY(read_number("MASTER_PORT", 1, LAST_PORT, &place->port, error));
    if (store && !strcmp(store, "True")) /* torchrun itself listens on the port that it names */
        place->port += place->port < LAST_PORT ? 1 : -1;
    static const char *const job_names[] = {"TRAINHOST_JOB", "TORCHELASTIC_RUN_ID"};
    for (int64_t i = 0; i < TH_COUNT(job_names); i++) {
        const char *name = variable(job_names[i]);
        place->job = th_random_named(place->job, name ? name : "");
    }
    return TH_OK;
}

static ThStatus read_dialect(Place *place, const Dialect *dialect, ThError *error) {
    if (!variable(dialect->rank) || !variable(dialect->size))
        return th_refuse(error, "the variable %s is set, but %s is not; set both or neither",
                         dialect->sign, variable(dialect->rank) ? dialect->size : dialect->rank);
    TH_TRY(read_number(dialect->size, 1, MOST_RANKS, &place->size, error));
    TH_TRY(read_number(dialect->rank, 0, place->size - 1, &place->rank, error));
    TH_TRY(read_number(dialect->local_rank, 0, place->size - 1, &place->local_rank, error));
    TH_TRY(read_number(dialect->local_size, 1, place->size, &place->local_size, error));
    place->is_on_one_machine = place->local_size == place->size;
    const char *chosen = variable("TRAINHOST_COMMUNICATOR");
    place->communicator = chosen ? chosen : dialect->communicator;
    if (!strcmp(dialect->rank, "SLURM_PROCID"))
        TH_TRY(take_slurm_step(place, error));
    return find_meeting(place, error);
}

ThStatus place_find(Place *place, ThError *error) {
    *place = (Place){.size = 1,
                     .local_rank = -1,
                     .local_size = -1,
                     .address = "localhost",
                     .port = DEFAULT_PORT};
    for (int64_t i = 0; i < TH_COUNT(dialects); i++)
        if (variable(dialects[i].sign))
            return read_dialect(place, &dialects[i], error);
    /* Each of several processes would take itself for the whole job. */
    const char *size = variable("WORLD_SIZE");
    if (size && strcmp(size, "1") != 0)
        return th_refuse(error,
                         "the variable WORLD_SIZE is set, but RANK is not; set both or neither");
    return TH_OK;
}
