#include "model/inputs.h"

#define FIELD_PREFIX "field."

ThStatus inputs_note_fields(Host *host, const Batch *batch, ThError *error) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const Field *field = &batch->fields.items[i];
        Path type = path_format("%s %s", th_dtype_name(field->array.dtype),
                                th_shape_text(&field->array.shape).text);
        Path key = path_format(FIELD_PREFIX "%s", field->name);
        if (strncmp(field->name, "random.", 7) != 0 && !json_object_get(host->facts, key.text))
            TH_TRY(host->services.set_fact(&host->services, key.text, type.text, error));
    }
    return TH_OK;
}

/* Takes each declared input in turn, until the first failure. */
typedef struct Visit {
    ThInputList list; /* first, so that a ThInputList * is a Visit * */
    ThStatus (*take)(const struct Visit *visit, const ThInput *input);
    const Instance *model;
    const char *origin;
    Batch *batch;
    ThStatus status;
    ThError *error;
} Visit;

static void visit_input(ThInputList *list, const ThInput *input) {
    Visit *visit = (Visit *)list;
    if (visit->status == TH_OK)
        visit->status = visit->take(visit, input);
}

static ThStatus visit_inputs(Visit visit) {
    visit.list = (ThInputList){sizeof visit.list, visit_input};
    if (visit.model->plugin->model.inputs)
        visit.model->plugin->model.inputs(visit.model->self, &visit.list);
    return visit.status;
}

static ThStatus check_input(const Visit *visit, const ThInput *input) {
    const ThArray *array = th_batch_find(&visit->batch->handle, input->name);
    const char *model = visit->model->plugin->name, *help = input->help ? input->help : "no help";
    if (!array && !input->optional)
        return th_refuse(visit->error, "%s lacks \"%s\", which the model %s needs (%s); it has: %s",
                         visit->origin, input->name, model, help,
                         batch_field_names(visit->batch).text);
    if (array && (array->shape.rank < input->example.rank ||
                  array->shape.rank > input->example.rank + input->optional_axes))
        return th_refuse(visit->error, "%s has \"%s\" as %s, but the model %s needs %lld axes (%s)",
                         visit->origin, input->name, th_shape_text(&array->shape).text, model,
                         (long long)input->example.rank, help);
    return TH_OK;
}

ThStatus inputs_check(const Instance *model, const Batch *batch, const char *origin,
                      ThError *error) {
    return visit_inputs((Visit){.take = check_input,
                                .model = model,
                                .origin = origin,
                                .batch = (Batch *)batch,
                                .error = error});
}

static ThStatus add_example(const Visit *visit, const ThInput *input) {
    return th_batch_add(&visit->batch->handle, input->name, input->dtype, input->example,
                        visit->error)
               ? TH_OK
               : TH_FAILED;
}

ThStatus inputs_make_example(const Instance *model, const Host *host, Batch *batch,
                             ThError *error) {
    if (model->plugin->model.inputs)
        return visit_inputs(
            (Visit){.take = add_example, .model = model, .batch = batch, .error = error});
    const char *key;
    json_t *value;
    json_object_foreach(host->facts, key, value) {
        if (strncmp(key, FIELD_PREFIX, strlen(FIELD_PREFIX)) != 0)
            continue;
        const char *name = key + strlen(FIELD_PREFIX);
        ThArray field = th_fact_field(&host->services, name);
        if (!th_batch_add(&batch->handle, name, field.dtype, field.shape, error))
            return TH_BAD_INPUT;
    }
    return TH_OK;
}
