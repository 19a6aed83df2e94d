/* What torch calls the element types. */
#ifndef CORE_FORMATS_TORCH_TYPES_H
#define CORE_FORMATS_TORCH_TYPES_H

#include <trainhost/base.h>

typedef struct TorchType {
    const char *name;    /* as in torch.float32 */
    const char *storage; /* as in torch.FloatStorage; NULL for the newer types, which have none */
    int64_t size;
    ThDtype dtype; /* 0 if we have no such type */
} TorchType;

/* From the full name of a dtype or of a storage class. NULL if it is unknown. */
const TorchType *torch_type_named(const char *global);
const TorchType *torch_type_of(ThDtype dtype);

#endif
