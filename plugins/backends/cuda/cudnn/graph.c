#include "graph.h"

#include "../views.h"

void graph_free(Graph *graph) {
    while (graph->owned_count > 0)
        (void)graph->api->destroy_descriptor(graph->owned[--graph->owned_count]);
}

/* ---- Descriptors ---- */

static bool has_room(Graph *graph, bool condition) {
    if (!graph->status && !condition)
        graph->status = CUDNN_STATUS_INTERNAL_ERROR;
    return !graph->status;
}

Descriptor graph_new(Graph *graph, cudnnBackendDescriptorType_t type) {
    Descriptor descriptor = NULL;
    if (has_room(graph, graph->owned_count < MOST_DESCRIPTORS))
        graph->status = graph->api->create_descriptor(type, &descriptor);
    if (!graph->status)
        graph->owned[graph->owned_count++] = descriptor;
    return descriptor;
}

void graph_set(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
               cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (!graph->status)
        graph->status = graph->api->set(descriptor, name, type, count, values);
}

void graph_set_int(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                   int64_t value) {
    graph_set(graph, descriptor, name, CUDNN_TYPE_INT64, 1, &value);
}

void graph_link(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                Descriptor other) {
    if (other)
        graph_set(graph, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other);
}

int64_t graph_get(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t room, void *values) {
    int64_t count = 0;
    if (!graph->status)
        graph->status = graph->api->get(descriptor, name, type, room, &count, values);
    return graph->status ? 0 : th_min_int(count, room);
}

Descriptor graph_finish(Graph *graph, Descriptor descriptor) {
    if (!graph->status)
        graph->status = graph->api->finalize(descriptor);
    return descriptor;
}

void graph_finish_operation(Graph *graph, Descriptor operation) {
    if (has_room(graph, graph->operation_count < MOST_OPERATIONS))
        graph->operations[graph->operation_count++] = graph_finish(graph, operation);
}

void graph_set_type(Graph *graph, Descriptor descriptor, cudnnBackendAttributeName_t name,
                    ThDtype dtype) {
    static const cudnnDataType_t types[] = {
        [TH_BOOL] = CUDNN_DATA_BOOLEAN,  [TH_I32] = CUDNN_DATA_INT32, [TH_F32] = CUDNN_DATA_FLOAT,
        [TH_BF16] = CUDNN_DATA_BFLOAT16, [TH_F16] = CUDNN_DATA_HALF,
    };
    graph_set(graph, descriptor, name, CUDNN_TYPE_DATA_TYPE, 1, &types[dtype]);
}

/* ---- Tensors ---- */

/* Slot i has the id i + 1. Virtual tensors have those above. */
static Symbol add_tensor(Graph *graph, int64_t id, ThView layout, bool is_by_value) {
    Descriptor tensor = graph_new(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    bool is_virtual = id > MOST_SLOTS;
    int64_t rank = layout.shape.rank;
    graph_set_type(graph, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, layout.dtype);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank,
              layout.shape.dims);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, layout.strides);
    graph_set_int(graph, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
    graph_set_int(graph, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_ALIGNMENT);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual);
    graph_set(graph, tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_by_value);
    if (!is_virtual)
        graph->slots |= 1u << (id - 1);
    return (Symbol){graph_finish(graph, tensor), layout};
}

Symbol graph_stored(Graph *graph, int slot, ThView layout) {
    return add_tensor(graph, slot + 1, layout, false);
}

Symbol graph_number(Graph *graph, int slot) {
    return add_tensor(graph, slot + 1, dense_view(NULL, TH_F32, TH_SHAPE(1, 1, 1, 1)), true);
}

Symbol graph_virtual(Graph *graph, ThView layout) {
    return add_tensor(graph, MOST_SLOTS + 1 + graph->owned_count, layout, false);
}

/* ---- Operations ---- */

static Symbol with_last_axis(Graph *graph, Symbol x, int64_t size) {
    x.layout.shape.dims[x.layout.shape.rank - 1] = size;
    return graph_virtual(graph, dense_view(NULL, TH_F32, x.layout.shape));
}

Symbol graph_multiply(Graph *graph, Product p) {
    Symbol out = p.out.descriptor ? p.out : with_last_axis(graph, p.a, view_width(&p.b.layout));
    Descriptor how = graph_new(graph, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    graph_set_type(graph, how, CUDNN_ATTR_MATMUL_COMP_TYPE, TH_F32);
    Descriptor op = graph_new(graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_DESC, graph_finish(graph, how));
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_ADESC, p.a.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_BDESC, p.b.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_CDESC, out.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, p.rows.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, p.columns.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, p.depth.descriptor);
    graph_finish_operation(graph, op);
    return out;
}

Symbol graph_pointwise(Graph *graph, Pointwise p) {
    ThDtype dtype = p.dtype ? p.dtype : TH_F32;
    Symbol out =
        p.out.descriptor ? p.out : graph_virtual(graph, dense_view(NULL, dtype, p.x.layout.shape));
    Descriptor how = graph_new(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    graph_set(graph, how, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &p.mode);
    graph_set_type(graph, how, CUDNN_ATTR_POINTWISE_MATH_PREC, dtype);
    if (p.mode == CUDNN_POINTWISE_GEN_INDEX)
        graph_set_int(graph, how, CUDNN_ATTR_POINTWISE_AXIS, p.axis);
    Descriptor op = graph_new(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, graph_finish(graph, how));
    graph_link(graph, op, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, p.x.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, p.other.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_POINTWISE_TDESC, p.condition.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out.descriptor);
    graph_finish_operation(graph, op);
    return out;
}

Symbol graph_reduce(Graph *graph, cudnnReduceTensorOp_t how, Symbol x) {
    Symbol out = with_last_axis(graph, x, 1);
    Descriptor reduction = graph_new(graph, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    graph_set(graph, reduction, CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
              1, &how);
    graph_set_type(graph, reduction, CUDNN_ATTR_REDUCTION_COMP_TYPE, TH_F32);
    Descriptor op = graph_new(graph, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_REDUCTION_DESC, graph_finish(graph, reduction));
    graph_link(graph, op, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, out.descriptor);
    graph_finish_operation(graph, op);
    return out;
}

Symbol graph_transpose(Graph *graph, Symbol x, ThDtype dtype) {
    ThView layout = swap_axes(x.layout, x.layout.shape.rank - 2, x.layout.shape.rank - 1);
    layout.dtype = dtype;
    Symbol out = graph_virtual(graph, layout);
    Descriptor op = graph_new(graph, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor);
    graph_link(graph, op, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, out.descriptor);
    graph_finish_operation(graph, op);
    return out;
}
