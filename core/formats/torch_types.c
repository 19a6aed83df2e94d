#include "formats/torch_types.h"

static const TorchType types[] = {
    {"float32", "FloatStorage", 4, TH_F32},
    {"float64", "DoubleStorage", 8, TH_F64},
    {"float16", "HalfStorage", 2, TH_F16},
    {"bfloat16", "BFloat16Storage", 2, TH_BF16},
    {"int64", "LongStorage", 8, TH_I64},
    {"int32", "IntStorage", 4, TH_I32},
    {"int16", "ShortStorage", 2, TH_I16},
    {"int8", "CharStorage", 1, TH_I8},
    {"uint8", "ByteStorage", 1, TH_U8},
    {"uint8", "UntypedStorage", 1, TH_U8},
    {"bool", "BoolStorage", 1, TH_BOOL},
    {"uint16", NULL, 2, TH_U16},
    {"uint32", NULL, 4, TH_U32},
    {"uint64", NULL, 8, TH_U64},
    /* A legacy file can be followed past these only by knowing their sizes. */
    {"complex64", "ComplexFloatStorage", 8},
    {"complex128", "ComplexDoubleStorage", 16},
    {"qint8", "QInt8Storage", 1},
    {"quint8", "QUInt8Storage", 1},
    {"qint32", "QInt32Storage", 4},
};

const TorchType *torch_type_named(const char *global) {
    if (strncmp(global, "torch.", strlen("torch.")) != 0)
        return NULL;
    const char *name = strrchr(global, '.') + 1; /* also of torch.cuda and torch.storage */
    for (const TorchType *type = types; type < types + TH_COUNT(types); type++)
        if (!strcmp(name, type->name) || (type->storage && !strcmp(name, type->storage)))
            return type;
    return NULL;
}

const TorchType *torch_type_of(ThDtype dtype) {
    for (const TorchType *type = types; dtype && type < types + TH_COUNT(types); type++)
        if (type->dtype == dtype)
            return type;
    return NULL;
}
