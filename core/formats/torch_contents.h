/* From what torch.save pickled to a file's entries and values, for both of its containers. */
#ifndef CORE_FORMATS_TORCH_CONTENTS_H
#define CORE_FORMATS_TORCH_CONTENTS_H

#include "formats/pickle.h"
#include "formats/tensor_file.h"

typedef struct Storage {
    ZipMember *member; /* NULL outside a zip */
    int64_t offset, bytes;
    bool is_big_endian;
} Storage;

typedef struct Storages {
    LIST(Storage) list;
    NameMap by_key;
} Storages;

/* Borrows the key. */
ThStatus storages_add(Storages *storages, const char *key, Storage storage, ThError *error);
void storages_free(Storages *storages);

/* Reads ("storage", class, key, ...). False if the id is anything else. */
bool storage_id_parse(const Pickled *id, const char **class_name, const char **key);

ThStatus torch_add_contents(TensorFile *file, Pickled *root, const Storages *storages,
                            ThError *error);

#endif
