/* What the ranks tell each other when they meet, and what follows from it. */
#ifndef CORE_RANKS_ROSTER_H
#define CORE_RANKS_ROSTER_H

#include <sched.h>
#include <trainhost/base.h>

typedef struct Member {
    uint64_t machine;
    uint64_t process_space; /* the same for those that see each other's process ids */
    int64_t process, pulse_descriptor;
    cpu_set_t cores;
    char host_name[72];
} Member;

typedef struct Roster {
    Member *members;
    int64_t count, own;
} Roster;

Member member_of_this_process(int pulse_descriptor);

/* How many of the ranks below `end` are on this machine, and in this container. */
int64_t roster_neighbours(const Roster *roster, int64_t end);
/* This rank's share of its cores, among those that may use them too. Below 1 if it has no core. */
double roster_core_share(const Roster *roster);
bool roster_sees_process(const Roster *roster, int64_t rank);

#endif
