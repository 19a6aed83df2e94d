/* Describing a computation to cuDNN, through its backend API. No call needs a check: a graph keeps
 * the first failure, and later calls do nothing. */
#ifndef CUDA_CUDNN_GRAPH_H
#define CUDA_CUDNN_GRAPH_H

#include <cudnn_graph.h>
#include <trainhost/kernel.h>

typedef cudnnBackendDescriptor_t Descriptor;

typedef struct CudnnApi {
    __typeof__(cudnnCreate) *create;
    __typeof__(cudnnDestroy) *destroy;
    __typeof__(cudnnSetStream) *set_stream;
    __typeof__(cudnnGetVersion) *version;
    __typeof__(cudnnGetErrorString) *error_text;
    __typeof__(cudnnBackendCreateDescriptor) *create_descriptor;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy_descriptor;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
    __typeof__(cudnnBackendExecute) *execute;
} CudnnApi;

enum { MOST_DESCRIPTORS = 192, MOST_OPERATIONS = 40, MOST_SLOTS = 20 };
/* What every stored tensor's address must be a multiple of. */
enum { CUDNN_ALIGNMENT = 16 };

typedef struct Graph {
    const CudnnApi *api;
    cudnnStatus_t status;
    Descriptor owned[MOST_DESCRIPTORS], operations[MOST_OPERATIONS];
    int64_t owned_count, operation_count;
    uint32_t slots; /* a bit for each that a run must give an address for */
} Graph;

void graph_free(Graph *graph);

/* ---- Descriptors, which live until graph_free ---- */

Descriptor graph_new(Graph *graph, cudnnBackendDescriptorType_t type);
void graph_set(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
               cudnnBackendAttributeType_t type, int64_t count, const void *values);
void graph_set_int(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                   int64_t value);
void graph_set_type(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                    ThDtype dtype);
/* Does nothing if `other` is NULL. */
void graph_link(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                Descriptor other);
/* Returns the number of values, at most `room`. */
int64_t graph_get(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t room, void *values);
Descriptor graph_finish(Graph *graph, Descriptor descriptor);
void graph_finish_operation(Graph *graph, Descriptor operation);

/* ---- Tensors. A slot is a place in the list of addresses that a run is given ---- */

typedef struct Symbol {
    Descriptor descriptor; /* NULL if it is absent */
    ThView layout;
} Symbol;

Symbol graph_stored(Graph *graph, int slot, ThView layout);
/* A float in the host's memory. */
Symbol graph_number(Graph *graph, int slot);
/* One that exists only inside the kernel. */
Symbol graph_virtual(Graph *graph, ThView layout);

/* ---- Operations. Each returns `out`; if that is absent, it makes a virtual one ---- */

typedef struct Product {
    Symbol a, b, out;
    Symbol rows, columns, depth; /* optional: the true sizes for each sample */
} Product;

typedef struct Pointwise {
    cudnnPointwiseMode_t mode;
    Symbol x, other, condition, out;
    ThDtype dtype; /* that it computes in, and of a virtual result; TH_F32 if 0 */
    int64_t axis;  /* for CUDNN_POINTWISE_GEN_INDEX */
} Pointwise;

Symbol graph_multiply(Graph *graph, Product product);
Symbol graph_pointwise(Graph *graph, Pointwise pointwise);
/* Along the last axis. */
Symbol graph_reduce(Graph *graph, cudnnReduceTensorOp_t how, Symbol x);
/* Exchanges the last two axes. */
Symbol graph_transpose(Graph *graph, Symbol x, ThDtype dtype);

#endif
