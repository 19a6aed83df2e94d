#include "check/specimens.h"

#include <trainhost/nn.h>

#include "formats/convert.h"
#include "model/inputs.h"

/* ---- The model ---- */

static void declare_inputs(const void *self, ThInputList *list) {
    (void)self;
    th_declare_input(list, (ThInput){.name = "x", .dtype = TH_F32, .example = TH_SHAPE(8, 5)});
    th_declare_input(list, (ThInput){.name = "y", .dtype = TH_F32, .example = TH_SHAPE(8, 3)});
}

/* It has the parameters that optimizers stumble over, under names that say so. */
static void forward(const void *self, ThScope s) {
    (void)self;
    ThTensor x = th_gelu(th_linear(th_scope(s, "hidden"), th_input(s, "x"), 12));
    x = th_linear(th_scope(s, "head"), th_layer_norm(th_scope(s, "norm"), x, 1e-5), 3);
    x = th_mul(x, th_param(s, "scalar", TH_SCALAR_SHAPE, TH_CONSTANT(1)));
    x = th_add(x, th_scale(th_param(s, "with_zero_gradient", TH_SHAPE(3), TH_NORMAL(1)), 0));
    if (th_declaring(s) || th_pass(s)->steps_done % 2 == 1)
        x = th_add(x, th_param(s, "used_in_even_steps", TH_SHAPE(3), TH_ZEROS));
    th_mean_loss(s, th_square(th_sub(x, th_input(s, "y"))));
}

/* ---- The dataset ---- */

/* An integer may be a label, a length or a mask, and 1 is the likeliest to suit them all. */
static void fill(const Field *field) {
    const ThArray *array = &field->array;
    uint64_t key = th_random_named(0, field->name);
    for (int64_t i = 0; i < th_shape_count(&array->shape); i++) {
        double value = th_dtype_is_float(array->dtype) ? th_random_normal(key, (uint64_t)i)
                       : array->dtype == TH_U8 ? (double)th_random_below(key, (uint64_t)i, 256)
                                               : 1;
        elements_convert((char *)array->data + i * th_dtype_size(array->dtype), array->dtype,
                         &value, TH_F64, 1);
    }
}

static ThStatus start(void *self, const ThHost *services, ThError *error) {
    Batch *batch = self;
    Host *host = (Host *)services;
    Instance model;
    *batch = batch_new();
    ThStatus status = instance_start_section(&model, host, TH_KIND_MODEL, NULL, error);
    if (status == TH_OK)
        status = inputs_make_example(&model, host, batch, error);
    instance_stop(&model);
    for (int64_t i = 0; i < batch->fields.count; i++)
        fill(&batch->fields.items[i]);
    return status;
}

static void stop(void *self) {
    batch_clear(self);
}

static int64_t count(const void *self) {
    (void)self;
    return 1;
}

static ThStatus read_batch(const void *self, const ThSampleRequest *request, ThBatch *sample,
                           ThError *error) {
    const Batch *batch = self;
    (void)request;
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const Field *field = &batch->fields.items[i];
        TH_TRY(th_batch_add_copy(sample, field->name, field->array, field->array.shape, error));
    }
    return TH_OK;
}

ThStatus specimens_register(Registry *registry, ThError *error) {
    static Plugin model = {TH_KIND_MODEL, SPECIMEN_MODEL, .path = "", .options.struct_size = 1,
                           .model = {.forward = forward, .inputs = declare_inputs}};
    static Plugin dataset = {TH_KIND_DATASET, SPECIMEN_DATASET, .path = "",
                             .options.struct_size = sizeof(Batch),
                             .dataset = {.start = start,
                                         .stop = stop,
                                         .count = count,
                                         .read = read_batch,
                                         .whole_batches = true}};
    return registry_has(registry, SPECIMEN_MODEL) ||
                   (LIST_PUSH(registry->plugins, &model) && LIST_PUSH(registry->plugins, &dataset))
               ? TH_OK
               : th_out_of_memory(error);
}
