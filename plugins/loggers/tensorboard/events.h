/* A folder of event files. TensorBoard reads them in the order of their names and never goes back,
 * so no file is changed once it is closed: a new one declares which steps are void. */
#ifndef TENSORBOARD_EVENTS_H
#define TENSORBOARD_EVENTS_H

#include <limits.h>

#include "protobuf.h"

enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };

typedef struct Events {
    char folder[PATH_MAX];
    int64_t last_step;     /* that the files have, and that is not void */
    long long newest_time; /* in their names */
    FILE *file;            /* made when it is needed */
    Message event;         /* under way */
    uint32_t crc_table[256];
} Events;

/* Set `folder` first. Voids the steps after `valid_steps`. */
ThStatus events_open(Events *events, int64_t valid_steps, ThError *error);
void events_close(Events *events);

/* Between these two, put the event's last field into `event`. */
ThStatus events_begin(Events *events, double wall_time, int64_t step, ThError *error);
ThStatus events_end(Events *events, ThError *error);
ThStatus events_flush(Events *events, ThError *error);

#endif
