/* Running a graph: where its tensors lie, and moving them to and from plain floats. */
#include <trainhost/kernel.h>
#include <trainhost/scalar.h>

#include "formats/convert.h"
#include "stand_in.h"

enum { MOST_TENSORS = 64 };

/* What a queued run keeps. Numbers that are passed by value are read at the call. */
typedef struct Queued {
    const Described *graph;
    Described pack;
    float numbers[MOST_VALUES];
} Queued;

struct Execution {
    const Queued *queued;
    const Described *tensors[MOST_TENSORS];
    Values values[MOST_TENSORS];
    int count;
};

static ThView layout_of(const Described *tensor) {
    const Attribute *dims = attribute_of(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    int64_t type = number_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE);
    ThView view = {.dtype = type == CUDNN_DATA_BFLOAT16 ? TH_BF16
                            : type == CUDNN_DATA_HALF   ? TH_F16
                            : type == CUDNN_DATA_INT32  ? TH_I32
                                                        : TH_F32,
                   .shape.rank = dims->count};
    memcpy(view.shape.dims, dims->values, sizeof view.shape.dims);
    memcpy(view.strides, attribute_of(tensor, CUDNN_ATTR_TENSOR_STRIDES)->values,
           sizeof view.strides);
    return view;
}

/* Its place in the pack, or -1. */
static int64_t place_of(const Described *pack, const Described *tensor) {
    const Attribute *ids = attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (int64_t i = 0; i < ids->count; i++)
        if (ids->values[i] == number_of(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID))
            return i;
    return -1;
}

static void *address_in(const Described *pack, cudnnBackendAttributeName_t name, int64_t place) {
    return (void *)linked_to(pack, name, place);
}

/* ---- Tensors ---- */

static ThView stored_view(const Execution *execution, const Described *tensor) {
    const Queued *queued = execution->queued;
    ThView view = layout_of(tensor);
    int64_t place = place_of(&queued->pack, tensor);
    view.data = number_of(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)
                    ? (void *)&queued->numbers[place]
                    : address_in(&queued->pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, place);
    return view;
}

Values *new_result(Execution *execution, const Described *operation,
                   cudnnBackendAttributeName_t name) {
    const Described *tensor = linked_to(operation, name, 0);
    Values values = {layout_of(tensor).shape};
    values.items = calloc((size_t)th_shape_count(&values.shape), sizeof(float));
    if (!values.items || execution->count == MOST_TENSORS)
        abort(); /* queued work has no way to fail */
    execution->tensors[execution->count] = tensor;
    execution->values[execution->count] = values;
    return &execution->values[execution->count++];
}

const Values *read_tensor(Execution *execution, const Described *operation,
                          cudnnBackendAttributeName_t name) {
    const Described *tensor = linked_to(operation, name, 0);
    if (!tensor)
        return NULL;
    bool is_virtual = number_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
    for (int i = 0; is_virtual && i < execution->count; i++)
        if (execution->tensors[i] == tensor)
            return &execution->values[i];
    Values *values = new_result(execution, operation, name);
    if (is_virtual) {
        emulator_fault("cuDNN: a virtual tensor is read before it is made");
        return values;
    }
    ThView view = stored_view(execution, tensor);
    for (int64_t i = 0, count = th_shape_count(&view.shape); i < count; i++)
        values->items[i] = (float)element_load(view.data, view.dtype,
                                               th_view_offset(&view, 0, view.shape.rank, i));
    return values;
}

void finish_result(Execution *execution, const Values *row_counts) {
    const Described *tensor = execution->tensors[execution->count - 1];
    float *items = execution->values[execution->count - 1].items;
    ThView view = layout_of(tensor);
    int64_t count = th_shape_count(&view.shape), *dims = view.shape.dims;
    for (int64_t i = 0; (view.dtype == TH_BF16 || view.dtype == TH_F16) && i < count; i++)
        items[i] = (float)th_scalar_round(items[i], view.dtype);
    if (number_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL))
        return;
    view = stored_view(execution, tensor);
    for (int64_t i = 0; i < count; i++)
        if (!row_counts ||
            (float)(i / dims[3] % dims[2]) < row_counts->items[i / (count / dims[0])])
            elements_convert((char *)view.data + th_view_offset(&view, 0, view.shape.rank, i) *
                                                     th_dtype_size(view.dtype),
                             view.dtype, &items[i], TH_F32, 1);
}

/* ---- Runs ---- */

static bool run_graph(void *context) {
    Execution execution = {context};
    const Described *graph = execution.queued->graph;
    for (int64_t i = 0; i < attribute_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count; i++) {
        memset(address_in(&execution.queued->pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 0), 0xff,
               STAND_IN_WORKSPACE);
        run_operation(&execution, linked_to(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, i));
    }
    while (execution.count > 0)
        free(execution.values[--execution.count].items);
    return true;
}

static bool lies_on_device(const void *start, int64_t bytes, int64_t alignment) {
    return emulator_is_device_memory(start, (size_t)bytes) &&
           (uintptr_t)start % (uintptr_t)alignment == 0;
}

/* Checks a tensor's address, or reads it if it is passed by value. */
static bool bind(Queued *queued, const Described *tensor) {
    int64_t place = place_of(&queued->pack, tensor);
    if (number_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL) || place < 0)
        return number_of(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL) && place < 0;
    const void *data = address_in(&queued->pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, place);
    if (number_of(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
        queued->numbers[place] = *(const float *)data;
        return true;
    }
    ThView view = layout_of(tensor);
    int64_t reach = th_view_offset(&view, 0, view.shape.rank, th_shape_count(&view.shape) - 1) + 1;
    return lies_on_device(data, reach * th_dtype_size(view.dtype),
                          number_of(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
}

cudnnStatus_t queue_graph(cudaStream_t stream, const Described *graph, const Described *pack) {
    Queued queued = {graph, *pack};
    bool is_bound = lies_on_device(address_in(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 0),
                                   STAND_IN_WORKSPACE, 128);
    for (int64_t i = 0; i < attribute_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->count; i++) {
        const Described *operation = linked_to(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, i);
        for (const Attribute *a = operation->attributes;
             a < operation->attributes + operation->attribute_count; a++) {
            const Described *other =
                a->type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? linked_to(operation, a->name, 0) : NULL;
            if (other && other->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                is_bound &= bind(&queued, other);
        }
    }
    if (!is_bound)
        return CUDNN_STATUS_BAD_PARAM;
    return emulator_enqueue(stream, run_graph, &queued, sizeof queued)
               ? CUDNN_STATUS_EXECUTION_FAILED
               : CUDNN_STATUS_SUCCESS;
}
