/* Named arrays in the host's memory: one sample, or a micro-batch of them. The host owns it. */
#ifndef TRAINHOST_BATCH_H
#define TRAINHOST_BATCH_H

#include "base.h"

typedef struct ThBatch ThBatch;

typedef struct ThBatchApi {
    size_t size;
    void *(*add)(ThBatch *batch, const char *name, ThDtype dtype, ThShape shape, ThError *error);
    const ThArray *(*find)(const ThBatch *batch, const char *name);
    const char *(*name)(const ThBatch *batch, int64_t index);
} ThBatchApi;

struct ThBatch {
    const ThBatchApi *api;
};

/* Adds a zeroed array, in place of any of that name, and returns its data, which stays where it
 * is for the life of the batch. NULL, with `error` set, if there is no memory for it. */
static inline void *th_batch_add(ThBatch *batch, const char *name, ThDtype dtype, ThShape shape,
                                 ThError *error) {
    return batch->api->add(batch, name, dtype, shape, error);
}

/* NULL if there is none. The description is valid until the next th_batch_add. */
static inline const ThArray *th_batch_find(const ThBatch *batch, const char *name) {
    return batch->api->find(batch, name);
}

/* The names in the order of adding; NULL past the last. */
static inline const char *th_batch_name(const ThBatch *batch, int64_t index) {
    return batch->api->name(batch, index);
}

/* A copy of the array's data, in a shape of as many elements. */
static inline ThStatus th_batch_add_copy(ThBatch *batch, const char *name, ThArray array,
                                         ThShape shape, ThError *error) {
    void *data = th_batch_add(batch, name, array.dtype, shape, error);
    if (!data)
        return TH_FAILED;
    memcpy(data, array.data, (size_t)th_array_bytes(&array));
    return TH_OK;
}

/* Text travels as uint8: its UTF-8 bytes and a closing zero, so that padding is harmless. */
static inline ThStatus th_batch_add_text(ThBatch *batch, const char *name, const char *text,
                                         ThError *error) {
    ThShape shape = {1, {(int64_t)strlen(text) + 1}};
    void *data = th_batch_add(batch, name, TH_U8, shape, error);
    if (!data)
        return TH_FAILED;
    memcpy(data, text, (size_t)shape.dims[0]);
    return TH_OK;
}

static inline ThStatus th_batch_add_int(ThBatch *batch, const char *name, int64_t value,
                                        ThError *error) {
    ThShape scalar = {0, {0}};
    int64_t *data = (int64_t *)th_batch_add(batch, name, TH_I64, scalar, error);
    if (!data)
        return TH_FAILED;
    *data = value;
    return TH_OK;
}

/* A float64 scalar. */
static inline ThStatus th_batch_add_number(ThBatch *batch, const char *name, double value,
                                           ThError *error) {
    double *data = (double *)th_batch_add(batch, name, TH_F64, TH_SCALAR_SHAPE, error);
    if (!data)
        return TH_FAILED;
    *data = value;
    return TH_OK;
}

#endif
