/* libcurl's own reader will not do: `wandb login` makes the port part of a machine's name. */
#ifndef WANDB_NETRC_H
#define WANDB_NETRC_H

/* The password in the last entry for `machine`, or NULL; it points into `text`, which is changed.
 * A `default` entry does not count, as its password is meant for others. */
const char *netrc_password(char *text, const char *machine);

#endif
