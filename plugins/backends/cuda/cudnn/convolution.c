/* Convolution in 16 bits through cuDNN, which needs no patches in memory. Speech changes its shapes
 * with every batch, so only kernels that are compiled already are taken. */
#include "../convolution.h"
#include "../views.h"
#include "plans.h"

enum { SLOT_X, SLOT_FILTERS, SLOT_Y, SLOT_BIAS };

/* All of one type, so that it has no padding and can be compared as bytes. */
typedef struct ConvolutionShape {
    int64_t op, dtype, has_bias;
    ThConvolution sizes;
} ConvolutionShape;

/* cuDNN has other names for the same things in each direction. */
typedef struct Names {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t window, alpha, beta, tensors[3];
} Names;

#define NAME(rest) CUDNN_ATTR_OPERATION_CONVOLUTION_##rest

/* In the order of the ops. */
static const Names directions[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     NAME(FORWARD_CONV_DESC),
     NAME(FORWARD_ALPHA),
     NAME(FORWARD_BETA),
     {NAME(FORWARD_X), NAME(FORWARD_W), NAME(FORWARD_Y)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     NAME(BWD_DATA_CONV_DESC),
     NAME(BWD_DATA_ALPHA),
     NAME(BWD_DATA_BETA),
     {NAME(BWD_DATA_DX), NAME(BWD_DATA_W), NAME(BWD_DATA_DY)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     NAME(BWD_FILTER_CONV_DESC),
     NAME(BWD_FILTER_ALPHA),
     NAME(BWD_FILTER_BETA),
     {NAME(BWD_FILTER_X), NAME(BWD_FILTER_DW), NAME(BWD_FILTER_DY)}},
};

/* cuDNN takes two axes of space or three. */
static int first_axis(const ThConvolution *c) {
    return c->axes[0].inputs == 1 && c->axes[0].outputs == 1 && c->axes[0].taps == 1 &&
           c->axes[0].before == 0;
}

/* cuDNN lists the channels second, wherever they lie. */
static ThView layout_of(const ThConvolution *c, int slot, ThDtype dtype) {
    ThShape stored = {1, {(int64_t[]){c->batch, c->out, c->batch, 1}[slot]}};
    for (const ThSlide *axis = c->axes + first_axis(c); axis < c->axes + TH_SPACE_AXES; axis++)
        stored.dims[stored.rank++] = (int64_t[]){axis->inputs, axis->taps, axis->outputs, 1}[slot];
    stored.dims[stored.rank++] = slot >= SLOT_Y ? c->out : c->in;
    ThView layout = dense_view(NULL, dtype, stored);
    for (int64_t axis = stored.rank - 1; axis > 1; axis--)
        layout = swap_axes(layout, axis, axis - 1);
    return layout;
}

static Descriptor describe_window(Graph *graph, const ThConvolution *c) {
    int64_t strides[TH_SPACE_AXES], dilations[TH_SPACE_AXES], before[TH_SPACE_AXES],
        after[TH_SPACE_AXES], count = 0;
    for (const ThSlide *axis = c->axes + first_axis(c); axis < c->axes + TH_SPACE_AXES;
         axis++, count++) {
        strides[count] = axis->stride;
        dilations[count] = axis->dilation;
        before[count] = axis->before;
        after[count] = axis->after;
    }
    Descriptor window = graph_new(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    graph_set_type(graph, window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, TH_F32);
    graph_set(graph, window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
              &(cudnnConvolutionMode_t){CUDNN_CROSS_CORRELATION});
    graph_set_int(graph, window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, count);
    graph_set(graph, window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, count,
              strides);
    graph_set(graph, window, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, count, dilations);
    graph_set(graph, window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, count, before);
    graph_set(graph, window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, count, after);
    return graph_finish(graph, window);
}

static void record_convolution(Graph *graph, const void *argument) {
    const ConvolutionShape *shape = argument;
    const Names *names = &directions[shape->op - TH_OP_CONVOLUTION];
    Descriptor op = graph_new(graph, names->operation);
    graph_link(graph, op, names->window, describe_window(graph, &shape->sizes));
    graph_set(graph, op, names->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    graph_set(graph, op, names->beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    Symbol tensors[SLOT_BIAS + 1];
    for (int slot = SLOT_X; slot <= (shape->has_bias ? SLOT_BIAS : SLOT_Y); slot++)
        tensors[slot] =
            graph_stored(graph, slot, layout_of(&shape->sizes, slot, (ThDtype)shape->dtype));
    Symbol y = tensors[SLOT_Y];
    if (shape->has_bias)
        tensors[SLOT_Y] = graph_virtual(graph, layout_of(&shape->sizes, SLOT_Y, TH_F32));
    for (int slot = SLOT_X; slot <= SLOT_Y; slot++)
        graph_link(graph, op, names->tensors[slot], tensors[slot].descriptor);
    graph_finish_operation(graph, op);
    if (shape->has_bias)
        graph_pointwise(
            graph, (Pointwise){CUDNN_POINTWISE_ADD, tensors[SLOT_Y], tensors[SLOT_BIAS], .out = y});
}

typedef struct Convolution {
    ConvolutionShape shape;
    Plan plan;
    int64_t filters_at, cudnn_at, workspace_bytes;
} Convolution;

static ThStatus describe(Gpu *gpu, const ThCall *call, Convolution *job, ThError *error) {
    ThConvolution c = th_convolution_of(call);
    bool has_bias = call->op == TH_OP_CONVOLUTION && call->inputs[2].dtype;
    *job = (Convolution){{call->op, call->inputs[0].dtype, has_bias, c}};
    Request request = {record_convolution,
                       &job->shape,
                       sizeof job->shape,
                       .is_deterministic = true,
                       .is_precompiled = true,
                       .key = "cudnn_convolution",
                       .call = call};
    TH_TRY(plan_find(gpu, &request, &job->plan, error));
    job->filters_at = workspace_take(&job->workspace_bytes,
                                     c.out * c.taps * c.in * th_dtype_size(call->inputs[0].dtype));
    job->cudnn_at = workspace_take(&job->workspace_bytes, job->plan.workspace_bytes);
    return TH_OK;
}

static ThStatus launch_with_cudnn(Gpu *gpu, const ThCall *call, ThError *error) {
    if (!tensors_are_aligned(call))
        return convolution_op.launch(gpu, call, error);
    Convolution job;
    TH_TRY(describe(gpu, call, &job, error));
    const ThView *in = call->inputs, *out = call->outputs;
    bool is_for_input = call->op == TH_OP_CONVOLUTION_INPUT_GRAD,
         is_for_weight = call->op == TH_OP_CONVOLUTION_WEIGHT_GRAD;
    ThView weight = weight_by_group(&job.shape.sizes, is_for_weight ? out : &in[1]);
    ThView filters = filters_by_group(&job.shape.sizes, workspace_at(call, job.filters_at),
                                      call->inputs[0].dtype);
    void *addresses[MOST_SLOTS] = {[SLOT_X] = is_for_input ? out->data : in[0].data,
                                   [SLOT_FILTERS] = filters.data,
                                   [SLOT_Y] = is_for_input    ? in[0].data
                                              : is_for_weight ? in[1].data
                                                              : out->data,
                                   [SLOT_BIAS] = job.shape.has_bias ? in[2].data : NULL};
    if (!is_for_weight)
        copy_view(gpu, &filters, &weight);
    TH_TRY(plan_run(gpu, job.plan, addresses, workspace_at(call, job.cudnn_at), error));
    if (is_for_weight)
        copy_view(gpu, &weight, &filters);
    return TH_OK;
}

ThStatus cudnn_offer_convolution(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                 ThError *error) {
    static const Op op = {launch_with_cudnn};
    ThConvolution c = th_convolution_of(call);
    Convolution job;
    /* cuDNN has no engine that sums a weight's gradient from 16 bits into float32. */
    if (!gpu->cudnn_convolution || !is_narrow(call->outputs[0].dtype) || c.groups > 1 ||
        th_convolution_is_depthwise(&c) || th_convolution_is_pointwise(&c))
        return TH_OK;
    TH_TRY(describe(gpu, call, &job, error));
    if (job.plan.descriptor)
        prefer_op(prepared, &op, job.workspace_bytes);
    return TH_OK;
}
