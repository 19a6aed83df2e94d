#include "ranks/roster.h"

#include <sys/stat.h>
#include <trainhost/random.h>
#include <unistd.h>

Member member_of_this_process(int pulse_descriptor) {
    Member member = {.process = getpid(), .pulse_descriptor = pulse_descriptor};
    gethostname(member.host_name, sizeof member.host_name - 1);
    if (sched_getaffinity(0, sizeof member.cores, &member.cores) != 0)
        CPU_SET(0, &member.cores);

    /* Containers on one machine have names of their own, but share its cores. */
    char boot[64];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool knows_boot = file && fgets(boot, sizeof boot, file);
    if (file)
        fclose(file);
    member.machine = th_random_named(0, knows_boot ? boot : member.host_name);

    struct stat space;
    bool knows_space = stat("/proc/self/ns/pid", &space) == 0;
    member.process_space = th_random_fork(member.machine, knows_space ? space.st_ino : 0);
    return member;
}

int64_t roster_neighbours(const Roster *roster, int64_t end) {
    const Member *own = &roster->members[roster->own];
    int64_t count = 0;
    for (int64_t rank = 0; rank < end; rank++)
        count += roster->members[rank].machine == own->machine &&
                 !strcmp(roster->members[rank].host_name, own->host_name);
    return count;
}

double roster_core_share(const Roster *roster) {
    const Member *own = &roster->members[roster->own];
    int64_t rivals = 0;
    for (int64_t rank = 0; rank < roster->count; rank++) {
        cpu_set_t common;
        CPU_AND(&common, &own->cores, &roster->members[rank].cores);
        rivals += roster->members[rank].machine == own->machine && CPU_COUNT(&common) > 0;
    }
    return CPU_COUNT(&own->cores) / (double)rivals;
}

bool roster_sees_process(const Roster *roster, int64_t rank) {
    return roster->members[rank].process_space == roster->members[roster->own].process_space;
}
