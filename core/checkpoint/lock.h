/* Keeps a second process out of a run's folder. It is a record lock, which network file systems
 * honour and which ends with the process, however that ends. */
#ifndef CORE_CHECKPOINT_LOCK_H
#define CORE_CHECKPOINT_LOCK_H

#include <trainhost/base.h>

#define LOCK_NAME ".lock"

typedef struct Lock {
    bool is_held;
    int descriptor;
} Lock;

/* Makes the lock's file if need be. Does nothing if the lock is held already. */
ThStatus lock_take(Lock *lock, const char *folder, ThError *error);
/* Names this process in the file, for the message that a second one gives. */
ThStatus lock_sign(const Lock *lock, const char *folder, ThError *error);
void lock_release(Lock *lock);

#endif
