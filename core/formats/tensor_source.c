#include "formats/tensor_source.h"

#include "support/memory.h"

ThStatus tensor_source_fetch(const TensorSource *source, const TensorToWrite *tensor,
                             void **fetched, ThError *error) {
    *fetched = NULL;
    if (tensor->array.data)
        return TH_OK;
    if (!(*fetched = NEW(char, th_array_bytes(&tensor->array))))
        return th_out_of_memory(error);
    return source->fetch(source->context, tensor, *fetched, error);
}
