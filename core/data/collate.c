#include "data/collate.h"

#include "formats/convert.h"

/* Copies `from` into the corner of a block of the shape `room`, from `axis` on. */
static void copy_into(char *to, const ThShape *room, const char *from, const ThShape *shape,
                      int64_t axis, int64_t element_size) {
    int64_t bytes = th_shape_span(shape, axis, shape->rank) * element_size;
    int64_t from_stride = th_shape_span(shape, axis + 1, shape->rank) * element_size;
    int64_t to_stride = th_shape_span(room, axis + 1, room->rank) * element_size;
    if (from_stride == to_stride || bytes == 0) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < shape->dims[axis]; i++)
        copy_into(to + i * to_stride, room, from + i * from_stride, shape, axis + 1, element_size);
}

/* Each copy doubles what is filled. */
static void fill(char *data, ThDtype dtype, int64_t count, double value) {
    int64_t size = th_dtype_size(dtype);
    elements_convert(data, dtype, &value, TH_F64, th_min_int(count, 1));
    for (int64_t done = 1; done < count; done *= 2)
        memcpy(data + done * size, data, (size_t)(th_min_int(done, count - done) * size));
}

static ThStatus largest_shape(const Batch *samples, int64_t count, const Field *field,
                              ThShape *largest, ThError *error) {
    *largest = field->array.shape;
    if (largest->rank == TH_MAX_RANK)
        return th_refuse(error, "field \"%s\" has no room for a batch axis", field->name);
    for (int64_t i = 1; i < count; i++) {
        const ThArray *array = th_batch_find(&samples[i].handle, field->name);
        if (!array || samples[i].fields.count != samples[0].fields.count)
            return th_refuse(error, "one sample has the fields %s, but another has %s",
                             batch_field_names(&samples[0]).text,
                             batch_field_names(&samples[i]).text);
        if (array->dtype != field->array.dtype || array->shape.rank != largest->rank)
            return th_refuse(error, "field \"%s\" is %s %s in one sample, but %s %s in another",
                             field->name, th_dtype_name(field->array.dtype),
                             th_shape_text(&field->array.shape).text, th_dtype_name(array->dtype),
                             th_shape_text(&array->shape).text);
        for (int64_t axis = 0; axis < largest->rank; axis++)
            largest->dims[axis] = th_max_int(largest->dims[axis], array->shape.dims[axis]);
    }
    return TH_OK;
}

static ThStatus stack_field(const Batch *samples, int64_t count, int64_t rows, const Field *field,
                            double pad, Batch *batch, ThError *error) {
    ThShape room;
    TH_TRY(largest_shape(samples, count, field, &room, error));
    ThShape stacked = {room.rank + 1, {rows}};
    memcpy(&stacked.dims[1], room.dims, (size_t)room.rank * sizeof(int64_t));
    ThDtype dtype = field->array.dtype;
    char *data = th_batch_add(&batch->handle, field->name, dtype, stacked, error);
    if (!data)
        return TH_FAILED;
    int64_t size = th_dtype_size(dtype), elements = th_shape_count(&room);
    for (int64_t i = 0; i < rows; i++, data += elements * size) {
        const ThArray *array = th_batch_find(&samples[i % count].handle, field->name);
        if (pad != 0 && !th_shape_equal(&array->shape, &room))
            fill(data, dtype, elements, pad);
        copy_into(data, &room, array->data, &array->shape, 0, size);
    }
    return TH_OK;
}

ThStatus collate_in_turn(const Instance *dataset, const Batch *samples, int64_t count, int64_t rows,
                         Batch *batch, ThError *error) {
    const ThDataset *table = &dataset->plugin->dataset;
    for (int64_t i = 0; i < samples[0].fields.count; i++) {
        const Field *field = &samples[0].fields.items[i];
        double pad = table->pad_value ? table->pad_value(dataset->self, field->name) : 0;
        TH_TRY(stack_field(samples, count, rows, field, pad, batch, error));
    }
    return TH_OK;
}

ThStatus collate(const Instance *dataset, const Batch *samples, int64_t count, Batch *batch,
                 ThError *error) {
    return collate_in_turn(dataset, samples, count, count, batch, error);
}
