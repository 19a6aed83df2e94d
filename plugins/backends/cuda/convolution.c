/* Convolution and its gradients without cuDNN: depthwise ones by kernels of their own, and the rest
 * as products of the filters with patches, which are gathered for a run of pixels at a time. */
#include "convolution.h"
#include "views.h"

enum {
    ENOUGH_PATCH_MIB = 128, /* to fill a GPU */
    /* A depthwise weight's gradient is summed in parts, so that it has threads enough. */
    FEWEST_PART_PIXELS = 32,
    MOST_PARTS = 256,
};

typedef struct Job {
    const ThCall *call;
    Sweep sweep;
    bool is_depthwise, is_for_weight, needs_patches;
    int64_t pixels, run_pixels, parts;
    int64_t depth, width; /* a group's channels in the source and in the target */
    ThView bias;
    ThDtype filter_dtype;
    int64_t filters_at, patches_at, workspace_bytes;
} Job;

ThView weight_by_group(const ThConvolution *c, const ThView *weight) {
    return swap_axes(
        dense_view(weight->data, weight->dtype, TH_SHAPE(c->groups, c->out, c->in, c->taps)), 2, 3);
}

ThView filters_by_group(const ThConvolution *c, void *data, ThDtype dtype) {
    if (th_convolution_is_depthwise(c))
        return swap_axes(dense_view(data, dtype, TH_SHAPE(c->taps, 1, c->groups, 1)), 0, 2);
    return dense_view(data, dtype, TH_SHAPE(c->groups, c->out, c->taps, c->in));
}

static Job describe(const Gpu *gpu, const ThCall *call) {
    ThConvolution c = th_convolution_of(call);
    bool is_backward = call->op == TH_OP_CONVOLUTION_INPUT_GRAD;
    Job job = {call,
               {c, is_backward, call->inputs[0]},
               th_convolution_is_depthwise(&c),
               .is_for_weight = call->op == TH_OP_CONVOLUTION_WEIGHT_GRAD,
               .needs_patches =
                   !th_convolution_is_depthwise(&c) && !th_convolution_is_pointwise(&c),
               .pixels = c.batch * (is_backward ? c.inputs : c.outputs),
               .depth = is_backward ? c.out : c.in,
               .width = is_backward ? c.in : c.out};
    if (call->op == TH_OP_CONVOLUTION)
        job.bias = call->inputs[2];
    ThDtype dtype = call->inputs[0].dtype;
    int64_t patch_bytes =
        job.needs_patches ? c.groups * c.taps * job.depth * th_dtype_size(dtype) : 0;
    int64_t room = (int64_t)(fmin(gpu->workspace_mib, ENOUGH_PATCH_MIB) * 0x1p20);
    /* A multiple of the pack, so that every run starts as well aligned as the first. */
    int64_t most = patch_bytes ? th_max_int(room / patch_bytes / 8, 1) * 8 : job.pixels;
    job.run_pixels = th_min_int(job.pixels, most);
    job.parts = !job.is_for_weight ? 1
                : job.is_depthwise
                    ? th_min_int(th_ceil_div(job.pixels, FEWEST_PART_PIXELS), MOST_PARTS)
                    : th_ceil_div(job.pixels, job.run_pixels);
    job.filter_dtype = job.is_for_weight ? TH_F32 : dtype;
    job.filters_at =
        workspace_take(&job.workspace_bytes, job.parts * c.groups * c.out * c.taps * c.in *
                                                 th_dtype_size(job.filter_dtype));
    job.patches_at = workspace_take(&job.workspace_bytes, job.run_pixels * patch_bytes);
    return job;
}

static ThStatus prepare_convolution(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                    ThError *error) {
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(!call->inputs[i].dtype || th_view_is_dense(&call->inputs[i]), i,
                             prepared);
    prepared->workspace_bytes = describe(gpu, call).workspace_bytes;
    return cudnn_offer_convolution(gpu, call, prepared, error);
}

/* [groups, pixels, channels] for a run of a dense tensor's pixels. */
static ThView run_by_group(const Job *job, const ThView *tensor, int64_t first, int64_t count) {
    int64_t groups = job->sweep.sizes.groups, channels = view_width(tensor);
    return swap_axes(dense_view(view_at(tensor, first * channels), tensor->dtype,
                                TH_SHAPE(count, groups, channels / groups)),
                     0, 1);
}

/* [groups, pixels, taps * depth] */
static ThView patches_of_run(Gpu *gpu, const Job *job, int64_t first, int64_t count) {
    const Sweep *s = &job->sweep;
    if (!job->needs_patches)
        return run_by_group(job, &s->source, first, count);
    ThView patches = dense_view(workspace_at(job->call, job->patches_at), s->source.dtype,
                                TH_SHAPE(count, s->sizes.groups, s->sizes.taps * job->depth));
    gather_patches(gpu, s, first, &patches);
    return swap_axes(patches, 0, 1);
}

static ThStatus multiply_runs(Gpu *gpu, const Job *job, ThError *error) {
    const ThConvolution *c = &job->sweep.sizes;
    ThView filters = dense_view(workspace_at(job->call, job->filters_at), job->filter_dtype,
                                TH_SHAPE(c->groups, job->width, c->taps * job->depth));
    for (int64_t first = 0; first < job->pixels; first += job->run_pixels) {
        int64_t count = th_min_int(job->run_pixels, job->pixels - first);
        ThView patches = patches_of_run(gpu, job, first, count);
        if (job->is_for_weight) {
            ThView dy = swap_axes(run_by_group(job, &job->call->inputs[1], first, count), 1, 2);
            TH_TRY(product_start(gpu, &filters, &dy, &patches, false, error));
            filters.data = view_at(&filters, view_count(&filters));
        } else {
            ThView target = run_by_group(job, job->call->outputs, first, count);
            ThView columns = swap_axes(filters, 1, 2);
            TH_TRY(product_start(gpu, &target, &patches, &columns, job->bias.dtype, error));
        }
    }
    return TH_OK;
}

static ThStatus launch_for_weight(Gpu *gpu, const Job *job, ThError *error) {
    const ThConvolution *c = &job->sweep.sizes;
    ThView filters = filters_by_group(c, workspace_at(job->call, job->filters_at), TH_F32);
    ThView sums = dense_view(filters.data, TH_F32, TH_SHAPE(job->parts, c->taps, c->groups));
    ThView weight = weight_by_group(c, job->call->outputs);
    if (job->is_depthwise)
        correlate_depthwise(gpu, &job->sweep, &job->call->inputs[1], &sums);
    else
        TH_TRY(multiply_runs(gpu, job, error));
    total_parts(gpu, &filters, job->parts, &weight);
    return TH_OK;
}

static ThStatus launch_convolution(Gpu *gpu, const ThCall *call, ThError *error) {
    Job job = describe(gpu, call);
    if (job.is_for_weight)
        return launch_for_weight(gpu, &job, error);
    ThConvolution reading = job.sweep.sizes;
    ThView weight = weight_by_group(&reading, &call->inputs[1]);
    reading.in = job.depth;
    reading.out = job.width;
    ThView filters =
        filters_by_group(&reading, workspace_at(call, job.filters_at), job.filter_dtype);
    if (job.sweep.is_backward)
        weight = swap_axes(weight, 1, 3);
    copy_view(gpu, &filters, &weight);
    if (job.is_depthwise) {
        filter_depthwise(gpu, &job.sweep, &filters, &job.bias, call->outputs);
        return TH_OK;
    }
    if (job.bias.dtype) { /* adding the products to it rounds only once */
        ThView y = dense_view(call->outputs->data, job.bias.dtype,
                              TH_SHAPE(job.pixels, view_width(call->outputs)));
        copy_view(gpu, &y, &(ThView){job.bias.data, y.dtype, y.shape, {0, 1}});
    }
    return multiply_runs(gpu, &job, error);
}

const Op convolution_op = {launch_convolution, prepare_convolution};
