/* The host's side of ThBatch. */
#ifndef CORE_DATA_BATCH_H
#define CORE_DATA_BATCH_H

#include <trainhost/batch.h>

#include "support/memory.h"

typedef struct Field {
    char *name;
    ThArray array;
} Field;

typedef struct Batch {
    ThBatch handle; /* first, so that a ThBatch * is a Batch * */
    LIST(Field) fields;
    LIST(void *) replaced; /* data that a plugin may still be reading */
} Batch;

Batch batch_new(void);
/* Leaves it empty and usable. */
void batch_clear(Batch *batch);

/* The first size of the first field that is not a stored draw; 0 if there is none. */
int64_t batch_sample_count(const Batch *batch);

typedef struct FieldNames {
    char text[400];
} FieldNames;

/* "video, text", for messages. */
FieldNames batch_field_names(const Batch *batch);

#endif
