/* From the bytes of an entry, however they are laid out, to a dense tensor. */
#include "formats/convert.h"
#include "formats/parts.h"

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

static ThStatus read_dense_span(const TensorFile *file, const TensorEntry *entry, Span span,
                                ThDtype dtype, void *to, ThError *error) {
    if (dtype == entry->dtype)
        return read_run(file, entry, span.first, span.count, to, error);
    double chunk[4096];
    for (int64_t done = 0; done < span.count; done += TH_COUNT(chunk)) {
        int64_t now = th_min_int(span.count - done, TH_COUNT(chunk));
        TH_TRY(read_run(file, entry, span.first + done, now, chunk, error));
        elements_convert((char *)to + done * th_dtype_size(dtype), dtype, chunk, entry->dtype, now);
    }
    return TH_OK;
}

static ThStatus read_from_pieces(const TensorPiece *piece, Span span, ThDtype dtype, char *to,
                                 ThError *error) {
    for (int64_t start = 0; piece->entry; start += th_shape_count(&piece++->entry->shape)) {
        int64_t first = th_max_int(span.first, start);
        int64_t end =
            th_min_int(span.first + span.count, start + th_shape_count(&piece->entry->shape));
        if (first < end)
            TH_TRY(tensor_file_read_span(piece->part, piece->entry,
                                         (Span){first - start, end - first}, dtype,
                                         to + (first - span.first) * th_dtype_size(dtype), error));
    }
    return TH_OK;
}

ThStatus tensor_file_read_span(const TensorFile *file, const TensorEntry *entry, Span span,
                               ThDtype dtype, void *to, ThError *error) {
    int64_t count = th_shape_count(&entry->shape), size = th_dtype_size(dtype);
    if (span.count == 0)
        return TH_OK;
    if (span.count == count)
        return tensor_file_read(file, entry, dtype, to, error);
    if (entry->pieces && !entry->make)
        return read_from_pieces(entry->pieces, span, dtype, to, error);
    if (!entry->make && !entry->member && !entry->strides)
        return read_dense_span(entry->shard ? entry->shard : file, entry, span, dtype, to, error);
    char *whole = memory_allocate(count, (size_t)size);
    ThStatus status =
        whole ? tensor_file_read(file, entry, dtype, whole, error) : th_out_of_memory(error);
    if (status == TH_OK)
        memcpy(to, whole + span.first * size, (size_t)(span.count * size));
    memory_free(whole);
    return status;
}

ThStatus tensor_file_read(const TensorFile *file, const TensorEntry *entry, ThDtype dtype, void *to,
                          ThError *error) {
    const TensorFile *holder = entry->shard ? entry->shard : file;
    Span all = {0, th_shape_count(&entry->shape)};
    if (all.count == 0)
        return TH_OK;
    if (entry->make)
        return entry->make(entry, dtype, to, error);
    if (entry->pieces)
        return read_from_pieces(entry->pieces, all, dtype, to, error);
    if (dtype == entry->dtype)
        return read_stored_type(holder, entry, to, error);
    return entry->member || entry->strides ? convert_whole(holder, entry, dtype, to, error)
                                           : read_dense_span(holder, entry, all, dtype, to, error);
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
