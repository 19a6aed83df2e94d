/* The files of torch.save: a pickle whose tensors are views of storages that lie beside it. */
#ifndef CORE_FORMATS_TORCH_H
#define CORE_FORMATS_TORCH_H

#include "formats/tensor_file.h"

/* A member that PyTorch ignores, since a state dict has no room for metadata. */
#define TORCH_METADATA_MEMBER "trainhost_metadata.json"

/* NULL if the zip is not torch's. */
ZipMember *torch_find_pickle(const Zip *zip);
ThStatus torch_read_zip_index(TensorFile *file, ThError *error);

/* `head` is the file's first 32 bytes or more. */
bool torch_is_legacy(const char *head);
ThStatus torch_read_legacy_index(TensorFile *file, ThError *error);

/* One flat dict, which loads with weights_only=True and with mmap=True. */
ThStatus torch_write(const char *path, const TensorSource *source, ThError *error);

#endif
