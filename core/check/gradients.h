/* The rules for a model's derivatives. Both take an observer that has noted a pass. */
#ifndef CORE_CHECK_GRADIENTS_H
#define CORE_CHECK_GRADIENTS_H

#include "check/observer.h"

/* Each use of a plugin's op alone: its kernel against its definition, and its gradient against
 * finite differences. */
ThStatus test_own_ops(const Observer *observer, ThError *finding);
/* The gradients of that pass against finite differences of the loss. `operations` is its work. */
ThStatus test_gradients(Observer *observer, const Batch *batch, double operations,
                        ThError *finding);

#endif
