/* The 16-bit types, launch by launch. Each call of a case is repeated on rounded inputs, held once
 * in float32 and once in 16 bits as backend.h allows. Every tensor then has an allocation of its
 * own, so that a kernel which strays from it shows too. */
#include <trainhost/scalar.h>

#include "checks.h"
#include "formats/convert.h"

enum { ATTENTION_GRAD_LOG_SUMS = 7 };

/* With bfloat16, all that may be narrow is. With float16, what may stay float32 mostly does. */
typedef struct Repeat {
    const Device *device;
    ThDtype narrow;
    ThCall call;
    ThView *views;  /* its inputs, then its outputs */
    void **on_host; /* the inputs' values, then the outputs' as doubles */
    Pool *pool;
} Repeat;

/* ---- The contract ---- */

static bool is_attention(ThOpCode op) {
    return op == TH_OP_ATTENTION || op == TH_OP_ATTENTION_GRAD;
}

static bool is_product(ThOpCode op) {
    return op == TH_OP_MATMUL || op == TH_OP_LINEAR;
}

static bool keeps_one_type(ThOpCode op) {
    return is_product(op) || is_attention(op) || op == TH_OP_ACTIVATION ||
           op == TH_OP_ACTIVATION_GRAD || op == TH_OP_ROPE || op == TH_OP_CONCAT ||
           (op >= TH_OP_CONVOLUTION && op <= TH_OP_CONVOLUTION_WEIGHT_GRAD);
}

static bool narrows_input(const ThCall *call, int32_t i, ThDtype narrow) {
    if ((call->attributes.dtype == narrow && is_product(call->op) && i < 2) ||
        call->inputs[i].dtype != TH_F32 || (call->op == TH_OP_ROPE && i > 0) ||
        (call->op == TH_OP_ATTENTION_GRAD && i == ATTENTION_GRAD_LOG_SUMS))
        return false;
    return keeps_one_type(call->op) || narrow == TH_BF16 || i % 2 == 0;
}

static bool narrows_output(const ThCall *call, int32_t i, ThDtype narrow) {
    ThOpCode op = call->op;
    if (call->outputs[i].dtype != TH_F32 || (op == TH_OP_ATTENTION && i > 0))
        return false;
    if (op == TH_OP_MATMUL || op == TH_OP_CONVOLUTION_WEIGHT_GRAD || op == TH_OP_CAST)
        return narrow == TH_BF16;
    return keeps_one_type(op);
}

/* ---- Repeating a call ---- */

static int64_t reach(const ThView *view) {
    return view->dtype && th_shape_count(&view->shape) ? strided_reach(&view->shape, view->strides)
                                                       : 0;
}

static ThStatus convert_input(Repeat *r, int32_t i, ThDtype dtype, ThError *error) {
    void *converted = POOL_NEW(r->pool, double, reach(&r->views[i]));
    if (!converted)
        return th_out_of_memory(error);
    elements_convert(converted, dtype, r->on_host[i], r->views[i].dtype, reach(&r->views[i]));
    r->on_host[i] = converted;
    r->views[i].dtype = dtype;
    return TH_OK;
}

static ThStatus make_dense(Repeat *r, int32_t i, ThError *error) {
    ThView *view = &r->views[i];
    int64_t count = th_shape_count(&view->shape), size = th_dtype_size(view->dtype);
    char *dense = POOL_NEW(r->pool, char, count *size);
    if (!dense)
        return th_out_of_memory(error);
    for (int64_t at = 0; at < count; at++)
        memcpy(dense + at * size,
               (char *)r->on_host[i] + th_view_offset(view, 0, view->shape.rank, at) * size,
               (size_t)size);
    r->on_host[i] = dense;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        view->strides[axis] = th_shape_span(&view->shape, axis + 1, view->shape.rank);
    return TH_OK;
}

static ThStatus copy_call(Repeat *r, const ThCall *call, bool is_narrow, ThError *error) {
    int32_t inputs = call->input_count;
    if (!(r->views = POOL_NEW(r->pool, ThView, inputs + call->output_count)) ||
        !(r->on_host = POOL_NEW(r->pool, void *, inputs + call->output_count)))
        return th_out_of_memory(error);
    for (int32_t i = 0; i < inputs + call->output_count; i++) {
        ThView *view = &r->views[i];
        *view = i < inputs ? call->inputs[i] : call->outputs[i - inputs];
        if (!(r->on_host[i] = POOL_NEW(r->pool, double, reach(view))))
            return th_out_of_memory(error);
        if (i < inputs)
            TH_TRY(device_download(r->device, r->on_host[i], view->dtype, view->data, view->dtype,
                                   reach(view), error));
        view->data = NULL;
        if (i < inputs && narrows_input(call, i, r->narrow)) {
            TH_TRY(convert_input(r, i, r->narrow, error));
            TH_TRY(convert_input(r, i, is_narrow ? r->narrow : TH_F32, error));
        } else if (i >= inputs && is_narrow && narrows_output(call, i - inputs, r->narrow)) {
            view->dtype = r->narrow;
        }
    }
    r->call = (ThCall){sizeof(ThCall), call->op,          inputs,          call->output_count,
                       r->views,       r->views + inputs, call->attributes};
    if (call->op == TH_OP_CAST)
        r->call.attributes.dtype = r->call.outputs[0].dtype;
    return TH_OK;
}

static ThStatus prepare(Repeat *r, ThPrepared *prepared, ThError *error) {
    for (bool has_changed = true; has_changed;) {
        *prepared = (ThPrepared){sizeof *prepared};
        TH_TRY(r->device->backend->prepare(r->device->self, &r->call, prepared, error));
        has_changed = false;
        for (int32_t i = 0; i < r->call.input_count; i++) {
            uint64_t bit = (uint64_t)1 << th_min_int(i, 63);
            bool widens = prepared->wide_inputs & bit && r->views[i].dtype == r->narrow;
            bool packs = prepared->dense_inputs & bit && !th_view_is_dense(&r->views[i]);
            TH_TRY(widens  ? convert_input(r, i, TH_F32, error)
                   : packs ? make_dense(r, i, error)
                           : TH_OK);
            has_changed |= widens || packs;
        }
    }
    return TH_OK;
}

static ThStatus run(Repeat *r, ThError *error) {
    const Device *device = r->device;
    int32_t inputs = r->call.input_count, count = inputs + r->call.output_count;
    ThPrepared prepared;
    TH_TRY(prepare(r, &prepared, error));
    if (prepared.workspace_bytes)
        TH_TRY(device_allocate(device, prepared.workspace_bytes, &r->call.workspace, error));
    for (int32_t i = 0; i < count; i++) {
        ThView *view = &r->views[i];
        if (view->dtype)
            TH_TRY(device_allocate(device, reach(view) * th_dtype_size(view->dtype), &view->data,
                                   error));
        if (i < inputs)
            TH_TRY(device_upload(device, view->data, view->dtype, r->on_host[i], view->dtype,
                                 reach(view), error));
    }
    TH_TRY(device->backend->launch(device->self, prepared.kernel, &r->call, error));
    for (int32_t i = inputs; i < count; i++)
        TH_TRY(device_download(device, r->on_host[i], TH_F64, r->views[i].data, r->views[i].dtype,
                               reach(&r->views[i]), error));
    return TH_OK;
}

static ThStatus repeat(Repeat *r, const ThCall *call, bool is_narrow, ThError *error) {
    TH_TRY(copy_call(r, call, is_narrow, error));
    ThStatus status = run(r, error);
    for (int32_t i = 0; i < call->input_count + call->output_count; i++)
        device_release(r->device, r->views[i].data);
    device_release(r->device, r->call.workspace);
    return status;
}

/* ---- Comparing ---- */

static ThStatus compare_output(const Repeat *narrow, const Repeat *wide, int32_t i,
                               ThError *error) {
    const ThView *view = &narrow->views[i];
    Numbers expected = {.count = reach(view), .values = wide->on_host[i]};
    bool is_rounded = view->dtype == narrow->narrow;
    double last_place = narrow->narrow == TH_BF16 ? 0x1p-7 : 0x1p-10,
           typical = typical_size(&expected);
    /* Fused attention rounds its weights on the way, as tensor cores need. */
    double of_typical = is_attention(narrow->call.op) ? 4 * last_place : 1e-5;
    for (int64_t at = 0; at < expected.count; at++) {
        double got = ((const double *)narrow->on_host[i])[at], wanted = expected.values[at];
        wanted = is_rounded ? th_scalar_round(wanted, view->dtype) : wanted;
        double allowed = (is_rounded ? last_place : 1e-5) * fabs(wanted) + of_typical * typical;
        if (!(got == wanted || (isnan(got) && isnan(wanted)) ||
              (isfinite(wanted) && fabs(got - wanted) <= allowed)))
            return th_fail(error, "in %s, element %lld of output %d is %.9g, not %.9g",
                           th_dtype_name(narrow->narrow), (long long)at,
                           i - narrow->call.input_count, got, wanted);
    }
    return TH_OK;
}

static ThStatus compare_types(const Device *device, const ThCall *call, ThDtype dtype,
                              ThError *error) {
    Pool pool = {0};
    Repeat wide = {device, dtype, .pool = &pool}, narrow = wide;
    ThStatus status = repeat(&wide, call, false, error);
    ThCall asked = *call; /* a back end without such types is asked to round the factors */
    bool has_types = device->backend->has_narrow_types;
    asked.attributes.dtype = has_types ? call->attributes.dtype : dtype;
    if (status == TH_OK)
        status = repeat(&narrow, &asked, has_types, error);
    for (int32_t i = 0; status == TH_OK && i < call->output_count; i++)
        status = compare_output(&narrow, &wide, call->input_count + i, error);
    pool_free(&pool);
    return status;
}

static ThStatus inspect(const Device *device, const ThCall *call, ThError *error) {
    if (!device->backend->has_narrow_types)
        return is_product(call->op) && call->outputs[0].dtype == TH_F32
                   ? compare_types(device, call, TH_BF16, error)
                   : TH_OK;
    TH_TRY(compare_types(device, call, TH_BF16, error));
    return compare_types(device, call, TH_F16, error);
}

ThStatus check_narrow_types(const Case *test, Rigs *rigs, ThError *error) {
    Rig *rig = &rigs->tested[0];
    if (test->refusal ||
        !(rig->backend->has_narrow_types || device_rounds_factors(&rig->bench.device, TH_BF16)))
        return TH_OK;
    Trial trial;
    ThStatus status = trial_prepare(&trial, test, error);
    rig->inspect = inspect;
    if (status == TH_OK)
        status = trial_run(&trial, rig, true, error);
    rig->inspect = NULL;
    trial_free(&trial);
    return status;
}
