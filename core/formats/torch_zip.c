/* torch.save since 1.6: one folder in a zip, with data.pkl and a member for each storage. */
#include "formats/torch.h"
#include "formats/torch_contents.h"

ZipMember *torch_find_pickle(const Zip *zip) {
    ZipMember *member;
    for (int64_t i = 0; (member = zip_member(zip, i)); i++) {
        const char *slash = strchr(member->name, '/');
        if (slash && !strcmp(slash, "/data.pkl"))
            break;
    }
    return member;
}

/* The name of something that lies beside the pickle. */
static Path beside(const ZipMember *pickle, const char *name) {
    return path_format("%.*s/%s", (int)strcspn(pickle->name, "/"), pickle->name, name);
}

/* With a closing zero. */
static ThStatus read_whole(Zip *zip, ZipMember *member, Pool *pool, char **bytes, ThError *error) {
    if (member->bytes > MOST_PICKLE_BYTES)
        return th_refuse(error, "%s is larger than the limit of %d bytes", member->name,
                         MOST_PICKLE_BYTES);
    if (!(*bytes = POOL_NEW(pool, char, member->bytes + 1)))
        return th_out_of_memory(error);
    return zip_read(zip, member, 0, *bytes, member->bytes, error);
}

static ThStatus list_storages(Zip *zip, const ZipMember *pickle, Pool *pool, Storages *storages,
                              ThError *error) {
    ZipMember *member = zip_find(zip, beside(pickle, "byteorder").text);
    char *order = "little";
    if (member)
        TH_TRY(read_whole(zip, member, pool, &order, error));
    bool is_big_endian = !strcmp(order, "big");
    if (!is_big_endian && strcmp(order, "little") != 0)
        return th_refuse(error, "its byte order is neither little nor big");
    Path folder = beside(pickle, "data/");
    size_t length = strlen(folder.text);
    for (int64_t i = 0; (member = zip_member(zip, i)); i++)
        if (!strncmp(member->name, folder.text, length))
            TH_TRY(storages_add(storages, member->name + length,
                                (Storage){member, 0, member->bytes, is_big_endian}, error));
    return TH_OK;
}

static ThStatus read_metadata(TensorFile *file, const ZipMember *pickle, Pool *pool,
                              ThError *error) {
    ZipMember *member = zip_find(file->zip, beside(pickle, TORCH_METADATA_MEMBER).text);
    char *text;
    if (!member)
        return TH_OK;
    TH_TRY(read_whole(file->zip, member, pool, &text, error));
    json_t *metadata = json_loads(text, 0, NULL);
    ThStatus status = tensor_file_set_metadata(file, metadata, error);
    json_decref(metadata);
    return status;
}

static ThStatus read_index(TensorFile *file, Pickles *pickles, Storages *storages, ThError *error) {
    ZipMember *pickle = torch_find_pickle(file->zip);
    char *bytes;
    Pickled *root;
    if (zip_find(file->zip, beside(pickle, "constants.pkl").text))
        return th_refuse(error, "it is a TorchScript program; save its state_dict() instead");
    TH_TRY(read_whole(file->zip, pickle, &pickles->pool, &bytes, error));
    pickles->bytes = (const uint8_t *)bytes;
    pickles->size = pickle->bytes;
    TH_TRY(pickles_read(pickles, &root, error));
    TH_TRY(list_storages(file->zip, pickle, &pickles->pool, storages, error));
    TH_TRY(read_metadata(file, pickle, &pickles->pool, error));
    return torch_add_contents(file, root, storages, error);
}

ThStatus torch_read_zip_index(TensorFile *file, ThError *error) {
    Pickles pickles = {0};
    Storages storages = {0};
    ThStatus status = read_index(file, &pickles, &storages, error);
    storages_free(&storages);
    pickles_free(&pickles);
    return status;
}
