/* Connects every rank with every other. All call rank 0, which tells them where the rest listen;
 * then each calls the ranks below it. Nothing listens once they have met. */
#ifndef TCP_RENDEZVOUS_H
#define TCP_RENDEZVOUS_H

#include <trainhost/communicator.h>

/* Fills in `sockets[peer * TH_CHANNELS + channel]`, which are -1 at first; on failure, some. */
ThStatus rendezvous(const ThHost *host, const ThMeeting *meeting, int *sockets, ThError *error);

#endif
