/* A use of every op that can reach a back end. */
#ifndef CORE_CHECK_OP_CASES_H
#define CORE_CHECK_OP_CASES_H

#include <trainhost/graph.h>

/* Each case takes two inputs of this shape, whose sizes fill no vector or tile evenly. */
#define OP_CASE_SHAPE TH_SHAPE(2, 9, 44)

typedef struct OpCase {
    const char *name;
    ThTensor (*record)(ThOpCode code, ThTensor a, ThTensor b);
    ThOpCode code;
} OpCase;

/* The primitives come first, as the other cases are built from them. The list ends with a zeroed
 * entry. */
extern const OpCase op_cases[];

#endif
