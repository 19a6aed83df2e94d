/* From the bytes of an entry, however they are laid out, to a dense tensor. */
#include "formats/convert.h"
#include "formats/tensor_file.h"

static void swap_bytes(char *data, int64_t count, int64_t size) {
    for (char *element = data; count-- > 0; element += size)
        for (int64_t low = 0, high = size - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

/* `count` elements as they lie in the file, from the entry's element `first` on. */
static ThStatus read_run(const TensorFile *file, const TensorEntry *entry, int64_t first,
                         int64_t count, void *to, ThError *error) {
    int64_t size = th_dtype_size(entry->dtype), offset = entry->offset + first * size;
    TH_TRY(entry->member ? zip_read(file->zip, entry->member, offset, to, count * size, error)
                         : input_read(&file->input, offset, to, count * size, error));
    if (entry->is_big_endian)
        swap_bytes(to, count, size);
    return TH_OK;
}

/* Returns the end of what it wrote. */
static char *gather(char *to, const char *from, const TensorEntry *entry, int64_t axis) {
    int64_t size = th_dtype_size(entry->dtype);
    if (axis == entry->shape.rank)
        return mempcpy(to, from, (size_t)size);
    for (int64_t i = 0; i < entry->shape.dims[axis]; i++)
        to = gather(to, from + i * entry->strides[axis] * size, entry, axis + 1);
    return to;
}

static ThStatus read_stored_type(const TensorFile *file, const TensorEntry *entry, void *to,
                                 ThError *error) {
    if (!entry->strides)
        return read_run(file, entry, 0, th_shape_count(&entry->shape), to, error);
    int64_t reach = strided_reach(&entry->shape, entry->strides);
    char *run = memory_allocate(reach, (size_t)th_dtype_size(entry->dtype));
    ThStatus status = run ? read_run(file, entry, 0, reach, run, error) : th_out_of_memory(error);
    if (status == TH_OK)
        gather(to, run, entry, 0);
    memory_free(run);
    return status;
}

static ThStatus convert_whole(const TensorFile *file, const TensorEntry *entry, ThDtype dtype,
                              void *to, ThError *error) {
    int64_t count = th_shape_count(&entry->shape);
    void *stored = memory_allocate(count, (size_t)th_dtype_size(entry->dtype));
    ThStatus status =
        stored ? read_stored_type(file, entry, stored, error) : th_out_of_memory(error);
    if (status == TH_OK)
        elements_convert(to, dtype, stored, entry->dtype, count);
    memory_free(stored);
    return status;
}

static ThStatus convert_in_pieces(const TensorFile *file, const TensorEntry *entry, ThDtype dtype,
                                  void *to, ThError *error) {
    int64_t count = th_shape_count(&entry->shape);
    double piece[4096];
    for (int64_t done = 0; done < count; done += TH_COUNT(piece)) {
        int64_t now = th_min_int(count - done, TH_COUNT(piece));
        TH_TRY(read_run(file, entry, done, now, piece, error));
        elements_convert((char *)to + done * th_dtype_size(dtype), dtype, piece, entry->dtype, now);
    }
    return TH_OK;
}

ThStatus tensor_file_read(const TensorFile *file, const TensorEntry *entry, ThDtype dtype, void *to,
                          ThError *error) {
    const TensorFile *holder = entry->shard ? entry->shard : file;
    if (th_shape_count(&entry->shape) == 0)
        return TH_OK;
    if (entry->make)
        return entry->make(entry, dtype, to, error);
    if (dtype == entry->dtype)
        return read_stored_type(holder, entry, to, error);
    return entry->member || entry->strides ? convert_whole(holder, entry, dtype, to, error)
                                           : convert_in_pieces(holder, entry, dtype, to, error);
}

ThStatus tensor_file_read_all(const char *path, ThBatch *batch, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    for (int64_t i = 0; status == TH_OK && i < file.entries.count; i++) {
        const TensorEntry *entry = &file.entries.items[i];
        void *data = th_batch_add(batch, entry->name, entry->dtype, entry->shape, error);
        status = data ? tensor_file_read(&file, entry, entry->dtype, data, error) : TH_FAILED;
    }
    tensor_file_close(&file);
    return status;
}
