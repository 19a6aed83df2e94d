/* A stand-in for cuDNN's backend API. It runs any graph that it is given, operation by operation,
 * so it checks what a graph means and where its tensors lie, but not that cuDNN has its kernel.
 *
 * EMULATED_CUDNN chooses another behaviour:
 *   "planless"  no graph has an engine
 *   "old"       it is version 9.1
 *   "h100"      the installed cuDNN makes the plans, for a described H100. They cannot be run */
#ifndef TESTS_CUDA_CUDNN_STAND_IN_H
#define TESTS_CUDA_CUDNN_STAND_IN_H

#include <stdlib.h>

#include <cudnn_graph.h>

#include "emulator/emulator.h"

enum { MOST_VALUES = 64, MOST_ATTRIBUTES = 12 };

typedef struct Attribute {
    cudnnBackendAttributeName_t name;
    int64_t count;
    int64_t values[MOST_VALUES]; /* pointers too; a float as its whole part */
    cudnnBackendAttributeType_t type;
} Attribute;

typedef struct Described {
    cudnnBackendDescriptorType_t type;
    bool is_final;
    int attribute_count;
    Attribute attributes[MOST_ATTRIBUTES];
} Described;

/* ---- descriptors.c. An attribute that was not set has no values, and reads as 0 ---- */

const Attribute *attribute_of(const Described *described, cudnnBackendAttributeName_t name);
int64_t number_of(const Described *described, cudnnBackendAttributeName_t name);
const Described *linked_to(const Described *described, cudnnBackendAttributeName_t name,
                           int64_t index);

/* ---- execution.c ---- */

enum { STAND_IN_WORKSPACE = 1000 };

cudnnStatus_t queue_graph(cudaStream_t stream, const Described *graph, const Described *pack);

/* A tensor's values, dense and in the order of its axes. */
typedef struct Values {
    ThShape shape;
    float *items;
} Values;

typedef struct Execution Execution;

/* Both take the operation's attribute that names the tensor. An absent one reads as NULL. */
const Values *read_tensor(Execution *execution, const Described *operation,
                          cudnnBackendAttributeName_t name);
Values *new_result(Execution *execution, const Described *operation,
                   cudnnBackendAttributeName_t name);
/* Rounds the last result, and writes a stored one: so many rows of each sample, if given. */
void finish_result(Execution *execution, const Values *row_counts);

/* ---- operations.c ---- */

void run_operation(Execution *execution, const Described *operation);

/* ---- h100.c: the same calls, passed on to the installed library ---- */

cudnnStatus_t h100_start(void);
__typeof__(cudnnBackendCreateDescriptor) h100_create;
__typeof__(cudnnBackendDestroyDescriptor) h100_destroy;
__typeof__(cudnnBackendSetAttribute) h100_set;
__typeof__(cudnnBackendGetAttribute) h100_get;
__typeof__(cudnnBackendFinalize) h100_finalize;

#endif
