/* torch.save before 1.6: five pickles, then each storage after its count of elements. */
#include "formats/torch.h"
#include "formats/torch_contents.h"
#include "formats/torch_types.h"

enum { MAGIC, VERSION, SYSTEM, CONTENTS, STORAGE_KEYS, PICKLE_COUNT };
enum { FIRST_GUESS_BYTES = 256 * 1024, FRAME_BYTES = 9 };

typedef struct Legacy {
    Pickles pickles;
    Pickled *parts[PICKLE_COUNT];
    NameMap element_sizes; /* by storage key */
    Storages storages;
} Legacy;

bool torch_is_legacy(const char *head) {
    static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    return head[0] == '\x80' && (!memcmp(head + 2, magic, sizeof magic - 1) ||
                                 !memcmp(head + 2 + FRAME_BYTES, magic, sizeof magic - 1));
}

static ThStatus read_pickles_within(Legacy *legacy, const InputFile *input, int64_t size,
                                    ThError *error) {
    pickles_free(&legacy->pickles);
    legacy->pickles = (Pickles){.size = size};
    uint8_t *bytes = POOL_NEW(&legacy->pickles.pool, uint8_t, size);
    if (!(legacy->pickles.bytes = bytes))
        return th_out_of_memory(error);
    TH_TRY(input_read(input, 0, bytes, size, error));
    for (int i = 0; i < PICKLE_COUNT; i++)
        TH_TRY(pickles_read(&legacy->pickles, &legacy->parts[i], error));
    return TH_OK;
}

/* Nothing says where the pickles end, so it tries ever more of the file. */
static ThStatus read_pickles(Legacy *legacy, const InputFile *input, ThError *error) {
    for (int64_t guess = FIRST_GUESS_BYTES; guess <= MOST_PICKLE_BYTES; guess *= 4) {
        ThStatus status = read_pickles_within(legacy, input, th_min_int(guess, input->size), error);
        if (!legacy->pickles.ran_out || guess >= input->size)
            return status;
    }
    return th_refuse(error, "its pickle is larger than the limit of %d bytes", MOST_PICKLE_BYTES);
}

static ThStatus note_element_sizes(Legacy *legacy, ThError *error) {
    for (int64_t i = 0; i < legacy->pickles.persistent_ids.count; i++) {
        const char *class_name, *key;
        if (!storage_id_parse(legacy->pickles.persistent_ids.items[i], &class_name, &key))
            continue;
        const TorchType *type = torch_type_named(class_name);
        if (!type)
            return th_refuse(error, "the type %s is not supported", class_name);
        if (!name_map_put(&legacy->element_sizes, key, type->size))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static ThStatus list_storages(Legacy *legacy, const InputFile *input, ThError *error) {
    int64_t offset = legacy->pickles.position, count;
    const Pickled *key;
    for (int64_t i = 0; (key = pickled_item(legacy->parts[STORAGE_KEYS], i)); i++) {
        int64_t size =
            key->kind == PICKLED_TEXT ? name_map_find(&legacy->element_sizes, key->text) : -1;
        if (size <= 0)
            return th_refuse(error, "it lists a storage that nothing uses: it is damaged");
        TH_TRY(input_read(input, offset, &count, sizeof count, error));
        offset += (int64_t)sizeof count;
        if (count < 0 || count > (input->size - offset) / size)
            return th_refuse(error, "its data lies past the end: the file is truncated");
        TH_TRY(storages_add(&legacy->storages, key->text, (Storage){NULL, offset, count * size},
                            error));
        offset += count * size;
    }
    return TH_OK;
}

static ThStatus read_index(Legacy *legacy, TensorFile *file, ThError *error) {
    TH_TRY(read_pickles(legacy, &file->input, error));
    const Pickled *is_little = pickled_lookup(legacy->parts[SYSTEM], "little_endian");
    if (!pickled_is(is_little, PICKLED_BOOL) || !is_little->integer)
        return th_refuse(error, "it is not marked as little-endian; save it again with PyTorch");
    TH_TRY(note_element_sizes(legacy, error));
    TH_TRY(list_storages(legacy, &file->input, error));
    return torch_add_contents(file, legacy->parts[CONTENTS], &legacy->storages, error);
}

ThStatus torch_read_legacy_index(TensorFile *file, ThError *error) {
    Legacy legacy = {0};
    ThStatus status = read_index(&legacy, file, error);
    storages_free(&legacy.storages);
    name_map_free(&legacy.element_sizes);
    pickles_free(&legacy.pickles);
    return status;
}
