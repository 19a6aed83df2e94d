/* What a single device can show of the communicator that its back end names. */
#ifndef TESTS_SUPPORT_COMMUNICATOR_H
#define TESTS_SUPPORT_COMMUNICATOR_H

/* With one rank, each kind of collective must be a copy, also in a group that was split off.
 * `backend` is the path of a plugin, and the communicator lies beside it. */
void check_communicator_alone(const char *backend);

#endif
